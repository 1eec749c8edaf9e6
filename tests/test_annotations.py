"""The API description: its extraction from headers, and the mistakes that stop the build."""

import json
import shutil
import sys

import pytest
from support import LIBRARIES, TESTS, before_library_path, compile_c, compile_library, must, run

GENERATOR = LIBRARIES.parent / "generator"


@pytest.fixture
def libraries(tmp_path):
    """A copy with only the driver and the runtime."""
    for name in ("driver", "runtime"):
        shutil.copytree(LIBRARIES / name, tmp_path / "libraries" / name)
    tables = (LIBRARIES / "common.txt").read_text().partition("\n*")[0]
    (tmp_path / "libraries/common.txt").write_text(tables)
    return tmp_path / "libraries"


def generate(libraries):
    script = GENERATOR / "generate.py"
    return run(sys.executable, "-B", script, libraries, libraries.parent, "x86_64")


@pytest.mark.parametrize(
    ("clause", "complaint"),
    [
        ("allocates(width, array[0], width)", "width is no kind of memory"),
        ("allocates(array, array[0], array)", "array is of kind pointer, and must be a number"),
        ("allocates(array[0], width)", "allocates takes (kind, address, number"),
        ("frees(array, desc.x)", "desc.x is of kind signed"),
        ("ordinal(first(missing, array))", "array is of kind pointer, and must be a number"),
        ("destroys(width)", "must be a handle"),
        ("frees(array, array[0], when=width > 0)", "frees does not take when="),
        ("device(array, width)", "nothing says whether array is read or written"),
        ("alocates(array, array[0], width)", "there is no clause alocates"),
    ],
)
def test_mistake(libraries, clause, complaint):
    (libraries / "driver/mistake.txt").write_text(f"cudaMallocArray:\n    {clause}\n")
    done = generate(libraries)
    assert done.returncode == 1 and done.stderr.startswith(
        "driver/mistake.txt:2: cudaMallocArray: "
    )
    assert complaint in done.stderr


@pytest.mark.parametrize(
    ("line", "replacement", "complaint"),
    [
        ("id = 1", "id = 0", "id 0 is driver's"),
        ("id = 1", "id = 300", "from 0 to 255"),
        ("title =", "titel =", "titel"),
        ("status = cudaError_t", "status = cudaStatus", "there is no type cudaStatus"),
        ("cudaErrorHostMemoryNotRegistered", "cudaErrorNone", "cudaErrorNone is no status"),
    ],
)
def test_mistake_in_a_manifest(libraries, line, replacement, complaint):
    file = libraries / "runtime/manifest.ini"
    file.write_text(file.read_text().replace(line, replacement))
    done = generate(libraries)
    assert done.returncode == 1 and complaint in done.stderr and "Traceback" not in done.stderr


@pytest.mark.parametrize(
    ("functions", "params", "complaint"),
    [(4000, 1, "more than MAX_FUNCTIONS"), (1, 60, "cuda0 has 54 words on the stack"), (1, 1, "")],
)
def test_limits_are_checked_by_the_build(libraries, tmp_path, functions, params, complaint):
    shape = {"in": [13], "returns": "int", "params": [[f"p{i}", "int"] for i in range(params)]}
    with open(libraries / "runtime/signatures.jsonl", "a") as file:
        for number in range(functions * 3 // 2):
            print(json.dumps({"function": f"cuda{number}"} | shape), file=file)
    assert generate(libraries).returncode == 0
    includes = [f"-I{TESTS.parent}", f"-I{tmp_path}"]
    done = run("gcc", "-fsyntax-only", *includes, tmp_path / "description.c")
    assert complaint in done.stderr and bool(done.returncode) == bool(complaint)


@pytest.mark.parametrize(
    ("name", "major", "home"),
    [
        ("cudnn", 9, "current/nvidia/cudnn"),
        ("nvrtc", 13, "current/nvidia/cu13"),
        ("cublas", 13, "13.0/nvidia/cu13"),
        ("cutensor", 2, "others/cutensor"),
        ("cusparseLt", 0, "others/nvidia/cu13"),
        ("cufile", 0, "others/nvidia/cu13"),
    ],
)
def test_one_release_of_one_library_is_extracted_again(nvidia, tmp_path, name, major, home):
    pytest.importorskip("clang.cindex")
    folder = shutil.copytree(LIBRARIES / name, tmp_path / name)
    file = folder / "signatures.jsonl"
    entries = [json.loads(line) for line in file.read_text().splitlines()]
    others = [entry | {"in": [m for m in entry["in"] if m != major]} for entry in entries]
    assert others != entries
    file.write_text("".join(json.dumps(entry) + "\n" for entry in others if entry["in"]))
    toolkit = f"{nvidia / home}/include:{nvidia}/current/nvidia/cu13/include"
    must(sys.executable, "-B", GENERATOR / "extract.py", folder, toolkit)
    assert file.read_text() == (LIBRARIES / name / "signatures.jsonl").read_text()


def test_arrays_are_counted(cutrace, tmp_path):
    library = """long next = 4096;
        int cudaMallocArray(long *made) { *made = next++; return 0; }
        int cudaMalloc3DArray(long *made) { *made = next++; return 0; }
        int cudaFreeArray() { return 0; }"""
    runtime = compile_library(tmp_path / "libcudart.so.13", library)
    source = """int main() {
        long flat, deep; int format[5] = {32}; struct { long w, h, d; } extent = {4, 4, 4};
        cudaMallocArray(&flat, format, 10L, 10L, 0);
        cudaMalloc3DArray(&deep, format, extent, 0);
        cudaFreeArray(flat);
    }"""
    cutrace.record(compile_c("program", source, "-w", runtime, before_library_path(runtime)))
    (process,) = cutrace.json("memory")["processes"]
    assert [(h["kind"], h["bytes"]) for h in process["holders"]] == [("array", 400), ("array", 256)]
    assert [holder["bytes"] for holder in process["never_freed"]] == [256]
