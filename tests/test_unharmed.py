"""Programs that do awkward things behave as they do without cutrace, and are still recorded."""

import json
import os
import pty
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest
from support import TESTS, compile_c, compile_library, must, needs, run, wait_until

BUSY = "void *busy(void *unused) { for (;;) { cuMemFree_v2(1); cuInit(1); usleep(20); } }"


def test_fork_with_threads_running(cutrace, record, build):
    body = """pthread_t thread;
        for (int i = 0; i < 3; i++) pthread_create(&thread, 0, busy, 0);
        for (int i = 2, status; i < 102; i++) {
            if (!fork()) _exit(cuMemFree_v2(i) || !cuInit(1));
            assert(wait(&status) > 0 && status == 0);
        }"""
    assert record(build(body, before=BUSY)).returncode == 0
    assert [number for number in cutrace.frees() if number > 1] == list(range(2, 102))
    assert cutrace.json("summary")["lost"] == []


def test_posix_spawn_and_fork_without_handlers(cutrace, record, build):
    body = """if (argc > 1) return cuMemFree_v2(2);
        pid_t child;
        cuMemFree_v2(1);
        posix_spawn(&child, argv[0], 0, 0, (char *[]){argv[0], "child", 0}, environ);
        wait(0);
        if (!_Fork()) _exit(cuMemFree_v2(3));
        wait(0);
        cuMemFree_v2(4);"""
    assert record(build(body, before="#include <spawn.h>")).returncode == 0
    assert cutrace.frees() == [1, 2, 3, 4] and len({c["pid"] for c in cutrace.calls()}) == 3


def test_daemon_that_closes_everything_and_outlives_the_run(cutrace, record, build, tmp_path):
    body = """cuMemFree_v2(1);
        assert(daemon(0, 1) == 0);
        closefrom(0);
        while (access(argv[1], F_OK)) usleep(1000);
        for (int i = 2; i <= 50000; i++) cuMemFree_v2(i);
        if (open("/dev/null", O_RDONLY) == 0) unlink(argv[1]);"""
    done = record(build(body, before="#include <fcntl.h>"), tmp_path / "go")
    assert done.returncode == 0
    (tmp_path / "go").touch()
    wait_until(lambda: not (tmp_path / "go").exists())
    assert cutrace.frees() == list(range(1, 50001))


def test_ten_thousand_short_threads_with_small_stacks(cutrace, record, build):
    before = """void *work(void *n) {
            uint64_t address;
            cuMemAlloc_v2(&address, 1); cuInit(1); dlerror();
            for (int i = 0; i < ((long)n == 7 ? 30000 : 1); i++) cuMemFree_v2((uint64_t)n);
            return 0;
        }"""
    body = """pthread_attr_t small; pthread_t thread;
        pthread_attr_init(&small); pthread_attr_setstacksize(&small, PTHREAD_STACK_MIN);
        for (long i = 1; i <= 10000; i++) {
            assert(pthread_create(&thread, &small, work, (void *)i) == 0);
            pthread_join(thread, 0);
        }"""
    assert record(build(body, before=before)).returncode == 0
    assert set(cutrace.frees()) == set(range(1, 10001))
    assert sum(f.stat().st_size for f in cutrace.trace.iterdir()) < 8 << 20


def test_atexit_and_destructors_of_threads(cutrace, record, build):
    before = """void last(void) { cuMemFree_v2(3); }
        void gone(void *value) { cuMemFree_v2(2); }
        void *work(void *key) {
            cuMemFree_v2(1); pthread_setspecific(*(pthread_key_t *)key, key);
        }"""
    body = """pthread_t thread; pthread_key_t key;
        cuInit(0); atexit(last); pthread_key_create(&key, gone);
        pthread_create(&thread, 0, work, &key); pthread_join(thread, 0);"""
    assert record(build(body, before=before)).returncode == 0
    assert cutrace.frees() == [1, 2, 3]


def test_calls_from_a_signal_handler(cutrace, record, build):
    before = """#include <sys/time.h>
        volatile long handled;
        void handle(int number) {
            int device; cuMemFree_v2(1); cuCtxGetDevice(&device); handled++;
        }"""
    body = """int device; long made = 0;
        cuMemFree_v2(2); cuCtxGetDevice(&device); signal(SIGALRM, handle);
        setitimer(ITIMER_REAL, &(struct itimerval){{0, 50}, {0, 50}}, 0);
        for (; handled < 3000; made++) { cuMemFree_v2(2); cuCtxGetDevice(&device); }
        signal(SIGALRM, SIG_IGN);
        printf("%ld %ld", made + 1, handled);"""
    made, handled = map(int, record(build(body, before=before)).stdout.split())
    summary = cutrace.json("summary")
    counts = {function["name"]: function["calls"] for function in summary["functions"]}
    assert summary["lost"] == [] and counts["cuMemFree"] == made + handled
    assert cutrace.frees().count(2) == made and cutrace.findings() == []


def library_path(name):
    path = Path(must("gcc", f"-print-file-name={name}").strip())
    if not path.is_absolute():
        pytest.skip(f"needs {name}")
    return path


ALLOCATING = """void *kept = malloc(100);
    cuMemFree_v2(1); cuInit(1);
    if (!fork()) _exit(cuMemFree_v2(2));
    wait(0); free(kept); puts("done");"""


@pytest.mark.parametrize("name", ["libjemalloc.so.2", "libasan.so"])
def test_beside_another_preload(cutrace, build, name):
    other, program = library_path(name), build(ALLOCATING)
    for record, preloads in [(cutrace.record, other), (cutrace.preload, f"{other}:{cutrace.shim}")]:
        done = record(program, env={"LD_PRELOAD": preloads, "ASAN_OPTIONS": "detect_leaks=0"})
        assert (done.returncode, done.stdout, cutrace.frees()) == (0, "done\n", [1, 2])


@pytest.mark.parametrize("sanitizer", ["address", "thread"])
def test_program_built_with_a_sanitizer(cutrace, build, sanitizer):
    program = build(ALLOCATING, f"-fsanitize={sanitizer}")
    if run(program).returncode:
        pytest.skip("this sanitizer does not work on this kernel")
    done = cutrace.record(program)
    assert (done.returncode, done.stdout, cutrace.frees()) == (0, "done\n", [1, 2]), done.stderr


def test_libraries_with_much_static_tls(cutrace, record, build, tmp_path):
    source = '__thread char NAME[90000] __attribute__((tls_model("initial-exec")));'
    source += "char *NAME_at(void) { return NAME; }"
    libraries = [compile_library(tmp_path / f"lib{n}.so", source.replace("NAME", n)) for n in "ab"]
    body = 'cuMemFree_v2(1); puts(getenv("GLIBC_TUNABLES"));'
    done = record(build(body, "-Wl,--no-as-needed", *libraries, f"-Wl,-rpath,{tmp_path}"))
    assert done.stdout == "glibc.rtld.optional_static_tls=1024\n", (
        "children do not inherit the room"
    )
    assert cutrace.frees() == [1] and len(cutrace.json("summary")["processes"]) == 1


@needs("gdb")
def test_under_gdb(cutrace, build):
    before = "void inside(void *unused) { raise(SIGTRAP); }"
    program = build("cuMemFree_v2(1); cuLaunchHostFunc(0, inside, 0);", before=before)
    commands = [
        "set breakpoint pending on",
        "break cuMemFree_v2",
        "run",
        "continue",
        "bt",
        "continue",
    ]
    done = cutrace.record("gdb", "-nx", "-batch", *(f"-ex={each}" for each in commands), program)
    assert "cuMemFree_v2 (address=1)" in done.stdout and " in main (" in done.stdout
    assert "exited normally" in done.stdout and cutrace.frees() == [1]


@pytest.mark.skipif(os.getuid() != 0, reason="needs root to make a setuid program")
def test_setuid_program_is_said_to_be_untraced(cutrace):
    with tempfile.TemporaryDirectory(dir=TESTS.parent / "build") as directory:
        source = "#include <unistd.h>\nint main() { return geteuid() == 65534 ? 4 : 5; }"
        program = compile_c(f"{directory}/setuid", source)
        os.chown(program, 65534, -1)
        program.chmod(0o4755)
        done = cutrace.record(program)
    assert done.returncode == 4 and "was not traced" in done.stderr


def test_wild_pointers_in_every_function(cutrace, tmp_path):
    """Each library is stood in for by one that refuses every call without looking at it."""
    callers, links = [], []
    for path in sorted((TESTS.parent / "tracer/api/description").glob("*.jsonl")):
        entries = [json.loads(line) for line in path.read_text().splitlines()]
        names = sorted({entry["function"] for entry in entries if "function" in entry})
        file = {"driver": "cuda", "runtime": "cudart"}.get(path.stem, path.stem)
        refusals = "".join(f"long {name}() {{ return 1; }}\n" for name in names)
        links.append(compile_library(tmp_path / f"lib{file}.so", refusals))
        callers += [name for name in names if name != "cudnnGetLastErrorString"]
    source = f"""#include <sys/mman.h>
        extern long {", ".join(f"{name}()" for name in callers)};
        long (*functions[])() = {{{", ".join(callers)}}};
        int main() {{
            char *edge = (char *)mmap(0, 8192, PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0) + 4096;
            mprotect(edge, 4096, PROT_NONE);
            for (int i = 1; i <= 4096; i++) edge[-i] = 'A';
            long wild[] = {{0, 8, -1, 1L << 47, (long)edge, (long)edge - 1,
                           (long)edge - 8, (long)edge - 4096}};
            for (int w = 0; w < 8; w++) for (int f = 0; f < {len(callers)}; f++)
                if (functions[f]({", ".join(["wild[w]"] * 40)}) != 1) return 1;
        }}"""
    program = compile_c("wild", source, *links, f"-Wl,--disable-new-dtags,-rpath,{tmp_path}")
    for options in ([], ["--capture", "*", "--check-numerics", "--all"]):
        assert cutrace.record(program, options=["-q", *options]).returncode == 0
        summary = cutrace.json("summary")
        assert summary["errors"] > 8 * 3000 and summary["lost"] == []
        assert cutrace("show", cutrace.trace).returncode == 0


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
