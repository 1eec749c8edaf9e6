"""Libraries that are missing, broken or too old: before main, in dlopen and at a lazy binding."""

import json
import re
import shutil
import sys
from pathlib import Path

import pytest
from support import compile_c, compile_library, run

CALLER = "int answer(void); int main(void) { return answer(); }"
PLUGIN = "int answer(void); int ask(void) { return answer(); }"
ANSWER = "int answer(void) { return 0; }"


def load(path):
    return [sys.executable, "-c", f"import ctypes; ctypes.CDLL('{path}')"]


@pytest.fixture(params=["program", "child", "dlopen", "check"])
def first_finding(request, cutrace):
    """Uses a library in one of the ways that can fail, and returns the finding, or None."""

    def find(library, *flags, env):
        program = compile_c("program", CALLER, library, *flags)
        plugin = compile_library("plugin.so", PLUGIN, library, *flags)
        if request.param == "check":
            done = cutrace("check", "--json", program, env=env)
            findings = json.loads(done.stdout)["findings"]
            assert done.returncode == bool(findings)
        else:
            commands = {"program": [program], "child": ["sh", "-c", "./program; exit $?"]}
            command = commands.get(request.param, load(plugin))
            assert cutrace.record(*command, env=env).returncode == run(*command, env=env).returncode
            findings = cutrace.findings()
        assert all(finding["severity"] == "error" for finding in findings) and len(findings) < 2
        return findings[0] if findings else None

    return find


def test_off_the_path(first_finding, tmp_path):
    library = compile_library("my toolkit/lib64/libcurand.so.8.0", ANSWER)
    (tmp_path / "elsewhere").mkdir()
    env = {"CUDA_HOME": tmp_path / "my toolkit", "LD_LIBRARY_PATH": "elsewhere"}
    finding = first_finding(library, env=env)
    assert finding["rule"] == "library-missing"
    assert re.search(r"libcurand.so.8.0 .* needed by (program|plugin.so)", finding["summary"])
    evidence = "\n".join(finding["evidence"])
    assert "LD_LIBRARY_PATH: elsewhere" in evidence and str(library) in evidence
    assert run("bash", "-c", f"{finding['fix']}; ./program", env=env).returncode == 0
    assert first_finding(library, env={"LD_LIBRARY_PATH": library.parent}) is None


def test_dependency_of_a_dependency(first_finding, tmp_path):
    inner = compile_library("gone/libinner.so.2", "int inner(void) { return 0; }")
    outer = compile_library(
        "lib/libouter.so.1", "int inner(); int answer() { return inner(); }", inner
    )
    finding = first_finding(outer, "-Wl,-rpath-link,gone", env={"LD_LIBRARY_PATH": "lib"})
    assert finding["summary"] == "libinner.so.2 was not found, and is needed by libouter.so.1"
    assert re.search(
        r"libouter.so.1, which was loaded for .*(program|plugin.so)", finding["evidence"][0]
    )


@pytest.mark.parametrize("binding", ["-Wl,-z,now", "-Wl,-z,lazy"])
def test_older_copy_comes_first(first_finding, binding):
    new = compile_library("new/libthing.so.1", ANSWER)
    old = compile_library("old/libthing.so.1", "int other(void) { return 0; }")
    finding = first_finding(new, binding, env={"LD_LIBRARY_PATH": "old:new"})
    assert finding["rule"] == "symbol-missing" and f"{old} lacks answer" in finding["summary"]
    assert f"it shadows {new}, which has it" in finding["evidence"]
    assert (
        run("bash", "-c", f"{finding['fix']}; ./program", env={"LD_LIBRARY_PATH": "old"}).returncode
        == 0
    )
    assert first_finding(new, binding, env={"LD_LIBRARY_PATH": "new:old"}) is None


def test_symbol_version(first_finding):
    for name, version in (("old", "THING_1"), ("new", "THING_2")):
        Path(f"{name}.map").write_text(f"{version} {{ answer; }};")
        library = compile_library(
            f"{name}/libthing.so.1", ANSWER, f"-Wl,--version-script={name}.map"
        )
    finding = first_finding(library, env={"LD_LIBRARY_PATH": "old:new"})
    assert finding["rule"] == "symbol-missing" and "old/libthing.so.1 lacks" in finding["summary"]
    assert "THING_2" in json.dumps(finding) and "new" in finding["fix"]


@pytest.mark.parametrize(
    ("spoil", "problem"),
    [
        (lambda data: b"", "is empty"),
        (lambda data: data[:100], "is truncated"),
        (lambda data: data[:5000], "is truncated"),
        (lambda data: data[:18] + b"\xb7\0" + data[20:], "AArch64"),
        (lambda data: b"version https://git-lfs.github.com/spec/v1\n" * 3, "Git LFS"),
    ],
    ids=["empty", "header only", "half", "other machine", "text"],
)
def test_broken(first_finding, spoil, problem):
    library = compile_library("good/libthing.so.1", ANSWER)
    Path("bad").mkdir()
    Path("bad/libthing.so.1").write_bytes(spoil(library.read_bytes()))
    finding = first_finding(library, env={"LD_LIBRARY_PATH": "bad"})
    assert finding["rule"] == "library-broken" and problem in finding["summary"]


@pytest.mark.parametrize(("after", "status"), [("", 0), ('dlopen("libm.so.6", RTLD_NOW);', 1)])
def test_probing_is_no_finding(cutrace, after, status):
    source = f"""#include <dlfcn.h>
        int main() {{ if (!dlopen("libm.so.99", RTLD_NOW)) dlerror(); {after} return {status}; }}"""
    assert cutrace.record(compile_c("program", source)).returncode == status
    assert cutrace.findings() == []


@pytest.mark.parametrize(
    ("library", "rules"), [("libthing.so.1", []), ("libnccl.so.2", ["symbol-missing"])]
)
def test_failed_dlsym_before_an_exit(cutrace, library, rules):
    source = f"""#include <dlfcn.h>
        int main() {{ return !dlsym(dlopen("./{library}", RTLD_NOW), "newer") && dlerror(); }}"""
    compile_library(library, ANSWER)
    assert cutrace.record(compile_c("program", source)).returncode == 1
    assert [finding["rule"] for finding in cutrace.findings()] == rules


def test_exit_status_127_of_the_programs_own_is_no_finding(cutrace):
    compile_library(
        "lib/liblax.so", "int nowhere(); int answer() { return 127; } int f() { return nowhere(); }"
    )
    program = compile_c("program", CALLER, "lib/liblax.so", "-Wl,--allow-shlib-undefined")
    assert cutrace.record(program, env={"LD_LIBRARY_PATH": "lib"}).returncode == 127
    assert cutrace.findings() == []


def test_check_runs_nothing_and_allows_for_a_plugins_host(cutrace):
    source = """#include <stdio.h>
        int PyLong_FromLong(); int f() { return PyLong_FromLong(); }
        __attribute__((constructor)) void ran() { fopen("ran", "w"); }"""
    done = cutrace("check", compile_library("extension.so", source))
    assert done.returncode == 0 and "will load" in done.stdout and not Path("ran").exists()


def test_libs(cutrace, build, fake_driver, tmp_path):
    (tmp_path / "first").mkdir()
    shutil.copy(fake_driver, "first")
    path = f"{tmp_path}/first:{fake_driver.parent}"
    program = build("cuInit(0);", "-Wl,--enable-new-dtags")
    cutrace.record(program, env={"LD_LIBRARY_PATH": path})
    (driver,) = cutrace.json("libs")["libraries"]
    assert driver["path"] == f"{tmp_path}/first/libcuda.so.1" and driver["asked_by"] == str(program)
    assert driver["found_through"] == "LD_LIBRARY_PATH" and str(fake_driver) in driver["shadowed"]
