"""Compiles each .cu file here to a .ptx file beside it. usage: compile.py LIBNVRTC

The PTX is kept in the tree, so that a build needs no toolkit. It is made with NVRTC 11.8 (PyPI's
nvidia-cuda-nvrtc-cu11), whose output every driver from that release on can run.
"""

import ctypes
import sys
from pathlib import Path


def texts(*items: bytes) -> "ctypes.Array[ctypes.c_char_p]":
    return (ctypes.c_char_p * len(items))(*items)


def compile_file(nvrtc: ctypes.CDLL, path: Path) -> None:
    source, header = path.read_bytes(), path.with_name("kernels.h").read_bytes()
    program, size = ctypes.c_void_p(), ctypes.c_size_t()
    nvrtc.nvrtcCreateProgram(
        ctypes.byref(program), source, path.name.encode(), 1, texts(header), texts(b"kernels.h")
    )
    failed = nvrtc.nvrtcCompileProgram(program, 1, texts(b"-arch=compute_60"))
    what = "ProgramLog" if failed else "PTX"
    getattr(nvrtc, f"nvrtcGet{what}Size")(program, ctypes.byref(size))
    text = ctypes.create_string_buffer(size.value)
    getattr(nvrtc, f"nvrtcGet{what}")(program, text)
    if failed:
        raise SystemExit(text.value.decode())
    path.with_suffix(".ptx").write_bytes(text.value)


if __name__ == "__main__":
    for each in Path(__file__).parent.glob("*.cu"):
        compile_file(ctypes.CDLL(sys.argv[1]), each)
