// What the host and kernels.cu agree on. It includes nothing, since NVRTC has no headers.
#pragma once

typedef unsigned long long kernel_size;

// The same numbers as the `format` tables of the API's annotations.
enum number_format {
    FORMAT_UNKNOWN,
    FORMAT_HALF,
    FORMAT_BFLOAT,
    FORMAT_FLOAT,
    FORMAT_DOUBLE,
    FORMAT_INTEGER
};

enum {
    FLOAT_FORMATS = 4, // from FORMAT_HALF on
    GUARD_BYTE = 0xa5,
    // Every kernel strides over its work, so one launch shape serves all.
    KERNEL_BLOCKS = 2048,
    KERNEL_THREADS = 256,
};

// Each kernel takes one of these by value. Addresses are multiples of their element's size.

struct fill {
    kernel_size address, bytes;
    int format, seed;
};

// `result` is FLOAT_FORMATS offsets, all ones at first: where each format's first NaN or Inf is.
// It takes less than 64 GiB.
// For check_guard it is one, zero at first: the end of the last byte that has changed.
struct scan {
    kernel_size address, bytes, result;
};

struct difference {
    kernel_size count, ulps;
    double absolute, relative;
    double scale; // the largest expected magnitude among those that differ
};

// The two lie equally far from a multiple of 16. `result` is a struct difference, zero at first.
struct comparison {
    kernel_size actual, expected, bytes, result;
    int format;
};

// Up to four indexes and their strides, in elements.
struct view {
    kernel_size address;
    long long sizes[4], strides[4];
    int format;
};

enum reference_kind {
    REFERENCE_NONE,
    REFERENCE_PRODUCT,
    REFERENCE_CONVOLUTION,
    REFERENCE_ACTIVATION
};

// The same numbers as cudnnActivationMode_t.
enum activation { SIGMOID, RELU, TANH, CLIPPED_RELU, ELU, ACTIVATION_COUNT };

// result = alpha * f(a, b) + beta * c, computed in float64 and rounded once.
//
// A product's views are (batch, 1, row, column). A convolution's are NCHW, with b as the filter.
struct reference {
    struct view a, b, c, result;
    double alpha, beta, coefficient;
    long long padding[2], step[2], dilation[2];
    int kind, activation, flips_filter;
};

// kernels.cu and mark.cu, compiled.
extern const char kernels_ptx[], mark_ptx[];
#define MARK_KERNEL "cutrace_mark"
