"""Times fill, scan and compare beside the card's own copy. Needs a GPU and CuPy."""

import statistics
from pathlib import Path

import cupy
import numpy
from cupyx.profiler import benchmark

FLOAT = 3  # enum number_format
module = cupy.RawModule(path=str(Path(__file__).parents[2] / "kernels/kernels.ptx"))


def launch(name, *words):
    job = numpy.array([words], dtype=[(f"w{i}", "u8") for i in range(len(words))])
    kernel = module.get_function(name)
    return lambda: kernel((2048,), (256,), (job,))


def rate(work, moved):
    return moved / statistics.median(benchmark(work, n_repeat=20, n_warmup=3).gpu_times[0]) / 1e9


for size in (16 << 20, 256 << 20, 4 << 30):
    first, second, answer = (cupy.cuda.alloc(bytes) for bytes in (size, size, 64))
    fill = rate(launch("fill", first.ptr, size, FLOAT), size)
    copy = rate(lambda a=first, b=second, n=size: b.copy_from_device_async(a, n), 2 * size)
    answer.memset(0xFF, 64)
    scan = rate(launch("scan", first.ptr, size, answer.ptr), size)
    compare = rate(launch("compare", first.ptr, second.ptr, size, answer.ptr, FLOAT), 2 * size)
    shares = f"fill {fill / copy:.0%}, scan {scan / copy:.0%}, compare {compare / copy:.0%}"
    print(f"{size >> 20} MiB: copy {copy:.0f} GB/s; {shares}")
