"""When recording meets trouble the program goes on, and one line and the trace say so."""

import os
import resource
import shlex
import signal
import subprocess
from pathlib import Path

import pytest
from support import compile_c, helper_of, run, state_of, trace_bytes, wait_until

# Its calls do not compress well, and it waits half way when it is given an argument.
WORK = """void *work(void *waits) {
        for (uint64_t i = 1; i <= 400000; i++) {
            cuMemFree_v2(i * 0x9e3779b97f4a7c15 >> 40 << 20 | i);
            if (waits && i == 1000) { printf("%d\\n", getpid()); fflush(stdout); getchar(); }
        }
        return 0;
    }"""
MAIN = """pthread_t thread;
    pthread_create(&thread, 0, work, argv[1]); pthread_join(thread, 0); puts("done"); return 3;"""
PIPES = dict(stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)

can_mount = pytest.mark.skipif(run("unshare", "-rm", "true").returncode, reason="cannot mount")


@pytest.fixture
def program(build):
    return build(MAIN, before=WORK)


def count_from_the_start(cutrace, trace):
    seen = [number & 0xFFFFF for number in cutrace.frees(trace)]
    assert seen == list(range(1, len(seen) + 1))
    return len(seen)


def assert_stopped(cutrace, done, trace, reason):
    assert (done.returncode, done.stdout) == (3, "done\n")
    assert done.stderr.count("\n") == 1 and f"stopped: {reason}" in done.stderr
    assert count_from_the_start(cutrace, trace) < 400000
    assert any(reason in line for line in cutrace.json("summary", trace=trace)["lost"])
    assert cutrace.alarms(trace) == []


@can_mount
@pytest.mark.parametrize("size", ["1500k", "3000k", "5000k"])
@pytest.mark.parametrize("has_launcher", [True, False])
def test_full_disk(cutrace, program, tmp_path, size, has_launcher):
    (tmp_path / "disk").mkdir()
    preload = ["env", f"LD_PRELOAD={cutrace.shim}", "CUTRACE_OUTPUT=disk/trace"]
    recorder = [cutrace.binary, "-q", "-o", "disk/trace"] if has_launcher else preload
    script = f"""mount -t tmpfs -o size={size} none disk
        {shlex.join(map(str, [*recorder, program]))}; status=$?; cp -r disk/trace .; exit $status"""
    done = run("unshare", "-rm", "sh", "-c", script)
    assert_stopped(cutrace, done, "trace", "No space left on device")


def test_quota(cutrace, program):
    """The kernel refuses the writes as it would at a quota, which a test cannot set up."""
    source = """#include <errno.h>
        #include <linux/filter.h>
        #include <linux/seccomp.h>
        #include <sys/prctl.h>
        #include <sys/syscall.h>
        #include <unistd.h>
        int main(int argc, char **argv) {
            // Every writev of several parts fails; the API description is written as one.
            struct sock_filter steps[] = {
                BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
                BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_writev, 0, 3),
                BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 32), BPF_JUMP(BPF_JMP | BPF_JEQ, 1, 1, 0),
                BPF_STMT(BPF_RET, SECCOMP_RET_ERRNO | EDQUOT),
                BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW)};
            prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
            prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){6, steps});
            execv(argv[1], argv + 1);
        }"""
    done = run(compile_c("at_quota", source), cutrace.binary, "-q", "-o", "trace", program)
    assert_stopped(cutrace, done, "trace", "Disk quota exceeded")


def test_file_size_limit(cutrace, program):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1500000, 1500000))

    done = cutrace.preload(program, preexec_fn=limit)
    assert_stopped(cutrace, done, cutrace.trace, "File too large")


def test_complaint_to_a_closed_pipe_does_not_kill(cutrace, program):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1500000, 1500000))
        read_end, write_end = os.pipe()
        os.dup2(write_end, 2)
        os.close(read_end)

    assert cutrace.preload(program, preexec_fn=limit).returncode == 3


def test_trace_is_deleted(cutrace, program):
    with subprocess.Popen([cutrace.binary, "-o", "trace", program, "waits"], **PIPES) as process:
        process.stdout.readline()
        wait_until(lambda: ".ring" in Path(f"/proc/{helper_of(process.pid)}/maps").read_text())
        subprocess.run(["rm", "-r", "trace"], check=True)
        output, errors = process.communicate()
    assert (process.returncode, output) == (3, "done\n") and not os.path.exists("trace")
    assert errors.count("\n") == 1 and "No such file or directory" in errors


@pytest.mark.parametrize(
    ("number", "fate"), [(signal.SIGKILL, "killed"), (signal.SIGSTOP, "stopped")]
)
def test_packer_is_lost(cutrace, program, number, fate):
    command = [cutrace.binary, "-q", "-o", "trace", program, "waits"]
    with subprocess.Popen(command, **PIPES) as process:
        process.stdout.readline()
        packer = helper_of(process.pid)
        os.kill(packer, number)
        wait_until(lambda: state_of(packer) in "TZ")
        output, errors = process.communicate()
    assert (process.returncode, output) == (3, "done\n")
    assert errors.count("\n") == 1 and f"the packer was {fate}" in errors
    assert not list(Path("trace").glob("*.ring")), "it is packed in the end"
    summary = cutrace.json("summary", trace="trace")
    assert f"packer was {fate}" in summary["remarks"][0] and summary["lost"] == []
    assert count_from_the_start(cutrace, "trace") == 400000


def test_cap_holds_while_the_packer_is_stopped(cutrace, build):
    lingers = MAIN.replace("return 3;", "fflush(stdout); getchar();")
    program = build(lingers, before=WORK.replace("400000", "800000"))
    command = [cutrace.binary, "-q", "-o", "trace", "--max-size", "16M", program, "waits"]
    with subprocess.Popen(command, **PIPES) as process:
        process.stdout.readline()
        packer = helper_of(process.pid)
        os.kill(packer, signal.SIGSTOP)
        wait_until(lambda: state_of(packer) == "T")
        print(file=process.stdin, flush=True)
        assert process.stdout.readline() == "done\n" and trace_bytes("trace") <= 16 << 20
    assert cutrace.frees("trace")[-1] & 0xFFFFF == 800000
    assert "are missing" in cutrace.json("summary", trace="trace")["lost"][0]


@pytest.mark.parametrize("place", ["/proc/trace", "file/trace", "file"])
def test_unwritable_output_is_refused_before_the_program_starts(cutrace, tmp_path, place):
    (tmp_path / "file").write_text("mine")
    done = cutrace("-o", place, "touch", "started")
    assert done.returncode == 125 and f"cannot record into {place}" in done.stderr
    assert not (tmp_path / "started").exists() and (tmp_path / "file").read_text() == "mine"
