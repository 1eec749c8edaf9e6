"""What the benchmarks share: building their programs, and timing commands."""

import functools
import importlib.util
import json
import os
import shutil
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

BENCH = Path(__file__).resolve().parent
CUDA = Path("/usr/local/cuda")
FETCHED = Path(os.environ.get("NVIDIA_LIBRARIES", BENCH.parents[1] / "build/nvidia")).resolve()

say = functools.partial(print, flush=True)


@dataclass
class Setting:
    cutrace: Path
    traces: Path

    def recorder(self, trace="trace", *options):
        shutil.rmtree(trace, ignore_errors=True)
        return [self.cutrace, "-q", "-o", trace, *options, "--"]

    def recorded_calls(self, trace):
        summary = subprocess.check_output([self.cutrace, "summary", "--json", trace])
        return json.loads(summary)["recorded"]


@dataclass
class Run:
    seconds: float
    cpu_seconds: float
    peak_mib: float
    output: str


def timed(*command, keeps_output=False, statuses=(0,), **options):
    start = time.perf_counter()
    out = subprocess.PIPE if keeps_output else subprocess.DEVNULL
    process = subprocess.Popen(list(map(str, command)), stdout=out, text=True, **options)
    output = process.stdout.read() if keeps_output else ""
    _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - start
    process.returncode = os.waitstatus_to_exitcode(status)
    assert process.returncode in statuses, command
    return Run(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, output)


def has(program):
    if not shutil.which(program):
        say(f"({program} is not installed)")
    return bool(shutil.which(program))


def bytes_a_call(trace, calls):
    return sum(file.stat().st_size for file in Path(trace).rglob("*")) / calls


@functools.cache
def cudnn_loop():
    installed = importlib.util.find_spec("nvidia")
    places = [
        FETCHED / "current/nvidia",
        *(installed.submodule_search_locations if installed else []),
    ]
    nvidia = next((Path(place) for place in places if Path(place, "cudnn").exists()), None)
    if not nvidia:
        raise SystemExit("this needs cuDNN: run tests/fetch_libraries.sh")
    includes = [f"-I{place}/include" for place in (nvidia / "cudnn", CUDA, nvidia / "cu13")]
    links = [nvidia / "cudnn/lib/libcudnn.so.9", f"-Wl,-rpath,{nvidia}/cudnn/lib", "-pthread"]
    timed("gcc", "-O2", BENCH / "calls.c", *includes, *links, "-o", "calls")
    return "./calls"


def uftrace_recorder(trace="peer"):
    shutil.rmtree(trace, ignore_errors=True)
    arguments = "cudnnSetTensor4dDescriptor@" + ",".join(f"arg{n}" for n in range(1, 8))
    return ["uftrace", "record", "--force", "-d", trace, "-A", arguments, "-R", "cudnn.*@retval"]
