"""The command line: options, exit statuses and messages."""

import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from support import TESTS, compile_c, run

RULES = sorted(page.stem for page in (TESTS.parent / "docs/rules").glob("*.md"))


def test_one_line_when_nothing_is_wrong_and_none_when_quiet(cutrace, build):
    program = build("cuMemFree_v2(1);")
    assert re.fullmatch(
        r"cutrace: no GPU call failed; 1 GPU call recorded in \S+\n", cutrace(program).stderr
    )
    assert cutrace("run", "-q", program).stderr == ""


def test_default_directories_never_clash_and_the_newest_is_read(cutrace, build, tmp_path):
    program = build("cuMemFree_v2(atoi(argv[1]));")
    for number in (1, 2, 3):
        cutrace(program, number)
    names = [path.name for path in tmp_path.glob("cutrace-*")]
    assert len(names) == 3 and all(re.match(r"cutrace-program-\d{8}-\d{6}", n) for n in names)
    assert "dptr=0x3" in cutrace("show").stdout


def test_another_runs_trace_is_left_alone(cutrace, build):
    program = build('cuMemFree_v2(1); puts("ran");')
    cutrace.record(program)
    again = cutrace("-o", cutrace.trace, program)
    assert (again.returncode, again.stdout) == (125, "") and "another run" in again.stderr
    alone = run(program, env={"LD_PRELOAD": cutrace.shim, "CUTRACE_OUTPUT": cutrace.trace})
    assert (alone.returncode, alone.stdout) == (0, "ran\n") and "another run" in alone.stderr
    assert len(cutrace.calls()) == 1


def test_ranks_of_one_job_share_a_trace(cutrace, build):
    program = build("cuMemFree_v2(1);")
    for _ in range(2):
        assert cutrace("-o", "job", program, env={"PMIX_NAMESPACE": "job@7"}).returncode == 0
    assert len({call["pid"] for call in cutrace.calls(trace="job")}) == 2


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ([], 2, "no program"),
        (["--frobnicate", "true"], 2, "--frobnicate"),
        (["no-such-program"], 127, "No such file"),
        (["/etc/passwd"], 126, "Permission denied"),
        (["-o", "/proc/nowhere", "true"], 125, "/proc/nowhere"),
        (["diagnose"], 2, "no trace in this directory"),
        (["show", "nowhere"], 2, "No such file"),
        (["summary", "/etc"], 2, "not a trace"),
        (["show", "--around", "x"], 2, "1.42"),
        (["explain", "nonsense"], 2, "no rule or status"),
        (["check", "nowhere.so"], 2, "No such file"),
        (["check", "/etc/passwd"], 2, "no compiled program"),
        (["--limit-memory", "lots", "true"], 2, "6G"),
        (["--limit-memory", "-1G", "true"], 2, "6G"),
        (["--inject", "cudaMalloc", "true"], 2, "FUNCTION:STATUS"),
        (["--inject", "cudaMalloc:2:0", "true"], 2, "NTH from 1"),
        (["--inject", "cudaMaloc:2", "true"], 2, "no such function"),
        (["--inject", "cudaMalloc:CUDNN_STATUS_BAD_PARAM", "true"], 2, "failing statuses"),
        (["--capture-budget", "some", "true"], 2, "6G"),
        (["--capture", "cublas*,cudnn*", "true"], 2, "one name"),
        (["repro"], 2, "-o"),
        (["check", "--arch", "fast", "true"], 2, "sm_90"),
    ],
)
def test_mistakes(cutrace, tmp_path, arguments, status, message):
    done = cutrace(*arguments)
    assert done.returncode == status and message in done.stderr
    assert list(tmp_path.iterdir()) == []


def test_static_program_is_run_and_said_to_be_untraced(cutrace):
    done = cutrace.record(compile_c("static", "int main() { return 4; }", "-static"))
    assert (
        done.returncode == 4
        and "was not traced" in done.stderr
        and "no GPU call failed" not in done.stderr
    )


def test_signals_reach_the_program(cutrace, build):
    before = "void stop(int number) { _exit(number); }"
    program = build('signal(SIGTERM, stop); puts("ready"); fflush(stdout); pause();', before=before)
    with subprocess.Popen([cutrace.binary, "-q", program], stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        process.terminate()
    assert process.returncode == signal.SIGTERM


def test_moved_installation(cutrace, build, tmp_path):
    for part in (cutrace.binary, cutrace.shim):
        (tmp_path / "my tools" / part.parent.name).mkdir(parents=True)
        shutil.copy(part, tmp_path / "my tools" / part.parent.name)
    run(tmp_path / "my tools/bin/cutrace", "-o", "trace", build("cuMemFree_v2(1);"))
    assert len(cutrace.calls(trace="trace")) == 1


def test_show_filters(cutrace, build):
    cutrace.record(build("for (int i = 0; i < 100; i++) { cuMemFree_v2(i); cuInit(0); }"))
    assert [call["id"] for call in cutrace.calls("--errors")] == ["1.1"]
    assert cutrace.names("--api", "CUMEM*") == ["cuMemFree"] * 100
    around = [call["id"] for call in cutrace.calls("--around", "1.100")]
    assert "1.100" in around[5:-5] and len(around) < 50
    assert cutrace("show", "--around", "1.201", cutrace.trace).returncode == 2


def test_memory(cutrace, build):
    before = "uint64_t take(size_t size) { uint64_t p; cuMemAlloc_v2(&p, size); return p; }"
    body = """uint64_t big = take(4096);
        for (int i = 0; i < 3; i++) take(100);
        cuMemFree_v2(big);
        take(8);"""
    cutrace.record(build(body, before=before))
    (peak,) = cutrace.json("memory")["processes"]
    assert (peak["at"], peak["bytes"]) == ("1.4", 4396)
    assert [(h["bytes"], h["allocations"]) for h in peak["holders"]] == [(4396, 4)]
    assert [h["bytes"] for h in peak["never_freed"]] == [308]
    assert cutrace.json("memory", "--at", "1.5")["processes"][0]["bytes"] == 300
    assert "4.3 KiB at call 1.4, its peak" in cutrace("memory", cutrace.trace).stdout


@pytest.mark.parametrize("size", ["6G", "6GiB", "6 gb", "1.5g", "512M", "1073741824"])
def test_sizes_as_people_type_them(cutrace, size):
    assert cutrace("-q", "--limit-memory", size, "true").returncode == 0


@pytest.mark.parametrize(
    ("injection", "statuses"),
    [("cuMemFree:2:3", [0, 0, 2, 0]), ("cumemfree_v2:cuda_error_out_of_memory", [2, 2, 2, 2])],
)
def test_inject(cutrace, build, injection, statuses):
    program = build('for (int i = 0; i < 4; i++) printf("%d ", cuMemFree_v2(1)); return 1;')
    alone = cutrace.preload(program, env={"CUTRACE_INJECT": injection})
    launched = cutrace.record(program, options=["--inject", injection])
    assert list(map(int, launched.stdout.split())) == statuses and alone.stdout == launched.stdout
    assert [call.get("injected", False) for call in cutrace.calls()] == [s != 0 for s in statuses]
    assert [finding["rule"] for finding in cutrace.findings()] == ["injected"]


def test_text_from_a_trace_cannot_steer_the_terminal(cutrace, build):
    cutrace.record(
        build('void *f; return cuGetProcAddress_v2("\\033[2J\\xff\\"", &f, 1, 0, 0) != 0;')
    )
    for command in ("show", "diagnose", "summary"):
        assert "\033" not in cutrace(command, cutrace.trace).stdout
    assert cutrace.calls()[0]["args"]["symbol"] == '\033[2J\ufffd"'
    assert cutrace.findings()[0]["rule"] == "unexplained"


@pytest.mark.parametrize(
    ("question", "answer"),
    [
        (
            "cudnn 8",
            r"CUDNN_STATUS_EXECUTION_FAILED is 8 in cuDNN 8\n.*oom-disguised.*\n.*device-fault",
        ),
        ("cuDNN 5000", r"EXECUTION_FAILED is 5000 in cuDNN 9\n"),
        ("cuda 13", r"cudaErrorInvalidSymbol .*\n.*no-kernel-image.*\n.*invalid-symbol"),
        ("cuda_error_out_of_memory", r"is 2 in the driver"),
        ("OOM_DISGUISED", r"^# oom-disguised"),
    ],
)
def test_explain(cutrace, question, answer):
    assert re.search(answer, cutrace("explain", *question.split()).stdout)


def test_every_rule_has_its_page(cutrace):
    assert sorted(line.split()[0] for line in cutrace("explain").stdout.splitlines()) == RULES
    for rule in RULES:
        assert (
            cutrace("explain", rule).stdout == (TESTS.parent / f"docs/rules/{rule}.md").read_text()
        )


@pytest.mark.parametrize(
    ("words", "hint"),
    [
        (["help"], "cutrace --help"),
        (["train.py"], "cutrace python train.py"),
        (["./train.py"], "cutrace python ./train.py"),
        (["A=1", "true"], "in front of cutrace"),
        (["python3 -c pass"], "without quotes"),
        (["./trace1"], "cutrace diagnose ./trace1"),
        (["--limit-memory", "6", "true"], "such as 6G"),
    ],
)
def test_a_slip_of_the_command_line_gets_a_hint(cutrace, words, hint):
    cutrace.record("true")
    Path("train.py").touch()
    done = cutrace(*words)
    assert done.returncode and hint in done.stderr


def test_input_as_it_is_typed_or_pasted(cutrace):
    assert cutrace("--watch", "1m30s", "echo", "hi").stdout == "hi\n"
    assert cutrace("explain", "error[leak]: GPU 0 filled up").stdout.startswith("# leak")
    assert "CUDA_ERROR_OUT_OF_MEMORY is 2" in cutrace("explain", "CUDA out of memory.").stdout
    pasted = "CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`"
    assert "CUBLAS_STATUS_ALLOC_FAILED is 3" in cutrace("explain", pasted).stdout
    assert "<html" in cutrace("report", "-o", "-").stdout and not Path("-").exists()
