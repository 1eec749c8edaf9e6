"""Framework workloads. For each line of input, runs that many steps and prints their mean time.

usage: steps.py NAME
"""

import os
import sys
import time


def resnet(batch, side, is_graph=False):
    import torch
    import torchvision

    network = torchvision.models.resnet18().cuda()
    optimizer = torch.optim.SGD(network.parameters(), 1e-4)
    images, labels = torch.randn(batch, 3, side, side).cuda(), torch.arange(batch).cuda()

    def train():
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(network(images), labels).backward()
        optimizer.step()

    if is_graph:
        graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
        with torch.cuda.stream(stream):
            train()
        with torch.cuda.graph(graph, stream=stream):
            train()

    def step():
        graph.replay() if is_graph else train()
        torch.cuda.synchronize()

    return step


def launch_bound():
    return resnet(8, 64)


def gpu_bound():
    return resnet(128, 224)


def graph_replay():
    return resnet(8, 64, is_graph=True)


def decoding():
    import torch
    from transformers import LlamaConfig, LlamaForCausalLM

    sizes = dict(hidden_size=512, intermediate_size=1024, num_hidden_layers=4, vocab_size=4000)
    model = LlamaForCausalLM(LlamaConfig(num_attention_heads=8, **sizes)).half().cuda()
    prompt = torch.arange(3, 19)[None].cuda()
    return lambda: model.generate(prompt, min_new_tokens=4, max_new_tokens=4, do_sample=False).cpu()


def jax_steps():
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    import jax

    def loss(weights, x):
        for layer in weights:
            x = jax.numpy.tanh(x @ layer)
        return x.var()

    @jax.jit
    def update(weights, x):
        return [w - 0.01 * g for w, g in zip(weights, jax.grad(loss)(weights, x), strict=True)]

    x, *weights = jax.random.normal(jax.random.key(0), (7, 128, 128))

    def step():
        for _ in range(20):
            weights[:] = update(weights, x)
        jax.block_until_ready(weights)

    return step


def cupy_steps():
    import cupy

    x = cupy.random.RandomState(0).randn(128, 128)

    def step():
        for _ in range(20):
            (cupy.fft.fft(x @ x).real + 2 * x).sum()
        cupy.cuda.Device().synchronize()

    return step


if __name__ == "__main__":
    step = globals()[sys.argv[1]]()
    for line in sys.stdin:
        start = time.perf_counter()
        for _ in range(int(line)):
            step()
        print("STEP", os.getpid(), (time.perf_counter() - start) / int(line), flush=True)
