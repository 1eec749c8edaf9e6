"""Runs cutrace as a user does, and builds the small programs that tests need."""

import configparser
import contextlib
import glob
import json
import os
import re
import shutil
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

import pytest

TESTS = Path(__file__).parent
LIBRARIES = TESTS.parent / "tracer/api/libraries"

needs_gpu = pytest.mark.skipif(not Path("/dev/nvidiactl").exists(), reason="needs an NVIDIA GPU")


def run(*command, env=None, **options):
    environment = {**os.environ, **{name: str(value) for name, value in (env or {}).items()}}
    options = {"capture_output": True, "text": True, "errors": "replace", "timeout": 300} | options
    return subprocess.run(list(map(str, command)), env=environment, check=False, **options)


def must(*command, **options):
    done = run(*command, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def compile_c(output, source, *flags, compiler="gcc"):
    """`source` is a path, or the text itself."""
    Path(output).parent.mkdir(parents=True, exist_ok=True)
    is_text = isinstance(source, str)
    inputs = ["-xc++" if compiler == "g++" else "-xc", "-", "-xnone"] if is_text else [source]
    must(compiler, "-g", *inputs, *flags, "-o", output, input=source if is_text else None)
    return Path(output).resolve()


def compile_library(path, source, *flags):
    return compile_c(path, source, "-shared", "-fPIC", f"-Wl,-soname,{Path(path).name}", *flags)


def before_library_path(library):
    """The flag that makes this copy win, even where LD_LIBRARY_PATH leads to a real driver."""
    return f"-Wl,--disable-new-dtags,-rpath,{library.parent}"


@dataclass
class Cutrace:
    prefix: Path
    directory: Path
    runs: int = 0

    @property
    def binary(self):
        return self.prefix / "bin/cutrace"

    @property
    def shim(self):
        return self.prefix / "lib/libcutrace.so"

    @property
    def trace(self):
        """That of the last recording."""
        return self.directory / f"trace{self.runs}"

    def __call__(self, *arguments, **options):
        return run(self.binary, *arguments, **options)

    def record(self, *command, options=(), **rest):
        self.runs += 1
        return self("-o", self.trace, *options, "--", *command, **rest)

    def preload(self, *command, env=None, **rest):
        self.runs += 1
        settings = {"LD_PRELOAD": self.shim, "CUTRACE_OUTPUT": self.trace}
        return run(*command, env=settings | (env or {}), **rest)

    def json(self, command, *options, trace=None):
        done = self(command, "--json", *options, trace or self.trace)
        assert done.returncode in (0, 1), done.stderr
        return json.loads(done.stdout)

    def findings(self, trace=None):
        return self.json("diagnose", trace=trace)["findings"]

    def alarms(self, trace=None):
        return [f for f in self.findings(trace) if f["severity"] != "note"]

    def calls(self, *options, trace=None):
        output = must(self.binary, "show", "--json", *options, trace or self.trace)
        return [json.loads(line) for line in output.splitlines()]

    def frees(self, trace=None):
        """The addresses given to cuMemFree, which tests use as numbers."""
        shown = must(self.binary, "show", "--api", "cuMemFree", trace or self.trace)
        return [int(number, 16) for number in re.findall(r"dptr=(0x\w+)", shown)]

    def names(self, *options):
        return [call["name"] for call in self.calls(*options)]


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.001)


def needs(*programs):
    missing = [program for program in programs if not shutil.which(program)]
    return pytest.mark.skipif(bool(missing), reason=f"needs {', '.join(missing)}")


def trace_bytes(trace):
    total = 0
    for entry in os.scandir(trace):
        with contextlib.suppress(FileNotFoundError):
            total += entry.stat().st_size
    return total


def state_of(pid):
    """The letter that ps shows, or None for a process that is gone."""
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0]
    except (FileNotFoundError, ProcessLookupError):
        return None


def helper_of(launcher, name="cutrace-packer"):
    children = Path(f"/proc/{launcher}/task/{launcher}/children").read_text().split()
    (pid,) = [pid for pid in children if Path(f"/proc/{pid}/comm").read_text().strip() == name]
    return int(pid)


def find_python(version):
    roots = os.environ.get("TEST_PYTHONS", f"{os.environ.get('PYENV_ROOT', '~/.pyenv')}/versions/*")
    folders = [f for root in roots.split(":") for f in glob.glob(os.path.expanduser(root))]
    candidates = [f"{folder}/bin/python{version}" for folder in folders]
    for python in [*candidates, shutil.which(f"python{version}")]:
        if python and os.path.exists(python) and run(python, "-c", "import ctypes").returncode == 0:
            return python
    pytest.skip(f"no Python {version}; name its prefix in TEST_PYTHONS")


def manifest(library):
    parser = configparser.ConfigParser(interpolation=None)
    parser.read_string("[library]\n" + (LIBRARIES / library / "manifest.ini").read_text())
    return parser["library"]


def stand_ins(directory, status):
    """Each library as one that gives every call this status without looking at it.

    Returns the functions' names, and the flags to link them with.
    """
    functions, links = [], []
    for path in sorted(LIBRARIES.glob("*/signatures.jsonl")):
        entries = [json.loads(line) for line in path.read_text().splitlines()]
        names = sorted({entry["function"] for entry in entries if "function" in entry})
        file = manifest(path.parent.name).get("files", f"lib{path.parent.name}").split()[0]
        answers = "".join(f"long {name}() {{ return {status}; }}\n" for name in names)
        links.append(compile_library(directory / f"{file}.so", answers))
        functions += names
    return functions, [*links, before_library_path(links[0])]
