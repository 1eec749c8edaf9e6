"""The options and launchers that need a real GPU, on PyTorch."""

import shlex
import shutil
import sys
import tarfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support import TESTS, compile_c, must, needs_gpu, run, trace_bytes

pytestmark = needs_gpu

TORCHRUN = "python3 -m torch.distributed.run --standalone --nproc-per-node 2"
MPIRUN = "mpirun --allow-run-as-root --oversubscribe -np 2"
COMMANDS = {
    "torchrun_stalls": f"{{cutrace}} {TORCHRUN} ranks.py stalls store1",
    "torchrun_runs_out": f"{{cutrace}} {TORCHRUN} ranks.py runs_out store2",
    "torchrun_healthy": f"{{cutrace}} {TORCHRUN} ranks.py healthy store3",
    "mpirun_runs_out": f"{MPIRUN} {{cutrace}} python3 ranks.py runs_out store4",
    "capped": "{cutrace} --all --max-size 16M python3 annotated.py 6000 bad_label",
    "sanitized": "{cutrace} compute-sanitizer python3 annotated.py 2",
    "good": "{cutrace} python3 annotated.py 3",
    "good_again": "{cutrace} python3 annotated.py 3",
    "bad_label": "{cutrace} --live python3 annotated.py 3 bad_label",
    "kernels": "{cutrace} --kernels python3 annotated.py 3 runs_out",
    "kernels_fault": "{cutrace} --kernels python3 annotated.py 3 bad_label",
    "kernels_profiled": "{cutrace} --kernels python3 annotated.py 3 profiled",
    "kernels_taken": "env CUDA_INJECTION64_PATH={here}/idle.so"
    " {cutrace} --kernels python3 annotated.py 3",
}
FIXTURES = ["torchrun_stalls", "torchrun_runs_out", "good", "good_again", "kernels", "bad_label"]


@pytest.fixture(scope="module")
def here(tmp_path_factory):
    return shutil.copytree(TESTS / "gpu", tmp_path_factory.mktemp("tools"), dirs_exist_ok=True)


@pytest.fixture(scope="module")
def runs(request, prefix, here):
    cuda = Path(shutil.which("nvcc")).resolve().parent.parent
    links = [f"-I{cuda}/include", f"-L{cuda}/lib64", f"-Wl,-rpath,{cuda}/lib64", "-lcupti"]
    compile_c(here / "idle.so", TESTS / "bench/idle_callbacks.c", "-shared", "-fPIC", *links)

    def record(name):
        words = COMMANDS[name].format(cutrace=f"{prefix}/bin/cutrace -o {name}", here=here)
        done = run("timeout", "100", *shlex.split(words), cwd=here)
        (here / f"{name}.log").write_text(done.stdout + done.stderr)
        return done

    with ThreadPoolExecutor(len(COMMANDS)) as pool:
        done = dict(zip(COMMANDS, pool.map(record, COMMANDS), strict=True))
    if archive := request.config.getoption("--save-fixtures"):
        with tarfile.open(archive, "w:xz") as fixtures:
            for name in FIXTURES:
                fixtures.add(here / name, name)
    return done


def errors(cutrace, trace):
    return [finding for finding in cutrace.findings(trace) if finding["severity"] == "error"]


def test_the_rank_that_stalls_is_named(cutrace, here, runs):
    (finding,) = errors(cutrace, here / "torchrun_stalls")
    assert finding["summary"] == "rank 1 never reached the ncclAllReduce that rank 0 waited in"
    assert finding["summary"] in runs["torchrun_stalls"].stderr


@pytest.mark.parametrize("name", ["torchrun_runs_out", "mpirun_runs_out"])
def test_the_rank_that_failed_first_is_named(cutrace, here, runs, name):
    (finding,) = errors(cutrace, here / name)
    assert (finding["rule"], finding["rank"]) == ("oom", 1) and runs[name].returncode


def test_a_healthy_job(cutrace, here, runs):
    assert runs["torchrun_healthy"].returncode == 0
    assert cutrace.alarms(here / "torchrun_healthy") == []


def test_a_capped_trace_gives_the_same_diagnosis(cutrace, here, runs):
    capped, whole = (cutrace.findings(here / name)[0] for name in ("capped", "bad_label"))
    assert (capped["rule"], capped["summary"]) == (whole["rule"], whole["summary"])
    assert "nll_loss_forward" in capped["summary"]
    assert trace_bytes(here / "capped") <= 16 << 20 and list((here / "capped").glob("*.kept"))


def test_compute_sanitizer_finds_nothing_more(runs):
    assert "ERROR SUMMARY: 0 errors" in runs["sanitized"].stdout


def test_two_runs_do_not_differ(cutrace, here, runs):
    assert must(cutrace.binary, "diff", here / "good", here / "good_again") == "No difference.\n"


def test_live(runs):
    assert "cudaLaunchKernel(" in runs["bad_label"].stderr


def test_every_launch_has_its_kernels_time(cutrace, here, runs):
    summary = cutrace.json("summary", trace=here / "kernels")
    timed = [work for call in cutrace.calls(trace=here / "kernels") for work in call.get("gpu", [])]
    assert len([work for work in timed if "bytes" not in work]) == summary["launches"] > 0


@pytest.mark.parametrize("name", ["kernels_profiled", "kernels_taken"])
def test_kernels_beside_another_profiler(runs, name):
    assert runs[name].returncode == 0 and runs[name].stdout == runs["good"].stdout
    assert ("another tool holds CUPTI" in runs[name].stderr) == (name == "kernels_taken")


def test_kernels_leave_the_diagnosis_alone(cutrace, here, runs):
    timed, plain = (cutrace.findings(here / name)[0] for name in ("kernels_fault", "bad_label"))
    assert timed["rule"] == plain["rule"] == "device-fault"


def test_wild_pointers_give_the_same_statuses(cutrace):
    script = """import ctypes as c
cuda, p = c.CDLL("libcuda.so.1"), c.c_void_p
context = p()
cuda.cuInit(0), cuda.cuDevicePrimaryCtxRetain(c.byref(context), 0), cuda.cuCtxSetCurrent(context)
wild, one = p(0xdead0000), [1] * 6
print(cuda.cuLaunchKernel(None, *one, 0, None, wild, None), cuda.cuMemAlloc_v2(None, 8),
      cuda.cuModuleGetFunction(None, None, wild), cuda.cuMemFree_v2(wild),
      cuda.cuLaunchKernel(c.create_string_buffer(4096), *one, 0, None, wild, None))"""
    bare, traced = run(sys.executable, "-c", script), cutrace.record(sys.executable, "-c", script)
    assert (traced.returncode, traced.stdout) == (bare.returncode, bare.stdout)
    assert bare.returncode == 0 and "0" not in bare.stdout.split()
