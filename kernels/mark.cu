// The mark in a graph. It stands alone, so that the driver compiles it at once. After a change, run
// compile.py.

extern "C" __global__ void cutrace_mark(volatile unsigned *words, unsigned count, unsigned value) {
#pragma unroll 1
    for (unsigned i = 0; i < count; i++)
        words[i] = value;
}
