"""The tensors inside pools, on a real GPU. Needs PyTorch, transformers and CuPy."""

import json
import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import TESTS, Cutrace, needs_gpu

pytestmark = needs_gpu

# Each is also run with the fix that its finding gives.
MISTAKES = {
    "graph_kept": ("leak", r"autograd.*\.item\(\)"),
    "activations": ("oom", "forward pass's tensors do not fit.*smaller batch"),
    "weights": ("oom", "the weights do not fit.*bfloat16"),
    "optimizer_state": ("oom", "optimizer's state do not fit.*less state"),
    "fragments": ("fragmentation", "around 8 tensors.*expandable_segments"),
    "cupy_arrays_kept": ("leak", r"arrays made at.*4.0 MiB more each step.*\.get\(\)"),
}
HEALTHY = ["accumulation", "checkpointing", "batch_search", *(f"{name} fixed" for name in MISTAKES)]
MODELS = ["llama", "resnet", "bert"]


@pytest.fixture(scope="module")
def runs(prefix, tmp_path_factory):
    directory = tmp_path_factory.mktemp("pools")

    def record(name):
        command = ["python3", TESTS / "gpu/pools.py", *name.split()]
        return Cutrace(prefix, directory)("-o", directory / name, *command), directory / name

    names = [*MODELS, *MISTAKES, *HEALTHY]
    with ThreadPoolExecutor(9) as pool:
        return dict(zip(names, pool.map(record, names), strict=True))


@pytest.mark.parametrize("name", MISTAKES)
def test_mistake(cutrace, runs, name):
    (finding,) = cutrace.alarms(runs[name][1])
    words = " ".join([finding["summary"], *finding["evidence"], finding["fix"]])
    assert finding["rule"] == MISTAKES[name][0] and re.search(MISTAKES[name][1], words), words
    assert finding["place"].startswith("pools.py:")


@pytest.mark.parametrize("name", HEALTHY)
def test_healthy(cutrace, runs, name):
    done, trace = runs[name]
    assert done.returncode == 0 and cutrace.alarms(trace) == [], done.stderr[-1500:]
    assert "leak" not in [finding["rule"] for finding in cutrace.findings(trace)]


@pytest.mark.parametrize("name", MODELS)
def test_live_bytes_agree_with_pytorchs_snapshot(cutrace, runs, name):
    done, trace = runs[name]
    by_line, live, reserved = json.loads(done.stdout)
    (mark,) = cutrace.calls("--api", "nvtxMarkA", trace=trace)
    (pool,) = cutrace.json("memory", "--at", mark["id"], trace=trace)["processes"][0]["pools"]
    lines = {re.match(r"pools.py:(\d+)", row["place"])[1]: row["bytes"] for row in pool["tensors"]}
    assert (lines, pool["live_bytes"], pool["reserved_bytes"]) == (by_line, live, reserved)
