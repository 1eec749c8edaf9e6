"""A trace that is followed in turns, while it grows, gets the diagnosis of one read whole."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from support import run, wait_until
from test_max_size import LONG_RUN


def whole(test_program, trace):
    return run(test_program("follow_trace"), trace, 0).stdout


@pytest.mark.parametrize("turns", [1, 7, 40])
def test_real_traces(cutrace, traces, tool_traces, test_program, turns):
    followed = 0
    for trace in [*traces.iterdir(), *tool_traces.iterdir()]:
        if (trace / "run").exists():
            done = run(test_program("follow_trace"), trace, turns)
            assert done.returncode == 0 and done.stdout == whole(test_program, trace), trace
            followed += int(done.stderr)
    assert followed > 10000


@pytest.fixture
def follow(test_program):
    """Follows a running command's trace. Gives the diagnosis, and the calls followed early."""

    def start(*command, **options):
        launcher = subprocess.Popen(command, stderr=subprocess.PIPE, text=True, **options)
        wait_until(lambda: os.path.exists("live/run"))
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        follower = subprocess.Popen([test_program("follow_trace"), "live"], **pipes)
        said = launcher.communicate()[1]
        Path("finish").touch()
        diagnosis, early = follower.communicate()
        return diagnosis, int(early), said

    return start


def plain(text):
    return re.sub(r"(?m)^\d+ calls\n|(?<=process )\d+|[\d.]+ [mµun]?s\b", "", text)


@pytest.mark.parametrize("size", ["1G", "16M"])
def test_a_long_run(cutrace, build, follow, test_program, size):
    command = [cutrace.binary, "-o", "live", "--max-size", size, build(LONG_RUN), "2500000"]
    diagnosis, early, said = follow(*command)
    assert "error[out-of-bounds]" in diagnosis and early > 3000000
    assert plain(diagnosis) == plain(whole(test_program, "live"))
    calls = int(diagnosis.split()[-2])
    assert calls == int(whole(test_program, "live").split()[-2]) and f" {calls:,} GPU" in said
    assert plain(diagnosis).split("\n\n")[0] in plain(said)


def test_threads_that_hand_memory_to_each_other(cutrace, build, follow):
    """Any call that was followed out of its order would leave a buffer that seems to leak."""
    program = build(
        """pthread_t other; cuInit(0); pthread_create(&other, 0, work, 0); work(0);
        pthread_join(other, 0);""",
        before="""static pthread_mutex_t lock; static uint64_t buffer;
        static void *work(void *unused) {
            for (long i = 0; i < 300000; i++) {
                pthread_mutex_lock(&lock);
                if (buffer) cuMemFree_v2(buffer);
                cuMemAlloc_v2(&buffer, 1 << 20);
                pthread_mutex_unlock(&lock);
                if (i % 100 == 0) usleep(500);
            }
            return unused;
        }""",
    )
    diagnosis, early, _ = follow(cutrace.binary, "-o", "live", program)
    assert diagnosis == "1200000 calls\n" and early > 500000


@pytest.mark.parametrize("launch_is_old", [False, True])
def test_a_report_of_progress_finds_its_launch(cutrace, sim, follow, test_program, launch_is_old):
    Path("p.py").write_text(f"""from sim import *; import time; start(); OLD = {launch_is_old}
bad = kernel("bad", 0.01, 700)
graph = made(cu.cuGraphInstantiateWithFlags, captured([bad]), 0)
for i in range(100000): cu.cuMemFree_v2(alloc(8)); i % 1000 or time.sleep(0.01)
time.sleep(0.5); cu.cuGraphLaunch(graph, 0) if OLD else launch(bad); wait()""")
    env = os.environ | {"PYTHONPATH": str(sim), "LD_LIBRARY_PATH": str(sim)}
    diagnosis, early, _ = follow(cutrace.binary, "-o", "live", sys.executable, "p.py", env=env)
    assert "error[device-fault]: bad " in diagnosis and (early == 0) == launch_is_old
    assert plain(diagnosis) == plain(whole(test_program, "live"))
