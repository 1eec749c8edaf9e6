"""What only a terminal or a pipe sees."""

import contextlib
import os
import pty
import subprocess

import pytest
from support import needs, run

LOOP = "for (long i = 0; i < atol(argv[1]); i++) cuMemFree_v2(i + 1);"


def on_terminal(*command, env=None, while_running=None):
    pid, terminal = pty.fork()
    if not pid:
        settings = {"TERM": "xterm", "NO_COLOR": ""} | (env or {})
        os.execve(command[0], list(map(str, command)), os.environ | settings)
    if while_running:
        while_running(pid, terminal)
    shown = b""
    with contextlib.suppress(OSError):
        while more := os.read(terminal, 1 << 16):
            shown += more
    os.close(terminal)
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]), shown.decode()


@pytest.mark.parametrize("command", ["diagnose", "show"])
def test_colour_is_for_terminals(cutrace, traces, command):
    words = [cutrace.binary, command, traces / "double_free"]
    assert "\033[" in on_terminal(*words, env={"PAGER": "cat"})[1]
    assert "\033" not in on_terminal(*words, env={"PAGER": "cat", "NO_COLOR": "1"})[1]
    assert "\033" not in run(*words).stdout


@pytest.mark.parametrize("command", ["show", "summary", "memory"])
def test_the_pager_is_for_terminals(cutrace, traces, command):
    words, pager = [cutrace.binary, command, traces / "torch_eager"], {"PAGER": "sed s/^/paged:/"}
    status, shown = on_terminal(*words, env=pager)
    plain = run(*words, env=pager).stdout
    assert status == 0 and shown.count("paged:") == plain.count("\n") and "paged:" not in plain


@needs("less")
def test_quitting_less_ends_the_command(cutrace, traces):
    def quit_at_first_page(_, terminal):
        while b":" not in os.read(terminal, 1 << 16):
            pass
        os.write(terminal, b"q")

    words = [cutrace.binary, "show", traces / "torch_eager"]
    status, shown = on_terminal(*words, env={"PAGER": "less"}, while_running=quit_at_first_page)
    assert status == 0 and "cutrace:" not in shown


@pytest.mark.parametrize("options", [["show"], ["show", "--json"], ["show", "--follow"]])
def test_a_closed_pipe_is_no_error(cutrace, traces, options):
    script = 'set -o pipefail; "$@" | head -n 1'
    done = run("bash", "-c", script, "-", cutrace.binary, *options, traces / "torch_eager")
    assert (done.returncode, done.stderr, done.stdout.count("\n")) == (0, "", 1)


def test_slow_work_shows_progress(cutrace, build):
    cutrace.record(build(LOOP), 200_000, options=["-q"])
    os.mkfifo("slow")
    reader = os.open("slow", os.O_RDONLY | os.O_NONBLOCK)

    def read_once_there_is_a_bar(_, terminal):
        assert b"reading [" in os.read(terminal, 100)
        os.set_blocking(reader, True)
        while os.read(reader, 1 << 20):
            pass

    words = [cutrace.binary, "export", "--format", "perfetto", "-o", "slow", cutrace.trace]
    status, shown = on_terminal(*words, while_running=read_once_there_is_a_bar)
    assert status == 0 and shown.endswith("\r\033[K")


@pytest.mark.parametrize(
    ("typed", "meant"), [("diagnoze", "diagnose"), ("shwo", "show"), ("Summary", "summary")]
)
def test_a_mistyped_command(cutrace, typed, meant):
    done = cutrace(typed)
    assert done.returncode == 127 and f"did you mean `cutrace {meant}`?" in done.stderr
    assert os.listdir() == [] and "did you mean" not in cutrace("pythn").stderr


@pytest.mark.parametrize("way", ["live", "follow"])
def test_calls_are_shown_while_the_program_runs(cutrace, build, way):
    program = build('cuMemFree_v2(1); puts("ready"); fflush(stdout); getchar(); cuMemFree_v2(2);')
    pipes = {
        "stdin": subprocess.PIPE,
        "stdout": subprocess.PIPE,
        "stderr": subprocess.PIPE,
        "text": True,
    }
    options = ["--live"] if way == "live" else []
    with subprocess.Popen([cutrace.binary, "-q", "-o", "t", *options, program], **pipes) as job:
        assert job.stdout.readline() == "ready\n"
        follower = (
            None
            if options
            else subprocess.Popen([cutrace.binary, "show", "--follow", "t"], **pipes)
        )
        lines = follower.stdout if follower else job.stderr
        assert "dptr=0x1)" in lines.readline()
        job.stdin.close()
        (last,) = lines.readlines()
    assert "dptr=0x2)" in last and job.returncode == 0


def test_live_shows_every_call_once_and_survives_its_reader(cutrace, build):
    program = build(LOOP)
    shown = cutrace.record(program, 100_000, options=["--live", "-q"]).stderr
    assert shown == cutrace("show", cutrace.trace).stdout
    script = 'set -o pipefail; "$@" 2>&1 | head -n 1'
    done = run("bash", "-c", script, "-", cutrace.binary, "--live", "-o", "t", program, 100_000)
    assert done.returncode == 0 and len(cutrace.frees("t")) == 100_000
