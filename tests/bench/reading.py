"""How fast each command reads, beside uftrace and babeltrace2."""

import functools
import shlex
import shutil
import subprocess
import time
from statistics import median

from measure import BENCH, cudnn_loop, has, say, timed, uftrace_recorder

PEER_CALLS = 1_000_000
# Each command, and the peer that it is measured against.
COMMANDS = {
    "diagnose": "uftrace report",
    "summary": "uftrace report",
    "memory": "uftrace report",
    "show": "babeltrace2",
    "show --json": "babeltrace2",
    "show --stacks": "babeltrace2",
}


@functools.cache
def allocator():
    """Against a stand-in for the driver that never gives an address twice, which is hardest."""
    programs = BENCH.parent / "programs"
    driver = ["-shared", "-fPIC", "-Wl,-soname,libcuda.so.1", "-o", "libcuda.so.1"]
    timed("gcc", "-O2", programs / "fake_driver.c", *driver)
    links = ["libcuda.so.1", "-Wl,--disable-new-dtags,-rpath,$ORIGIN"]
    timed(
        "gcc", "-O2", BENCH / "allocations.c", f"-I{BENCH.parents[1]}", *links, "-o", "allocations"
    )
    return "./allocations"


def typical(*command, repeats=3):
    runs = [timed(*command, statuses=(0, 1), stderr=subprocess.DEVNULL) for _ in range(repeats)]
    return median(run.seconds for run in runs), runs[0].peak_mib


def peers(setting):
    """Calls a second."""
    rates = {}
    if has("uftrace"):
        timed(*uftrace_recorder(), cudnn_loop(), 5 * PEER_CALLS, 1)
        rates["uftrace report"] = 5 * PEER_CALLS / typical("uftrace", "report", "-d", "peer")[0]
    if has("babeltrace2"):
        timed(*setting.recorder(), cudnn_loop(), PEER_CALLS, 1)
        shutil.rmtree("ctf", ignore_errors=True)
        timed(setting.cutrace, "export", "--format", "ctf", "-o", "ctf", "trace")
        rates["babeltrace2"] = PEER_CALLS / typical("babeltrace2", "ctf")[0]
    for name, rate in rates.items():
        say(f"{name}: {rate / 1e6:.2f} M calls/s")
    return rates


def inputs(setting, scales=(1, 10)):
    processes = "for i in $(seq 64); do {} {} 1 & done; wait"
    for scale in scales:
        programs = {
            "descriptor loop": [cudnn_loop(), int(scale * 1_000_000), 1],
            "allocating and freeing": [allocator(), int(scale * 250_000), 1000],
            "live allocations": [allocator(), int(scale * 100_000), int(scale * 100_000)],
            "64 processes": ["sh", "-c", processes.format(cudnn_loop(), int(scale * 20_000))],
        }
        for name, command in programs.items():
            timed(*setting.recorder(), *command)
            yield name, "trace"
    for trace in sorted(setting.traces.glob("*")):
        yield trace.name, trace


def rates(setting):
    """M calls/s (and times its peer's), and the most memory that a command took"""
    peer = peers(setting)
    say(f"{'':24}{'calls':>11}", *(f"{command:>14}" for command in COMMANDS))
    for name, trace in inputs(setting):
        calls = setting.recorded_calls(trace)
        cells, peak = [], 0
        for command, rival in COMMANDS.items():
            seconds, mib = typical(setting.cutrace, *command.split(), trace)
            ratio = f" ({calls / seconds / peer[rival]:.1f}x)" if rival in peer else ""
            cells.append(f"{calls / seconds / 1e6:.1f}{ratio}")
            peak = max(peak, mib)
        say(f"{name:24}{calls:11,}", *(f"{cell:>14}" for cell in cells), f"{peak:4.0f} MiB")
    seconds, _ = typical(setting.cutrace, "check", "--arch", "sm_90", cudnn_loop())
    say(f"check, of a program that loads cuDNN: {seconds * 1e3:.0f} ms")


def tools(setting):
    """seconds for report, diff of a trace with itself, and the exports; and the most memory"""
    commands = {
        "report": ["report", "-o", "out"],
        "diff": ["diff", None],
        "perfetto": ["export", "--format", "perfetto", "-o", "out"],
        "ctf": ["export", "--format", "ctf", "-o", "out"],
    }
    say(f"{'':24}{'calls':>11}", *(f"{name:>9}" for name in commands))
    for name, trace in inputs(setting, scales=(0.1, 1)):
        runs = []
        for command in commands.values():
            timed("rm", "-rf", "out")
            runs.append(
                typical(setting.cutrace, *(word or trace for word in command), trace, repeats=1)
            )
        cells = (f"{seconds:9.2f}" for seconds, _ in runs)
        say(
            f"{name:24}{setting.recorded_calls(trace):11,}",
            *cells,
            f"{max(mib for _, mib in runs):4.0f} MiB",
        )


def ranks(setting):
    """diagnose of a job whose ranks each have a launcher and make 50,000 calls"""
    for size in (26, 256):
        launcher = shlex.join(map(str, [*setting.recorder(), cudnn_loop(), 50_000, 1]))
        job = f"for r in $(seq {size}); do RANK=$r CUTRACE_JOB=bench {launcher} & done; wait"
        recording = timed("sh", "-c", job)
        run = timed(setting.cutrace, "diagnose", "trace")
        say(
            f"{size:3} ranks: {run.seconds:.2f} s on {run.cpu_seconds / run.seconds:.1f} cores, in"
            f" {run.peak_mib:.0f} MiB; the job itself took {recording.seconds:.1f} s"
        )


def collectives(setting):
    """diagnose of a job in which one of a rank's collectives differs"""
    source = BENCH / "collectives.c"
    libraries = {"libnccl.so.2": "-DcuMemAlloc_v2=other", "libcuda.so.1": "-DncclAllReduce=other"}
    for name, left_out in libraries.items():
        timed("gcc", "-O2", "-shared", "-fPIC", "-DLIBRARY", left_out, source, "-o", name)
    timed("gcc", "-O2", "-g", source, *libraries, "-Wl,-rpath,$ORIGIN", "-o", "collectives")
    for size, count in (102, 100_000), (1024, 10_000), (1024, 100_000):
        timed(*setting.recorder(), "./collectives", size, count)
        command = f"{setting.cutrace} diagnose trace | grep -q 'in rank {size - 1}, and'"
        runs = [timed("sh", "-c", command) for _ in range(3)]
        seconds = " ".join(f"{run.seconds:.2f}" for run in runs)
        say(f"{size:4} ranks of {count:7,}: {seconds} s, {runs[0].peak_mib:.0f} MiB")


def huge_trace(setting):
    """100 million calls, one of which fails"""
    timed(*setting.recorder(), cudnn_loop(), 100_000_000, 1, 60_000_000)
    commands = ["show --errors", "show --around 1.50000000", "libs", "diagnose", "summary"]
    for command in [*commands, "repro --call 1.60000002 -o bug.c"]:
        seconds, mib = typical(setting.cutrace, *command.split(), "trace", repeats=1)
        say(f"{command:36}{seconds:6.2f} s {mib:4.0f} MiB")


def wait_at_exit(setting):
    """from the program's end to the launcher's, after 100 million calls"""
    for pace, pause_us in ("paced", 500), ("at full speed", 0):
        program = f"{cudnn_loop()} 100000000 1 60000000 {pause_us} >/dev/null; date +%s.%N"
        waits = []
        for _ in range(3):
            run = timed(*setting.recorder(), "sh", "-c", program, keeps_output=True)
            waits.append(time.time() - float(run.output))
        seconds = " ".join(f"{wait:.2f}" for wait in waits)
        say(f"{pace}, {100 / (run.seconds - waits[-1]):.1f} M calls/s: {seconds} s")


def cost_of_watching(setting):
    """the share of a core that --watch adds"""
    for pause_us in 50_000, 5000:
        calls = 60 * 10**9 // pause_us
        program = [cudnn_loop(), calls, 1, -1, pause_us]
        plain = timed(*setting.recorder(), *program)
        watched = timed(*setting.recorder("trace", "--watch"), *program)
        share = (watched.cpu_seconds - plain.cpu_seconds) / watched.seconds
        say(f"{calls / watched.seconds:8,.0f} calls/s: {share:.1%}")
