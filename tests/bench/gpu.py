"""What recording costs in real programs, on a GPU."""

import contextlib
import functools
import math
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from statistics import mean, median, stdev

from measure import BENCH, CUDA, bytes_a_call, say, timed

CORES = set(sorted(os.sched_getaffinity(0))[2:5:2]) or os.sched_getaffinity(0)


def needs_gpu(part):
    @functools.wraps(part)
    def checked(setting):
        part(setting) if Path("/dev/nvidiactl").exists() else say("(there is no GPU)")

    return checked


class Worker:
    """A copy of a workload that stays alive, and runs steps when its turn comes."""

    def __init__(self, command):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        self.process = subprocess.Popen(list(map(str, command)), start_new_session=True, **pipes)

    def ask(self, steps):
        print(steps, file=self.process.stdin, flush=True)

    def answer(self):
        line = next(line for line in self.process.stdout if "STEP" in line)
        self.pid = int(line.split()[-2])
        return float(line.split()[-1])

    def turn(self, steps):
        self.ask(1)  # The others have emptied the caches.
        self.answer()
        self.ask(steps)
        return self.answer()

    def pin(self):
        for thread in Path(f"/proc/{self.pid}/task").iterdir():
            with contextlib.suppress(ProcessLookupError):
                os.sched_setaffinity(int(thread.name), CORES)

    def kill(self):
        """Nsight Systems takes minutes to write a report that nobody reads."""
        os.kill(self.pid, signal.SIGKILL)
        os.killpg(self.process.pid, signal.SIGKILL)


def start(workload, prefixes):
    """`prefixes` has, for each variant, the prefix of each copy."""
    workers = {name: [Worker([*p, *workload]) for p in each] for name, each in prefixes.items()}
    for worker in everyone(workers):
        worker.ask(10)
    return workers


def everyone(workers):
    """The variants alternate, so that a drift in the machine's speed falls on all alike."""
    most = max(map(len, workers.values()))
    return [each[i] for i in range(most) for each in workers.values() if i < len(each)]


def warm_up(workers):
    for worker in everyone(workers):
        worker.answer()
        worker.pin()


def standard_error(samples):
    return stdev(samples) / math.sqrt(len(samples)) if len(samples) > 1 else 0


def margin_of(error, count):
    """Half of a 95% confidence interval, by Student's t for this many samples."""
    by_count = {2: 12.71, 3: 4.30, 4: 3.18, 5: 2.78, 6: 2.57, 7: 2.45, 8: 2.36}
    return error * by_count.get(count, 2.31)


def compare(workers, rounds, steps):
    """Prints and returns what each variant adds to the mean of the first one's copies."""
    times = [{worker: worker.turn(steps) for worker in everyone(workers)} for _ in range(rounds)]
    bare = [mean(each[worker] for worker in next(iter(workers.values()))) for each in times]
    say(f"  a step takes {median(bare) * 1e3:.2f} ms")
    added, errors = {}, []
    for name, copies in workers.items():
        shares = [median(t[w] / b - 1 for t, b in zip(times, bare, strict=True)) for w in copies]
        added[name] = mean(shares)
        errors.append(standard_error(shares))
        # Copies differ more than turns do, so they are the samples.
        margin = margin_of(math.hypot(errors[0], errors[-1]), len(copies))
        interval = f"±{margin:.2%}" if len(errors) > 1 and len(copies) > 1 else ""
        say(
            f"  {name:18}{added[name]:+7.2%} {interval:7} copies:",
            *(f"{s:+.1%}" for s in sorted(shares)),
        )
    return added


def finish(workers):
    for name, copies in workers.items():
        for worker in copies:
            worker.kill() if name == "Nsight Systems" else worker.process.stdin.close()
    for worker in everyone(workers):
        worker.process.wait()


def python_step(name):
    return [sys.executable, BENCH / "steps.py", name]


def recorders(setting, name, copies, *options):
    traces = [setting.traces / name, *(f"{name}{i}" for i in range(1, copies))]
    return [setting.recorder(trace, *options) for trace in traces]


def say_disk(setting, name):
    calls = setting.recorded_calls(setting.traces / name)
    say(f"  {name}: {bytes_a_call(setting.traces / name, calls):.1f} bytes a call, of {calls:,}")


def peers():
    found = {}
    nsys = shutil.which("nsys") or next(Path("/opt/nvidia").glob("*/*/host/*x64/nsys"), None)
    if nsys:
        options = ["profile", "-t", "cuda,cublas,cudnn", "-s", "none", "-o"]
        found["Nsight Systems"] = [[nsys, *options, f"nsight{i}"] for i in range(2)]
    else:
        say("(nsys is not installed)")
    links = [f"-I{CUDA}/include", f"-L{CUDA}/lib64", f"-Wl,-rpath,{CUDA}/lib64", "-lcupti"]
    timed("gcc", "-shared", "-fPIC", BENCH / "idle_callbacks.c", *links, "-o", "idle.so")
    return found | {"idle CUPTI": [["env", f"CUDA_INJECTION64_PATH={Path.cwd()}/idle.so"]] * 2}


@needs_gpu
def launch_bound(setting):
    """a ResNet-18 step at batch 8 and 64 pixels, beside Nsight Systems and idle CUPTI callbacks"""
    rivals = peers()
    prefixes = {"untraced": [[]] * 6, "cutrace": recorders(setting, "training", 6)} | rivals
    prefixes["cutrace --kernels"] = recorders(setting, "timed", 1, "--kernels")
    workers = start(python_step("launch_bound"), prefixes)
    warm_up(workers)
    added = compare(workers, 40, 4)
    for name in rivals:
        say(f"  cutrace / {name}: {added['cutrace'] / added[name]:.3f}")
    finish(workers)
    say_disk(setting, "training")


@needs_gpu
def debuggers(_):
    """the same step under the tools that people turn to after a failure"""
    logs = "CUBLAS_LOGINFO_DBG=1 CUBLAS_LOGDEST_DBG=blas CUDNN_LOGLEVEL_DBG=3 CUDNN_LOGDEST_DBG=dnn"
    prefixes = {
        "untraced": [[]],
        "vendors' logs": [["env", *logs.split()]],
        "compute-sanitizer": [["compute-sanitizer"]],
    }
    workers = start(python_step("launch_bound"), prefixes)
    warm_up(workers)
    compare(workers, 5, 2)
    finish(workers)


@needs_gpu
def workloads(setting):
    """other programs, three copies with cutrace and three without"""
    timed("nvcc", "-O2", "-g", "-arch=native", BENCH / "steps.cu", "-o", "steps")
    programs = {
        "gpu_bound": (python_step("gpu_bound"), 2),
        "graph_replay": (python_step("graph_replay"), 20),
        "decoding": (python_step("decoding"), 2),
        "jax": (python_step("jax_steps"), 8),
        "cupy": (python_step("cupy_steps"), 8),
        "launches": (["./steps", "launches"], 4),
        "allocations": (["./steps", "allocations"], 10),
    }
    running = {
        name: start(command, {"untraced": [[]] * 3, "cutrace": recorders(setting, name, 3)})
        for name, (command, _) in programs.items()
    }
    for workers in running.values():
        warm_up(workers)
    for name, workers in running.items():
        say(name)
        compare(workers, 15, programs[name][1])
    for name, workers in running.items():
        finish(workers)
        say_disk(setting, name)


@needs_gpu
def first_matmul(setting):
    """a whole run of `import torch` and one product"""
    script = "import torch; x = torch.ones(64, 64, device='cuda'); (x @ x).sum().item()"
    timed(sys.executable, "-c", script)
    pairs = [
        [timed(*prefix, sys.executable, "-c", script) for prefix in ([], setting.recorder())]
        for _ in range(5)
    ]
    shares = sorted(traced.seconds / bare.seconds - 1 for bare, traced in pairs)
    say(
        f"  {median(bare.seconds for bare, _ in pairs):.2f} s untraced; {median(shares):+.1%} of:",
        end=" ",
    )
    say(*(f"{share:+.1%}" for share in shares))
    say(f"  memory: {median(traced.peak_mib - bare.peak_mib for bare, traced in pairs):+.1f} MiB")


@needs_gpu
def kernels(_):
    """cutrace's kernels, as a share of the card's own copy"""
    say(timed(sys.executable, BENCH / "bandwidth.py", keeps_output=True).output, end="")
