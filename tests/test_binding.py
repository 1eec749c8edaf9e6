"""Calls are seen however they are bound, and the program sees no difference."""

import signal
import sys

import pytest
from support import before_library_path, compile_c, compile_library, must, run

CALL = "return cuMemFree_v2(42);"
PLUGIN = "int cuMemFree_v2(long); int go(void) { return cuMemFree_v2(42); }"


@pytest.mark.parametrize(
    "flags",
    ["-Wl,-z,lazy", "-Wl,-z,now", "-fno-plt", "-no-pie -fno-pic", "-O2 -fno-plt -Wl,-z,now"],
)
def test_linked(cutrace, record, build, flags):
    assert record(build(CALL, *flags.split())).returncode == 0
    assert cutrace.frees() == [42]


@pytest.mark.parametrize("mode", ["RTLD_LOCAL", "RTLD_GLOBAL", "RTLD_LOCAL | RTLD_DEEPBIND"])
@pytest.mark.parametrize("flags", ["-fplt", "-fno-plt"])
def test_plugin(cutrace, record, fake_driver, mode, flags):
    compile_library("plugin.so", PLUGIN, flags, fake_driver, before_library_path(fake_driver))
    source = f"""#include <dlfcn.h>
        int main() {{
            return ((int (*)(void))dlsym(dlopen("./plugin.so", RTLD_LAZY | {mode}), "go"))();
        }}"""
    assert record(compile_c("host", source, "-D_GNU_SOURCE")).returncode == 0
    assert cutrace.frees() == [42]


@pytest.mark.host_only
def test_dlsym_by_handle_and_missing_symbols(cutrace, record, fake_driver):
    script = f"""if True:
        import ctypes
        assert not hasattr(ctypes.CDLL(None), "cuInit")
        driver = ctypes.CDLL("{fake_driver}")
        assert not hasattr(driver, "cuMemAllocAsync") and not hasattr(driver, "cudaMalloc")
        assert driver.cuMemFree_v2(42) == 0"""
    assert record(sys.executable, "-c", script).returncode == 0
    assert cutrace.frees() == [42]
    assert cutrace.findings() == []


def test_get_proc_address_by_version_and_flags(cutrace, record, build):
    program = build("""
        int (*lookup)(const char *, void *, int, uint64_t, int *), (*wait)(void *);
        int (*allocate)(uint64_t *, size_t);
        void *again;
        uint64_t address;
        cuGetProcAddress_v2("cuGetProcAddress", (void **)&lookup, 12000, 0, NULL);
        lookup("cuMemAlloc", &allocate, 12000, 0, NULL);
        lookup("cuMemAlloc", &again, 12000, 0, NULL);
        assert(again == allocate && allocate(&address, 1UL << 40) == 0);
        assert(lookup("cuMemAlloc", &again, 2000, 0, NULL) == 500 && !again);
        for (int flags = 0; flags <= 2; flags += 2) {
            lookup("cuStreamSynchronize", &wait, 12000, flags, NULL);
            wait(NULL);
        }""")
    assert record(program).returncode == 0
    allocation, refusal, legacy, per_thread = cutrace.calls()
    assert allocation["symbol"] == "cuMemAlloc_v2"
    assert allocation["args"] == {"dptr": "0x700000000000", "bytesize": 1 << 40}
    assert (refusal["args"]["symbol"], refusal["status"]) == ("cuMemAlloc", 500)
    assert "symbol" not in legacy and per_thread["symbol"] == "cuStreamSynchronize_ptsz"


def test_stack_and_float_arguments(cutrace, build):
    program = build("""
        for (int i = 0; i < 2; i++) {
            assert(!cuLaunchKernel((void *)1, 2, 3, 4, 5, 6, 7, 8, (void *)9, NULL, (void **)11));
            assert(cuTexRefSetMipmapLevelClamp(NULL, 0.25f, 1.5f) == 0);
        }""")
    assert cutrace.record(program).returncode == 0
    launch, clamp = (list(call["args"].values()) for call in cutrace.calls()[2:])
    assert launch == ["0x1", 2, 3, 4, 5, 6, 7, 8, "0x9", "0x0", "0xb"]
    assert clamp == ["0x0", 0.25, 1.5]


@pytest.mark.parametrize(
    "lookup",
    ["f = cuFromTheFuture", 'cuGetProcAddress_v2("cuFromTheFuture", (void **)&f, 13000, 0, 0)'],
)
def test_unknown_function_works_and_is_reported(cutrace, build, lookup):
    body = (
        f"__typeof__(&cuFromTheFuture) f; {lookup}; assert(f(1, 2, 3, 4, 5, 6, 7, 8, .5) == 38.5);"
    )
    assert cutrace.record(build(body)).returncode == 0
    assert cutrace.json("summary")["unrecorded"] == [
        {"name": "cuFromTheFuture", "library": "driver"}
    ]
    assert "unrecorded" in cutrace("summary", cutrace.trace).stdout


def test_threads(cutrace, record, build):
    before = (
        "void *work(void *n) { for (int i = 0; i < 50; i++) cuMemFree_v2((uint64_t)n); return 0; }"
    )
    program = build(
        """pthread_t threads[8];
        for (long round = 0; round < 40; round++) {
            for (long i = 0; i < 8; i++)
                pthread_create(&threads[i], 0, work, (void *)(1 + round * 8 + i));
            for (int i = 0; i < 8; i++) pthread_join(threads[i], 0);
        }""",
        before=before,
    )
    assert record(program).returncode == 0
    calls = cutrace.calls()
    assert len({call["id"] for call in calls}) == len(calls) == 40 * 8 * 50
    assert len({(call["tid"], call["args"]["dptr"]) for call in calls}) == 40 * 8
    assert [call["time_ns"] for call in calls] == sorted(call["time_ns"] for call in calls)
    assert len({call["id"].split(".")[0] for call in calls}) <= 8, "rings are reused"


@pytest.mark.host_only
def test_children(cutrace, record, build):
    program = build("""
        if (argc > 1) return cuMemFree_v2(atoi(argv[1]));
        cuMemFree_v2(1);
        if (!fork()) _exit(cuMemFree_v2(2));
        wait(NULL);
        if (!vfork()) execl(argv[0], argv[0], "3", NULL);
        wait(NULL);
        assert(chdir("/") == 0);
        char command[4200];
        sprintf(command, "'%s' 4", argv[0]);
        assert(system(command) == 0);
        cuMemFree_v2(5);
        execl(argv[0], argv[0], "6", NULL);""")
    assert record(program).returncode == 0
    assert cutrace.frees() == [1, 2, 3, 4, 5, 6]
    pids = [call["pid"] for call in cutrace.calls()]
    assert pids[0] == pids[4] == pids[5] and len(set(pids)) == 4


def test_nesting_and_counting(cutrace, build):
    before = """void inside(void *unused) {
        int device, count;
        cuCtxGetDevice(&device); cuDeviceGetCount(&count); cuMemFree_v2(7); cuCtxGetDevice(NULL);
    }"""
    body = """int device;
        for (int i = 0; i < 3; i++) { cuCtxGetDevice(&device); cuLaunchHostFunc(0, inside, 0); }"""
    program = build(body, before=before)
    cutrace.record(program)
    outer, free, failed = cutrace.calls()[-3:]
    assert cutrace.names() == ["cuLaunchHostFunc", "cuMemFree", "cuCtxGetDevice"] * 3
    assert outer["parent"] is None and free["parent"] == failed["parent"] == outer["id"]
    assert failed["status_name"] == "CUDA_ERROR_INVALID_VALUE"
    counts = {
        f["name"]: (f["recorded"], f["counted"]) for f in cutrace.json("summary")["functions"]
    }
    assert counts["cuCtxGetDevice"] == (3, 6) and counts["cuDeviceGetCount"] == (0, 3)
    cutrace.record(program, options=["--all"])
    assert len(cutrace.calls()) == 18 and cutrace.json("summary")["counted"] == 0


@pytest.mark.parametrize(
    ("compiler", "leave", "guard"),
    [
        ("g++", "throw 1", "try { CALL; } catch (int) {}"),
        ("gcc", "longjmp(back, 1)", "if (!setjmp(back)) CALL;"),
    ],
)
def test_call_that_is_left_sideways(cutrace, build, compiler, leave, guard):
    before = f"#include <setjmp.h>\njmp_buf back; void leave(void *unused) {{ {leave}; }}"
    body = guard.replace("CALL", "cuLaunchHostFunc(0, leave, 0)") + "cuMemFree_v2(1);"
    assert cutrace.record(build(body, before=before, compiler=compiler)).returncode == 0
    assert [(call["status"], call["parent"]) for call in cutrace.calls()] == [
        (None, None),
        (0, None),
    ]
    assert cutrace.findings() == []


def test_constructors_and_destructors(cutrace, record, build):
    before = """__attribute__((constructor)) void first(void) { puts("once"); cuMemFree_v2(1); }
        __attribute__((destructor)) void last(void) { cuMemFree_v2(3); }"""
    assert record(build("cuMemFree_v2(2);", before=before)).stdout == "once\n"
    assert cutrace.frees() == [1, 2, 3]


def test_errno_and_wild_pointers(cutrace, build):
    program = build("""
        for (int i = 0; i < 3; i++) {
            errno = EBUSY;
            assert(cuCtxGetDevice((int *)8192) == 1 && cuMemFree_v2(0) == 1 && errno == EBUSY);
            assert(cuMemFree_v2(1) == 0 && errno == EBUSY);
            assert(cuInit(i) == !!i && errno == EDOM);
        }
        assert(!dlerror());""")
    assert cutrace.record(program).returncode == 0


def test_dladdr_names_the_library(cutrace, build, fake_driver):
    program = build("""
        Dl_info info;
        void *function = dlsym(RTLD_DEFAULT, "cuInit");
        assert(dladdr(function, &info) && info.dli_saddr == function && function == cuInit);
        printf("%s %s", info.dli_fname, info.dli_sname);""")
    assert cutrace.record(program).stdout == must(program) == f"{fake_driver} cuInit"


def test_two_copies_and_reloading(cutrace, fake_driver, tmp_path):
    copy = tmp_path / "libcuda-0123abcd.so.1"
    copy.write_bytes(fake_driver.read_bytes())
    source = f"""#include <dlfcn.h>
        #include <assert.h>
        long allocate(void *library) {{
            long address;
            ((int (*)(long *, long))dlsym(library, "cuMemAlloc_v2"))(&address, 16);
            return address & 0xfff;
        }}
        int main() {{
            void *kept = dlopen("{fake_driver}", RTLD_NOW);
            for (int i = 0; i < 3000; i++) {{
                void *other = dlopen("{copy}", RTLD_NOW);
                assert(allocate(other) == 0 && allocate(kept) == (i * 16 & 0xfff));
                dlclose(other);
            }}
        }}"""
    assert cutrace.record(compile_c("host", source)).returncode == 0
    assert len(cutrace.calls()) == 6000


def test_nothing_else_about_the_process_changes(record, tmp_path):
    script = tmp_path / "my script"
    script.write_text(f"""#!{sys.executable}
import os, signal, sys
print(sys.argv[1:], sys.stdin.read(), open("/proc/self/comm").read(), os.listdir("/proc/self/fd"))
fields = ("Umask", "SigBlk", "SigIgn", "SigCgt", "Threads")
print([line for line in open("/proc/self/status") if line.startswith(fields)])
""")
    script.chmod(0o755)
    command = [script, "a b", "", "-o"]
    assert record(*command, input="typed").stdout == run(*command, input="typed").stdout != ""


@pytest.mark.parametrize("status", [0, 3, 127, -signal.SIGSEGV, -signal.SIGTERM, -signal.SIGKILL])
def test_exit_status(record, build, status):
    body = f"cuMemFree_v2(1); {f'return {status}' if status >= 0 else f'raise({-status})'};"
    assert record(build(body)).returncode == status


def test_structs_by_value(cutrace):
    """Processors differ most in these: they go in registers, on the stack, or by a pointer."""
    declarations = """struct dim3 { unsigned x, y, z; };
        struct extent { long width, height, depth; };
        struct pitched { void *ptr; long pitch, xsize, ysize; }; struct complex { float x, y; };
        struct format { int x, y, z, w, f; };
        #define LAUNCH int cudaLaunchKernel(long f, struct dim3 g, struct dim3 b, \\
            long a, long m, long s)
        #define FILL int cudaMemset3D(struct pitched p, int value, struct extent e)
        #define FORMAT struct format cudaCreateChannelDesc(int x, int y, int z, int w, int f)
        #define EIGS int cusolverSpCcsreigsHost(long h, int m, int n, long d, long v, long r, \\
            long c, struct complex low, struct complex high, int *count)
    """
    bodies = """LAUNCH { return g.z != 3 || b.x != 4 || s != 9; } FILL { return e.depth != 7; }
        FORMAT { return (struct format){x, y, z, w, f}; }"""
    runtime = compile_library("libcudart.so.13", declarations + bodies)
    solver = compile_library("libcusolver.so.12", declarations + "EIGS { return high.y != 4; }")
    main = """LAUNCH; FILL; FORMAT; EIGS;
        int main(void) {
            return cudaLaunchKernel(1, (struct dim3){1, 2, 3}, (struct dim3){4, 5, 6}, 0, 8, 9) ||
                cudaMemset3D((struct pitched){0, 2, 3, 4}, 1, (struct extent){5, 6, 7}) ||
                cudaCreateChannelDesc(1, 2, 3, 4, 2).w != 4 ||
                cusolverSpCcsreigsHost(0, 1, 2, 0, 0, 0, 0, (struct complex){1, 2},
                                       (struct complex){3, 4}, 0);
        }"""
    program = compile_c("program", declarations + main, runtime, solver, "-Wl,-rpath,$ORIGIN")
    assert cutrace.record(program, options=["--all"]).returncode == 0
    shown = cutrace("show", cutrace.trace).stdout
    for arguments in (
        "gridDim={x=1, y=2, z=3}, blockDim={x=4, y=5, z=6}, args=NULL, sharedMem=8, stream=0x9",
        "pitch=2, xsize=3, ysize=4}, value=1, extent={width=5, height=6, depth=7}",
        "(x=1, y=2, z=3, w=4, f=cudaChannelFormatKindFloat)",
        "left_bottom_corner={x=1, y=2}, right_upper_corner={x=3, y=4}",
    ):
        assert arguments in shown
