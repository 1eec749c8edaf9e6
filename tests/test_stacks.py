"""Native stacks with files and lines, and Python's for each version that can be found."""

import glob
import os
import shutil

import pytest
from support import must, run


def find_python(version):
    roots = os.environ.get("TEST_PYTHONS", f"{os.environ.get('PYENV_ROOT', '~/.pyenv')}/versions/*")
    folders = [f for root in roots.split(":") for f in glob.glob(os.path.expanduser(root))]
    candidates = [f"{folder}/bin/python{version}" for folder in folders]
    for python in [*candidates, shutil.which(f"python{version}")]:
        if python and os.path.exists(python) and run(python, "-c", "import ctypes").returncode == 0:
            return python
    pytest.skip(f"no Python {version}; name its prefix in TEST_PYTHONS")


@pytest.fixture(params=["3.9", "3.10", "3.11", "3.12", "3.13", "3.14"])
def python(request):
    return find_python(request.param)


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
