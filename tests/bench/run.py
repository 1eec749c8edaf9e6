"""Times recording and each command, beside uftrace if it is installed. Needs no GPU.

usage: run.py PREFIX CUDNN_DIR CUDA_INCLUDE_DIR
"""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

SIZES = (1_000_000, 10_000_000)
REPEATS = 5


def timed(*command):
    """Seconds, peak MiB and the output's first line."""
    with tempfile.TemporaryFile() if "calls" in str(command) else open(os.devnull, "w+b") as out:
        start = time.perf_counter()
        process = subprocess.Popen(list(map(str, command)), stdout=out)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        assert status == 0, command
        out.seek(0)
        return seconds, usage.ru_maxrss / 1024, out.readline()


def recorded(prefix, *command):
    shutil.rmtree("trace", ignore_errors=True)
    return timed(*prefix, *command)


def main():
    prefix, cudnn, include = (Path(argument).resolve() for argument in sys.argv[1:])
    cutrace, source = prefix / "bin/cutrace", Path(__file__).resolve().with_name("calls.c")
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        flags = [f"-I{cudnn}/include", f"-I{include}", f"-Wl,-rpath,{cudnn}/lib", "-pthread"]
        timed("gcc", "-O2", source, *flags, cudnn / "lib/libcudnn.so.9", "-o", "calls")
        ours = [cutrace, "-q", "-o", "trace"]
        arguments = "cudnnSetTensor4dDescriptor@" + ",".join(f"arg{n}" for n in range(1, 8))
        peer = [
            "uftrace",
            "record",
            "--force",
            "-d",
            "trace",
            "-A",
            arguments,
            "-R",
            "cudnn.*@retval",
        ]
        tools = {"bare": [], "cutrace": ours} | (
            {"uftrace": peer} if shutil.which("uftrace") else {}
        )
        for threads in (1, 16):
            rounds = [
                {
                    name: float(recorded(tool, "./calls", SIZES[0] * 2, threads)[2])
                    for name, tool in tools.items()
                }
                for _ in range(REPEATS)
            ]
            for name in list(tools)[1:]:
                added = statistics.median(one[name] - one["bare"] for one in rounds)
                print(f"{name:8} {threads:2} threads: {added:6.0f} ns added a call")
        start_up = [
            recorded(ours, "./calls", 1, 1)[0] - timed("./calls", 1, 1)[0] for _ in range(21)
        ]
        print(f"cutrace adds {statistics.median(start_up) * 1e3:.0f} ms to a run of one call")
        for size in SIZES:
            for name in list(tools)[1:]:
                recorded(tools[name], "./calls", size, 1)
                stored = sum(file.stat().st_size for file in Path("trace").iterdir())
                print(f"{name}, {size:,} calls: {stored / size:.1f} bytes a call")
                commands = ["diagnose", "summary", "memory", "show --errors", "show", "show --json"]
                reads = {command: [cutrace, *command.split(), "trace"] for command in commands}
                if name == "uftrace":
                    reads = {"report": ["uftrace", "report", "-d", "trace"]}
                for title, command in reads.items():
                    seconds, memory, _ = timed(*command)
                    print(f"  {title:14} {size / seconds / 1e6:6.1f} M calls/s {memory:6.0f} MiB")


main()
