"""Training steps with a kernel after each layer, of which one launch faults. Prints its grid.

usage: planted.py NAME SEED
"""

import ctypes
import itertools
import random
import sys
from pathlib import Path

LAYERS, STEPS = 6, 8
ADDRESS, TRAP, ALL_KINDS = 1, 4, range(1, 8)
random.seed(sys.argv[2])
grids = itertools.count(1)


def choose(count, kinds=ALL_KINDS):
    plan = [random.randint(1, count), random.choice(kinds)]
    print("PLANTED", plan[0], "kind", plan[1], flush=True)
    return plan


def network():
    import torch

    return torch.nn.ModuleList(torch.nn.Linear(256, 256) for _ in range(LAYERS)).cuda()


def train(layers, forward, before_step=lambda _: None):
    import torch

    optimizer = torch.optim.AdamW(layers.parameters())
    batch = torch.randn(512, 256, device="cuda")
    for step in range(STEPS):
        before_step(step)
        optimizer.zero_grad()
        forward(batch).square().mean().backward()
        optimizer.step()
    torch.cuda.synchronize()


def eager():
    import torch

    extension = ctypes.CDLL("./planted_extension.so")
    plan = torch.tensor(choose(2 * LAYERS * STEPS), dtype=torch.int32).cuda()
    out, layers = torch.zeros(16).cuda(), network()

    def launch(*_):
        pointers = map(ctypes.c_void_p, (plan.data_ptr(), out.data_ptr()))
        extension.launch(None, next(grids), *pointers)

    def forward(x):
        for layer in layers:
            x = layer(x).tanh()
            launch()
            x.register_hook(launch)
        return x

    train(layers, forward)


def compiled(mode=None):
    import torch
    import triton
    import triton.language as tl

    globals()["tl"] = tl

    @triton.jit
    def obey(plan, out):
        kind = tl.where(tl.num_programs(0) == tl.load(plan), tl.load(plan + 1), 0)
        if kind == 4:
            tl.inline_asm_elementwise("trap;", "=r", [], tl.int32, is_pure=False, pack=1)
        tl.store(out + (kind.to(tl.int64) << 40), 0)

    chosen, faulty_step = choose(LAYERS, [ADDRESS, TRAP]), random.randrange(3, STEPS)
    plan, layers = torch.zeros(2, dtype=torch.int32).cuda(), network()

    @torch.compile(mode=mode)
    def forward(x):
        for grid, layer in enumerate(layers, 1):
            out = torch.empty(1, device="cuda")
            obey[(grid,)](plan, out)
            x = layer(x + out).tanh()
        return x

    train(layers, forward, lambda step: step == faulty_step and plan.copy_(torch.tensor(chosen)))


def compiled_graphs():
    compiled("reduce-overhead")


def cupy_arrays():
    import cupy

    obey = cupy.RawKernel(Path("planted.cuh").read_text(), "obey")
    plan, out = cupy.array(choose(200), cupy.int32), cupy.zeros(16, cupy.int32)
    x = cupy.ones((256, 256), cupy.float32)
    for grid in range(1, 201):
        x = cupy.tanh(x @ x) - x.mean()
        obey((grid,), (32,), (plan, out, cupy.int64(0)))
    x.get()


def jax_training():
    import jax
    import numpy

    handler = ctypes.CDLL("./planted_extension.so").handler
    jax.ffi.register_ffi_target("obey", jax.ffi.pycapsule(handler), platform="CUDA")
    obey = jax.ffi.ffi_call("obey", jax.ShapeDtypeStruct((16,), "int32"))
    chosen, faulty_step = choose(LAYERS), random.randrange(STEPS)

    def loss(weights, x, plan):
        for grid, layer in enumerate(weights, 1):
            out = obey(plan, jax.lax.stop_gradient(x), grid=numpy.int32(grid))
            x = jax.numpy.tanh(x @ layer + (out[0] == 12345))
        return x.var()

    @jax.jit
    def update(weights, x, plan):
        return jax.tree.map(lambda w, g: w - 0.01 * g, weights, jax.grad(loss)(weights, x, plan))

    x, *weights = numpy.ones((LAYERS + 1, 128, 128), "float32")
    for step in range(STEPS):
        weights = update(weights, x, numpy.int32(chosen if step == faulty_step else [0, 0]))
    jax.block_until_ready(weights)


globals()[sys.argv[1]]()
