"""Includes run one way, as the table of folders in docs/architecture.md says."""

import graphlib
import re

from support import TESTS

ROOT = TESTS.parent
TABLE = re.findall(
    r"(?m)^\| `([a-z/]+)` \|.*\|(.*)\|$", (ROOT / "docs/architecture.md").read_text()
)
BUILDS_ON = {folder: re.findall(r"`(.*?)`", others) for folder, others in TABLE}
SOURCES = [
    path.relative_to(ROOT)
    for top in ("kernels", "tracer", "shim", "analyzers", "cli")
    for path in (ROOT / top).rglob("*.[chS]")
]


def includes(source):
    return re.findall(r'(?m)^#include "(.*)"', (ROOT / source).read_text())


def folder_of(path):
    (folder,) = [folder for folder in BUILDS_ON if str(path).startswith(f"{folder}/")]
    return folder


def below(folder):
    return {folder}.union(*map(below, BUILDS_ON[folder]))


def test_a_folder_includes_only_what_it_builds_on():
    wrong = [
        f"{source}: {header}"
        for source in SOURCES
        for header in includes(source)
        if folder_of(header) not in below(folder_of(source))
    ]
    assert wrong == [] and {folder_of(source) for source in SOURCES} == set(BUILDS_ON)


def test_no_files_of_the_shim_need_each_other():
    needs = {}
    for source in (source for source in SOURCES if source.parts[0] == "shim"):
        own = str(source.with_suffix(""))
        needs.setdefault(own, set()).update({header[:-2] for header in includes(source)} - {own})
    assert len(list(graphlib.TopologicalSorter(needs).static_order())) > 40
