"""A mistake in an annotation stops the build."""

import shutil
import sys

import pytest
from support import TESTS, before_library_path, compile_c, compile_library, run


@pytest.mark.parametrize(
    ("clause", "complaint"),
    [
        ("allocates(width, array[0], width)", "width is no kind of memory"),
        ("allocates(array, array[0], array)", "array is of kind pointer, and must be a number"),
        ("allocates(array[0], width)", "allocates takes (kind, address, number"),
        ("frees(array, desc.x)", "desc.x is of kind signed"),
        ("destroys(width)", "must be a handle"),
        ("frees(array, array[0], when=width > 0)", "frees does not take when="),
        ("alocates(array, array[0], width)", "there is no clause alocates"),
    ],
)
def test_mistake(tmp_path, clause, complaint):
    api = shutil.copytree(TESTS.parent / "tracer/api", tmp_path / "api")
    for other in api.glob("description/*"):
        if other.stem != "runtime":
            other.unlink()
    (api / "annotations/mistake.txt").write_text(f"cudaMallocArray:\n    {clause}\n")
    done = run(sys.executable, "-B", api / "generator/generate.py", api, tmp_path, "x86_64")
    assert done.returncode == 1 and done.stderr.startswith("mistake.txt:2: cudaMallocArray: ")
    assert complaint in done.stderr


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
