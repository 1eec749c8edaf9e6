"""`replay --why`, with real cuDNN where it needs no GPU, and with a library of secret rules."""

import re

import pytest
from support import compile_library
from test_real_libraries import TENSOR, cudnn, link  # noqa: F401

# It has no contract for this function, so all that it says comes from trials.
LIBRARY = """#include <stdio.h>
int cublasCreate_v2(long *handle) { *handle = 64; return 0; }
static int mode;
int cublasSetMathMode(long handle, int to) { mode = to; return 0; }
int cublasSdgmm(long handle, int side, int m, int n, long a, int lda, long x, int incx,
                long c, int ldc) {
    puts("noise");
    return (RULE) ? 0 : 7;
}"""
GPU = """extern struct { int count, version; long notice, memory; } sim_machine;
__attribute__((constructor)) static void plug_in(void) {
    sim_machine.count = 1; sim_machine.memory = 80L << 30; }"""
SCRIPT = """start(); handle = made(cublas.cublasCreate_v2); cublas.cublasSetMathMode(handle, 0)
answer("cublasSdgmm", 7)
cublas.cublasSdgmm(handle, 0, 30, 21, alloc(MiB) + 4, 50, 0, -1, alloc(MiB), 50)"""
RULES = {
    "lda >= 77": ["lda is at least 77 (it is 50)"],
    "lda % 8 == 0": ["lda is a multiple of 8 (it is 50)"],
    "lda % 8 == 0 && lda > 130": ["lda is a multiple of 8 and at least 136 (it is 50)"],
    "lda % 4 == 0 && ldc % 4 == 0": ["lda and ldc are multiples of 4 (they are 50)"],
    "n <= 13": ["n is at most 13 (it is 21)"],
    "n == m": ["n is 30 (it is 21)", "m is 21 (it is 30)"],
    "incx > 0": ["incx is at least 1 (it is -1)"],
    "a % 32 == 0": ["A is aligned to 32 bytes (it is aligned to 4)"],
    "x": ["x is device memory (it is NULL)"],
    "side": ["mode is CUBLAS_SIDE_RIGHT (it is CUBLAS_SIDE_LEFT)"],
    "mode == 3": [
        "mode in cublasSetMathMode (call 1.5) is CUBLAS_TF32_TENSOR_OP_MATH "
        "(it is CUBLAS_DEFAULT_MATH)"
    ],
    "a % 16 == 0 && m % 8 == 0": [
        "m is a multiple of 8 (it is 30), and A is aligned to 16 bytes (it is aligned to 4)"
    ],
    "(m < 30 && *(volatile int *)0) || ldc > 60": ["ldc is at least 61 (it is 50)"],
    "0": [],
}


def cures(done):
    return re.findall(r"(?m)^passes when: (.*)", done.stdout)


@pytest.fixture
def ask(cutrace, simulate, sim):
    def why(rule):
        assert "cutrace replay --why --call" in simulate(SCRIPT).stderr
        compile_library("own/libcublas.so.13", LIBRARY.replace("RULE", rule), "-w")
        gpu = compile_library("gpu.so", GPU, sim / "libsim.so")
        env = {"LD_LIBRARY_PATH": f"own:{sim}", "LD_PRELOAD": gpu}
        return cutrace("replay", "--why", cutrace.trace, env=env)

    return why


@pytest.mark.parametrize("rule", RULES)
def test_finds_the_rule(ask, rule):
    done = ask(rule)
    assert sorted(cures(done)) == sorted(RULES[rule]), done
    assert done.returncode == (not RULES[rule]) and "noise" not in done.stdout


def test_a_call_that_passes_needs_no_cure(ask):
    done = ask("1")
    assert done.returncode == 2 and "this one is not" in done.stderr and not cures(done)


def test_a_descriptor_of_real_cudnn(cutrace, cudnn, nvidia):  # noqa: F811
    body = """cudnnFilterDescriptor_t w; cudnnConvolutionDescriptor_t c; int n;
        cudnnCreateFilterDescriptor(&w); cudnnCreateConvolutionDescriptor(&c);
        cudnnSetTensor4dDescriptor(t, 0, 0, 2, 3, 9, 9);
        cudnnSetFilter4dDescriptor(w, 0, 0, 8, 5, 4, 4);
        cudnnSetConvolution2dDescriptor(c, 0, 0, 1, 1, 1, 1, 0, 0);
        return !!cudnnGetConvolution2dForwardOutputDim(c, t, w, &n, &n, &n, &n);"""
    cutrace.record(cudnn(TENSOR + body))
    env = {"LD_LIBRARY_PATH": nvidia / "current/nvidia/cudnn/lib"}
    found = cures(cutrace("replay", "--why", cutrace.trace, env=env))
    assert "c in cudnnSetTensor4dDescriptor (call 1.4) is 5 (it is 3)" in found
    assert "c in cudnnSetFilter4dDescriptor (call 1.5) is 3 (it is 5)" in found
