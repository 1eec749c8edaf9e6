"""Each example gives the finding that examples/README.md promises, and its fix removes it."""

import os
import re
import shutil

import pytest
from support import TESTS, must, needs_gpu, run

EXAMPLES = TESTS.parent / "examples"
ROWS = re.findall(
    r"^\| `(\w+)` \| `([a-z-]+)`(.*) \| `(.*)` \|$", (EXAMPLES / "README.md").read_text(), re.M
)


@pytest.mark.parametrize(
    ("folder", "rule", "command"),
    [
        pytest.param(folder, rule, command, id=folder, marks=[] if "no GPU" in note else needs_gpu)
        for folder, rule, note, command in ROWS
    ],
)
def test_example(cutrace, folder, rule, command):
    shutil.copytree(EXAMPLES / folder, ".", dirs_exist_ok=True)
    # Alone, since a wheel's folder also has a Python without PyTorch.
    os.mkdir("bin")
    os.symlink(cutrace.binary, "bin/cutrace")
    env = {"PATH": f"{os.path.abspath('bin')}:{os.environ['PATH']}"}
    assert re.findall(r"^\w+\[([a-z-]+)\]: ", run("sh", "-c", command, env=env).stderr, re.M) == [
        rule
    ]
    must("sh", "-c", "patch < fix.patch")
    fixed = run("sh", "-c", command, env=env)
    assert fixed.returncode == 0 and re.search(
        "cutrace: no GPU call (failed|was seen)", fixed.stderr
    )
