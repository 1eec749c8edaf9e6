"""Memory inside PyTorch's and CuPy's pools. usage: pools.py NAME [fixed]"""

import collections
import json
import os
import sys

name, is_fixed = sys.argv[1], len(sys.argv) > 2
if name == "bert" or (name == "fragments" and is_fixed):
    os.environ["PYTORCH_CUDA_ALLOC_CONF"] = "expandable_segments:True"
if name.startswith("cupy"):
    import cupy
else:
    import torch
    from torch import nn
MiB = 1 << 20


def cap(size):
    torch.cuda.set_per_process_memory_fraction(size / torch.cuda.mem_get_info()[1])


def blocks(count, width=1024):
    layers = [layer for _ in range(count) for layer in (nn.Linear(width, width), nn.GELU())]
    return nn.Sequential(*layers)


def graph_kept():
    cap(1024 * MiB)
    network, total = blocks(4).cuda(), 0
    for _ in range(100):
        loss = network(torch.randn(1024, 1024).cuda()).mean()
        total += loss.item() if is_fixed else loss


def activations():
    cap(1024 * MiB)
    blocks(24).cuda()(torch.ones(1024 if is_fixed else 16384, 1024).cuda()).sum().backward()


def weights():
    cap(256 * MiB)
    blocks(80).to("cuda", torch.bfloat16 if is_fixed else torch.float32)


def optimizer_state():
    cap(900 * MiB)
    network = blocks(64).cuda()
    optimizer = (torch.optim.SGD if is_fixed else torch.optim.Adam)(network.parameters())
    network(torch.ones(4, 1024).cuda()).sum().backward()
    optimizer.step()


def fragments():
    cap(1024 * MiB)
    kept = []
    for _ in range(8):
        torch.empty(120 * MiB, dtype=torch.uint8, device="cuda")
        pieces = [torch.empty(size * MiB, dtype=torch.uint8, device="cuda") for size in (4, 116)]
        kept.append(pieces)
    kept = [pieces.pop(0) for pieces in kept]
    del pieces
    torch.empty(300 * MiB, dtype=torch.uint8, device="cuda")


def cupy_arrays_kept():
    cupy.get_default_memory_pool().set_limit(256 * MiB)
    kept = []
    for step in range(100):
        result = cupy.full(MiB, step, "float32")
        kept.append(result.get() if is_fixed else result)
        float(result[0])


def accumulation():
    network = blocks(8).cuda()
    optimizer = torch.optim.AdamW(network.parameters())
    for step in range(64):
        with torch.autocast("cuda", torch.bfloat16):
            loss = network(torch.randn(512, 1024).cuda()).square().mean()
        loss.backward()
        if step % 8 == 7:
            optimizer.step()
            optimizer.zero_grad()


def checkpointing():
    from torch.utils.checkpoint import checkpoint_sequential

    network = blocks(8).cuda()
    for _ in range(24):
        batch = torch.randn(2048, 1024, device="cuda", requires_grad=True)
        checkpoint_sequential(network, 4, batch, use_reentrant=False).sum().backward()


def batch_search():
    cap(1024 * MiB)
    network, batch = blocks(8).cuda(), 1 << 17
    for _ in range(40):
        try:
            network(torch.ones(batch, 1024, device="cuda")).sum().backward()
        except torch.OutOfMemoryError:
            batch //= 2


def compare(network, batch):
    """Prints the live bytes by line as PyTorch has them, and marks that moment in the trace."""
    torch.cuda.memory._record_memory_history(stacks="python")
    network, batch = network.cuda(), batch.cuda()
    result = network(batch)
    by_line = collections.Counter()
    for segment in torch.cuda.memory._snapshot()["segments"]:
        for block in segment["blocks"]:
            lines = [frame["line"] for frame in block["frames"] if frame["filename"] == __file__]
            if block["state"] == "active_allocated":
                by_line[lines[0]] += block["size"]
    torch.cuda.nvtx.mark("compared")
    print(json.dumps([by_line, torch.cuda.memory_allocated(), torch.cuda.memory_reserved()]))
    return result


def llama():
    from transformers import LlamaConfig, LlamaForCausalLM

    sizes = dict(hidden_size=256, intermediate_size=1024, num_hidden_layers=4, vocab_size=4000)
    compare(LlamaForCausalLM(LlamaConfig(num_attention_heads=4, **sizes)), torch.ones(4, 99).long())


def resnet():
    from transformers import ResNetConfig, ResNetModel

    compare(ResNetModel(ResNetConfig()), torch.ones(4, 3, 224, 224))


def bert():
    from transformers import BertConfig, BertModel

    compare(BertModel(BertConfig(num_hidden_layers=4)), torch.ones(4, 128).long())


globals()[name]()
