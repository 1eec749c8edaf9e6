import os
import signal
import sys
import tarfile
from pathlib import Path

import pytest
import simulation
from support import TESTS, Cutrace, before_library_path, compile_c, compile_library, find_python

# A shell starts background jobs with Ctrl-C ignored, and the tests' programs would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGQUIT, signal.SIG_DFL)


def pytest_addoption(parser):
    default = TESTS.parent / "build"
    parser.addoption("--prefix", default=default, help="has bin/cutrace and lib/libcutrace.so")
    parser.addoption("--save-fixtures", help="write the GPU tests' traces to this .tar.xz")
    parser.addoption("--share-of-runs", type=float, default=1, help="of the planted faults")


@pytest.fixture(scope="session")
def prefix(request):
    return Path(request.config.getoption("--prefix")).resolve()


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    """No test writes into the checkout."""
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def cutrace(prefix, tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith("CUTRACE_")]:
        monkeypatch.delenv(name)
    return Cutrace(prefix, tmp_path)


@pytest.fixture(scope="session")
def fake_driver(tmp_path_factory):
    directory = tmp_path_factory.mktemp("driver")
    source = TESTS / "programs/fake_driver.c"
    return compile_library(directory / "libcuda.so.1", source, "-Wl,-Bsymbolic")


@pytest.fixture
def build(fake_driver, tmp_path):
    """Builds a program that is linked with the fake driver, from the body of its main."""

    def program(body, *flags, before="", name="program", compiler="gcc"):
        source = f'#include "fake_driver.h"\n{before}\nint main(int argc, char **argv) {{{body}}}'
        links = [fake_driver, before_library_path(fake_driver), "-pthread"]
        options = ["-D_GNU_SOURCE", f"-I{TESTS}/programs", *links, *flags]
        return compile_c(tmp_path / name, source, *options, compiler=compiler)

    return program


@pytest.fixture(scope="session")
def nvidia():
    """The folder that tests/fetch_libraries.sh fills with NVIDIA's own libraries."""
    directory = Path(os.environ.get("NVIDIA_LIBRARIES", TESTS.parent / "build/nvidia"))
    if not (directory / "fetched").exists():
        pytest.skip("needs NVIDIA's libraries: run tests/fetch_libraries.sh")
    return directory.resolve()


@pytest.fixture(scope="session")
def conda():
    """Finds a folder that tests/fetch_programs.sh has filled from conda-forge."""

    def folder(name):
        directory = Path(os.environ.get("CONDA_PROGRAMS", TESTS.parent / "build/conda"), name)
        if not directory.exists():
            pytest.skip(f"needs {name}: run tests/fetch_programs.sh")
        return directory.resolve()

    return folder


@pytest.fixture(scope="session")
def test_program(prefix):
    def find(name):
        if not (prefix / "bin" / name).exists():
            pytest.skip(f"needs {name}: build the target test_programs")
        return prefix / "bin" / name

    return find


def unpacked(factory, name):
    directory = factory.mktemp("fixtures")
    with tarfile.open(TESTS / "fixtures" / name) as archive:
        archive.extractall(directory)
    return directory


@pytest.fixture(scope="session")
def traces(tmp_path_factory):
    """Those that test_gpu.py recorded on a GPU."""
    return unpacked(tmp_path_factory, "format-1.tar.xz")


@pytest.fixture(scope="session")
def tool_traces(tmp_path_factory):
    """Those that test_gpu_tools.py recorded on a GPU."""
    return unpacked(tmp_path_factory, "format-1-tools.tar.xz")


@pytest.fixture(params=["launcher", "preload"])
def record(request, cutrace):
    return cutrace.record if request.param == "launcher" else cutrace.preload


@pytest.fixture(params=["3.9", "3.10", "3.11", "3.12", "3.13", "3.14", "3.15", "3.13t", "3.14t"])
def python(request):
    return find_python(request.param)


@pytest.fixture
def cu(fake_driver, tmp_path):
    """A Python module of that name, with the fake driver's functions by ctypes."""
    (tmp_path / "cu.py").write_text(f"""import ctypes
driver = ctypes.CDLL("{fake_driver}")
driver.cuInit(0)
address = ctypes.c_uint64()
P = ctypes.addressof(address)
alloc = driver.cuMemAlloc_v2
alloc.argtypes = [ctypes.c_void_p, ctypes.c_size_t]
HUGE = 2**50
""")


@pytest.fixture(scope="session")
def sim(tmp_path_factory):
    return simulation.build(tmp_path_factory.mktemp("sim"))


@pytest.fixture
def simulate(cutrace, sim):
    """Records a Python script, p.py, that has all of sim/sim.py from its first line on."""

    def record(script, python=sys.executable, **options):
        Path("p.py").write_text(f"from sim import *; {script}\n")
        env = {"PYTHONPATH": sim, "LD_LIBRARY_PATH": sim} | options.pop("env", {})
        return cutrace.record(python, "p.py", env=env, **options)

    return record
