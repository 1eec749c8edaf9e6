"""Runs real programs on a real GPU. Needs nvcc, PyTorch, CuPy, JAX, Triton and transformers."""

import re
import shlex
import shutil
import tarfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from gpu_cases import CASES, REPRODUCED
from support import TESTS, Cutrace, must, needs_gpu, run

pytestmark = needs_gpu

SHARING = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
AT_ONCE = 10


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    directory = tmp_path_factory.mktemp("programs")
    shutil.copytree(TESTS / "gpu", directory, dirs_exist_ok=True)
    cuda = Path(shutil.which("nvcc")).resolve().parent.parent
    libraries = "-lcublas -lcublasLt -lcudnn -lcufft -lcuda"
    nvcc = f"nvcc -g -lineinfo failures.cu -L{cuda}/lib64/stubs {libraries}"
    for_turing = "-gencode arch=compute_75,code=sm_75"
    cupti = f"-I{cuda}/include -L{cuda}/lib64 -lcupti"
    builds = [
        f"{nvcc} -arch=native -cudart shared -o failures",
        f"{nvcc} {for_turing} -cudart shared -o failures-sm75",
        f"{nvcc} {for_turing} -o failures-sm75-static",
        f"gcc -shared -fPIC count_kernels.c {cupti} -o count_kernels.so",
    ]
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda build: must(*shlex.split(build), cwd=directory), builds))
    return directory


@pytest.fixture(scope="module")
def traces(request, prefix, programs):
    """Records every selected case, as many at once as can share the card."""
    selected = {item.callspec.id for item in request.session.items if hasattr(item, "callspec")}
    cases = [case for case in CASES if case.name in selected]
    cutrace, directory = Cutrace(prefix, programs), programs / "traces"

    def record(case):
        words = shlex.split(f"-o {directory / case.name} {case.options} -- {case.command}")
        cutrace(*words, cwd=programs, env={} if case.is_alone else SHARING)

    with ThreadPoolExecutor(AT_ONCE) as pool:
        list(pool.map(record, [case for case in reversed(cases) if not case.is_alone]))
    for case in (case for case in cases if case.is_alone):
        record(case)
    if archive := request.config.getoption("--save-fixtures"):
        with tarfile.open(archive, "w:xz") as fixtures:
            for case in cases:
                fixtures.add(directory / case.name, case.name)
    return directory


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_diagnosis(cutrace, traces, case):
    case.check(cutrace.findings(traces / case.name))


@pytest.mark.parametrize("name", REPRODUCED)
def test_reproducer_and_replay(cutrace, traces, name):
    printed, concluded = REPRODUCED[name]
    must(cutrace.binary, "repro", "-o", "bug.c", traces / name)
    done = run("sh", "-c", Path("bug.c").read_text().splitlines()[0].removeprefix("//"))
    assert re.search(printed, done.stdout), done
    replayed = cutrace("replay", traces / name)
    assert concluded in replayed.stdout, replayed
    assert done.returncode == replayed.returncode == 1


@pytest.mark.parametrize("name", ["index_from_data"])
def test_the_call_that_only_reported_a_fault_is_not_made_again(cutrace, traces, name):
    done = cutrace("replay", traces / name)
    assert done.returncode == 2 and "--capture" in done.stderr


@pytest.mark.parametrize("name", ["torch_eager", "autocast", "generation", "cupy_arrays"])
def test_a_frameworks_compute_calls_replay(cutrace, traces, name):
    computes = re.compile(r"gem[mv]|LtMatmul$|Execute$|Forward|BackwardEx$|Exec|Dn.(ge|po)", re.I)
    distinct = {}
    for call in cutrace.calls(trace=traces / name):
        shape = [value for value in call["args"].values() if not str(value).startswith("0x")]
        plan = call["args"].get("executionPlan")
        if computes.search(call["name"]) and not call["parent"] and "Size" not in call["name"]:
            distinct[call["name"], str(shape), plan] = call["id"]
    with ThreadPoolExecutor(AT_ONCE) as pool:
        replays = list(
            pool.map(lambda id: cutrace("replay", "--call", id, traces / name), distinct.values())
        )
    failed = [done for done in replays if done.returncode]
    print(f"{name}: {len(replays) - len(failed)} of {len(replays)} replay")
    # Batched calls keep their pointers on the device, and solvers their pivots.
    assert [d for d in failed if not re.search("of pointers|indexes", d.stderr)] == []
    assert len(failed) < len(replays) / 3


@pytest.mark.parametrize("name", ["sparse_product", "direct_storage"])
def test_libraries_that_pytorch_brings(cutrace, traces, name):
    function = {"sparse_product": "cusparseLtMatmul", "direct_storage": "cuFileRead"}[name]
    assert [call["status"] for call in cutrace.calls("--api", function, trace=traces / name)] == [0]


def test_limit_memory(cutrace, programs):
    script = """import torch
print(torch.cuda.mem_get_info()[1], torch.cuda.get_device_properties(0).total_memory, flush=True)
fits = torch.ones(4 << 30, dtype=torch.uint8, device="cuda")
torch.ones(3 << 30, dtype=torch.uint8, device="cuda")"""
    done = cutrace.record("python3", "-c", script, options=["--limit-memory", "6G"])
    assert done.stdout.split() == [str(6 << 30)] * 2
    finding = cutrace.findings()[0]
    assert finding["rule"] == "oom" and finding["place"].startswith("<string>:4")
    assert "of 6.0 GiB" in finding["evidence"][0] and "--limit-memory" in finding["evidence"][1]


def test_inject_inside_a_library(cutrace, programs):
    options = ["--inject", "cuMemAlloc:CUDA_ERROR_OUT_OF_MEMORY:1"]
    done = cutrace.record(programs / "failures", "tf32_math_mode", options=options)
    assert "cublasCreate(&handle) returned 3" in done.stdout
    assert cutrace.findings()[0]["rule"] == "injected"


def test_preload_alone(cutrace, programs):
    assert cutrace.preload(programs / "failures", "index_from_data").returncode == 1
    assert cutrace.findings()[0]["summary"].startswith("follow_links accessed")


def test_check_asks_the_gpu(cutrace, programs):
    assert cutrace("check", programs / "failures").returncode == 0
    refused = cutrace("check", programs / "failures-sm75-static")
    assert refused.returncode == 1 and "error[no-kernel-image]" in refused.stdout


@pytest.fixture(scope="module")
def compared(prefix, programs):
    """Each framework's output untraced and traced, with CUPTI counting kernels in the latter."""
    names = ["torch_eager", "cupy_arrays", "jax_training"]
    counting = SHARING | {"CUDA_INJECTION64_PATH": programs / "count_kernels.so"}

    def untraced(name):
        return must("python3", "healthy.py", name, cwd=programs, env=SHARING)

    def traced(name):
        command = [prefix / "bin/cutrace", "-o", name, "python3", "healthy.py", name]
        return run(*command, cwd=programs, env=counting).stdout

    with ThreadPoolExecutor(AT_ONCE) as pool:
        outputs = {name: [pool.submit(how, name) for how in (untraced, traced)] for name in names}
    return {name: [future.result() for future in futures] for name, futures in outputs.items()}


@pytest.mark.parametrize("name", ["torch_eager", "cupy_arrays", "jax_training"], ids=str.upper)
def test_results_are_unchanged_and_every_launch_is_seen(cutrace, programs, compared, name):
    untraced, traced = compared[name]
    assert re.findall("RESULT .*", traced) == re.findall("RESULT .*", untraced) != []
    kernels = int(re.search(r"KERNELS (\d+)", traced)[1])
    summary = cutrace.json("summary", trace=programs / name)
    assert summary["launches"] == kernels > 0
    assert summary["lost"] == []


@pytest.mark.parametrize("home", ["11.8/nvidia/cuda_runtime", "12.9/nvidia/cuda_runtime"])
def test_older_runtimes(cutrace, nvidia, home):
    (runtime,) = (nvidia / home).glob("lib/libcudart.so.*")
    script = f"""import ctypes as c
runtime, buffer = c.CDLL("{runtime}"), c.c_void_p()
assert runtime.cudaMalloc(c.byref(buffer), 4096) == 0 == runtime.cudaMemset(buffer, 0, 4096)
assert runtime.cudaMalloc(c.byref(buffer), c.c_size_t(1 << 42)) == 0"""
    assert cutrace.record("python3", "-c", script).returncode == 1
    (finding,) = cutrace.alarms()
    inner = [call for call in cutrace.calls("--errors") if call["parent"] == finding["call"]["id"]]
    assert finding["rule"] == "oom" and "cuMemAlloc" in [call["name"] for call in inner]
