"""On a real GPU: the launch that faulted or hangs is named, and the program notices nothing."""

import collections
import re
import shlex
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support import TESTS, Cutrace, must, needs_gpu, run

pytestmark = needs_gpu

SHARING = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false", "TORCHINDUCTOR_COMPILE_THREADS": "1"}
AT_ONCE = 8
RUNS = {
    "./planted chain": 40,
    "./planted graph": 32,
    "./planted updated": 16,
    "./planted independent": 12,
    "./planted overlapping": 12,
    "python3 planted.py cupy_arrays": 32,
    "python3 planted.py eager": 24,
    "python3 planted.py jax_training": 16,
    "python3 planted.py compiled": 8,
    "python3 planted.py compiled_graphs": 8,
}
UNNOTICED = [
    *(
        f"./unnoticed {name}"
        for name in re.findall(r"CASE\((\w+)\)[,}]", (TESTS / "gpu/unnoticed.cu").read_text())
    ),
    "compute-sanitizer ./unnoticed graph_update",
    "python3 unnoticed.py training",
    "python3 unnoticed.py profiler",
    "python3 unnoticed.py error_in_backward",
]
HANGS = ["wait", "sleep", "free", "load", "flood", "graph", "other_stream"]


def in_parallel(work, items):
    with ThreadPoolExecutor(AT_ONCE) as pool:
        return dict(zip(items, pool.map(work, items), strict=True))


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    directory = tmp_path_factory.mktemp("programs")
    shutil.copytree(TESTS / "gpu", directory, dirs_exist_ok=True)
    (directory / "traces").mkdir()
    stubs = Path(shutil.which("nvcc")).resolve().parent.parent / "lib64/stubs"
    xla = must(sys.executable, "-c", "import jaxlib; print(jaxlib.__path__[0], end='/include')")
    builds = [
        f"unnoticed.cu -L{stubs} -lcuda -o unnoticed",
        "planted.cu -o planted",
        "hangs.cu -o hangs",
        f"planted_extension.cu -I{xla} -shared -Xcompiler -fPIC -o planted_extension.so",
    ]
    in_parallel(lambda b: must("nvcc", "-g", "-arch=native", *b.split(), cwd=directory), builds)
    return directory


def record(prefix, programs, command):
    """Returns how it ended, and the findings."""
    cutrace, trace = Cutrace(prefix, programs), programs / "traces" / re.sub(r"\W+", "-", command)
    done = cutrace("-q", "-o", trace, "--", *shlex.split(command), cwd=programs, env=SHARING)
    trace.with_suffix(".out").write_text(done.stdout + done.stderr)
    return done, cutrace.findings(trace)


def judge(done, findings):
    grid = int(re.search(r"PLANTED (\d+)", done.stdout)[1])
    if not findings or findings[0]["rule"] != "device-fault":
        return "missed"
    suspects = [(s.get("kernel", ""), s.get("grid", [0])[0]) for s in findings[0]["launches"]]
    if not any(name.startswith("obey") and size == grid for name, size in suspects):
        return "wrong"
    return "exact" if len(suspects) == 1 else "among others"


def test_a_planted_fault_is_named(request, prefix, programs):
    share = request.config.getoption("--share-of-runs")
    commands = [f"{start} {seed}" for start, n in RUNS.items() for seed in range(round(n * share))]

    def try_once(command):
        verdict = judge(*record(prefix, programs, command))
        print(f"{verdict}: {command}\n", end="", flush=True)
        return verdict

    verdicts = in_parallel(try_once, commands)
    by_kind = collections.Counter((c.rsplit(" ", 1)[0], v) for c, v in verdicts.items())
    print(
        *(f"{count:3} {verdict:13} {kind}" for (kind, verdict), count in by_kind.items()), sep="\n"
    )
    assert [c for c, verdict in verdicts.items() if verdict in ("wrong", "missed")] == []
    # A fault stops all kernels that run at that time, so nothing tells those apart.
    ordered = [v for command, v in verdicts.items() if not re.search("indep|overlap", command)]
    assert ordered.count("exact") >= 0.95 * len(ordered)


@pytest.fixture(scope="module")
def both_ways(prefix, programs):
    def compare(command):
        return run(*command.split(), cwd=programs), *record(prefix, programs, command)

    alone = "./unnoticed full_card"
    return in_parallel(compare, [c for c in UNNOTICED[::-1] if c != alone]) | {
        alone: compare(alone)
    }


@pytest.mark.parametrize("command", UNNOTICED)
def test_the_program_notices_nothing(both_ways, command):
    bare, traced, findings = both_ways[command]
    assert bare.returncode == (7 if "exit" in command else 0), bare.stderr
    assert (traced.returncode, traced.stdout) == (bare.returncode, bare.stdout)
    if "full_card" in command:
        assert int(bare.stderr.split()[0]) - int(traced.stderr.split()[0]) <= 4

    assert [f["summary"] for f in findings if f["rule"] == "device-fault"] == []


@pytest.fixture(scope="module")
def hangs(prefix, programs):
    return in_parallel(lambda name: record(prefix, programs, f"./hangs {name}")[1], HANGS)


@pytest.mark.parametrize("name", HANGS)
def test_a_hang_names_the_kernel_that_runs(hangs, name):
    (finding,) = hangs[name]
    assert (finding["rule"], finding["severity"]) == ("unfinished-call", "error")
    named = "await_peer or never_loaded" if name == "load" else "await_peer"
    assert re.match(rf"{named} had been running for [12]\.\d+ s", finding["summary"])
    assert finding["launches"][0]["place"].startswith("hangs.cu:")
    behind = {"flood": r"1,0\d\d launches", "graph": "7 nodes"}.get(name, "7 launches")
    assert re.search(behind, " ".join(finding["evidence"]))
