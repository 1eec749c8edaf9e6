"""Healthy programs. Each prints what it computed. usage: healthy.py NAME"""

import hashlib
import os
import sys


def report(*arrays):
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(array.tobytes())
    print("RESULT", digest.hexdigest(), flush=True)


def small_network():
    import torch
    from torch import nn

    torch.manual_seed(0)
    torch.backends.cudnn.deterministic = True
    layers = [nn.Conv2d(3, 32, 3), nn.BatchNorm2d(32), nn.ReLU(), nn.Conv2d(32, 32, 3, stride=2)]
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(32 * 14 * 14, 10)).cuda()


def train(network, autocast=False):
    import torch

    optimizer = torch.optim.Adam(network.parameters(), 1e-4)
    for _ in range(4):
        images, labels = torch.randn(8, 3, 32, 32).cuda(), torch.arange(8).cuda()
        optimizer.zero_grad()
        with torch.autocast("cuda", torch.bfloat16, enabled=autocast):
            loss = torch.nn.functional.cross_entropy(network(images), labels)
        loss.backward()
        optimizer.step()
    report(*(p.detach().cpu().numpy() for p in network.parameters()))


def torch_eager():
    import torch

    train(small_network())
    x = torch.randn(64, 64, device="cuda")
    factor = torch.linalg.cholesky(x @ x.T + 64 * torch.eye(64, device="cuda"))
    results = [factor, torch.fft.rfft2(x).abs(), torch.linalg.qr(x)[1], x @ x[0], x[0] @ x[1]]
    report(*(result.cpu().numpy() for result in results))


def autocast():
    train(small_network(), autocast=True)


def expandable_segments():
    os.environ["PYTORCH_CUDA_ALLOC_CONF"] = "expandable_segments:True"
    import torch

    train(small_network())
    torch.cuda.empty_cache()
    train(small_network())


def malloc_async():
    os.environ["PYTORCH_CUDA_ALLOC_CONF"] = "backend:cudaMallocAsync"
    train(small_network())


def compiled_graphs():
    import torch

    def block(x, w):
        return torch.nn.functional.gelu(x @ w) + x

    torch.manual_seed(0)
    x, w = torch.randn(64, 64).cuda(), torch.randn(64, 64).cuda()
    compiled = torch.compile(block, mode="reduce-overhead")
    report(*[compiled(x, w).cpu().numpy() for _ in range(5)])


def largest_batch():
    import torch

    network, batch = small_network(), 1 << 22
    while True:
        try:
            network(torch.zeros(batch, 3, 32, 32, device="cuda")).sum().item()
            break
        except torch.OutOfMemoryError:
            batch //= 16
    print("RESULT", batch)


def generation():
    import torch
    from transformers import LlamaConfig, LlamaForCausalLM

    torch.manual_seed(0)
    sizes = dict(hidden_size=128, intermediate_size=256, num_hidden_layers=2, vocab_size=500)
    model = LlamaForCausalLM(LlamaConfig(num_attention_heads=4, **sizes)).half().cuda()
    prompt = torch.tensor([[5, 7, 11]]).cuda()
    report(model.generate(prompt, max_new_tokens=16, do_sample=False).cpu().numpy())


def triton_kernel():
    import torch
    import triton
    import triton.language as tl

    globals()["tl"] = tl

    @triton.autotune([triton.Config({"BLOCK": size}) for size in (64, 1024)], key=["n"])
    @triton.jit
    def double(source, target, n, BLOCK: tl.constexpr):
        at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
        tl.store(target + at, 2 * tl.load(source + at, at < n), at < n)

    x = torch.arange(5000.0).cuda()
    y = torch.empty_like(x)
    double[lambda meta: (triton.cdiv(5000, meta["BLOCK"]),)](x, y, 5000)
    report(y.cpu().numpy())


def cupy_arrays():
    import cupy
    import cupyx.scipy.sparse

    x = cupy.random.RandomState(0).randn(128, 128)
    sparse = cupyx.scipy.sparse.csr_matrix(x * (x > 1))
    results = [x @ x, cupy.fft.fft2(x), cupy.linalg.solve(x, x[0]), cupy.sort(x[0]), sparse @ x[0]]
    report(*(result.get() for result in results))


def jax_training():
    # Without command buffers each kernel is one launch, and without tuning runs are alike.
    os.environ["XLA_FLAGS"] = "--xla_gpu_enable_command_buffer= --xla_gpu_autotune_level=0"
    import jax
    import numpy

    def loss(weights, images):
        features = jax.lax.conv(images, weights["conv"], (1, 1), "SAME").reshape(8, -1)
        return (jax.numpy.tanh(features) @ weights["dense"]).var()

    key = jax.random.key(0)
    shapes = {"conv": (4, 3, 3, 3), "dense": (4 * 16 * 16, 10)}
    weights = {name: jax.random.normal(key, shape) for name, shape in shapes.items()}
    images = jax.random.normal(key, (8, 3, 16, 16))
    assert images.device.platform == "gpu"
    report(numpy.asarray(jax.jit(jax.grad(loss))(weights, images)["dense"]))


def sparse_product():
    import torch

    weights = torch.tensor([0, 0, 1, 1]).tile(128, 32).half().cuda()
    product = torch._cslt_sparse_mm(torch._cslt_compress(weights), torch.ones_like(weights))
    report(product.cpu().numpy())


def direct_storage():
    import torch

    os.environ["CUFILE_FORCE_COMPAT_MODE"] = "true"
    saved, loaded = torch.arange(4096.0).cuda(), torch.zeros(4096).cuda()
    try:
        file = torch.cuda.gds.GdsFile("tensor.bin", os.O_CREAT | os.O_RDWR)
    except RuntimeError:
        return  # cuFile does not take every file system.
    file.save_storage(saved.untyped_storage())
    file.load_storage(loaded.untyped_storage())
    assert saved.equal(loaded)


def collective():
    import torch
    import torch.distributed

    torch.distributed.init_process_group("nccl", device_id=torch.device("cuda:0"))
    train(torch.nn.parallel.DistributedDataParallel(small_network()))
    torch.distributed.barrier()
    torch.distributed.destroy_process_group()


globals()[sys.argv[1]]()
