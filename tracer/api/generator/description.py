"""Loads the API description and resolves its C spellings to types."""

import json
import re
from dataclasses import dataclass, field, replace
from typing import Any

from globs import pattern
from manifest import Manifest

BUILT_IN = {
    "void": ("VOID", 0),
    "bool": ("UNSIGNED", 1),
    "char": ("CHAR", 1),
    "signed char": ("SIGNED", 1),
    "unsigned char": ("UNSIGNED", 1),
    "short": ("SIGNED", 2),
    "unsigned short": ("UNSIGNED", 2),
    "int": ("SIGNED", 4),
    "unsigned int": ("UNSIGNED", 4),
    "long": ("SIGNED", 8),
    "unsigned long": ("UNSIGNED", 8),
    "long long": ("SIGNED", 8),
    "unsigned long long": ("UNSIGNED", 8),
    "half": ("FLOAT", 2),
    "__half": ("FLOAT", 2),
    "float": ("FLOAT", 4),
    "double": ("FLOAT", 8),
    "scalar": ("SCALAR", 8),
}


@dataclass(frozen=True)
class Member:
    name: str
    value: int
    type: "CType | None" = None


@dataclass(frozen=True)
class CType:
    kind: str  # of enum api_type_kind
    name: str
    size: int
    members: tuple[Member, ...] = ()
    target: "CType | None" = None  # what a pointer points at, or an array holds
    align: int = 8
    identity: str = ""  # a handle's, shared by its aliases: CUstream is cudaStream_t

    def __hash__(self) -> int:
        return hash((self.kind, self.name, self.size, len(self.members)))

    def member(self, name: str) -> Member:
        return {member.name: member for member in self.members}[name]


@dataclass
class Release:
    """One major version of one library."""

    manifest: Manifest
    major: int
    types: dict[str, dict[str, Any]] = field(default_factory=dict)
    functions: dict[str, dict[str, Any]] = field(default_factory=dict)
    lookups: dict[str, str] = field(default_factory=dict)
    constants: dict[str, int] = field(default_factory=dict)
    resolved: dict[str, CType] = field(default_factory=dict)

    def type(self, spelling: str) -> CType:
        name = spelling.replace("const ", "")
        if name not in self.resolved:
            # A struct may point at itself.
            if not name.endswith("*"):
                self.resolved[name] = CType("VOID", name, 0)
            self.resolved[name] = self.resolve(name)
        return self.resolved[name]

    def is_struct_handle(self, name: str) -> bool:
        """The program has the struct, and the library knows it by its address."""
        return self.is_listed(name, "handles") and "struct" in self.types.get(name, {})

    def is_listed(self, name: str, key: str) -> bool:
        return bool(pattern(*getattr(self.manifest, key).split()).match(name))

    def resolve(self, name: str) -> CType:
        if self.is_listed(name, "addresses"):
            return CType("POINTER", name, 8, identity=name)
        if name.endswith("*") and self.is_struct_handle(name[:-1]):
            return CType("HANDLE", name[:-1], 8, identity=name[:-1])
        if name in BUILT_IN:
            kind, size = BUILT_IN[name]
            return CType(kind, name, size, identity=name)
        if name.endswith("*"):
            return CType("POINTER", "pointer", 8, target=self.type(name[:-1]))
        if array := re.fullmatch(r"(.*)\[(\d*)\]", name):
            element = self.type(array[1])
            return CType("ARRAY", "array", element.size * int(array[2] or 0), target=element)
        entry = self.types[name]
        if "enum" in entry:
            members = tuple(Member(label, value) for label, value in entry["enum"].items())
            return CType("STATUS" if name == self.manifest.status else "ENUM", name, 4, members)
        if "alias" in entry:
            real = self.type(entry["alias"])
            if real.target and real.target.kind in ("VOID", "BYTES", "STRUCT"):
                shared = real.target.name if real.target.name != "void" else name
                return CType("HANDLE", name, 8, identity=shared)
            if self.is_listed(name, "handles"):
                return CType("HANDLE", name, real.size, identity=name)
            return replace(real, name=name)
        if "union" in entry or self.is_listed(name, "opaque"):
            return CType("BYTES", name, entry["size"], align=entry["align"])
        fields = [f for f in entry["struct"] if not re.match(r"(?i)_*(reserved|pad\d*$)", f[0])]
        members = tuple(Member(label, at, self.type(spelled)) for label, spelled, at in fields)
        return CType("STRUCT", name, entry["size"], members, align=entry["align"])


@dataclass
class Function:
    release: Release
    symbol: str
    result: CType
    params: dict[str, CType]
    constant: set[str]  # the parameters that point at const data

    @property
    def name(self) -> str:
        """As programs spell it: headers add these suffixes with macros."""
        name = re.sub(r"_pt(sz|ds)$", "", self.symbol)
        if self.release.manifest.has_versioned_symbols:
            return re.sub(r"_v\d+(?=$|_64$)", "", name)
        return re.sub(r"^__(\w+?)_\d+_\d+$", r"\1", name)


def functions_of(release: Release) -> list[Function]:
    found = []
    for symbol, entry in release.functions.items():
        params = {}
        for name, spelling in entry["params"]:
            ctype = release.type(spelling)
            decayed = CType("POINTER", "pointer", 8, target=ctype.target)
            params[name] = decayed if ctype.kind == "ARRAY" else ctype
        constant = {n for n, s in entry["params"] if s.startswith("const ") and "**" not in s}
        # A library also exports these under the name that each earlier minor release gave them.
        versioned = re.fullmatch(r"(__\w+_\d+_)(\d+)", symbol)
        symbols = [f"{versioned[1]}{minor}" for minor in range(10)] if versioned else [symbol]
        result = release.type(entry["returns"])
        # The status may have details after it.
        if result.kind == "STRUCT" and result.size == 8:
            first = result.members[0].type
            result = first if first and first.kind == "STATUS" else result
        found += [Function(release, each, result, params, constant) for each in symbols]
    return found


def load(manifest: Manifest) -> list[Release]:
    releases: dict[int, Release] = {}
    for entry in map(json.loads, manifest.signatures.read_text().splitlines()):
        for major in entry["in"]:
            release = releases.setdefault(major, Release(manifest, major))
            if "function" in entry:
                release.functions[entry["function"]] = entry
            elif "lookup" in entry:
                release.lookups[entry["lookup"]] = entry["symbol"]
            elif "constant" in entry:
                release.constants[entry["constant"]] = entry["value"]
            else:
                release.types[entry["type"]] = entry
                release.constants.update(entry.get("enum", {}))
    return [releases[major] for major in sorted(releases)]
