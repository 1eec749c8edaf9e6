"""--watch, and the diagnosis of a process that lives on, on the simulated GPU."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from support import compile_library, wait_until

# It runs until the test makes this file.
STAY = "\nimport time\nwhile not Path('over').exists(): time.sleep(0.05)"


@pytest.fixture
def watched(cutrace, sim):
    """Starts a launcher for each rank, and returns what has been printed so far."""
    jobs = []

    def start(script, *options, ranks=1):
        Path("p.py").write_text(f"from sim import *; {script}{STAY}")
        env = os.environ | {"PYTHONPATH": str(sim), "LD_LIBRARY_PATH": str(sim), "CUTRACE_JOB": "j"}
        command = [cutrace.binary, "-o", "job", *options, sys.executable, "p.py"]
        with open("said", "a") as said:
            for rank in range(ranks):
                own = {"RANK": str(rank), "WORLD_SIZE": str(ranks)}
                jobs.append(subprocess.Popen(command, env=env | own, stderr=said))
        return Path("said").read_text

    yield start
    Path("over").touch()
    assert [job.wait(60) for job in jobs] == [0] * len(jobs)


def test_each_finding_is_said_once_while_the_program_runs(watched):
    said = watched(
        """import time; start(); handle, one = made(cublas.cublasCreate_v2), c.byref(c.c_float(1))
while not Path("next").exists(): cublas.cublasSscal_v2(handle, 9, one, alloc(8), 1); time.sleep(0.1)
launch(kernel("bad", 0.01, 700))""",
        "--watch",
    )
    wait_until(lambda: "error[out-of-bounds]" in said())
    Path("next").touch()
    wait_until(lambda: "error[device-fault]: bad accessed" in said())
    assert said().count("error[") == 2


def test_a_stall_is_said_at_its_limit(watched):
    said = watched("start(); launch(kernel('spin', hangs=True))", "--watch=4s")
    wait_until(lambda: "warning[unfinished-call]: spin has been running for" in said())
    assert float(said().split("running for ")[1].split()[0]) >= 2


def test_growth_is_said_before_the_card_is_full(watched):
    script = "start(); from pool import *; kept = [(Tensor(8 * MiB), wait()) for _ in range(40)]"
    said = watched(script, "--watch")
    wait_until(lambda: "note[leak]" in said() and "are full in" in said())


def test_one_of_a_jobs_launchers_speaks(watched):
    script = "start(); all_reduce(communicator(), alloc(64), 1 + (os.environ['RANK'] == '1'))"
    said = watched(script, "--watch=1", ranks=3)
    wait_until(lambda: "fix:" in said())
    assert (
        said().count("error[collective-mismatch]") == 1
        and len(list(Path("job").glob("watched-*"))) == 1
    )


def test_the_programs_own_option_is_left_alone(cutrace):
    done = cutrace("-qo", "--watch", "--watch", "echo", "--watch")
    assert done.stdout == "--watch\n" and "--watch=60" not in os.listdir()
    assert cutrace("--watch", "5m", "echo", "hi").stdout == "hi\n"
    assert cutrace("echo", "hi", env={"CUTRACE_WATCH": "0"}).stdout == "hi\n"
    assert "such as 90 or 5m" in cutrace("--watch=soon", "true").stderr


@pytest.mark.parametrize("newest", ["oom", "library-missing", "no-visible-device"])
def test_a_live_process_has_its_newest_failure_first(cutrace, simulate, newest):
    gone = compile_library("gone/libcublas.so.8", "")
    compile_library("fast.so", "", "-Wl,--no-as-needed", gone)
    gone.unlink()
    done = simulate(f"""import contextlib; start()
cells = {{"oom": lambda: alloc(2 * GiB), "library-missing": lambda: __import__("fast"),
    "no-visible-device": lambda: made(cu.cuDeviceGet, 5)}}
for name in *cells, {newest!r}:
    with contextlib.suppress(Exception): cells[name]()
cu.cuMemsetD8_v2(alloc(8), 0, 8) if {newest != "oom"} else None
os.system("{cutrace.binary} diagnose --json trace1")""")
    assert json.loads(done.stdout)["findings"][0]["rule"] == newest, done.stdout


def test_the_jupyter_recipe(cutrace, sim):
    jupyter = pytest.importorskip("jupyter_client.manager", reason="needs ipykernel")
    pytest.importorskip("ipykernel")
    argv = [str(cutrace.binary), "-q", sys.executable, "-m", "ipykernel_launcher", "-f"]
    Path("kernels/traced").mkdir(parents=True)
    spec = {"argv": [*argv, "{connection_file}"], "display_name": "traced", "language": "python"}
    Path("kernels/traced/kernel.json").write_text(json.dumps(spec))
    manager = jupyter.KernelManager(kernel_name="traced", transport="ipc", ip="sockets")
    manager.kernel_spec_manager.kernel_dirs = ["kernels"]
    home = {"PYTHONPATH": str(sim), "LD_LIBRARY_PATH": str(sim), "IPYTHONDIR": "ipython"}
    manager.start_kernel(env=os.environ | home)
    client = manager.blocking_client()
    client.start_channels()

    def cell(code):
        texts = []
        client.execute_interactive(
            code, timeout=60, output_hook=lambda m: texts.append(m["content"].get("text", ""))
        )
        return re.findall(r"(?:note|warning|error)\[([a-z-]+)\]", "".join(texts))

    try:
        client.wait_for_ready(60)
        cell("from sim import *; start(); alloc(2 * GiB)")
        assert cell(f"!{cutrace.binary} diagnose") == ["oom"]
        cell("made(cu.cuDeviceGet, 5)")
        assert cell(f"!{cutrace.binary} diagnose") == ["no-visible-device", "oom"]
    finally:
        client.stop_channels()
        manager.shutdown_kernel()
