"""Jobs of many ranks in one trace. NCCL is a stand-in here; test_gpu_tools.py has the real one."""

import contextlib
import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from support import TESTS, before_library_path, compile_c, compile_library, needs, run, wait_until

MPIRUN = ["mpirun", "--allow-run-as-root", "--oversubscribe", "-np"]
STEP = {"SLURM_JOB_ID": "7", "SLURM_STEP_ID": "0", "SLURM_STEP_NUM_TASKS": "2"}


@pytest.fixture(scope="module")
def ranks(fake_driver, tmp_path_factory):
    directory, source = tmp_path_factory.mktemp("ranks"), TESTS / "programs/ranks.c"
    nccl = compile_library(directory / "libnccl.so.2", source, "-DLIBRARY")
    links = [nccl, fake_driver, before_library_path(nccl), before_library_path(fake_driver)]
    return compile_c(directory / "ranks", source, *links)


def under_mpirun(cutrace, is_outside):
    recorder, launcher = [cutrace.binary, "-o", "job"], [*MPIRUN, 4]
    return recorder + launcher if is_outside else launcher + recorder


def found(cutrace):
    return cutrace.findings("job") if Path("job/run").exists() else []


@needs("mpirun")
def test_a_healthy_job_under_open_mpi(cutrace, ranks):
    done = run(*MPIRUN, 4, cutrace.binary, "-o", "job", ranks, 4, 0, "none")
    processes = cutrace.json("summary", trace="job")["processes"]
    assert done.returncode == 0 and found(cutrace) == []
    assert sorted(process["rank"] for process in processes) == [0, 1, 2, 3]
    assert done.stderr.count("cutrace:") == 1


@needs("mpirun")
@pytest.mark.parametrize("is_outside", [False, True])
def test_the_rank_that_failed_first(cutrace, ranks, is_outside):
    done = run(*under_mpirun(cutrace, is_outside), ranks, 4, 2, "fails")
    (finding,) = found(cutrace)
    assert (finding["rule"], finding["rank"], finding["host"]) == (
        "unexplained",
        2,
        os.uname().nodename,
    )
    assert "ranks 0, 1, 3" in " ".join(finding["evidence"])
    assert done.stderr.count("error[unexplained]") == 1 and "error[unfinished" not in done.stderr


@needs("mpirun")
@pytest.mark.parametrize("is_outside", [False, True])
def test_a_hang_names_the_missing_rank_before_and_after_the_end(cutrace, ranks, is_outside):
    command = [*under_mpirun(cutrace, is_outside), ranks, 4, 1, "skips"]
    with subprocess.Popen(list(map(str, command)), stderr=subprocess.DEVNULL) as job:
        try:
            wait_until(lambda: any("ranks 0, 2, 3" in f["summary"] for f in found(cutrace)))
            (finding,) = found(cutrace)
        finally:
            job.terminate()
    assert (
        finding["summary"] == "rank 1 has not reached the ncclAllReduce that ranks 0, 2, 3 wait in"
    )
    (finding,) = found(cutrace)
    assert (
        finding["summary"] == "rank 1 never reached the ncclAllReduce that ranks 0, 2, 3 waited in"
    )
    assert finding["severity"] == "error"


@pytest.mark.parametrize("hosts", [["a", "b"], ["a", "a"]])
def test_equal_process_ids(cutrace, ranks, hosts):
    alone = ["unshare", "--user", "--map-root-user", "--uts", "--pid", "--fork", "--mount-proc"]
    if run(*alone, "true").returncode:
        pytest.skip("needs user namespaces")
    script = f"hostname $0; {cutrace.binary} -q -o job {ranks} 2 0 none; exit $?"
    jobs = [
        subprocess.Popen(
            [*alone, "sh", "-c", script, host], env=os.environ | STEP | {"SLURM_PROCID": str(rank)}
        )
        for rank, host in enumerate(hosts)
    ]
    assert [job.wait(60) for job in jobs] == [0, 0]
    summary = cutrace.json("summary", trace="job")
    processes = sorted((p["rank"], p["host"], p["pid"]) for p in summary["processes"])
    assert processes == [(rank, host, processes[0][2]) for rank, host in enumerate(hosts)]
    assert summary["recorded"] == 16 and summary["lost"] == [] and found(cutrace) == []


def test_256_ranks(cutrace, ranks):
    command = [cutrace.binary, "-q", "-o", "job", ranks, "256", "201", "skips"]
    jobs = [
        subprocess.Popen(command, env=os.environ | STEP | {"SLURM_PROCID": str(rank)})
        for rank in range(256)
    ]
    try:
        wait_until(lambda: any(f["summary"].startswith("rank 201 has") for f in found(cutrace)))
    finally:
        for job in jobs:
            job.terminate()
    assert {job.wait(120) for job in jobs} == {-signal.SIGTERM}
    (finding,) = found(cutrace)
    assert finding["summary"].startswith(
        "rank 201 never reached the ncclAllReduce that ranks 0, 1,"
    )
    assert len(cutrace.json("summary", trace="job")["processes"]) == 256


def test_a_hang_is_seen_from_a_host_that_cannot_read_the_rings(cutrace, ranks):
    """Each host also has its own directory, as where no file system is shared."""
    Path("local").mkdir()
    jobs = [
        subprocess.Popen(
            [cutrace.binary, "-q", "-o", f"host{rank}", ranks, "2", "1", "skips"],
            env=os.environ | STEP | {"SLURM_PROCID": str(rank), "CUTRACE_LOCAL_DIR": "local"},
        )
        for rank in range(2)
    ]

    def is_named():
        shutil.rmtree("job", ignore_errors=True)
        Path("job").mkdir()
        for file in Path().glob("host*/*"):
            with contextlib.suppress(FileNotFoundError):
                copy = Path("job", file.name)
                copy.symlink_to("elsewhere") if file.is_symlink() else shutil.copy(file, copy)
        return "rank 1 has not reached the ncclAllReduce" in cutrace("diagnose", "job").stdout

    try:
        wait_until(is_named)
    finally:
        for job in jobs:
            job.terminate()
            job.wait()


def test_a_launcher_leaves_what_another_is_writing(cutrace, build):
    program, job = build("cuInit(0);"), {"CUTRACE_JOB": "a"}
    cutrace("-o", "job", program, env=job)
    partial = Path(f"{next(Path('job').glob('api-*'))}.1.partial")
    partial.write_bytes(b"ha")
    cutrace("-o", "job", program, env=job)
    assert partial.read_bytes() == b"ha" and len(cutrace.calls(trace="job")) == 2


def test_only_the_same_job_shares_a_trace(cutrace, build):
    program = build("cuInit(0);")
    statuses = [cutrace("-o", "job", program, env={"CUTRACE_JOB": job}).returncode for job in "aab"]
    assert statuses == [0, 0, 125] and len(cutrace.calls(trace="job")) == 2


@pytest.mark.parametrize(
    ("name", "begins"),
    [
        ("torchrun_stalls", "rank 1 never reached the ncclAllReduce that rank 0 waited in"),
        ("torchrun_runs_out", "cudaMalloc asked for 4.0 TiB"),
    ],
)
def test_real_jobs_of_torchrun(cutrace, tool_traces, name, begins):
    (finding,) = cutrace.alarms(tool_traces / name)
    assert finding["summary"].startswith(begins) and "rank 1" in str(finding["evidence"])
