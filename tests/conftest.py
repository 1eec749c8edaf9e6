import os
from pathlib import Path

import pytest
from support import Cutrace


def pytest_addoption(parser):
    default = Path(__file__).parent.parent / "build"
    parser.addoption("--prefix", default=default, help="has bin/cutrace and lib/libcutrace.so")
    parser.addoption("--save-fixtures", help="write the GPU tests' traces to this .tar.xz")


@pytest.fixture(scope="session")
def prefix(request):
    return Path(request.config.getoption("--prefix")).resolve()


@pytest.fixture
def cutrace(prefix, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in [name for name in os.environ if name.startswith("CUTRACE_")]:
        monkeypatch.delenv(name)
    return Cutrace(prefix, tmp_path)
