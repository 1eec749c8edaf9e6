"""--lttng, against a session daemon that the test starts, read back by babeltrace2."""

import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from support import Cutrace, must, needs, run, wait_until

pytestmark = needs("lttng", "lttng-sessiond", "babeltrace2")

CALLS = """uint64_t address; int count;
cuDeviceGetCount(&count); cuInit(0); cuMemAlloc_v2(&address, 4096);
cuMemAlloc_v2(&address, 1UL << 50);
cuTexRefSetMipmapLevelClamp(NULL, 0.5f, 2);
if (!fork()) { cuMemFree_v2(77); exit(0); }
wait(NULL);"""


@pytest.fixture
def session(cutrace, prefix, tmp_path, monkeypatch):
    """Runs a program in a session, and gives its events."""
    if not (prefix / "lib/cutrace/lttng.so").exists():
        pytest.skip("cutrace was built without LTTng")
    monkeypatch.setenv("LTTNG_HOME", str(tmp_path))
    monkeypatch.setenv("LTTNG_UST_REGISTER_TIMEOUT", "-1")
    # Root's daemon has one fixed place, and another one may be there.
    lttng = ["lttng", "--no-sessiond"]
    if run(*lttng, "list").returncode == 0:
        pytest.skip("a session daemon is running already")

    def events(program, *enabled, options=("--lttng",)):
        must(*lttng, "create", "test", "--output", tmp_path / "events")
        must(*lttng, "enable-event", "--userspace", *(enabled or ["cutrace:*"]))
        must(*lttng, "start")
        assert cutrace.record(program, options=options).returncode == 0
        must(*lttng, "destroy")
        return must("babeltrace2", "events").splitlines()

    with subprocess.Popen(["lttng-sessiond", "--no-kernel", "--quiet"]) as daemon:
        try:
            wait_until(lambda: run(*lttng, "list").returncode == 0)
            yield events
        finally:
            daemon.send_signal(signal.SIGTERM)


def test_the_same_calls_with_typed_fields(cutrace, build, session):
    events = session(build(CALLS))
    entered = re.findall(r"cutrace:(\w+)_entry", "\n".join(events))
    assert entered == [call.get("symbol", call["name"]) for call in cutrace.calls()]
    assert len(events) == 2 * len(entered)
    for fields in (
        "bytesize = 4096",
        '"CUDA_ERROR_OUT_OF_MEMORY" : container = 2',
        "Clamp = 0.5",
        "dptr = 0x4D",
    ):
        assert [event for event in events if fields in event], events


def test_lttngs_filters_read_the_fields(build, session):
    (event,) = session(build(CALLS), "cutrace:cuMemAlloc*", "--filter", "bytesize > 4096")
    assert f"bytesize = {1 << 50}" in event


def test_it_is_loaded_only_when_asked_for(cutrace, build):
    program = build(
        'cuInit(0); return dlopen("liblttng-ust.so.1", RTLD_NOW | RTLD_NOLOAD) != NULL;'
    )
    assert cutrace.record(program).returncode == 0
    assert cutrace.record(program, options=["--lttng"]).returncode == 1


def test_a_build_without_it_says_so_and_records(cutrace, build, prefix):
    for name in ("bin/cutrace", "lib/libcutrace.so"):
        os.makedirs(Path("bare", name).parent)
        shutil.copy(prefix / name, Path("bare", name))
    bare = Cutrace(Path("bare").resolve(), cutrace.directory)
    assert "liblttng-ust-dev" in bare.record(build("cuInit(0);"), options=["--lttng"]).stderr
    assert bare.names() == ["cuInit"]
