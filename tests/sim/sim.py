"""What a test's script uses. Like a framework, it raises for any status but success."""

import ctypes as c
import itertools
import os
import struct
from pathlib import Path

FOLDER = Path(__file__).parent
KiB, MiB, GiB = 1 << 10, 1 << 20, 1 << 30
core = c.CDLL(FOLDER / "libsim.so", c.RTLD_GLOBAL)
kept, handles = [], itertools.count(0x5000000, 0x100)


class Gpu(c.Structure):
    _fields_ = tuple((name, c.c_uint64) for name in ("memory", "used", "others", "fault", "when"))


class Machine(c.Structure):
    _fields_ = (("count", c.c_int), ("version", c.c_int), ("notice", c.c_uint64), ("gpus", Gpu * 8))


class Kernel(c.Structure):
    _fields_ = (("name", c.c_char * 128), ("takes", c.c_uint64), ("fault", c.c_int))


class UniqueId(c.Structure):
    _fields_ = (("name", c.c_char * 128),)


class Library:
    """`library.function(...)` raises if it fails, and `library.status.function(...)` does not."""

    def __init__(self, soname, checks=True):
        self.soname, self.checks = soname, checks
        self.status = Library(soname, False) if checks else self

    def __getattr__(self, name):
        function = c.CDLL(FOLDER / self.soname)[name]

        def call(*arguments):
            status = function(*(c.c_int64(a) if isinstance(a, int) else a for a in arguments))
            if status and self.checks:
                raise RuntimeError(f"CUDA error {status}")
            return status

        return call


cu, cudart = Library("libcuda.so.1"), Library("libcudart.so.13")
cublas, cudnn = Library("libcublas.so.13"), Library("libcudnn.so.9")
lt, cufft = Library("libcublasLt.so.13"), Library("libcufft.so.12")
nccl = Library("libnccl.so.2")
cutensor, cufile = Library("libcutensor.so.2"), Library("libcufile.so.0")


def answer(name, behaviour):
    """From now on the function returns this status, or does what this does with its arguments."""
    act = behaviour if callable(behaviour) else lambda: behaviour
    count = act.__code__.co_argcount
    kept.append(c.CFUNCTYPE(c.c_long, *[c.c_uint64] * count)(act))
    core.sim_answer(name.encode(), kept[-1])


def made(function, *arguments):
    """What the function writes to its first argument. One that is not simulated gives a handle."""
    result = c.c_uint64(next(handles))
    function(c.byref(result), *arguments)
    return result.value


def machine(gpus=1, memory=GiB, others=0, version=13000, notices_after=0.0):
    settings = Machine.in_dll(core, "sim_machine")
    settings.count, settings.version, settings.notice = gpus, version, int(notices_after * 1e9)
    for gpu in settings.gpus:
        gpu.memory, gpu.others = memory, others


def use(device):
    cu.cuCtxSetCurrent(made(cu.cuDevicePrimaryCtxRetain, device))


def start(**settings):
    machine(**settings)
    cu.cuInit(0)
    use(0)


def alloc(size):
    return made(cu.cuMemAlloc_v2, size)


def stream(blocks=False):
    return made(cu.cuStreamCreate, int(not blocks))


def follow(later, earlier):
    event = made(cu.cuEventCreate, 0)
    cu.cuEventRecord(event, earlier)
    cu.cuStreamWaitEvent(later, event, 0)


def kernel(name, takes=0.0, faults=0, hangs=False):
    kept.append(Kernel(name.encode(), 2**64 - 1 if hangs else int(takes * 1e9), faults))
    return c.addressof(kept[-1])


def launch(function, stream=0, grid=1, block=32, shared=0, driver=cu):
    return driver.cuLaunchKernel(function, grid, 1, 1, block, 1, 1, shared, stream, 0, 0)


def launch_with(function, attribute, *values, stream=0):
    attribute = c.create_string_buffer(struct.pack(f"Q{len(values)}I", attribute, *values), 72)
    config = struct.pack("7IPPQ", 1, 1, 1, 32, 1, 1, 0, stream, c.addressof(attribute), 1)
    cu.cuLaunchKernelEx(config, function, 0, 0)


def launch_overlapping(function, stream=0):
    launch_with(function, 6, 1, stream=stream)


def captured(kernels):
    """A graph of them, in which each one's grid is its number."""
    on = stream()
    cu.cuStreamBeginCapture_v2(on, 0)
    for grid, function in enumerate(kernels, 1):
        launch(function, on, grid)
    return made(lambda graph: cu.cuStreamEndCapture(on, graph))


def wait():
    cu.cuCtxSynchronize()


def communicator():
    size, rank = int(os.environ["WORLD_SIZE"]), int(os.environ["RANK"])
    return made(nccl.ncclCommInitRank, size, UniqueId(b"group"), rank)


def all_reduce(group, buffer, count=1):
    nccl.ncclAllReduce(buffer, buffer, count, 7, 0, group, 0)
