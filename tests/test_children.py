"""Children are traced or named, and nothing is called fine that was not seen."""

import os
import shutil
import signal
import struct
import sys

import pytest
from support import compile_c, must, run, trace_bytes, wait_until

STARTS = {
    "execve": "execve(path, arguments, own);",
    "execv": "environ = own; execv(path, arguments);",
    "execvp": "clearenv(); putenv(*own); execvp(path, arguments);",
    "execvpe": "execvpe(path, arguments, own);",
    "execl": 'environ = own; execl(path, path, "child", NULL);',
    "execlp": 'environ = own; execlp(path, path, "child", NULL);',
    "execle": 'execle(path, path, "child", NULL, own);',
    "execveat": "execveat(AT_FDCWD, path, arguments, own, 0);",
    "fexecve": "fexecve(open(path, O_RDONLY), arguments, own);",
    "vfork": "if (!vfork()) execve(path, arguments, own); wait(0);",
    "posix_spawn": "posix_spawn(0, path, 0, 0, arguments, own); wait(0);",
    "posix_spawnp": "posix_spawnp(0, path, 0, 0, arguments, own); wait(0);",
}
HEADERS = "#include <elf.h>\n#include <fcntl.h>\n#include <spawn.h>\n#include <sys/auxv.h>"


@pytest.mark.parametrize("start", STARTS.values(), ids=STARTS)
def test_a_cleaned_environment_is_traced_and_stays_clean(cutrace, record, build, start):
    body = f"""char *path = argv[0], *arguments[] = {{path, "child", 0}}, *own[] = {{"A=1", 0}};
        if (argc == 1) {{ {start} return 0; }}
        char **at = environ;
        while (*at) puts(*at++);
        long *vector = (long *)at + 1;
        while (*vector && *vector != AT_PAGESZ) vector += 2;
        assert(vector[1] == getauxval(AT_PAGESZ));
        cuMemFree_v2(7);"""
    done = record(build(body, before=HEADERS))
    assert (done.returncode, done.stdout, cutrace.frees()) == (0, "A=1\n", [7]), done.stderr
    assert cutrace.json("diagnose")["notices"] == []


@pytest.mark.parametrize(
    "wrapper",
    [
        "env -i sh -c 'env -i \"$0\"'",
        "env -u LD_AUDIT",
        "env -u CUTRACE_RUN",
        "env -i LD_AUDIT= GLIBC_TUNABLES=glibc.malloc.check=0",
        "env -i $(seq -f V%g=1 3000)",
        "env -i LD_PRELOAD=$(gcc -print-file-name=libjemalloc.so.2)",
    ],
)
def test_grandchildren_and_partly_cleaned_environments(cutrace, build, wrapper):
    done = cutrace.record("sh", "-c", f"{wrapper} {build('return cuInit(1);')}")
    assert done.returncode == 1 and cutrace.names() == ["cuInit"]


def test_a_failed_exec_is_as_without_cutrace(cutrace, record, build):
    body = """char *none[] = {0};
        if (fork()) return wait(0) < 0;
        assert(execve("/nowhere", argv, none) == -1 && errno == ENOENT);
        assert(execve(argv[0], argv, (char **)8) == -1 && errno == EFAULT);
        assert(execve((char *)8, argv, none) == -1 && errno == EFAULT);
        assert(posix_spawn(0, "/nowhere", 0, 0, argv, none) == ENOENT);
        cuMemFree_v2(7);"""
    assert record(build(body, "-w", before=HEADERS)).returncode == 0
    assert cutrace.frees() == [7] and cutrace.json("diagnose")["notices"] == []


def notices(cutrace, done):
    """They are the same at the end of the run, in diagnose, in Markdown and on the page."""
    listed = cutrace.json("diagnose")["notices"]
    outputs = [done.stderr, *(cutrace("diagnose", *more).stdout for more in ([], ["--markdown"]))]
    outputs.append(must(cutrace.binary, "report", "-o", "/dev/stdout"))
    assert all(notice.split("'")[0] in output for notice in listed for output in outputs)
    return "\n".join(listed)


def test_what_cannot_be_traced_is_named(cutrace, build, tmp_path):
    compile_c("static", "int main() {}", "-static")
    (tmp_path / "script").write_text(f"#!{tmp_path}/static\n")
    (tmp_path / "script").chmod(0o755)
    build('cuInit(0); clearenv(); system("./solver 1"); pclose(popen("KEY=x ./b", "r"));')
    done = cutrace.record("sh", "-c", "./static; ./static; ./script; ./program; /sbin/ldconfig -V")
    cleaned = "was not traced: it was started with an environment that lacks cutrace's variables"
    assert notices(cutrace, done).splitlines() == [
        "script was not traced: it is linked statically",
        f"sh {cleaned}",
        f"solver {cleaned}",
        "static was not traced: it is linked statically",
    ]
    assert "no recorded GPU call failed" in done.stderr


@pytest.mark.parametrize("shell", [[], ["sh", "-c"]], ids=["first", "child"])
def test_a_32_bit_program_is_called_that(cutrace, tmp_path, shell):
    code = b"\xb8\1\0\0\0\xbb\4\0\0\0\xcd\x80"  # exit(4)
    header = struct.pack(
        "<7s9xHHIIIIIHHH6x", b"\x7fELF\1\1\1", 2, 3, 1, 0x10054, 52, 0, 0, 52, 32, 1
    )
    segment = struct.pack("<8I", 1, 0, 0x10000, 0x10000, 96, 96, 5, 4096)
    (tmp_path / "old").write_bytes(header + segment + code)
    (tmp_path / "old").chmod(0o755)
    if run("sh", "-c", "./old").returncode != 4:
        pytest.skip("this kernel runs no 32-bit x86 program")
    done = cutrace.record(*shell, "./old")
    assert done.returncode == 4 and "old was not traced: it is a 32-bit" in notices(cutrace, done)


@pytest.mark.parametrize(
    ("script", "notice"),
    [
        ("exec ./gpu 11", "(gpu) crashed with SIGSEGV"),
        ("./gpu 11; true", "(gpu) crashed with SIGSEGV"),
        ("./gpu 9; true", "(gpu) was killed by SIGKILL"),
        ("./plain 6; ./plain 6; true", "a child process (plain) crashed with SIGABRT"),
        ("./gpu 15; ./plain 15; ./plain 9; yes | head -1", None),
    ],
)
def test_a_crash_is_said(cutrace, build, script, notice):
    build("cuInit(0); raise(atoi(argv[1]));", name="gpu")
    compile_c("plain", "int main(int c, char **v) { raise(atoi(v[1])); }", "-w")
    said = notices(cutrace, cutrace.record("sh", "-c", script))
    assert said.endswith(notice) and "\n" not in said if notice else said == ""


def test_a_crash_that_nobody_saw_is_not_called_fine(cutrace, build):
    cutrace.preload(build("cuInit(0); abort();"))
    assert "may have crashed" in cutrace("diagnose", cutrace.trace).stdout


@pytest.mark.parametrize("start", ["", "cuInit(0);"], ids=["idle", "calling"])
def test_a_child_that_still_runs_is_said(cutrace, build, start):
    body = f"""pid_t child = fork();
        if (child) return printf("%d", child) < 0;
        close(1); close(2); {start} pause();"""
    done = cutrace.record(build(body))
    said = notices(cutrace, done)
    os.kill(int(done.stdout), signal.SIGTERM)
    assert said == f"process {done.stdout} (program) is still running"
    wait_until(lambda: "running" not in cutrace("diagnose", cutrace.trace).stdout)


def test_each_missing_file_is_said(cutrace, build):
    program = build("cuMemFree_v2(1);")
    cutrace.record("sh", "-c", f"{program}; {program}; true")
    files = [*cutrace.trace.glob("*.pack"), *cutrace.trace.glob("api-*")]
    assert len(files) == 4
    for path in files:
        shutil.move(path, "aside")
        done = cutrace("diagnose", cutrace.trace)
        assert "missing" in done.stderr and "No GPU call failed" not in done.stdout
        shutil.move("aside", path)


def test_a_missing_pack_of_an_older_trace_is_said(cutrace, traces):
    trace = shutil.copytree(traces / "double_free", "copy")
    os.unlink(*[entry.path for entry in os.scandir(trace) if entry.name.endswith(".pack")])
    assert "are missing" in cutrace("diagnose", trace).stderr


@pytest.mark.parametrize("share", [0, 0.5, 0.99])
def test_a_cut_core_dump_is_said(cutrace, traces, tmp_path, share):
    (dump,) = shutil.copytree(traces / "pinpoint_fault", tmp_path / "copy").glob("*.core")
    os.truncate(dump, int(dump.stat().st_size * share))
    told = cutrace.json("diagnose", trace="copy")
    assert "had a GPU fault" in told["lost"][0] and "SIGABRT" in told["notices"][0]


CHILDREN = {
    "exec": "env env true",
    "failing": "false",
    "killed": "timeout -s KILL 0.1 sleep 9",
    "broken-pipe": "yes | head -1",
    "probing": f"{sys.executable} -Sc 'import ctypes.util as u; u.find_library' ; ./probes",
    "linked": "./linked",
    "orphan": "(sleep 9 & sleep 0.1; kill $!)",
    "raw-exit": "./raw",
}


@pytest.mark.parametrize("command", CHILDREN.values(), ids=CHILDREN)
def test_children_without_gpu_calls_leave_nothing(cutrace, record, build, command):
    build('dlopen("liboptional.so", RTLD_NOW); dlerror();', name="probes")
    build("return argc > 9 && cuInit(0);", name="linked")
    compile_c("raw", "#include <sys/syscall.h>\nint main() { syscall(SYS_exit_group, 0); }", "-w")
    record("bash", "-c", f"for i in $(seq 10); do {command}; done; true")
    stems = {path.name.split(".")[0] for path in cutrace.trace.glob("*-*-*")}
    assert len(stems) <= 2 and trace_bytes(cutrace.trace) < 1 << 20


def test_nor_do_they_after_the_launcher_has_gone(cutrace, tmp_path):
    job = "while [ ! -e go ]; do sleep 0.01; done; for i in $(seq 20); do env true; done; rm go"
    cutrace.record("sh", "-c", f"({job}) >/dev/null 2>&1 &")
    (tmp_path / "go").touch()
    wait_until(lambda: not (tmp_path / "go").exists() and not list(cutrace.trace.glob("*.ring")))


def test_a_run_says_once_that_its_trace_is_gone(cutrace, record, build):
    program = build("cuMemFree_v2(1);")
    done = record("sh", "-c", f'rm -r "$CUTRACE_OUTPUT"; for i in 1 2 3; do {program}; done')
    assert done.returncode == 0 and done.stderr.count("\n") <= 1


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
def test_a_change_of_user_is_said(cutrace, build):
    cutrace.record(build("if (!fork()) return setuid(65534); wait(0);"))
    assert (
        "program was not traced: it went on as another user"
        in cutrace("diagnose", cutrace.trace).stdout
    )


def test_a_child_with_an_empty_list_of_auditors(cutrace, build):
    cutrace.preload("env", "LD_AUDIT=", build("cuMemFree_v2(7);"))
    assert cutrace.frees() == [7]
