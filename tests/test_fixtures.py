"""The analyzers on traces that test_gpu.py recorded on an H200, so that no GPU is needed."""

import shutil
from pathlib import Path

import pytest
from gpu_cases import REPRODUCED, stored_cases
from support import must


@pytest.mark.parametrize("case", stored_cases(), ids=lambda case: case.name)
def test_diagnosis(cutrace, traces, case):
    case.check(cutrace.findings(traces / case.name))
    summary = cutrace.json("summary", trace=traces / case.name)
    assert summary["lost"] == []
    assert len(cutrace.calls(trace=traces / case.name)) == summary["recorded"]


def test_text_of_a_finding(cutrace, traces):
    done = cutrace("diagnose", traces / "fft_plan_on_full_card")
    lines = done.stdout.splitlines()
    assert done.returncode == 1 and lines[0].startswith("error[oom-disguised]: cufftPlan2d failed")
    assert lines[1].startswith("  --> failures.cu:") and lines[2].startswith("   | cufftPlan2d(")
    assert lines[3].startswith("   |   cu") and "CUDA_ERROR_OUT_OF_MEMORY (2)" in lines[3]
    assert lines[-2].startswith("  fix: ") and lines[-1].startswith(
        "  more: cutrace explain oom-disguised · "
    )
    must(cutrace.binary, *lines[-1].split(" · ")[1].split()[1:], traces / "fft_plan_on_full_card")


def test_pools_and_libraries_are_told_apart(cutrace, traces):
    (process,) = cutrace.json("memory", trace=traces / "torch_eager")["processes"]
    owners = {owner["name"]: owner["bytes"] for owner in process["owners"]}
    assert owners["PyTorch's caching allocator"] > 0 and owners["cuBLAS"] > 0
    assert sum(owners.values()) == process["bytes"] == process["peak_bytes"]


def test_kernels_are_named(cutrace, traces):
    kernels = cutrace.json("summary", trace=traces / "index_from_data")["kernels"]
    names = {kernel["name"]: kernel["launches"] for kernel in kernels}
    assert names == {"scale(float*, int)": 1, "follow_links(int const*, float*)": 1}


def test_tf32_is_not_reported_when_it_is_off(cutrace, traces):
    assert cutrace.findings(traces / "tf32_math_mode-fixed") == []


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("empty_grid", "cutrace --capture _Z5scalePfi PROGRAM"),
        ("handle_after_destroy", "handle had been destroyed"),
        ("host_matrix_to_cublas", "A points at memory that no recorded call allocated"),
        ("buffer_after_reset", "had been freed"),
        ("cupy_arrays", "--call"),
        ("index_from_data", "cutrace --capture _Z12follow_linksPKiPf PROGRAM"),
    ],
)
def test_what_cannot_be_made_again_is_refused(cutrace, traces, name, reason):
    done = cutrace("repro", "-o", "bug.c", traces / name)
    assert done.returncode == 2 and reason in done.stderr


@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs a CUDA toolkit")
@pytest.mark.parametrize("name", [*REPRODUCED, "torch_eager"])
def test_reproducer_compiles(cutrace, traces, name):
    must(cutrace.binary, "repro", "-o", "bug.c", traces / name)
    lines = Path("bug.c").read_text().splitlines()
    must("sh", "-c", lines[0].removeprefix("//").removesuffix("&& ./a.out"))
    assert len(lines) < 80 or name == "torch_eager"


def launch_id(cutrace, trace):
    return next(call["id"] for call in cutrace.calls(trace=trace) if "LaunchKernel" in call["name"])


def test_a_captured_launch_becomes_a_program_and_its_data(cutrace, traces):
    trace = traces / "captured_launch"
    must(cutrace.binary, "repro", "--call", launch_id(cutrace, trace), "-o", "bug.c", trace)
    assert 'const char *name = "_Z5scalePfi";' in Path("bug.c").read_text()
    data = Path("bug.c.data")
    assert bytes.fromhex("50ed55ba") in data.read_bytes() and data.stat().st_mode & 0o77 == 0
    refused = cutrace("replay", "--call", launch_id(cutrace, trace), trace)
    assert refused.returncode == 2 and "--run-device-code" in refused.stderr


def test_only_capture_stores_data(traces):
    assert {file.parent.name for file in traces.glob("*/*.data")} == {"captured_launch"}


def test_truncated_data_is_refused(cutrace, traces):
    trace = shutil.copytree(traces / "captured_launch", Path("copy"))
    [data] = trace.glob("*.data")
    data.write_bytes(data.read_bytes()[:100])
    done = cutrace("repro", "--call", launch_id(cutrace, trace), "-o", "bug.c", trace)
    assert done.returncode == 2 and "not in the trace" in done.stderr


def test_a_trace_without_progress_lists_every_suspect_and_blames_none(cutrace, tool_traces):
    finding = cutrace.findings(tool_traces / "bad_label")[0]
    assert finding["summary"] == "one of 17 launches failed an assertion" and "place" not in finding
    assert sum("nll_loss_forward" in launch["kernel"] for launch in finding["launches"]) == 1
