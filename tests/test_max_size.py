"""--max-size holds, and what is left explains a failure as the whole would."""

import os
import re
import shutil
import subprocess
import time

import pytest
from support import must, trace_bytes, wait_until

CAP = 16 << 20

# Sets things up, then churns for as long as it is told to, at a pace that a packer can follow.
LONG_RUN = """uint64_t kept, gone, churned[64] = {0};
    cuInit(0); cuMemAlloc_v2(&kept, 1 << 20); cuMemAlloc_v2(&gone, 4096);
    for (long i = 0; i < atol(argv[1]); i++) {
        uint64_t *place = &churned[random() % 64];
        if (*place) cuMemFree_v2(*place);
        cuMemAlloc_v2(place, 1 + random() % 100000);
        if (i % 200000 == 7) { uint64_t leaked; cuMemAlloc_v2(&leaked, 1 << 24); }
        if (i % 200 == 0) usleep(600);
    }
    return cuMemsetD8_v2(kept, 0, (1 << 20) + 1);"""


def story(cutrace, trace):
    done = [cutrace(command, trace) for command in ("diagnose", "memory")]
    text = "".join(each.stdout + each.stderr for each in done)
    # The plot covers only the time that is left.
    text = re.sub(r"(?m)^(.{11} \|.*\n){6}.*\n\n", "", text)
    return re.sub(r"(?i)process \d+", "process", text)


@pytest.mark.parametrize("has_launcher", [True, False])
def test_long_run(cutrace, build, has_launcher):
    command = [build(LONG_RUN), "2500000"]
    cutrace.record(*command)
    assert trace_bytes(cutrace.trace) > 1.5 * CAP
    alone = {"LD_PRELOAD": cutrace.shim, "CUTRACE_OUTPUT": "capped", "CUTRACE_MAX_SIZE": "16 MiB"}
    launcher = [cutrace.binary, "-q", "-o", "capped", "--max-size", "16m"] if has_launcher else []
    process = subprocess.Popen([*launcher, *command], env=os.environ | ({} if launcher else alone))
    wait_until(lambda: os.path.exists("capped"))
    sizes = []
    while process.poll() is None:
        sizes.append(trace_bytes("capped"))
        if len(sizes) % 100 == 0:
            assert cutrace.json("summary", trace="capped")["lost"] == []
        time.sleep(0.01)
    wait_until(lambda: not [name for name in os.listdir("capped") if name.endswith(".ring")])
    assert CAP / 3 < max(sizes) <= CAP and process.returncode == 1
    whole, capped = cutrace.json("summary"), cutrace.json("summary", trace="capped")
    assert capped["removed"] > capped["recorded"] == whole["recorded"] - capped["removed"]
    assert "error[out-of-bounds]" in story(cutrace, "capped")
    assert story(cutrace, "capped") == story(cutrace, cutrace.trace)


@pytest.mark.parametrize("cuts", [[50], [100], [20, 40, 70, 90]], ids=str)
def test_real_traces_read_the_same_wherever_they_are_cut(cutrace, traces, test_program, cuts):
    removed = 0
    for name in sorted(os.listdir(traces)):
        shutil.rmtree("cut", ignore_errors=True)
        shutil.copytree(traces / name, "cut")
        for percent in cuts:
            must(test_program("cut_trace"), "cut", percent)
        assert story(cutrace, "cut") == story(cutrace, traces / name), name
        calls = {call["id"]: call["args"] for call in cutrace.calls(trace=traces / name)}
        left = cutrace.calls(trace="cut")
        assert all(calls[call["id"]].keys() == call["args"].keys() for call in left), name
        assert len(calls) - len(left) == cutrace.json("summary", trace="cut")["removed"], name
        removed += len(calls) - len(left)
    assert removed > 1000


def test_state_that_does_not_fit_is_given_up_and_nothing_rests_on_it(cutrace, build):
    body = """uint64_t first, address;
        cuMemAlloc_v2(&first, 4096);
        for (long i = 0; i < 2500000; i++) {
            cuMemAlloc_v2(&address, 1 + random() % 100000);
            if (i % 200 == 0) usleep(200);
        }
        return cuMemsetD8_v2(first, 0, 4097);"""
    cutrace.record(build(body), options=["--max-size", "16M"])
    assert trace_bytes(cutrace.trace) <= CAP
    assert any("is not known" in line for line in cutrace.json("summary")["lost"])
    assert [finding["rule"] for finding in cutrace.alarms()] == ["unexplained"]


@pytest.mark.parametrize("size", ["1M", "much", "-4G"])
def test_bad_size(cutrace, size):
    done = cutrace(f"--max-size={size}", "true")
    assert done.returncode == 2 and "16M or more" in done.stderr


def test_a_stored_trace_that_was_cut(cutrace, tool_traces):
    assert list(tool_traces.glob("bad_label-cut/*.kept"))
    assert story(cutrace, tool_traces / "bad_label-cut") == story(
        cutrace, tool_traces / "bad_label"
    )
