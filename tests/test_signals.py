"""The pid that the user started stands for the program."""

import os
import pty
import shutil
import signal
import subprocess
from contextlib import contextmanager
from itertools import product

import pytest
from support import helper_of, state_of, wait_until

COUNTS_SIGNALS = """volatile int count; void note(int number) { count++; }"""


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGUSR1])
@pytest.mark.parametrize("target", ["launcher", "group"])
def test_a_signal_arrives_once(cutrace, build, number, target):
    body = f"""signal({number.value}, note); puts("ready"); fflush(stdout);
        while (!count) usleep(100);
        for (int i = 0; i < 20; i++) usleep(10000);
        return count;"""
    command = [cutrace.binary, "-q", build(body, before=COUNTS_SIGNALS)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, start_new_session=True) as process:
        process.stdout.readline()
        os.kill(process.pid if target == "launcher" else -process.pid, number)
    assert process.returncode == 1


class Terminal:
    """An interactive shell."""

    def __init__(self):
        self.pid, self.descriptor = pty.fork()
        if self.pid == 0:
            os.execve(shutil.which("bash"), ["bash", "--norc", "-i"], {"PS1": "shell> "})
        self.expect("shell> ")

    def expect(self, wanted, typed=""):
        os.write(self.descriptor, typed.encode())
        seen = ""
        signal.alarm(60)
        while wanted not in seen:
            seen += os.read(self.descriptor, 4096).decode()
        signal.alarm(0)
        return seen


@pytest.mark.parametrize("has_launcher", [False, True])
def test_terminal(cutrace, build, has_launcher):
    body = """char line[80];
        if (argc > 1) signal(SIGTSTP, SIG_IGN);
        printf("terminal %d%d\\n", isatty(0), tcgetpgrp(0) == getpgrp());
        while (fgets(line, sizeof line, stdin)) printf("got %s", line);"""
    command = f"{cutrace.binary if has_launcher else ''} {build(body)}"
    terminal = Terminal()
    terminal.expect("terminal 11", f"{command}\n")
    assert "Stopped" in terminal.expect("shell> ", "\x1a")
    terminal.expect("got one", "fg\none\n")
    terminal.expect("shell> ", "\x03")
    terminal.expect("status 130", "echo status $?\n")
    terminal.expect("terminal 11", f"{command} ignores\n")
    os.write(terminal.descriptor, b"\x1a")
    assert "Stopped" not in terminal.expect("got two", "two\n")
    assert "Stopped" not in terminal.expect("shell> ", "\x04")
    os.close(terminal.descriptor)
    os.waitpid(terminal.pid, 0)


@contextmanager
def started(cutrace, program):
    """The launcher and the program's pid, which it has printed."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    command = [cutrace.binary, "-q", "-o", f"trace{(runs := cutrace.runs + 1)}", program]
    cutrace.runs = runs
    with subprocess.Popen(command, start_new_session=True, text=True, **pipes) as launcher:
        try:
            yield launcher, int(launcher.stdout.readline())
        finally:
            launcher.kill()


SAYS_PID = 'printf("%d\\n", getpid()); fflush(stdout);'
TARGETS = ["launcher", "program", "group"]
CATCHABLE = sorted(signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP})


def test_every_signal_reaches_a_handler(cutrace, build):
    body = f"""sigset_t all; sigfillset(&all); sigprocmask(SIG_BLOCK, &all, 0); {SAYS_PID}
        for (siginfo_t info; sigwaitinfo(&all, &info) > 0; fflush(stdout))
            printf("%d\\n", info.si_signo);"""
    with started(cutrace, build(body)) as (launcher, _):
        for number in CATCHABLE:
            launcher.send_signal(number)
            assert int(launcher.stdout.readline()) == number


def test_queued_signals_keep_their_values_and_order(cutrace, build):
    body = """sigset_t set; sigemptyset(&set); sigaddset(&set, SIGRTMIN);
        sigprocmask(SIG_BLOCK, &set, 0); pid_t launcher = getppid(), child = fork();
        for (int i = 0; !child && i < 1000; i++) sigqueue(launcher, SIGRTMIN, (union sigval){i});
        for (int i = 0; child && i < 1000; i++) {
            siginfo_t info; sigwaitinfo(&set, &info);
            assert(info.si_value.sival_int == i && info.si_pid == child);
        }"""
    assert cutrace.record(build(body)).returncode == 0


@pytest.mark.parametrize("number", [signal.SIGABRT, signal.SIGPWR, signal.SIGRTMAX, 32, 9])
def test_a_fatal_signal_ends_both(cutrace, build, number):
    with started(cutrace, build(f"cuInit(0); {SAYS_PID} pause();")) as (launcher, program):
        os.kill(launcher.pid, number)
        assert launcher.communicate() == ("", "") and launcher.returncode == -number
        wait_until(lambda: state_of(program) in (None, "Z"))
    wait_until(lambda: not list(cutrace.trace.glob("*.ring")))
    assert "killed by" in cutrace.json("summary")["processes"][0]["end"]


def test_sigkill_ends_a_program_that_has_cleared_its_death_signal(cutrace, build):
    body = f"prctl(PR_SET_PDEATHSIG, 0); {SAYS_PID} pause();"
    with started(cutrace, build(body, before="#include <sys/prctl.h>")) as (launcher, program):
        launcher.kill()
        wait_until(lambda: state_of(program) in (None, "Z"))


@pytest.mark.parametrize(
    ("stopped", "continued"),
    [*product(["launcher", "program"], TARGETS), ("group", "launcher"), ("group", "group")],
)
def test_they_stop_and_go_on_together(cutrace, build, stopped, continued):
    with started(cutrace, build(f"{SAYS_PID} getchar(); return 7;")) as (launcher, program):
        targets = {"launcher": launcher.pid, "program": program, "group": -launcher.pid}
        for _ in range(3):
            os.kill(targets[stopped], signal.SIGSTOP)
            wait_until(lambda: state_of(program) == state_of(launcher.pid) == "T")
            os.kill(targets[continued], signal.SIGCONT)
            wait_until(lambda: state_of(program) == state_of(launcher.pid) == "S")
        launcher.communicate()
        assert launcher.returncode == 7


def test_a_signal_for_the_parent_gets_there(cutrace, build):
    got = []
    before = signal.signal(signal.SIGUSR1, lambda number, _: got.append(number))
    with started(cutrace, build(f"kill(getppid(), SIGUSR1); {SAYS_PID} getchar();")):
        wait_until(lambda: got)
    signal.signal(signal.SIGUSR1, before)


def test_a_closed_pipe_is_seen_closed(cutrace, build):
    with started(cutrace, build(f"{SAYS_PID} close(1); getchar();")) as (launcher, _):
        assert launcher.stdout.read() == "" and launcher.poll() is None


@pytest.mark.parametrize("helper", ["cutrace-packer", "signal-witness"])
def test_the_death_of_a_helper_does_no_harm(cutrace, build, helper):
    with started(cutrace, build(f"cuMemFree_v2(1); {SAYS_PID} pause();")) as (launcher, program):
        os.kill(pid := helper_of(launcher.pid, helper), signal.SIGKILL)
        wait_until(lambda: state_of(pid) == "Z")
        assert state_of(program) == "S"
        launcher.terminate()
        assert launcher.wait() == -signal.SIGTERM
    assert cutrace.frees() == [1] and "SIGTERM" in cutrace.json("diagnose")["notices"][0]


def test_a_program_that_makes_its_own_group_stays_in_the_job(cutrace, build):
    body = "int old = getpgrp(); return setpgid(0, 0) || getpgrp() != old || killpg(getpid(), 0);"
    assert cutrace.record(build(body), start_new_session=True).returncode == 0
    assert cutrace.record(build(body)).returncode == 1


def test_an_inherited_alarm_is_the_programs(cutrace, build):
    done = cutrace.record(build("return !alarm(0);"), preexec_fn=lambda: signal.alarm(100))
    assert done.returncode == 0


def test_a_complaint_that_nobody_reads_does_not_kill(cutrace, build):
    script = f"ulimit -f 100; exec {build('cuInit(0);')}"
    reader, writer = os.pipe()
    os.close(reader)
    done = cutrace.preload("sh", "-c", script, capture_output=False, stderr=writer)
    os.close(writer)
    assert done.returncode == 0
