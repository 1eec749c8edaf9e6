"""What recording costs on the CPU, around one of cuDNN's cheapest calls."""

import contextlib
import os
import subprocess
import time
from statistics import median

from measure import bytes_a_call, cudnn_loop, has, say, timed, uftrace_recorder

CALLS, REPEATS = 3_200_000, 7


def loop(recorder, calls, threads):
    """Nanoseconds a call, the program's peak MiB, and CPU seconds spent outside the program."""
    run = timed(*recorder, cudnn_loop(), calls, threads, keeps_output=True)
    ns, kib, cpu_seconds = map(float, run.output.splitlines()[-1].split())
    return ns, kib / 1024, run.cpu_seconds - cpu_seconds


def added(recorders, calls, threads, repeats=REPEATS):
    """The medians of what each recorder adds. They take turns."""
    found = {name: [] for name in recorders}
    for _ in range(repeats):
        bare = loop([], calls, threads)
        for name, recorder in recorders.items():
            costs = loop(recorder(), calls, threads)
            found[name].append([cost - base for cost, base in zip(costs, bare, strict=True)])
    return {name: list(map(median, zip(*rows, strict=True))) for name, rows in found.items()}


def cost_of_a_call(setting):
    """time, memory and disk for a recorded call"""
    recorders = {"cutrace": setting.recorder} | (
        {"uftrace": uftrace_recorder} if has("uftrace") else {}
    )
    costs = {threads: added(recorders, CALLS, threads) for threads in (1, 16)}
    for threads, each in costs.items():
        for name, (ns, mib, outside) in each.items():
            say(
                f"{name:8} {threads:2} threads: +{ns:.0f} ns a call, +{mib:.1f} MiB in the program,"
                f" {outside / CALLS * 1e9:.0f} ns a call in its launcher"
            )
    if "uftrace" in recorders:
        say(f"cutrace / uftrace: 1/{costs[1]['uftrace'][0] / costs[1]['cutrace'][0]:.1f}")
        say(f"uftrace: {bytes_a_call('peer', CALLS):.1f} bytes a call")
    say(f"16 threads / 1 thread: {costs[16]['cutrace'][0] / costs[1]['cutrace'][0]:.2f}")
    say(f"cutrace: {bytes_a_call('trace', CALLS):.1f} bytes a call")


def cost_of_starting(setting):
    """a run of one call, with its diagnosis; a child that makes none"""

    def difference(*command):
        return median(
            timed(*setting.recorder(), *command).seconds - timed(*command).seconds
            for _ in range(21)
        )

    say(f"a run: +{difference(cudnn_loop(), 1, 1) * 1e3:.1f} ms")
    children = "for i in $(seq 200); do /bin/true; done"
    say(f"a child: +{difference('sh', '-c', children) / 200 * 1e3:.2f} ms")


@contextlib.contextmanager
def lttng_session():
    lttng, quiet = ["lttng", "--no-sessiond"], {"stderr": subprocess.DEVNULL}
    os.environ["LTTNG_HOME"] = os.getcwd()
    with subprocess.Popen(["lttng-sessiond", "--no-kernel", "--quiet"]) as daemon:
        try:
            while subprocess.run([*lttng, "-q", "list"], check=False, **quiet).returncode:
                time.sleep(0.1)
            timed(*lttng, "create", "--snapshot")
            timed(*lttng, "enable-event", "--userspace", "cutrace:*")
            timed(*lttng, "start")
            yield
        finally:
            daemon.terminate()


def cost_of_options(setting):
    """each option that needs no GPU, in the same loop; --lttng with a session that listens"""
    options = [[], ["--all"], ["--max-size", "16M"], ["--live"]]
    options += [["--lttng"]] if has("lttng-sessiond") else []
    silent = ["sh", "-c", 'exec "$@" 2>/dev/null', "-"]
    recorders = {
        " ".join(each): lambda each=each: [*silent, *setting.recorder("trace", *each)]
        for each in options
    }
    with lttng_session() if "--lttng" in recorders else contextlib.nullcontext():
        for calls in (CALLS // 10, CALLS):
            for name, (ns, _, outside) in added(recorders, calls, 1, 3).items():
                say(
                    f"{calls:10,} calls  {name or 'none':16} +{ns:.0f} ns a call,"
                    f" {outside / calls * 1e9:.0f} in the launcher"
                )
