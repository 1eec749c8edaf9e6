// Fills, guards, scans, comparisons and references. After a change, run compile.py.

#include "kernels.h"

#define KERNEL extern "C" __global__ void
#define FOR_EACH_INDEX(index, count)                                                               \
    for (kernel_size index = blockIdx.x * (kernel_size)blockDim.x + threadIdx.x; index < (count);  \
         index += gridDim.x * (kernel_size)blockDim.x)

// Memory is moved 16 aligned bytes at a time, and only the ends of a range piece by piece.
struct chunks {
    kernel_size start, end, first, count;

    __device__ chunks(kernel_size address, kernel_size bytes)
        : start(address), end(address + bytes), first(address & ~15ULL),
          count((address + bytes + 15) / 16 - address / 16) {}
    __device__ kernel_size at(kernel_size index) const {
        return first + 16 * index;
    }
    __device__ bool is_whole(kernel_size chunk) const {
        return chunk >= start && chunk + 16 <= end;
    }
    __device__ bool has(kernel_size address, int size) const {
        return address >= start && address + size <= end;
    }
};

__device__ int width_of(int format) {
    return format == FORMAT_DOUBLE                            ? 8
           : format == FORMAT_FLOAT                           ? 4
           : format == FORMAT_HALF || format == FORMAT_BFLOAT ? 2
                                                              : 1;
}

__device__ kernel_size bits_at(kernel_size address, int width) {
    return width == 8   ? *(kernel_size *)address
           : width == 4 ? *(unsigned *)address
           : width == 2 ? *(unsigned short *)address
                        : *(unsigned char *)address;
}

__device__ double number_at(kernel_size address, int format) {
    kernel_size bits = bits_at(address, width_of(format));
    float widened;
    if (format == FORMAT_HALF) {
        asm("cvt.f32.f16 %0, %1;" : "=f"(widened) : "h"((unsigned short)bits));
        return widened;
    }
    return format == FORMAT_DOUBLE   ? __longlong_as_double(bits)
           : format == FORMAT_FLOAT  ? __uint_as_float(bits)
           : format == FORMAT_BFLOAT ? __uint_as_float(bits << 16)
                                     : (double)bits;
}

__device__ void store_number(kernel_size address, int format, double number) {
    unsigned bits = __float_as_uint((float)number);
    unsigned short half;
    asm("cvt.rn.f16.f64 %0, %1;" : "=h"(half) : "d"(number));
    if (format == FORMAT_DOUBLE)
        *(double *)address = number;
    else if (format == FORMAT_FLOAT)
        *(unsigned *)address = bits;
    else
        *(unsigned short *)address =
            format == FORMAT_HALF ? half : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

__device__ unsigned scramble(unsigned x) {
    x = (x ^ x >> 15) * 0x2c1b3c6dU;
    x = (x ^ x >> 12) * 0x297a2d39U;
    return x ^ x >> 15;
}

// Random signs and fractions under a fixed exponent: magnitudes from 1/16 to 1/8. Integers are 0
// or 1. Data of unknown format is finite in every format.
KERNEL fill(struct fill job) {
    const unsigned random[] = {0x03ff03ff, 0x83ff83ff, 0x807f807f, 0x807fffff, 0x800fffff, 1};
    const unsigned fixed[] = {0x38003800, 0x2c002c00, 0x3d803d80, 0x3d800000, 0x3fb00000, 0};
    unsigned mask = random[job.format], exponent = fixed[job.format];
    unsigned low_mask = job.format == FORMAT_DOUBLE ? ~0U : mask;
    chunks range(job.address, job.bytes);
    FOR_EACH_INDEX(index, range.count) {
        unsigned key = 4 * (unsigned)index + job.seed * 0x9e3779b9U;
        uint4 words = {scramble(key) & low_mask | exponent, scramble(key + 1) & mask | exponent,
                       scramble(key + 2) & low_mask | exponent,
                       scramble(key + 3) & mask | exponent};
        kernel_size chunk = range.at(index);
        if (range.is_whole(chunk)) {
            *(uint4 *)chunk = words;
            continue;
        }
        for (int i = 0; i < 16; i++)
            if (range.has(chunk + i, 1))
                *(char *)(chunk + i) = (i < 4    ? words.x
                                        : i < 8  ? words.y
                                        : i < 12 ? words.z
                                                 : words.w) >>
                                       i % 4 * 8;
    }
}

KERNEL check_guard(struct scan job) {
    FOR_EACH_INDEX(index, job.bytes)
    if (((unsigned char *)job.address)[index] != GUARD_BYTE)
        atomicMax((kernel_size *)job.result, index + 1);
}

// Adding one to an exponent of all ones carries into the sign bit.
__device__ unsigned carries(unsigned word, unsigned exponents, unsigned ones) {
    return (word & exponents) + ones;
}

__device__ unsigned formats_with_non_finite(uint4 w) {
#define ANY(exponents, ones)                                                                       \
    (carries(w.x, exponents, ones) | carries(w.y, exponents, ones) |                               \
     carries(w.z, exponents, ones) | carries(w.w, exponents, ones))
    unsigned halves = ANY(0x7c007c00, 0x04000400), bfloats = ANY(0x7f807f80, 0x00800080);
    unsigned doubles = carries(w.y, 0x7ff00000, 0x00100000) | carries(w.w, 0x7ff00000, 0x00100000);
    return !!(halves & 0x80008000) | !!(bfloats & 0x80008000) << 1 | bfloats >> 31 << 2 |
           doubles >> 31 << 3;
}

__device__ __noinline__ void find_non_finite(chunks range, kernel_size index, int format,
                                             kernel_size *first) {
    for (kernel_size at = range.at(index); at < range.at(index + 1); at += width_of(format)) {
        if (range.has(at, width_of(format)) && !isfinite(number_at(at, format))) {
            atomicMin(first, at - range.start);
            return;
        }
    }
}

// Numbers of one format are full of another's NaNs. So a block only keeps the first chunk that has
// one in each format, and looks into that at its end.
KERNEL scan(struct scan job) {
    enum { AT_ONCE = 4 };
    __shared__ unsigned first[FLOAT_FORMATS];
    if (threadIdx.x < FLOAT_FORMATS)
        first[threadIdx.x] = ~0U;
    __syncthreads();
    chunks range(job.address, job.bytes);
    unsigned pending = (1 << FLOAT_FORMATS) - 1;
    kernel_size step = gridDim.x * (kernel_size)blockDim.x;
    for (kernel_size index = 1 + blockIdx.x * blockDim.x + threadIdx.x; index + 1 < range.count;
         index += AT_ONCE * step) {
        uint4 loaded[AT_ONCE] = {};
        for (int j = 0; j < AT_ONCE; j++)
            if (index + j * step + 1 < range.count)
                loaded[j] = *(const uint4 *)range.at(index + j * step);
        for (int j = 0; j < AT_ONCE; j++) {
            unsigned found = pending & formats_with_non_finite(loaded[j]);
            for (pending &= ~found; found; found &= found - 1)
                atomicMin(&first[__ffs(found) - 1], (unsigned)(index + j * step));
        }
    }
    __syncthreads();
    if (threadIdx.x >= FLOAT_FORMATS || !range.count)
        return;
    kernel_size *result = (kernel_size *)job.result + threadIdx.x;
    if (first[threadIdx.x] != ~0U &&
        range.at(first[threadIdx.x]) - range.start < *(volatile kernel_size *)result)
        find_non_finite(range, first[threadIdx.x], FORMAT_HALF + threadIdx.x, result);
    // The two ends may be parts of chunks.
    if (blockIdx.x < 2)
        find_non_finite(range, blockIdx.x * (range.count - 1), FORMAT_HALF + threadIdx.x, result);
}

// Floating-point numbers in order, as integers.
__device__ long long rank_of(kernel_size bits, int width) {
    kernel_size sign = 1ULL << (8 * width - 1);
    return bits & sign ? -(long long)(bits & (sign - 1)) : (long long)bits;
}

__device__ __noinline__ void measure(chunks range, kernel_size chunk, kernel_size shift, int format,
                                     difference *seen) {
    int width = width_of(format);
    for (kernel_size at = chunk; at < chunk + 16; at += width) {
        if (!range.has(at, width))
            continue;
        double actual = number_at(at, format), expected = number_at(at + shift, format);
        if (actual == expected || (isnan(actual) && isnan(expected)))
            continue;
        double error = isfinite(actual - expected) ? fabs(actual - expected)
                                                   : __longlong_as_double(0x7ffULL << 52);
        long long a = rank_of(bits_at(at, width), width),
                  b = rank_of(bits_at(at + shift, width), width);
        seen->count++;
        seen->ulps = max(seen->ulps, a > b ? (kernel_size)a - b : (kernel_size)b - a);
        seen->absolute = fmax(seen->absolute, error);
        seen->relative = fmax(seen->relative, error / fmax(fabs(expected), fabs(actual)));
        seen->scale = fmax(seen->scale, isfinite(expected) ? fabs(expected) : 0);
    }
}

// Numbers that are not negative order as their bits do.
__device__ void raise_to(double *place, double number) {
    atomicMax((kernel_size *)place, (kernel_size)__double_as_longlong(number));
}

KERNEL compare(struct comparison job) {
    chunks range(job.actual, job.bytes);
    kernel_size shift = job.expected - job.actual;
    difference seen = {}, *all = (difference *)job.result;
    FOR_EACH_INDEX(index, range.count) {
        kernel_size chunk = range.at(index);
        if (range.is_whole(chunk)) {
            uint4 a = *(const uint4 *)chunk, b = *(const uint4 *)(chunk + shift);
            if (((a.x ^ b.x) | (a.y ^ b.y) | (a.z ^ b.z) | (a.w ^ b.w)) == 0)
                continue;
        }
        measure(range, chunk, shift, job.format, &seen);
    }
    if (seen.count) {
        atomicAdd(&all->count, seen.count);
        atomicMax(&all->ulps, seen.ulps);
        raise_to(&all->absolute, seen.absolute);
        raise_to(&all->relative, seen.relative);
        raise_to(&all->scale, seen.scale);
    }
}

__device__ kernel_size place_in(const view &v, long long i, long long j, long long k, long long l) {
    return v.address + width_of(v.format) * (i * v.strides[0] + j * v.strides[1] +
                                             k * v.strides[2] + l * v.strides[3]);
}

__device__ double element(const view &v, long long i, long long j, long long k, long long l) {
    return number_at(place_in(v, i, j, k, l), v.format);
}

__device__ double convolve(const reference &job, long long n, long long k, long long y,
                           long long x) {
    long long channels = job.b.sizes[1], height = job.b.sizes[2], width = job.b.sizes[3];
    long long first_channel = k / (job.b.sizes[0] / (job.a.sizes[1] / channels)) * channels;
    double sum = 0;
    for (long long r = 0; r < height; r++) {
        for (long long s = 0; s < width; s++) {
            long long h = y * job.step[0] - job.padding[0] + r * job.dilation[0];
            long long w = x * job.step[1] - job.padding[1] + s * job.dilation[1];
            for (long long c = 0;
                 h >= 0 && h < job.a.sizes[2] && w >= 0 && w < job.a.sizes[3] && c < channels; c++)
                sum += element(job.a, n, first_channel + c, h, w) *
                       element(job.b, k, c, job.flips_filter ? height - 1 - r : r,
                               job.flips_filter ? width - 1 - s : s);
        }
    }
    return sum;
}

__device__ double activate(int activation, double x, double coefficient) {
    switch (activation) {
    case SIGMOID:
        return 1 / (1 + exp(-x));
    case TANH:
        return tanh(x);
    case CLIPPED_RELU:
        return fmin(fmax(x, 0.0), coefficient);
    case ELU:
        return x > 0 ? x : coefficient * expm1(x);
    default:
        return fmax(x, 0.0);
    }
}

KERNEL compute_reference(struct reference job) {
    const long long *sizes = job.result.sizes;
    FOR_EACH_INDEX(index, sizes[0] * sizes[1] * sizes[2] * sizes[3]) {
        long long l = index % sizes[3], k = index / sizes[3] % sizes[2];
        long long j = index / sizes[3] / sizes[2] % sizes[1],
                  i = index / sizes[3] / sizes[2] / sizes[1];
        double value = 0;
        if (job.kind == REFERENCE_CONVOLUTION)
            value = convolve(job, i, j, k, l);
        else if (job.kind == REFERENCE_ACTIVATION)
            value = activate(job.activation, element(job.a, i, j, k, l), job.coefficient);
        else
            for (long long inner = 0; inner < job.a.sizes[3]; inner++)
                value += element(job.a, i, 0, k, inner) * element(job.b, i, 0, inner, l);
        value = job.alpha * value + (job.beta ? job.beta * element(job.c, i, j, k, l) : 0);
        store_number(place_in(job.result, i, j, k, l), job.result.format, value);
    }
}
