"""Compiles kernels.cu to PTX. usage: compile.py LIBNVRTC OUTPUT

The PTX is kept in the tree, so that a build needs no toolkit. It is made with NVRTC 11.8 (PyPI's
nvidia-cuda-nvrtc-cu11), whose output every driver from that release on can run.
"""

import ctypes
import sys
from pathlib import Path


def texts(*items: bytes) -> "ctypes.Array[ctypes.c_char_p]":
    return (ctypes.c_char_p * len(items))(*items)


def main() -> None:
    here, nvrtc = Path(__file__).parent, ctypes.CDLL(sys.argv[1])
    source, header = ((here / name).read_bytes() for name in ("kernels.cu", "kernels.h"))
    program, size = ctypes.c_void_p(), ctypes.c_size_t()
    nvrtc.nvrtcCreateProgram(
        ctypes.byref(program), source, b"kernels.cu", 1, texts(header), texts(b"kernels.h")
    )
    failed = nvrtc.nvrtcCompileProgram(program, 1, texts(b"-arch=compute_60"))
    what = "ProgramLog" if failed else "PTX"
    getattr(nvrtc, f"nvrtcGet{what}Size")(program, ctypes.byref(size))
    text = ctypes.create_string_buffer(size.value)
    getattr(nvrtc, f"nvrtcGet{what}")(program, text)
    if failed:
        raise SystemExit(text.value.decode())
    Path(sys.argv[2]).write_bytes(text.value)


if __name__ == "__main__":
    main()
