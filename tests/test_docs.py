"""The manual's commands run, its links lead somewhere, and it knows every option."""

import os
import re
import shutil
from pathlib import Path

import pytest
from support import TESTS, must, run

ROOT = TESTS.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
NEEDS_GPU = re.compile(r"cutrace replay")


def commands_in(page):
    text = page.read_text()
    blocks = "\n".join(re.findall(r"(?ms)^```sh\n(.*?)^```", text))
    lines = re.findall(r"(?m)^cutrace .*", blocks) + re.findall(r"`(cutrace [a-z][^`\n]*)`", text)
    # Capitals and brackets stand for what the reader fills in, and a bare name is only a name.
    is_whole = re.compile(r"(?!.*(\b[A-Z]{2,}\b|[][…]))(?!cutrace (check|export|repro|run)$)")
    return [line for line in lines if is_whole.match(line) and not NEEDS_GPU.match(line)]


@pytest.mark.parametrize("command", sorted({c for page in PAGES for c in commands_in(page)}))
def test_command(cutrace, traces, command):
    """The programs that the manual records are stand-ins that do nothing."""
    shutil.copytree(traces / "fft_plan_on_full_card-fixed", "good")
    for name in ["bad"] + ["job"] * ("-o job" not in command):
        shutil.copytree(traces / "fft_plan_on_full_card", name, copy_function=shutil.copy)
    for program in ("python", "torchrun", "program"):
        shutil.copy("/bin/true", program)
    path = f"{cutrace.binary.parent}:{Path.cwd()}:{os.environ['PATH']}"
    done = run("sh", "-c", command, env={"PATH": path})
    assert done.returncode == ("diagnose" in command), done.stderr


def test_links():
    links = [
        (page, link) for page in PAGES for link in re.findall(r"\]\(([^)]+)\)", page.read_text())
    ]
    assert len(links) > 50
    for page, link in links:
        file, _, anchor = link.partition("#")
        assert (page.parent / file).exists(), (page, link)
        heading = rf"(?mi)^#+ {anchor.replace('-', '.')}$"
        assert not anchor or re.search(heading, (page.parent / file).read_text()), (page, link)


def test_every_option_is_in_the_manual(cutrace):
    manual = "".join(page.read_text() for page in PAGES)
    for command in re.findall(r"(?m)^  ([a-z]+)  ", must(cutrace.binary, "--help")):
        options = set(re.findall(r"(?m)^  (--[a-z-]+)", must(cutrace.binary, command, "--help")))
        assert [option for option in options if option not in manual] == []
