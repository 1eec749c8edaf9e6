"""Which process and thread of a run is to blame. The fake driver provides the failures."""

import os
import signal
import subprocess

import pytest
from support import TESTS, before_library_path, compile_c, compile_library

FAIL = "return cuInit(1);"


@pytest.mark.parametrize(
    ("script", "found"),
    [
        ("./fails", [("error", "cuInit")]),
        ("./fails; exit 0", [("warning", "cuInit")]),
        ("./fails; ./works; exit 1", [("warning", "cuInit")]),
        ("./fails; ./fails_too", [("error", "cuMemFree"), ("warning", "cuInit")]),
        ("./probes; ./fails", [("error", "cuInit")]),
    ],
)
@pytest.mark.host_only
def test_child_that_the_run_got_past(cutrace, build, script, found):
    build(FAIL, name="fails")
    build("return cuMemFree_v2(0);", name="fails_too")
    build("return cuInit(0);", name="works")
    build('dlopen("liboptional.so", RTLD_NOW); return !!dlerror();', name="probes")
    cutrace.record("sh", "-c", script)
    assert [(f["severity"], f["call"]["name"]) for f in cutrace.findings()] == found


def test_each_waiting_thread_is_shown(cutrace, build):
    before = """void hang(void *unused) { puts("in"); fflush(stdout); pause(); }
        void *wait_inside(void *unused) { cuLaunchHostFunc(0, hang, 0); return 0; }"""
    body = "pthread_t other; pthread_create(&other, 0, wait_inside, 0); wait_inside(0);"
    command = [cutrace.binary, "-q", "-o", "trace", build(body, before=before)]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline() == process.stdout.readline() == b"in\n"
        findings = cutrace.findings("trace")
        os.kill(findings[0]["pid"], signal.SIGINT)
    assert len({finding["call"]["tid"] for finding in findings}) == 2
    assert {finding["place"].split()[-1] for finding in findings} == {"wait_inside"}


@pytest.mark.parametrize(("peers", "rule"), [(0, "wrong-memory"), (1, "device-fault")])
def test_memory_of_another_gpu(cutrace, peers, rule):
    driver = compile_library("libcuda.so.1", TESTS / "programs/two_gpus.c", "-Wl,-Bsymbolic")
    source = f"""int main(void) {{
        void *contexts[2], *buffer, *parameters[] = {{&buffer}};
        cuInit(0);
        for (int i = 0; i < 2; i++) cuDevicePrimaryCtxRetain(&contexts[i], i);
        cuCtxSetCurrent(contexts[0]);
        cuMemAlloc_v2(&buffer, 64L);
        cuCtxSetCurrent(contexts[1]);
        if ({peers}) cuCtxEnablePeerAccess(contexts[0], 0);
        cuLaunchKernel(contexts, 1, 1, 1, 1, 1, 1, 0, 0L, parameters, 0L);
        return cuCtxSynchronize() != 0;
    }}"""
    cutrace.record(
        compile_c(
            "program",
            source,
            "-Wno-implicit-function-declaration",
            driver,
            before_library_path(driver),
        )
    )
    (finding,) = cutrace.findings()
    assert finding["rule"] == rule and "fill" in finding["summary"]


def test_a_static_runtimes_probe_for_a_context_is_no_finding(cutrace):
    driver = compile_library("libcuda.so.1", TESTS / "programs/two_gpus.c", "-Wl,-Bsymbolic")
    probe = "int cuCtxGetFlags(int *); int NAME(void) { int flags; return cuCtxGetFlags(&flags); }"
    main = "int cuInit(int); int NAME(void); int main(void) { cuInit(0); NAME(); }"
    for name, rules in (("cudaGetDeviceFlags", []), ("own_code", ["wrong-context"])):
        stripped = compile_c("probe.o", probe, "-c", "-g0", f"-DNAME={name}")
        links = [stripped, driver, before_library_path(driver)]
        cutrace.record(compile_c("program", main, f"-DNAME={name}", *links))
        assert [finding["rule"] for finding in cutrace.findings()] == rules


@pytest.mark.host_only
def test_a_child_that_runs_another_program_has_not_crashed(cutrace, build):
    program = build('cuInit(0); execl("/bin/true", "true", NULL);')
    cutrace.record("sh", "-c", f"env /bin/true; {program}; true")
    ends = [process["end"] for process in cutrace.json("summary")["processes"]]
    assert ends == ["exited with status 0", "ran another program"]
