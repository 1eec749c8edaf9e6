#!/usr/bin/env python3
"""Times recording and reading beside their peers, and prints the ratios.

A part whose GPU or peer is missing says so and is passed over.
"""

import argparse
import os
import tempfile
from pathlib import Path

import gpu
import reading
import recording
from measure import Setting

PARTS = {
    "call": recording.cost_of_a_call,
    "start": recording.cost_of_starting,
    "options": recording.cost_of_options,
    "read": reading.rates,
    "tools": reading.tools,
    "ranks": reading.ranks,
    "collectives": reading.collectives,
    "huge": reading.huge_trace,
    "exit": reading.wait_at_exit,
    "watch": reading.cost_of_watching,
    "step": gpu.launch_bound,
    "debuggers": gpu.debuggers,
    "workloads": gpu.workloads,
    "import": gpu.first_matmul,
    "kernels": gpu.kernels,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"all of these by default: {', '.join(PARTS)}")
    parser.add_argument("--prefix", type=Path, default=Path(__file__).parents[2] / "build")
    parser.add_argument("--traces", type=Path, help="keep the GPU's traces here, and read them")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"there is no part {', '.join(unknown)}")
    with tempfile.TemporaryDirectory() as scratch:
        traces = (arguments.traces or Path(scratch, "traces")).resolve()
        setting = Setting(arguments.prefix.resolve() / "bin/cutrace", traces)
        os.chdir(scratch)
        # Reading comes last, so that it has the GPU's traces too.
        for name in sorted(arguments.parts or PARTS, key=lambda name: name in ("read", "tools")):
            print(f"\n== {name}: {PARTS[name].__doc__}", flush=True)
            PARTS[name](setting)


main()
