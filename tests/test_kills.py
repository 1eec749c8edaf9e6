"""After SIGKILL at any moment, every call that had begun is in the trace, and nothing is torn."""

import os
import random
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest
from support import must, wait_until

# Each of two threads notes the last call that it has made. They are fast enough to overtake the
# launcher, so kills fall in its packing and in their own writing, too.
COUNTING = """#include <fcntl.h>
    #include <sys/mman.h>
    volatile uint64_t *made;
    void *count(void *which) {
        for (uint64_t i = 1;; i++) {
            cuMemFree_v2(2 * i + (long)which);
            made[(long)which] = i;
            if (i % 4000 == 0) usleep(300);
        }
    }"""
MAIN = """made = mmap(0, 24, PROT_WRITE, MAP_SHARED, open(argv[1], O_RDWR), 0);
    made[2] = getpid();
    pthread_t thread;
    pthread_create(&thread, 0, count, (void *)1);
    count(0);"""


def is_over(pid):
    try:
        return (
            len(os.listdir(f"/proc/{pid}/task")) == 1
            and ") Z " in Path(f"/proc/{pid}/stat").read_text()
        )
    except (FileNotFoundError, ProcessLookupError):
        return True


@pytest.mark.parametrize(("victims", "kills"), [("program", 400), ("both", 400), ("alone", 200)])
def test_whole_after_sigkill(cutrace, build, tmp_path, victims, kills):
    program, counters, trace = build(MAIN, before=COUNTING), tmp_path / "made", tmp_path / "trace"
    alone = {"LD_PRELOAD": str(cutrace.shim), "CUTRACE_OUTPUT": str(trace)}
    launcher = [] if victims == "alone" else [cutrace.binary, "-q", "-o", trace]
    chance = random.Random(victims)

    def made(index):
        return int.from_bytes(counters.read_bytes()[8 * index :][:8], "little")

    for _ in range(kills):
        counters.write_bytes(bytes(24))
        shutil.rmtree(trace, ignore_errors=True)
        environment = os.environ | ({} if launcher else alone)
        process = subprocess.Popen(
            [*launcher, program, counters], env=environment, start_new_session=True
        )
        wait_until(lambda: made(2))
        time.sleep(chance.random() ** 2 * 0.006)
        os.kill(made(2) if victims == "program" else -process.pid, signal.SIGKILL)
        assert process.wait() == -signal.SIGKILL
        wait_until(lambda: is_over(made(2)))
        shown = cutrace("show", trace)
        assert shown.stderr == ""
        numbers = [int(line.partition(")")[0], 16) for line in shown.stdout.split("dptr=")[1:]]
        for which in (0, 1):
            own = [number // 2 for number in numbers if number % 2 == which]
            assert own == list(range(1, len(own) + 1)) and len(own) - made(which) in (0, 1)
    assert "killed" in must(cutrace.binary, "summary", trace)
