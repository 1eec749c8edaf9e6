"""The parsers under libFuzzer, ASan and UBSan; the ring under TSan; the encoding's round trips.

For a longer search, set FUZZ_SECONDS. A failing input is left in the test's directory.
"""

import os
import shutil
import struct
from concurrent.futures import ThreadPoolExecutor

import pytest
from gpu_cases import stored_cases
from support import TESTS, must, needs, run

MARK = b"<<part>>"
LARGEST_SEED = 60000
READERS = ("diagnose", "show", "summary", "memory", "libs")


def instrumented(name, flags, targets, *options):
    directory = TESTS.parent / "build" / name
    settings = [f"-DCMAKE_C_FLAGS={flags}", "-DCMAKE_INTERPROCEDURAL_OPTIMIZATION=OFF", *options]
    must("cmake", "-S", TESTS.parent, "-B", directory, *settings)
    must(
        "cmake",
        "--build",
        directory,
        "--parallel",
        os.cpu_count(),
        "--target",
        *targets,
        timeout=1800,
    )
    return directory / "bin"


@pytest.fixture(scope="module")
def fuzzers():
    flags = "-fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all"
    targets = ["fuzz_trace", "fuzz_device_code", "fuzz_core_dump", "cutrace"]
    return instrumented("fuzz", flags, targets, "-DCMAKE_C_COMPILER=clang", "-DCUTRACE_FUZZERS=ON")


def fuzz(program, seeds, runs, directory):
    (directory / "corpus").mkdir()
    for number, seed in enumerate(seeds):
        (directory / f"corpus/{number}").write_bytes(seed)
    seconds = os.environ.get("FUZZ_SECONDS")
    limit = f"-max_total_time={seconds}" if seconds else f"-runs={runs}"
    options = [
        "-seed=1",
        "-timeout=20",
        "-malloc_limit_mb=512",
        "-close_fd_mask=1",
        "-detect_leaks=0",
    ]
    quiet = {"ASAN_OPTIONS": "detect_leaks=0", "G_DEBUG": "fatal-criticals"}
    done = run(program, limit, *options, "corpus", cwd=directory, env=quiet, timeout=None)
    assert done.returncode == 0 and "\nDone " in done.stderr, done.stderr[-4000:]
    assert len(list((directory / "corpus").iterdir())) > len(seeds), "it found no new path"


def trace_seeds(traces, test_program, directory):
    for number, case in enumerate(stored_cases()):
        trace = shutil.copytree(traces / case.name, directory / case.name)
        if number % 4 == 0:
            must(test_program("cut_trace"), trace, 70)
        stores = [*trace.glob("*.pack"), *trace.glob("*.kept")]
        blocks = must(test_program("plain_blocks"), *stores[:1], text=False, errors=None)
        launch = next(trace.glob("*.launch")).read_bytes()
        if len(blocks) + len(launch) < LARGEST_SEED:
            yield MARK.join([blocks, launch])
    ring = struct.pack("<4sII", b"CUTR", 1, 2).ljust(112 + 32, b"\0") + blocks[16:400]
    yield MARK.join([blocks[:LARGEST_SEED], b"{}", ring, b"\1\2\3\4"])


@needs("clang")
def test_fuzz_trace(fuzzers, traces, test_program, tmp_path):
    fuzz(fuzzers / "fuzz_trace", list(trace_seeds(traces, test_program, tmp_path)), 4000, tmp_path)


@needs("clang")
def test_fuzz_device_code(fuzzers, tmp_path):
    ptx = b".version 8.4\n.target sm_90a\n"
    entry = struct.pack("<HHIQ8xHHI", 1, 0x101, 64, len(ptx), 4, 8, 90).ljust(64, b"\0") + ptx
    fat = struct.pack("<IHHQ", 0xBA55ED50, 1, 16, len(entry)) + entry
    wrapper = struct.pack("<IIQQ", 0x466243B1, 1, 24, 0) + fat
    cubin = b"\x7fELF\2\1\1\x33\7".ljust(16, b"\0") + struct.pack("<HH28xI", 2, 190, 90).ljust(
        48, b"\0"
    )
    fuzz(fuzzers / "fuzz_device_code", [ptx, fat, wrapper, cubin], 300000, tmp_path)


@needs("clang")
def test_fuzz_core_dump(fuzzers, traces, tmp_path):
    seeds = [path.read_bytes() for path in traces.glob("*/*.core")]
    assert seeds
    fuzz(fuzzers / "fuzz_core_dump", seeds, 3000, tmp_path)


@needs("clang")
def test_every_command_on_every_fixture(fuzzers, traces, tool_traces, tmp_path):
    def complaints(trace):
        output = ["-o", tmp_path / f"{trace.parent.name}-{trace.name}"]
        commands = [
            *([name, *form] for name in READERS for form in ([], ["--json"])),
            ["diagnose", "--markdown"],
            ["show", "--stacks", "--errors"],
            ["memory", "--at", "1.1"],
            ["diff", traces / "double_free"],
            ["report", *output],
            ["export", "--format=perfetto", *output],
            ["repro", *output],
            ["replay"],
        ]
        quiet = {"ASAN_OPTIONS": "detect_leaks=0:exitcode=9", "UBSAN_OPTIONS": "exitcode=9"}
        done = [run(fuzzers / "cutrace", *command, trace, env=quiet) for command in commands]
        return [(d.args, d.stderr[:2000]) for d in done if d.returncode not in (0, 1, 2)]

    fixtures = [
        run_file.parent for each in (traces, tool_traces) for run_file in each.glob("*/run")
    ]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        assert [each for some in pool.map(complaints, fixtures) for each in some] == []
    assert len(fixtures) > 100


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("pace", ["paced", "free"])
def test_round_trip(test_program, tmp_path, seed, pace):
    must(test_program("round_trip"), tmp_path / "trace", seed, pace)
    assert bool(list(tmp_path.glob("trace/*.raw"))) == (pace == "free")


def test_ring_under_thread_sanitizer(tmp_path):
    programs = instrumented("tsan", "-fsanitize=thread -Wno-tsan", ["round_trip"])
    # On one core the trace is read back without a second thread, whose GLib locks TSan cannot see.
    core = min(os.sched_getaffinity(0))
    must(
        "setarch",
        "-R",
        "taskset",
        "-c",
        core,
        programs / "round_trip",
        tmp_path / "trace",
        1,
        "paced",
    )
