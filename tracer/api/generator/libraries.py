"""Turns the manifests into the tables of library.h."""

import json

from description import Release
from globs import pattern
from manifest import MEANINGS, Manifest


def constant(name: str) -> str:
    return f"API_{name.upper()}"


def header(manifests: list[Manifest]) -> str:
    ids = "".join(f"{constant(each.name)} = {each.id},\n" for each in manifests)
    count = f"API_LIBRARY_COUNT = {manifests[-1].id + 1}"
    return f"#pragma once\nenum library_id {{\n{ids}{count}}};\n"


def statuses_of(manifest: Manifest, releases: list[Release]) -> dict[str, int]:
    own = [each for each in releases if each.manifest == manifest and manifest.status in each.types]
    if manifest.status and not own:
        raise SystemExit(f"{manifest.name}: there is no type {manifest.status}")
    return {m.name: m.value for each in own for m in each.type(manifest.status).members}


def matching(manifest: Manifest, key: str, statuses: dict[str, int]) -> list[str]:
    found = []
    for glob in getattr(manifest, key).split():
        if not (names := list(filter(pattern(glob).match, statuses))):
            raise SystemExit(f"{manifest.name}: {key}: {glob} is no status")
        found += names
    return found


def texts(words: list[str]) -> str:
    return "(const char *const[]){" + "".join(f"{json.dumps(word)}," for word in words) + "0}"


def row(manifest: Manifest, statuses: dict[str, int]) -> str:
    function, style, *units = manifest.version.split() or ["", "none"]
    in_progress = matching(manifest, "in_progress", statuses)
    meanings = [
        f"[STATUS_MEANS_{key.upper()}]={texts(matching(manifest, key, statuses))}"
        for key in MEANINGS
    ]
    fields = {
        key: json.dumps(getattr(manifest, key))
        for key in (
            "name",
            "title",
            "prefix",
            "status",
            "error_text",
            "last_error",
            "error_log",
            "header",
            "link",
        )
    } | {
        "files": texts(manifest.files.split()),
        "variables": texts(manifest.variables.split()),
        "traits": "|".join(f"LIBRARY_{trait.upper()}" for trait in manifest.traits.split()) or 0,
        "whole": f"api_libraries+{constant(manifest.part_of)}" if manifest.part_of else 0,
        "version": f'{{"{function}",VERSION_{style.upper()},{",".join(units or "00")}}}',
        "in_progress": statuses[in_progress[0]] if in_progress else 0,
        "meanings": "{" + ",".join(meanings) + "}",
    }
    return "{" + ",".join(f".{key}={value}" for key, value in fields.items()) + "}"


def source(manifests: list[Manifest], releases: list[Release]) -> str:
    """An id that no library has is for those of other releases of cutrace."""
    unknown = row(Manifest(manifests[0].folder.with_name("unknown"), 0, "a library", "?"), {})
    by_id = {each.id: row(each, statuses_of(each, releases)) for each in manifests}
    rows = ",\n".join(by_id.get(number, unknown) for number in range(manifests[-1].id + 2))
    table = "const struct api_library api_libraries[API_LIBRARY_COUNT + 1]"
    return f'#include "tracer/api/library.h"\n{table} = {{\n{rows}}};\n'
