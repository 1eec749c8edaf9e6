"""Builds the simulated GPU of sim/."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor

from support import LIBRARIES, TESTS, compile_library

SONAMES = {
    "driver": "libcuda.so.1",
    "runtime": "libcudart.so.13",
    "cublas": "libcublas.so.13",
    "cublasLt": "libcublasLt.so.13",
    "cufft": "libcufft.so.12",
    "cusolver": "libcusolver.so.12",
    "cusparse": "libcusparse.so.12",
    "cudnn": "libcudnn.so.9",
    "nccl": "libnccl.so.2",
    "cutensor": "libcutensor.so.2",
    "cufile": "libcufile.so.0",
}
NVML = """nvmlInit_v2 nvmlDeviceGetHandleByPciBusId_v2 nvmlDeviceGetMemoryInfo
    nvmlDeviceGetComputeRunningProcesses_v2 nvmlDeviceGetGraphicsRunningProcesses_v2"""
WORDS = [f"a{number}" for number in range(24)]
FORWARD = f"""void *sim_call(const char *name, void **usual);
#define FORWARD(name) long name(long {", long ".join(WORDS)}) {{ static void *usual; \\
    return ((long (*)(long, ...))sim_call(#name, &usual))({", ".join(WORDS)}); }}
"""
# As the driver prints a kernel's assertion.
PRINT = """#include <stdarg.h>
#include <stdio.h>
void sim_print(const char *format, ...) {
    va_list rest; va_start(rest, format); vfprintf(stderr, format, rest); }
"""
# What sim/pool.py needs of PyTorch: the functions and frames that the shim knows it by.
PYTORCH = {
    "libc10.so": """void _ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE(void) {}
        void _ZN3c1027reportOutOfMemoryToProfilerElmmNS_6DeviceE(void) {}""",
    "libtorch_cpu.so": "long nodes; long _ZN2at15sequence_number4peekEv(void) { return nodes; }",
}
MODULE = "def _call_impl(work): return work()\ndef _apply(work): return work()\n"


def functions_of(library):
    lines = (LIBRARIES / library / "signatures.jsonl").read_text().splitlines()
    return sorted({entry["function"] for entry in map(json.loads, lines) if "function" in entry})


def build(directory):
    """Returns a folder that has the libraries and sim.py, where a framework would be."""
    folder = directory / "site-packages"
    first, *others = sorted(TESTS.glob("sim/*.c"))
    flags = ["-D_GNU_SOURCE", f"-I{TESTS.parent}", "-pthread"]
    core = compile_library(folder / "libsim.so", first, *others, *flags)
    libraries = {soname: functions_of(name) for name, soname in SONAMES.items()}

    def forward(soname, names):
        source = FORWARD + "".join(f"FORWARD({name})\n" for name in names)
        source += PRINT * (soname == SONAMES["driver"])
        compile_library(folder / soname, source, core, "-Wl,-rpath,$ORIGIN", "-g0")

    libraries["libnvidia-ml.so.1"] = NVML.split()
    with ThreadPoolExecutor() as pool:
        list(pool.map(forward, libraries, libraries.values()))
    for name, source in PYTORCH.items():
        compile_library(folder / name, source)
    (folder / "torch/nn/modules").mkdir(parents=True)
    (folder / "torch/nn/modules/module.py").write_text(MODULE)
    for script in TESTS.glob("sim/*.py"):
        shutil.copy(script, folder)
    return folder
