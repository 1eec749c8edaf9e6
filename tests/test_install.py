"""Each way of installing gives a cutrace that does its job away from the checkout."""

import os
import re
import shutil
import sys
from pathlib import Path

import pytest
from support import TESTS, Cutrace, must, needs, run

ROOT = TESTS.parent
SLOW = {"timeout": 1500}


def in_new_environment(directory, package):
    must(sys.executable, "-m", "venv", directory / "venv")
    must(directory / "venv/bin/pip", "install", package, **SLOW)
    return directory / "venv"


@pytest.fixture(scope="module")
def cmake(prefix, tmp_path_factory):
    directory = tmp_path_factory.mktemp("cmake")
    must("cmake", "--install", prefix, "--prefix", directory / "first")
    return (directory / "first").rename(directory / "moved é")


@pytest.fixture(scope="module")
def deb(prefix, tmp_path_factory):
    if not shutil.which("dpkg-shlibdeps") or not shutil.which("file"):
        pytest.skip("needs dpkg-dev and file")
    directory = tmp_path_factory.mktemp("deb")
    must("cpack", "-B", directory, cwd=prefix, **SLOW)
    (package,) = directory.glob("*.deb")
    assert "libc6" in must("dpkg-deb", "--field", package, "Depends")
    must("dpkg-deb", "--extract", package, directory / "root")
    return directory / "root/usr"


@pytest.fixture(scope="module")
def wheel(conda, tmp_path_factory):
    directory = tmp_path_factory.mktemp("wheel")
    must(
        ROOT / "packaging/wheel.sh",
        directory,
        env={"CONDA_PROGRAMS": conda("glibc-2.28").parent},
        **SLOW,
    )
    return in_new_environment(directory, next(directory.glob("*manylinux_2_28_x86_64.whl")))


@pytest.fixture(scope="module")
def git(tmp_path_factory):
    if not (ROOT / ".git").exists():
        pytest.skip("needs a git checkout")
    return in_new_environment(tmp_path_factory.mktemp("git"), f"git+{ROOT.as_uri()}")


@pytest.mark.parametrize("way", ["cmake", "deb", "wheel", "git"])
def test_the_main_job(request, cutrace, build, way):
    home = request.getfixturevalue(way)
    installed = Cutrace(home, cutrace.directory)
    program = build("uint64_t a; cuMemAlloc_v2(&a, 64); return cuMemsetD8_v2(a, 0, 65);")
    done = installed.record(program)
    assert done.returncode == 1 and "error[out-of-bounds]" in done.stderr
    assert installed("report", "-o", "report.html", installed.trace).returncode == 0
    exported = installed("export", "--format", "ctf", "-o", "events", installed.trace)
    assert exported.returncode == 0, exported.stderr
    assert "cuMemsetD8" in must("babeltrace2", "events")
    assert installed("--version").stdout == cutrace("--version").stdout
    assert "GLib" in (home / "share/doc/cutrace/licences/libglib2.0-dev").read_text()
    notice = (home / "share/doc/cutrace/licences/NOTICE").read_text()
    assert re.search(r"libglib2.0-dev 2\.\S+ glib2.0=2\.", notice) and "libiberty=" in notice
    assert (home / "share/doc/cutrace/licences/LGPL-2.1").exists()
    assert (home / "share/man/man1/cutrace.1").exists()


def test_a_build_to_distribute_needs_every_notice():
    Path("own/lib").mkdir(parents=True)
    shutil.copy(must("cc", "-print-file-name=libiberty.a").strip(), "own/lib")
    configure = ["cmake", "-S", ROOT, "-B", "b", f"-DCMAKE_PREFIX_PATH={Path('own').resolve()}"]
    assert "for your own use" in must(*configure)
    done = run(*configure, "-DCUTRACE_DISTRIBUTE=ON")
    assert done.returncode and "no package has a notice" in " ".join(done.stderr.split())


def test_the_wheel_needs_only_an_old_glibc(wheel, conda, cutrace):
    for file in (wheel / "bin/cutrace", wheel / "lib/libcutrace.so"):
        linking = must("readelf", "--dynamic", "--version-info", file)
        assert max(map(int, re.findall(r"GLIBC_2\.(\d+)", linking))) <= 28
        needed = set(re.findall(r"NEEDED.*\[(?:lib)?([a-z]+)", linking))
        assert needed <= {"c", "m", "dl", "rt", "pthread", "ld"}
    old = conda("glibc-2.28") / "x86_64-conda-linux-gnu/sysroot/lib64"
    loader = [old / "ld-linux-x86-64.so.2", "--library-path", old]
    assert "EXECUTION_FAILED" in must(*loader, wheel / "bin/cutrace", "explain", "cudnn", "8")


@needs("man")
def test_the_man_page(cmake, cutrace):
    done = run("man", "--warnings", "-l", cmake / "share/man/man1/cutrace.1", env={"MANWIDTH": 200})
    assert done.stderr == ""
    for command in re.findall(r"(?m)^  ([a-z]+)  ", must(cutrace.binary, "--help")):
        options = set(re.findall(r"--[a-z-]+", must(cutrace.binary, command, "--help"))) - {
            "--help"
        }
        assert f"cutrace {command} " in done.stdout and all(o in done.stdout for o in options)


TYPED = [
    ("diagno", "diagnose"),
    ("--pin", "--pinpoint"),
    ("-q --max", "--max-size"),
    ("show --st", "--stacks"),
    ("export --format p", "perfetto"),
    ("explain oom-d", "oom-disguised"),
]


@pytest.mark.parametrize(("typed", "completed"), [*TYPED, ("python --pin", "")])
def test_bash_completion(cmake, typed, completed):
    script = (
        'source "$0"; COMP_WORDS=(cutrace "$@") COMP_CWORD=$#; _cutrace; echo "${COMPREPLY[@]}"'
    )
    file = cmake / "share/bash-completion/completions/cutrace"
    assert must("bash", "-c", script, file, *typed.split()).strip() == completed


@needs("zsh")
@pytest.mark.parametrize(("typed", "completed"), TYPED)
def test_zsh_completion(cmake, cutrace, typed, completed):
    Path(".zshrc").write_text("""fpath=($FUNCTIONS $fpath); autoload compinit; compinit -u -D
cutrace() { print -r -- $@ >typed; exit }""")
    script = (
        "zmodload zsh/zpty; zpty s zsh -i; zpty -w s \"cutrace $0\"$'\\t'; zpty -r s >/dev/null"
    )
    functions = cmake / "share/zsh/site-functions"
    run(
        "zsh",
        "-fc",
        script,
        typed,
        env={"ZDOTDIR": os.getcwd(), "FUNCTIONS": functions},
        timeout=30,
    )
    assert Path("typed").read_text().split() == [*typed.split()[:-1], completed]
