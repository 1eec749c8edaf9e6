"""Checks fill, scan and compare against NumPy, on ranges with ragged ends."""

from pathlib import Path

import cupy
import numpy

FORMATS = {1: numpy.float16, 3: numpy.float32, 4: numpy.float64}  # enum number_format
NOWHERE = 2**64 - 1
module = cupy.RawModule(path=str(Path(__file__).parents[2] / "kernels/kernels.ptx"))


def launch(name, *words):
    job = numpy.array([words], dtype=[(f"w{i}", "u8") for i in range(len(words))])
    module.get_function(name)((2048,), (256,), (job,))


def first_non_finite(numbers, format):
    answer = cupy.full(4, NOWHERE, "u8")
    launch("scan", numbers.data.ptr, numbers.nbytes, answer.data.ptr)
    return int(answer[format - 1])


def check(format, type, count):
    whole = cupy.full(count + 2, numpy.nan, type)
    numbers = whole[1:-1]
    launch("fill", numbers.data.ptr, numbers.nbytes, format)
    assert cupy.isnan(whole).sum() == 2 and abs(numbers).max() <= 1 / 8
    assert first_non_finite(numbers, format) == NOWHERE

    other, answer = whole.copy()[1:-1], cupy.zeros(5, "u8")
    was = numbers[count // 2].get()
    other[count // 2] = changed = numpy.nextafter(numpy.nextafter(was, type(1)), type(1))
    launch("compare", numbers.data.ptr, other.data.ptr, numbers.nbytes, answer.data.ptr, format)
    assert answer[:2].tolist() == [1, 2] and float(answer.view("f8")[2]) == float(changed) - float(
        was
    )

    for place in (count - 1, count // 2, 0):
        numbers[place] = -numpy.inf if place else numpy.nan
        assert first_non_finite(numbers, format) == place * numbers.itemsize, (type, count, place)


for format, type in FORMATS.items():
    for count in (1, 3, 1001, 30_000_001):
        check(format, type, count)
print("checked")
