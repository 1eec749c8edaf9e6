"""Reads each library's manifest.ini. docs/api-description.md explains the keys."""

import configparser
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

MEANINGS = (
    "bad_argument",
    "may_be_short_of_memory",
    "wrong_architecture",
    "missing_part",
    "mixed_parts",
    "unsupported",
)


@dataclass(frozen=True)
class Manifest:
    folder: Path
    id: int
    title: str
    prefix: str
    files: str = ""
    part_of: str = ""
    traits: str = ""
    variables: str = ""
    version: str = ""
    error_text: str = ""
    last_error: str = ""
    error_log: str = ""
    header: str = ""
    link: str = ""

    status: str = ""
    in_progress: str = ""
    bad_argument: str = ""
    may_be_short_of_memory: str = ""
    wrong_architecture: str = ""
    unsupported: str = ""
    missing_part: str = ""
    mixed_parts: str = ""

    annotated_with: str = ""
    records_pointees: bool = False
    has_versioned_symbols: bool = False
    opaque: str = ""
    addresses: str = ""
    handles: str = ""
    ends_at_reset: str = ""

    major: str = ""
    headers: str = ""
    defines: str = ""
    functions: str = ""
    constants: str = ""
    exports_inline_functions: bool = False

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def signatures(self) -> Path:
        return self.folder / "signatures.jsonl"


def read(folder: Path) -> Manifest:
    path = folder / "manifest.ini"
    parser = configparser.ConfigParser(interpolation=None)
    types = {each.name: each.type for each in fields(Manifest)}
    try:
        parser.read_string("[library]\n" + path.read_text())
        section = parser["library"]
        readers: dict[object, Any] = {int: section.getint, bool: section.getboolean}
        values = {key: readers.get(types.get(key), section.get)(key) for key in section}
        return Manifest(folder, **values)
    except (OSError, TypeError, ValueError, configparser.Error) as problem:
        raise SystemExit(f"{path}: {problem}") from None


def read_all(directory: Path) -> list[Manifest]:
    """In the order of their ids."""
    by_id: dict[int, Manifest] = {}
    for manifest in (read(folder) for folder in sorted(directory.iterdir()) if folder.is_dir()):
        if not 0 <= manifest.id <= 255:
            raise SystemExit(f"{manifest.name}: an id is from 0 to 255")
        if by_id.setdefault(manifest.id, manifest) != manifest:
            raise SystemExit(f"{manifest.name}: id {manifest.id} is {by_id[manifest.id].name}'s")
    return [by_id[key] for key in sorted(by_id)]
