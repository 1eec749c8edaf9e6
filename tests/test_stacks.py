"""Native stacks with files and lines, and Python's for each version that can be found."""

import pytest
from support import compile_library, must, run


def frames(call, language):
    return [(f.get("function"), f.get("line")) for f in call["stack"] if f["language"] == language]


@pytest.mark.parametrize("optimisation", ["-O0", "-O2 -fno-optimize-sibling-calls"])
def test_native(cutrace, build, optimisation):
    before = """uint64_t p;
        #line 10
        static inline __attribute__((always_inline)) void inner() { cuMemAlloc_v2(&p, 8); }
        __attribute__((noinline)) void middle(int n) { volatile char a[n]; a[0] = 0; inner(); }
        __attribute__((noinline)) void left(int n) { middle(n); }
        __attribute__((noinline)) void right(int n) { middle(n + 64); }"""
    body = "for (int i = 1; i < 200; i += 13) { left(i); right(i); }"
    cutrace.record(build(body, *optimisation.split(), before=before))
    stacks = [frames(call, "native")[:4] for call in cutrace.calls("--stacks")]
    through = [
        [("inner", 10), ("middle", 11), side, ("main", 14)]
        for side in (("left", 12), ("right", 13))
    ]
    assert stacks == through * 16


@pytest.mark.host_only
def test_python(cutrace, fake_driver, python, tmp_path):
    script = tmp_path / "naïve 模型.py"
    script.write_text(f"""import ctypes, threading
driver = ctypes.CDLL("{fake_driver}")
def größe(size):
    yield driver.cuMemAlloc_v2(ctypes.byref(ctypes.c_long()), size)
def step():
    for size in (1, 2):
        list(größe(size))
    driver.cuMemFree_v2(0)
step()
thread = threading.Thread(target=step)
thread.start()
thread.join()
""")
    assert cutrace.record(python, script).returncode == 0
    first, second, failure, threaded, *_ = cutrace.calls("--stacks")
    expected = [("größe", 4), ("step", 7), ("<module>", 9)]
    assert frames(first, "python") == frames(second, "python") == expected
    assert frames(failure, "python") == [("step", 8), ("<module>", 9)]
    assert [name for name, _ in frames(threaded, "python")][:3] == ["größe", "step", "run"]
    assert first["stack"][0]["file"] == str(script)


@pytest.mark.parametrize(
    ("ending", "rules"),
    [
        ("raise", ["library-missing"]),
        ("raise RuntimeError('cannot start') from error", ["library-missing"]),
        ("saved = str(error)\nraise ImportError(saved)", ["library-missing"]),
        ("pass\n1 / 0", []),
        ("pass", []),
    ],
)
@pytest.mark.host_only
def test_only_the_failure_behind_the_exception_is_blamed(cutrace, python, ending, rules):
    script = (
        f"import ctypes\ntry: ctypes.CDLL('liboptional.so.3')\nexcept OSError as error: {ending}"
    )
    traced = cutrace.record(python, "-X", "dev", "-c", script, options=["-q"])
    untraced = run(python, "-X", "dev", "-c", script)
    assert (traced.returncode, traced.stderr) == (untraced.returncode, untraced.stderr)
    assert [finding["rule"] for finding in cutrace.findings()] == rules


@pytest.mark.host_only
def test_lines_come_from_a_separate_debug_file(cutrace, build):
    program = build("return cuInit(1);")
    must("objcopy", "--only-keep-debug", program, "program.debug")
    must("objcopy", "--strip-debug", "--add-gnu-debuglink=program.debug", program)
    cutrace.record(program)
    assert cutrace.findings()[0]["stack"][0]["line"] == 3


@pytest.mark.host_only
def test_python_lines_are_the_interpreters(cutrace, cu, python):
    """Each call is given the line that Python says it is at, in functions of random shapes."""
    script = """import random, sys
from cu import *
chance = random.Random(7)
CALL = "alloc(P, sys._getframe().f_lineno)"
for _ in range(40):
    lines = ["def work():"]
    for _ in range(chance.randrange(1, 30)):
        lines += [""] * chance.choice([0, 0, 1, 5, 130, 700])
        lines += chance.choice([
            [" " + CALL],
            [" x = [" + "len(''), " * chance.randrange(200) + CALL + "]"],
            [" for i in range(2):", "  if i: continue", "  " + CALL, " else: " + CALL],
            [" try: 1 / 0", " except Exception: " + CALL, " finally:", "", "  " + CALL],
            [" y = (" + CALL, "  if P", "  else 0)"]])
    exec("\\n" * chance.randrange(999) + "\\n".join(lines))
    work()"""
    assert cutrace.record(python, "-c", script).returncode == 0
    calls = cutrace.calls("--stacks", "--api", "cuMemAlloc")
    assert len(calls) > 300
    assert [call["stack"][0]["line"] for call in calls] == [c["args"]["bytesize"] for c in calls]


@pytest.mark.host_only
def test_freed_python_code_is_not_blamed(cutrace, cu, python):
    script = """from cu import *
for i in range(1, 300):
    exec(compile("\\n" * (i % 7) + f"alloc(P, {i})", f"stage{i % 10}.py", "exec"))"""
    cutrace.record(python, "-c", script)
    places = [call["stack"][0] for call in cutrace.calls("--stacks", "--api", "cuMemAlloc")]
    wanted = [(f"stage{i % 10}.py", i % 7 + 1) for i in range(1, 300)]
    assert [(place["file"], place["line"]) for place in places] == wanted


LOADS_EACH = """for (int i = 1; i < argc; i++) {
        if (getenv("SAME_PATH")) rename(argv[i], "./plugin.so");
        void *plugin = dlopen(getenv("SAME_PATH") ? "./plugin.so" : argv[i], RTLD_NOW);
        ((int (*)(size_t))dlsym(plugin, "run"))(i);
        dlclose(plugin);
    }"""


@pytest.mark.parametrize("env", [{}, {"SAME_PATH": "1"}], ids=["other-path", "same-path"])
def test_unloaded_library_is_not_blamed(cutrace, build, fake_driver, tmp_path, env):
    source = '#line {0} "{0}.c"\nint run(long n) {{ long p; return cuMemAlloc_v2(&p, n); }}'
    plugins = [
        compile_library(tmp_path / f"{line}.so", source.format(line), "-w", fake_driver)
        for line in (1, 2, 3)
    ]
    cutrace.record(build(LOADS_EACH, "-Wl,--no-as-needed", fake_driver), *plugins, env=env)
    lines = [call["stack"][0].get("line") for call in cutrace.calls("--stacks")]
    assert lines == ([None, None, 3] if env else [1, 2, 3]), "a replaced file has no lines to give"


def test_frames_of_every_shape(cutrace, build):
    before = """uint64_t p;
        #define KEEP(x) __asm__ volatile("" : : "r"(x) : "memory")
        __attribute__((noipa)) void huge(int n) { char a[300000]; cuMemAlloc_v2(&p, n); KEEP(a); }
        __attribute__((noipa)) void realigned(int n) {
            char a[n], b[64] __attribute__((aligned(64))); huge(n); KEEP(a); KEEP(b);
        }
        __attribute__((noipa)) int branches(int n) {
            if (n == 9) return rand() + rand();
            realigned(n); return rand() + n;
        }"""
    cutrace.record(build("for (int i = 1; i < 4; i++) branches(i);", "-O2", before=before))
    names = [[name for name, _ in frames(c, "native")][:4] for c in cutrace.calls("--stacks")]
    assert names == [["huge", "realigned", "branches", "main"]] * 3
