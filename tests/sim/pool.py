"""A pool that reports its blocks as PyTorch's does. A Tensor gives its block back when it goes."""

import bisect
import ctypes as c

from sim import FOLDER, MiB, cu, kernel, launch
from torch.nn.modules.module import _apply as loading  # noqa: F401
from torch.nn.modules.module import _call_impl as forward  # noqa: F401

c10, autograd = c.CDLL(FOLDER / "libc10.so"), c.CDLL(FOLDER / "libtorch_cpu.so")
report = c10._ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE
report_refusal = c10._ZN3c1027reportOutOfMemoryToProfilerElmmNS_6DeviceE
CUDA_0, SEGMENT, FILL = 1, 16 * MiB, kernel("fill")


class OutOfMemoryError(RuntimeError):
    pass


class Pool:
    def __init__(self):
        self.cap, self.segments = 1 << 62, {}  # the size and the blocks of each, by address

    def empty_cache(self):
        for address in [address for address, (_, blocks) in self.segments.items() if not blocks]:
            cu.cuMemFree_v2(address)
            del self.segments[address]

    def find(self, size):
        for start, (length, blocks) in self.segments.items():
            at = start
            for address, end in [*blocks, (start + length, 0)]:
                if address - at >= size:
                    return at, blocks
                at = end
        return None

    def grow(self, size):
        address = c.c_uint64()
        fits = sum(length for length, _ in self.segments.values()) + size <= self.cap
        if not fits or cu.status.cuMemAlloc_v2(c.byref(address), size):
            return None
        self.segments[address.value] = (size, [])
        return address.value, self.segments[address.value][1]

    def take(self, size):
        for _ in range(2):
            if found := self.find(size) or self.grow(max(size, SEGMENT)):
                bisect.insort(found[1], (found[0], found[0] + size))
                report(c.c_uint64(found[0]), c.c_int64(size), 0, 0, CUDA_0)
                return found
            self.empty_cache()
        report_refusal(c.c_int64(size), 0, 0, CUDA_0)
        raise OutOfMemoryError("CUDA out of memory")


pool = Pool()


class Tensor:
    address = 0

    def __init__(self, size, in_graph=False, on=0):
        c.c_long.in_dll(autograd, "nodes").value += in_graph
        self.size = size
        self.address, self.blocks = pool.take(size)
        launch(FILL, on)

    def __del__(self, report=report, word=c.c_int64):
        if self.address:
            self.blocks.remove((self.address, self.address + self.size))
            report(word(self.address), word(-self.size), 0, 0, 1)
