"""Reads one library's headers with libclang, and brings its signatures.jsonl up to date.

usage: extract.py LIBRARY_DIR TOOLKIT...

A toolkit is one or more folders of headers, joined by colons. Give the oldest first. What the file
says about other releases stays.
"""

import json
import re
import subprocess
import sys
from pathlib import Path
from typing import Any

import manifest
from clang.cindex import Cursor, CursorKind, Diagnostic, Index, TranslationUnit, Type, TypeKind
from manifest import Manifest

Entry = dict[str, Any]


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

    def add(self, cursor: Cursor, library: Manifest) -> None:
        name = cursor.spelling
        if cursor.kind in (CursorKind.LINKAGE_SPEC, CursorKind.UNEXPOSED_DECL):
            for child in cursor.get_children():
                self.add(child, library)
        elif cursor.kind == CursorKind.FUNCTION_DECL and re.match(
            library.functions or library.prefix, name
        ):
            exported = cursor.mangled_name == name and not cursor.is_definition()
            wanted = (exported or library.exports_inline_functions) and "_NV_MODULE_ID" not in name
            if wanted and not cursor.type.is_function_variadic():
                self.entries["function", name] = self.signature(cursor, cursor.result_type)
        elif cursor.kind == CursorKind.TYPEDEF_DECL and re.match(r"PFN_cu\w+_v\d{4}", name):
            result = cursor.underlying_typedef_type.get_pointee().get_result()
            self.entries.setdefault(("lookup", name[len("PFN_") :]), self.signature(cursor, result))
        elif cursor.kind in (CursorKind.TYPEDEF_DECL, CursorKind.ENUM_DECL):
            is_enum = cursor.type.get_canonical().kind == TypeKind.ENUM
            if is_enum and self.is_own(name, library) and not name.endswith("_enum"):
                self.spell(cursor.type, name)
        elif cursor.kind == CursorKind.MACRO_DEFINITION and self.is_own(name, library):
            value = integer("".join(token.spelling for token in list(cursor.get_tokens())[1:]))
            if value is not None and "VER" not in name:
                self.entries["constant", name] = {"value": value}

    @staticmethod
    def is_own(name: str, library: Manifest) -> bool:
        return bool(re.match(library.constants or f"(?i:{library.prefix})", name))


def parse(toolkit: str, headers: list[str], library: Manifest, define: str) -> TranslationUnit:
    """The headers after the first are optional."""
    lines = [f"#if __has_include(<{name}>)\n#include <{name}>\n#endif" for name in headers]
    source = "\n".join(["#include <stddef.h>", *lines, f"enum {{ MAJOR = {library.major} }};"])
    builtin = subprocess.check_output(["clang", "-print-resource-dir"], text=True).strip()
    folders = [f"-I{folder}" for folder in (*toolkit.split(":"), library.folder)]
    unit = Index.create().parse(
        "api.cpp",
        ["-w", "-ferror-limit=0", f"-D{define}", *folders, f"-isystem{builtin}/include"],
        [("api.cpp", source)],
        TranslationUnit.PARSE_DETAILED_PROCESSING_RECORD,
    )
    for problem in unit.diagnostics:
        # After an error clang takes an unknown type for int, which would be a wrong signature.
        if problem.severity >= Diagnostic.Fatal or re.search(
            f"unknown type|identifier '{library.major.split()[0]}'", problem.spelling
        ):
            raise SystemExit(f"{library.name} ({define}): {problem}")
    return unit


def read_toolkit(releases: dict[int, Release], library: Manifest, toolkit: str) -> None:
    # Each line is parsed alone, because some define the same names.
    lines = [line.split() for line in library.headers.replace("\\\n", " ").strip().splitlines()]
    folders = toolkit.split(":")
    present = [line for line in lines if any(Path(each, line[0]).exists() for each in folders)]
    if not present:
        raise SystemExit(f"{toolkit} has none of the headers of {library.name}")
    for headers in present:
        for define in (*library.defines.split(), "PLAIN"):
            cursors = list(parse(toolkit, headers, library, define).cursor.get_children())
            release = releases.setdefault(next(cursors[-1].get_children()).enum_value, Release())
            release.spelled.clear()
            for cursor in cursors:
                release.add(cursor, library)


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
            if "symbol" in signature:
                symbols = [each for each in symbols if each < signature["symbol"]]
                continue
            count = len(signature["params"])
            alike = [s for s in symbols if len(entries["function", s]["params"]) == count]
            symbol = alike[-1] if alike else name
            symbols = symbols[: symbols.index(symbol)] if alike else symbols
            entries.setdefault(("function", symbol), signature)
            entries["lookup", name] = {"symbol": symbol}


def read(path: Path) -> dict[int, Release]:
    releases: dict[int, Release] = {}
    for line in path.read_text().splitlines() if path.exists() else []:
        (kind, name), (_, majors), *shape = json.loads(line).items()
        for major in majors:
            releases.setdefault(major, Release()).entries[kind, name] = dict(shape)
    return releases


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
    library = manifest.read(Path(sys.argv[1]).resolve())
    releases = read(library.signatures)
    for toolkit in sys.argv[2:]:
        read_toolkit(releases, library, toolkit)
    for release in releases.values():
        resolve_lookups(release)
    write(library.signatures, releases)


if __name__ == "__main__":
    main()
