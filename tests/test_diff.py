"""`cutrace diff`."""

import json

import pytest
from support import compile_library, must

THREADS = """void *work(void *size) {
    for (int i = 0; i < 300; i++) {
        uint64_t address;
        if (getpid() % 7 == i % 7) usleep(50);
        cuMemAlloc_v2(&address, (size_t)size + i); cuMemFree_v2(address);
    }
    return NULL;
}"""
MAIN = """pthread_t threads[4]; cuInit(0);
for (long i = 0; i < 4; i++) pthread_create(&threads[i], NULL, work, (void *)(1000 + 1000 * i));
for (long i = 0; i < 4; i++) pthread_join(threads[i], NULL);
uint64_t address; cuMemAlloc_v2(&address, atol(getenv("SIZE")));"""


def diff(cutrace, good, bad):
    return json.loads(must(cutrace.binary, "diff", "--json", good, bad))


def test_threads_and_addresses_are_no_difference(cutrace, build):
    program = build(MAIN, before=THREADS)
    for size in (64, 64, 1 << 28):
        cutrace.record(program, env={"SIZE": size})
    assert must(cutrace.binary, "diff", "trace1", "trace2") == "No difference.\n"
    found = diff(cutrace, "trace1", "trace3")
    assert found["first_call"]["differing"] == ["bytesize"]
    assert [found["first_call"][side]["args"]["bytesize"] for side in ("good", "bad")] == [
        64,
        1 << 28,
    ]
    assert [(row["name"], row["bad"]) for row in found["differences"]] == [("peak", "256.0 MiB")]


def test_environment_and_libraries(cutrace, build, fake_driver, tmp_path):
    program = build("cuInit(0);")
    other = tmp_path / "libcuda.so.1"
    other.write_bytes(fake_driver.read_bytes())
    cutrace.record(program, env={"CUDA_VISIBLE_DEVICES": "0"})
    cutrace.record(program, env={"LD_PRELOAD": other})
    rows = {row["name"]: row for row in diff(cutrace, "trace1", "trace2")["differences"]}
    assert (rows["CUDA_VISIBLE_DEVICES"]["good"], rows["CUDA_VISIBLE_DEVICES"]["bad"]) == (
        "0",
        None,
    )
    assert rows["driver"]["bad"].endswith(str(other))


def test_two_pytorch_runs_show_none(cutrace, tool_traces):
    assert (
        must(cutrace.binary, "diff", tool_traces / "good", tool_traces / "good_again")
        == "No difference.\n"
    )


@pytest.mark.parametrize(
    ("name", "argument"),
    [
        ("batch_stride_in_bytes", "strideA"),
        ("malloc_without_sizeof", "size"),
        ("grid_and_block_swapped", "blockDim"),
    ],
)
def test_the_mistake_is_the_first_difference(cutrace, traces, name, argument):
    assert (
        argument
        in diff(cutrace, traces / f"{name}-fixed", traces / name)["first_call"]["differing"]
    )


@pytest.mark.host_only
def test_libraries_that_moved_together_are_shown_once(cutrace):
    names = ["libcudart.so.13", "libcublas.so.13", "libcufft.so.12"]
    for folder in ("old", "newer"):
        libraries = [compile_library(f"{folder}/{name}", "int nothing;") for name in names]
        cutrace.record("true", env={"LD_PRELOAD": " ".join(map(str, libraries))})
    shown = must(cutrace.binary, "diff", "trace1", "trace2")
    assert shown.count("libraries: ") == 1 and "and 2 more with the same change" in shown


@pytest.mark.parametrize(
    ("arguments", "env", "topic"),
    [
        (["--token", "N"], {}, "run: command"),
        (["x" * 5000 + "N"], {}, "run: command"),
        ([*["x" * 100] * 200, "N"], {}, "run: command"),
        ([], {"NCCL_AUTH_KEY": "N"}, "environment: NCCL_AUTH_KEY"),
        ([], {"ASKED": "token=N"}, "cuGetProcAddress"),
    ],
    ids=["masked", "long", "many", "variable", "call"],
)
def test_what_could_not_be_compared_is_said(cutrace, build, arguments, env, topic):
    program = build('void *found; cuGetProcAddress_v2(getenv("ASKED") ?: "", &found, 1, 0, 0);')
    for number in ("first", "other"):
        cutrace.record(
            program,
            *(argument.replace("N", number) for argument in arguments),
            env={name: value.replace("N", number) for name, value in env.items()},
        )
    shown = must(cutrace.binary, "diff", "trace1", "trace2")
    assert "No difference" not in shown and f"Could not be compared:\n  {topic}" in shown


def test_calls_that_are_missing_or_more_frequent(cutrace, build):
    program = build('for (int i = atoi(getenv("N")); i--;) cuMemFree_v2(1);')
    for count in (74, 103, 103):
        cutrace.record(program, env={"N": count})
    counts = diff(cutrace, "trace1", "trace2")["call_counts"]
    assert counts == [{"name": "cuMemFree", "good": 74, "bad": 103}]
    assert "not equally often" in must(cutrace.binary, "diff", "trace1", "trace2")
    (pack,) = cutrace.trace.glob("*.pack")
    pack.write_bytes(pack.read_bytes()[:-9])
    assert diff(cutrace, "trace2", "trace3")["not_compared"] == [
        "the bad run: what is missing from its trace"
    ]


@pytest.mark.host_only
def test_the_commands_under_a_wrapper(cutrace, build):
    program = build("cuInit(0);")
    for size in (8, 4096):
        cutrace.record("sh", "-c", f"{program} --batch $SIZE; true", env={"SIZE": size})
    (row,) = diff(cutrace, "trace1", "trace2")["differences"]
    assert row["good"].endswith("--batch 8") and row["bad"].endswith("--batch 4096")
