"""PyTorch programs that print what would differ if cutrace could be noticed.

usage: unnoticed.py NAME
"""

import collections
import hashlib
import os
import sys

os.environ["CUBLAS_WORKSPACE_CONFIG"] = ":4096:8"
import torch

torch.manual_seed(0)
torch.use_deterministic_algorithms(True)
network = torch.nn.TransformerEncoderLayer(64, 4, dropout=0).cuda()
optimizer = torch.optim.SGD(network.parameters(), 0.1)
batch = torch.randn(16, 8, 64, device="cuda")


def step():
    optimizer.zero_grad()
    network(batch).square().mean().backward()
    optimizer.step()


def graph_of_step():
    graph, side = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    torch.cuda.synchronize()
    with torch.cuda.stream(side):
        for _ in range(10):
            step()
    with torch.cuda.graph(graph, stream=side):
        step()
    return graph


def training():
    graph = graph_of_step()
    for _ in range(10):
        graph.replay()
    weights = torch.nn.utils.parameters_to_vector(network.parameters())
    print(hashlib.sha256(weights.detach().cpu().numpy()).hexdigest())


def profiler():
    graph = graph_of_step()
    with torch.profiler.profile() as profile:
        step()
        graph.replay()
        torch.cuda.synchronize()
    # CUPTI takes a buffer for each thread that calls the driver, and says so.
    names = [event.name for event in profile.events() if event.name != "Activity Buffer Request"]
    print(sorted(collections.Counter(names).items()))


def error_in_backward():
    out = network(batch)
    out.register_hook(lambda _: 1 / 0)
    try:
        out.sum().backward()
    except ZeroDivisionError as error:
        print(error)


globals()[sys.argv[1]]()
