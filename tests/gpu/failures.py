"""Mistakes that people report in Python. usage: failures.py NAME"""

import os
import sys


def label_out_of_range():
    import torch

    scores = torch.randn(4, 10, device="cuda", requires_grad=True)
    labels = torch.tensor([1, 2, 10, 3], device="cuda")
    loss = torch.nn.functional.cross_entropy(scores, labels)
    loss.backward()
    print(loss.item())


def outputs_kept_in_list():
    import torch

    size = torch.cuda.mem_get_info()[1] // 4 // 40
    history = []
    while True:
        history.append(torch.ones(size, device="cuda"))
        history[-1][0].item()


def batch_too_large():
    import torch

    rows = torch.cuda.mem_get_info()[1] // 4 // 1024 // 12
    network = torch.nn.Sequential(*(torch.nn.Sigmoid() for _ in range(24)))
    network(torch.ones(rows, 1024, device="cuda", requires_grad=True))


def item_in_graph():
    import torch

    x = torch.ones(8, device="cuda")
    with torch.cuda.graph(torch.cuda.CUDAGraph()):
        print((x * 2).sum().item())


def raw_kernel_block():
    import cupy

    kernel = cupy.RawKernel('extern "C" __global__ void put(float *x) { x[0] = 1; }', "put")
    kernel((1,), (64, 64), (cupy.zeros(1, "float32"),))


def jax_starves_torch():
    os.environ["XLA_PYTHON_CLIENT_MEM_FRACTION"] = "0.9"
    import jax
    import torch

    jax.numpy.ones(1).block_until_ready()
    torch.ones(torch.cuda.mem_get_info()[1] // 4, dtype=torch.uint8, device="cuda")


def jax_pool_is_full():
    os.environ["XLA_PYTHON_CLIENT_MEM_FRACTION"] = "0.02"
    import jax

    jax.numpy.ones((1 << 16, 1 << 15)).block_until_ready()


def not_positive_definite():
    import torch

    torch.linalg.cholesky(torch.tensor([[1.0, 2], [2, 1]]).cuda())


def devices_hidden_in_code():
    os.environ["CUDA_VISIBLE_DEVICES"] = "7"
    import torch

    torch.ones(1).cuda()


def other_bug_after_recovery():
    import torch

    try:
        torch.empty(1 << 42, dtype=torch.uint8, device="cuda")
    except torch.OutOfMemoryError:
        pass
    print({}["missing"])


globals()[sys.argv[1]]()
