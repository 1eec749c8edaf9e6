"""A trace is whole after a kill, private, movable, and honest about damage."""

import os
import random
import shutil
import signal
import stat
import struct
import subprocess

import pytest

LOOP = "for (int i = 1; i <= 100000; i++) cuMemFree_v2(i);"


def test_hung_call_is_seen_while_running_and_after(cutrace, build, tmp_path):
    before = 'void hang(void *unused) { puts("in"); fflush(stdout); pause(); }'
    program, trace = build("cuLaunchHostFunc(0, hang, 0);", before=before), tmp_path / "trace"
    command = [cutrace.binary, "-q", "-o", trace, program]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        (running,) = cutrace.findings(trace)
        os.kill(running["pid"], signal.SIGKILL)
    assert (running["rule"], running["severity"]) == ("unfinished-call", "note")
    assert "has been inside cuLaunchHostFunc" in running["summary"]
    (killed,) = cutrace.findings(trace)
    assert killed["severity"] == "error" and "SIGKILL" in killed["summary"]
    assert killed["call"]["status"] is None and killed["call"]["duration_ns"] is None


def test_follow(cutrace, build, tmp_path):
    program = build('cuMemFree_v2(1); puts("in"); fflush(stdout); getchar(); cuMemFree_v2(2);')
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([cutrace.binary, "-q", "-o", "trace", program], **pipes) as process:
        process.stdout.readline()
        with subprocess.Popen([cutrace.binary, "show", "--follow", "trace"], **pipes) as follower:
            assert "dptr=0x1)" in follower.stdout.readline()
            process.stdin.close()
            assert ["dptr=0x2)" in line for line in follower.stdout] == [True]


def test_compressed_private_and_movable(cutrace, build, tmp_path):
    cutrace.record(build(LOOP))
    files = list(cutrace.trace.iterdir())
    assert sum(f.stat().st_size for f in files if f.suffix == ".pack") < 100000 * 10
    assert not [f for f in files if f.suffix in (".ring", ".raw")]
    assert not [f for f in [cutrace.trace, *files] if stat.S_IMODE(f.stat().st_mode) & 0o077]
    before = cutrace("show", "--stacks", "--around", "1.9", cutrace.trace).stdout
    assert " in main" in before
    moved = shutil.move(cutrace.trace, tmp_path / "café trace")
    (tmp_path / "program").unlink()
    assert cutrace("show", "--stacks", "--around", "1.9", moved).stdout == before
    assert cutrace.frees(moved) == list(range(1, 100001))


def test_rings_on_another_disk(cutrace, build, tmp_path):
    (tmp_path / "local").mkdir()
    program = build(LOOP + 'return system("ls local/*/*.ring");')
    assert cutrace.record(program, env={"CUTRACE_LOCAL_DIR": "local"}).returncode == 0
    assert len(cutrace.frees()) == 100000 and list((tmp_path / "local").iterdir()) == []


@pytest.mark.parametrize("damage", ["cut", "flipped"])
def test_damage_is_reported_and_the_rest_is_read(cutrace, build, damage):
    cutrace.record(build("for (int i = 1; i <= 20000; i++) cuMemFree_v2(i);"))
    (pack,) = cutrace.trace.glob("*.pack")
    data = bytearray(pack.read_bytes())
    if damage == "cut":
        del data[len(data) * 3 // 4 :]
    else:
        data[len(data) * 3 // 4] ^= 0xFF
    pack.write_bytes(data)
    assert 1000 < len(cutrace.frees()) < 20000
    assert "the trace is incomplete" in cutrace("show", cutrace.trace).stderr


@pytest.mark.parametrize("seed", range(12))
def test_random_damage_crashes_no_command(cutrace, build, seed):
    body = """uint64_t p;
        for (int i = 0; i < 50; i++) { cuMemAlloc_v2(&p, i); cuMemFree_v2(i); cuInit(i); }"""
    cutrace.preload(build(body + "return 1;"))
    chance = random.Random(seed)
    (path,) = cutrace.trace.glob("api-*" if seed % 4 == 0 else "*.ring")
    data = bytearray(path.read_bytes())
    used = [at for at, byte in enumerate(data) if byte]
    for at in chance.sample(used, 3 if seed % 4 == 0 else 25):
        data[at] = chance.randrange(256)
    path.write_bytes(data)
    for command in ("diagnose", "show", "summary", "memory", "libs"):
        assert cutrace(command, cutrace.trace).returncode in (0, 1, 2)


def test_newer_format_is_refused(cutrace):
    cutrace.record("true")
    (cutrace.trace / "run").write_text("cutrace 3 x\n")
    done = cutrace("diagnose", cutrace.trace)
    assert done.returncode == 2 and "format 3" in done.stderr


def test_a_library_that_only_a_later_cutrace_knows(cutrace, build):
    cutrace.preload(build("cuMemFree_v2(7);"))
    (file,) = cutrace.trace.glob("api-*")
    api = bytearray(file.read_bytes())
    start, count = struct.unpack_from("II", api, 16)
    for function in range(count):
        api[start + 36 * function + 24] = 200
    file.write_bytes(api)
    assert [(call["library"], call["args"]) for call in cutrace.calls()] == [
        ("unknown", {"dptr": "0x7"})
    ]
