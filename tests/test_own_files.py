"""cutrace touches only files that it made, and what it makes from a trace is private."""

import os
import stat
from pathlib import Path

import pytest
from support import must, needs, run

NAMES = """api-notes api-0123456789abcdef image.raw frame-1-2+3+4.raw a.core host-12.core x.ring
    host-1-2.ring pack-12-ab.pack a-1-2.kept a-1-2.data a-1.launch a-1-2+0+1+0+0+0+x.incident
    diagnosed""".split()


def state(path):
    status = os.stat(path)
    return Path(path).read_bytes(), status.st_mode, status.st_ino, status.st_ctime_ns


@pytest.fixture
def users_files(tmp_path):
    (tmp_path / "out").mkdir()
    for name in NAMES:
        (tmp_path / "out" / name).write_text("mine")
    return {name: state(f"{tmp_path}/out/{name}") for name in NAMES}


@needs("strace")
@pytest.mark.parametrize("job", [{}, {"CUTRACE_JOB": "a"}], ids=["alone", "job"])
def test_files_in_the_output_directory(cutrace, build, users_files, job):
    program = build("if (!fork()) abort(); wait(0); return cuInit(1);")
    watcher = ["strace", "-f", "-A", "-o", "log", "-e", "trace=%file"]
    done = run(*watcher, cutrace.binary, "--pinpoint", "-o", "out", program, env=job)
    assert "error[" in done.stderr and "incomplete" not in done.stderr
    for command in ("diagnose", "show", "summary", "memory", "libs"):
        assert run(*watcher, cutrace.binary, command, "out").stderr == ""
    log = Path("log").read_text()
    assert [name for name in NAMES if f'/{name}"' in log or f'"{name}"' in log] == []
    assert {name: state(f"out/{name}") for name in NAMES} == users_files


@pytest.mark.parametrize("contents", ["#!/bin/sh\n", "cutrace train.py\n"])
def test_a_script_named_run(cutrace, tmp_path, contents):
    (tmp_path / "run").write_text(contents)
    done = cutrace("-o", ".", "true")
    assert done.returncode == 125 and "not cutrace's" in done.stderr
    assert os.listdir() == ["run"] and Path("run").read_text() == contents


def test_a_rank_that_cannot_start_leaves_the_others_trace(cutrace, build):
    cutrace("-o", "job", build("cuMemFree_v2(1);"), env={"CUTRACE_JOB": "a"})
    assert cutrace("-o", "job", "no-such-program", env={"CUTRACE_JOB": "a"}).returncode == 127
    assert cutrace.frees("job") == [1]


WRITERS = {"report": ["report"], "perfetto": ["export", "--format=perfetto"], "repro": ["repro"]}


@pytest.mark.parametrize("command", WRITERS.values(), ids=WRITERS)
def test_output_over_an_existing_file_is_private(cutrace, traces, command):
    Path("old").write_text("old")
    os.chmod("old", 0o666)
    os.link("old", "shared")
    os.symlink("old", "link")
    must(cutrace.binary, *command, "-o", "link", traces / "pitch_in_elements", umask=0)
    assert stat.S_IMODE(os.stat("old").st_mode) == 0o600 and os.path.getsize("old") > 100
    assert Path("shared").read_text() == "old" and os.path.islink("link")
    assert sorted(os.listdir()) == ["link", "old", "shared"]


@pytest.mark.parametrize("command", WRITERS.values(), ids=WRITERS)
def test_a_write_that_fails_loses_nothing(cutrace, traces, command):
    Path("old").write_text("old")
    limited = ["sh", "-c", 'trap "" XFSZ; ulimit -f 0; exec "$@"', "-", cutrace.binary]
    done = run(*limited, *command, "-o", "old", traces / "pitch_in_elements")
    assert done.returncode == 2 and os.listdir() == ["old"] and Path("old").read_text() == "old"


def test_output_to_a_pipe(cutrace, traces):
    page = must(cutrace.binary, "report", "-o", "/dev/stdout", traces / "double_free")
    assert "already been freed" in page


def test_a_reproducers_data_replaces_only_its_like(cutrace, traces):
    trace = traces / "captured_launch"
    call = next(c["id"] for c in cutrace.calls(trace=trace) if "LaunchKernel" in c["name"])
    command = ["repro", "--call", call, "-o", "bug.c", trace]
    Path("bug.c.data").write_text("mine")
    assert cutrace(*command).returncode == 2 and Path("bug.c.data").read_text() == "mine"
    os.unlink("bug.c.data")
    assert cutrace(*command).returncode == 0
    os.chmod("bug.c.data", 0o644)
    assert cutrace(*command).returncode == 0 and os.stat("bug.c.data").st_mode & 0o77 == 0


@needs("babeltrace2")
def test_ctf_into_the_users_empty_directory(cutrace, traces):
    os.mkdir("events", 0o750)
    before = os.stat("events")
    must(cutrace.binary, "export", "--format=ctf", "-o", "events", traces / "double_free")
    assert os.stat("events")[:2] == before[:2] and "cudaFree" in must("babeltrace2", "events")
    assert {path.stat().st_mode for path in Path("events").iterdir()} == {stat.S_IFREG | 0o600}


def test_nothing_is_said_into_a_file_that_took_the_place_of_stderr(cutrace, record, build):
    body = """close(2); FILE *file = fopen("model.bin", "w"); system("rm -r $CUTRACE_OUTPUT");
        for (int i = 0; i < 300000; i++) cuMemFree_v2(1);
        fputs("DATA", file); return fileno(file);"""
    assert record(build(body)).returncode == 2 and Path("model.bin").read_text() == "DATA"
