"""Reads NVIDIA's headers with libclang and writes the API description.

usage: extract.py OUTPUT_DIR INCLUDE_DIR...     (one directory a toolkit, oldest first)

Each library gets one file of JSON lines. A line is a function, a type or a constant, with the
major versions of the library in which it has that shape.
"""

import json
import re
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from clang.cindex import Cursor, CursorKind, Diagnostic, Index, TranslationUnit, Type, TypeKind

Entry = dict[str, Any]
PER_THREAD, OLD_NAMES = "-DCUDA_API_PER_THREAD_DEFAULT_STREAM", "-D__CUDA_API_VERSION_INTERNAL"


@dataclass
class Library:
    name: str
    functions: str  # regular expression for the names that belong to it
    major: str  # C expression for the number in its soname
    header_sets: list[str]  # each is parsed alone, because some define the same names
    modes: list[str] = field(default_factory=lambda: ["-DPLAIN"])


LIBRARIES = [
    Library(
        "driver",
        r"cu[A-Z]",
        "1",
        [
            "cuda.h cudaTypedefs.h cudaProfiler.h cudaProfilerTypedefs.h cudaGL.h cudaGLTypedefs.h"
            " cudaEGL.h cudaEGLTypedefs.h vdpau/vdpau.h cudaVDPAU.h cudaVDPAUTypedefs.h"
        ],
        [OLD_NAMES, PER_THREAD, "-DPLAIN"],
    ),
    Library(
        "runtime",
        r"(__)?cuda[A-Z]",
        "CUDART_VERSION / 1000",
        [
            "cuda_runtime_api.h cuda_profiler_api.h cuda_gl_interop.h cuda_egl_interop.h"
            " cuda_vdpau_interop.h",
            "cuda_runtime.h crt/host_runtime.h launch_calls.h",
        ],
        [OLD_NAMES, PER_THREAD, "-DPLAIN"],
    ),
    Library("cublas", r"cublas(?!Lt)", "CUBLAS_VER_MAJOR", ["cublas.h", "cublas_v2.h cublasXt.h"]),
    Library("cublasLt", r"cublasLt", "CUBLAS_VER_MAJOR", ["cublasLt.h"]),
    Library("cudnn", r"cudnn", "CUDNN_MAJOR", ["cudnn.h"]),
    Library("cufft", r"(__)?cufft", "CUFFT_VER_MAJOR", ["cufft.h cufftXt.h"]),
    Library("curand", r"curand", "CURAND_VER_MAJOR", ["curand.h"]),
    Library(
        "cusolver",
        r"cusolver",
        "CUSOLVER_VER_MAJOR",
        ["cusolverDn.h cusolverSp.h cusolverRf.h cusolverMg.h cusolverSp_LOWLEVEL_PREVIEW.h"],
    ),
    Library("cusparse", r"cusparse", "CUSPARSE_VER_MAJOR", ["cusparse.h"]),
    Library("nccl", r"nccl", "NCCL_MAJOR", ["nccl.h", "nccl_device.h"]),
    Library("nvrtc", r"nvrtc", "CUDA_VERSION / 1000", ["cuda.h nvrtc.h"]),
    Library("nvJitLink", r"(__)?nvJitLink", "CUDA_VERSION / 1000", ["cuda.h nvJitLink.h"]),
]

# What nvcc's launch stubs call. The headers declare these to nvcc alone.
LAUNCH_CALLS = """extern "C" {
unsigned __cudaPushCallConfiguration(dim3 gridDim, dim3 blockDim, size_t sharedMem,
                                     cudaStream_t stream);
cudaError_t __cudaPopCallConfiguration(dim3 *gridDim, dim3 *blockDim, size_t *sharedMem,
                                       void *stream);
#if CUDART_VERSION >= 12000
cudaError_t __cudaGetKernel(cudaKernel_t *kernel, const void *func);
#define LAUNCH(name) cudaError_t name(cudaKernel_t func, dim3 gridDim, dim3 blockDim, \\
                                      void **args, size_t sharedMem, cudaStream_t stream);
LAUNCH(__cudaLaunchKernel) LAUNCH(__cudaLaunchKernel_ptsz)
#endif
}"""


def integer(text: str) -> int | None:
    match = re.fullmatch(r"\(?(-?(?:0x[0-9a-fA-F]+|[1-9]\d*|0))[uUlL]*\)?", text)
    return int(match[1], 0) if match else None


class Release:
    """What one major version of one library declares, by (kind, name)."""

    def __init__(self) -> None:
        self.entries: dict[tuple[str, str], Entry] = {}
        self.spelled: set[str] = set()

    def spell(self, ctype: Type, fallback: str) -> str:
        """The C spelling of a type. Describes each named type on the way."""
        const = "const " if ctype.is_const_qualified() else ""
        if ctype.kind == TypeKind.ELABORATED:
            return const + self.spell(ctype.get_named_type(), fallback)
        if ctype.kind == TypeKind.POINTER:
            if ctype.get_pointee().get_canonical().kind == TypeKind.FUNCTIONPROTO:
                return "void*"
            return self.spell(ctype.get_pointee(), fallback) + "*"
        if ctype.kind in (TypeKind.INCOMPLETEARRAY, TypeKind.CONSTANTARRAY):
            length = max(ctype.get_array_size(), 0) or ""
            return f"{const}{self.spell(ctype.get_array_element_type(), fallback)}[{length}]"
        if ctype.kind not in (TypeKind.TYPEDEF, TypeKind.ENUM, TypeKind.RECORD):
            return str(ctype.spelling)
        name = ctype.get_declaration().spelling
        if not re.fullmatch(r"\w+", name):
            name = fallback
        if name not in self.spelled:
            self.spelled.add(name)
            self.entries["type", name] = self.describe(ctype, name)
        return const + str(name)

    def describe(self, ctype: Type, name: str) -> Entry:
        real = ctype.get_canonical()
        if real.kind == TypeKind.ENUM:
            members = real.get_declaration().get_children()
            named = (m for m in members if m.kind == CursorKind.ENUM_CONSTANT_DECL)
            return {"enum": {m.spelling: m.enum_value for m in named}}
        if real.kind == TypeKind.RECORD:
            if real.get_size() < 0:
                return {"alias": "void"}
            fields = []
            for at, member in enumerate(real.get_fields()):
                label = member.spelling if re.fullmatch(r"\w+", member.spelling) else f"part{at}"
                if not member.is_bitfield():
                    spelled = self.spell(member.type, f"{name}.{label}")
                    fields.append([label, spelled, member.get_field_offsetof() // 8])
            union = real.get_declaration().kind == CursorKind.UNION_DECL
            shape = {"size": real.get_size(), "align": real.get_align()}
            return {**shape, "union" if union else "struct": fields}
        if real.kind == TypeKind.FUNCTIONPROTO:
            return {"alias": "void"}
        if real.kind != TypeKind.POINTER and name.endswith("_t") and name[:2] not in ("cu", "CU"):
            return {"alias": self.spell(real, name)}
        return {"alias": self.spell(ctype.get_declaration().underlying_typedef_type, name + "_")}

    def signature(self, cursor: Cursor, result: Type) -> Entry:
        params = [p for p in cursor.get_children() if p.kind == CursorKind.PARM_DECL]
        return {
            "returns": self.spell(result, "result"),
            "params": [
                [p.spelling or f"arg{at}", self.spell(p.type, "param")]
                for at, p in enumerate(params)
            ],
        }

    def add(self, cursor: Cursor, library: Library) -> None:
        name = cursor.spelling
        if cursor.kind in (CursorKind.LINKAGE_SPEC, CursorKind.UNEXPOSED_DECL):
            for child in cursor.get_children():
                self.add(child, library)
        elif cursor.kind == CursorKind.FUNCTION_DECL and re.match(library.functions, name):
            # nvJitLink declares its plain names inline, and exports them too.
            exported = cursor.mangled_name == name and not cursor.is_definition()
            wanted = (exported or library.name == "nvJitLink") and "_NV_MODULE_ID" not in name
            if wanted and not cursor.type.is_function_variadic():
                self.entries["function", name] = self.signature(cursor, cursor.result_type)
        elif cursor.kind == CursorKind.TYPEDEF_DECL and re.match(r"PFN_cu\w+_v\d{4}", name):
            result = cursor.underlying_typedef_type.get_pointee().get_result()
            self.entries["lookup", name[len("PFN_") :]] = self.signature(cursor, result)
        elif cursor.kind in (CursorKind.TYPEDEF_DECL, CursorKind.ENUM_DECL):
            is_enum = cursor.type.get_canonical().kind == TypeKind.ENUM
            if is_enum and self.is_own(name, library) and not name.endswith("_enum"):
                self.spell(cursor.type, name)
        elif cursor.kind == CursorKind.MACRO_DEFINITION and self.is_own(name, library):
            value = integer("".join(token.spelling for token in list(cursor.get_tokens())[1:]))
            if value is not None and "VER" not in name:
                self.entries["constant", name] = {"value": value}

    @staticmethod
    def is_own(name: str, library: Library) -> bool:
        prefixes = {"driver": "CU(_|[a-z])", "runtime": "cuda[A-Z]", "cublasLt": "(?i:cublas)"}
        return bool(re.match(prefixes.get(library.name, f"(?i:{library.name})"), name))


def parse(include: Path, headers: str, library: Library, mode: str) -> TranslationUnit | None:
    """None if this toolkit lacks the library. An optional header that it lacks is left out."""
    ours = [h for h in headers.split() if h == "launch_calls.h" or h.startswith("vdpau/")]
    present = [h for h in headers.split() if h in ours or (include / h).exists()]
    if not (include / headers.split()[0]).exists() or present == ["cuda.h"]:
        return None
    lines = [LAUNCH_CALLS if h == "launch_calls.h" else f"#include <{h}>" for h in present]
    lines.insert(0, "#include <stddef.h>")
    if "crt/host_runtime.h" in present:
        lines.insert(2, "#define __CUDA_INTERNAL_COMPILATION__")
    source = "\n".join([*lines, f"enum {{ MAJOR = {library.major} }};"])
    builtin = subprocess.check_output(["clang", "-print-resource-dir"], text=True).strip()
    unit = Index.create().parse(
        "api.cpp",
        ["-w", "-ferror-limit=0", mode, f"-I{include}", f"-isystem{builtin}/include"],
        [("api.cpp", source)],
        TranslationUnit.PARSE_DETAILED_PROCESSING_RECORD,
    )
    for problem in unit.diagnostics:
        # After an error clang takes an unknown type for int, which would be a wrong signature.
        if problem.severity >= Diagnostic.Fatal or "unknown type" in problem.spelling:
            raise SystemExit(f"{library.name} ({mode}): {problem}")
    return unit


def read_library(library: Library, includes: list[Path]) -> dict[int, Release]:
    releases: dict[int, Release] = {}
    for include in includes:
        for headers in library.header_sets:
            for mode in library.modes:
                unit = parse(include, headers, library, mode)
                if unit is None:
                    continue
                cursors = list(unit.cursor.get_children())
                major = next(cursors[-1].get_children()).enum_value
                release = releases.setdefault(major, Release())
                release.spelled.clear()
                for cursor in cursors:
                    release.add(cursor, library)
    return releases


def resolve_lookups(release: Release) -> None:
    """Replaces each of cuGetProcAddress's signatures with the exported symbol that has it."""
    entries = release.entries
    groups: dict[tuple[str, str], list[tuple[int, str]]] = {}
    for kind, name in entries:
        if kind == "lookup" and (match := re.fullmatch(r"(\w+)_v(\d+)(_pt\w\w)?", name)):
            groups.setdefault((match[1], match[3] or ""), []).append((int(match[2]), name))
    for (base, suffix), versions in groups.items():
        names = [f"{base}{v}{suffix}" for v in ("", "_v2", "_v3", "_v4", "_v5")]
        symbols = [s for s in names if ("function", s) in entries]
        # The newest symbol goes with the newest version; the oldest may have no declaration left.
        for _, name in sorted(versions, reverse=True):
            signature = entries["lookup", name]
            count = len(signature["params"])
            alike = [s for s in symbols if len(entries["function", s]["params"]) == count]
            symbol = alike[-1] if alike else name
            symbols = symbols[: symbols.index(symbol)] if alike else symbols
            entries.setdefault(("function", symbol), signature)
            entries["lookup", name] = {"symbol": symbol}


def write(path: Path, releases: dict[int, Release]) -> None:
    shapes: dict[tuple[str, str, str], list[int]] = {}
    for major, release in sorted(releases.items()):
        for (kind, name), entry in release.entries.items():
            shapes.setdefault((kind, name, json.dumps(entry)), []).append(major)
    with path.open("w") as out:
        for (kind, name, shape), majors in sorted(shapes.items()):
            line = {kind: name, "in": majors, **json.loads(shape)}
            print(json.dumps(line, separators=(",", ":")), file=out)


def main() -> None:
    if len(sys.argv) < 3:
        raise SystemExit(__doc__)
    for library in LIBRARIES:
        releases = read_library(library, [Path(p) for p in sys.argv[2:]])
        for release in releases.values():
            resolve_lookups(release)
        write(Path(sys.argv[1]) / f"{library.name}.jsonl", releases)


if __name__ == "__main__":
    main()
