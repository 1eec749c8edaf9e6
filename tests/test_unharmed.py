"""Programs that do awkward things behave as they do without cutrace, and are still recorded."""

import os
import tempfile
from collections import Counter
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
    assert Counter(cutrace.frees()) == {1: handled, 2: made} and cutrace.findings() == []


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
