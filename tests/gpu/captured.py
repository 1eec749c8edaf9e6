"""Programs whose calls are captured, scanned and replayed. usage: captured.py NAME"""

import sys

import torch
from torch import nn


def step(network, inputs):
    network.cuda()(inputs.cuda()).float().square().mean().backward()
    torch.cuda.synchronize()


def resnet():
    import torchvision

    step(torchvision.models.resnet18(), torch.randn(8, 3, 64, 64))


def transformer():
    layer = nn.TransformerEncoderLayer(256, 4, 1024, dropout=0.0, batch_first=True)
    network = nn.Sequential(nn.TransformerEncoder(layer, 2), nn.Linear(256, 1000, bias=False))
    step(network, torch.randn(4, 128, 256))
    step(network.bfloat16(), torch.randn(4, 128, 256).bfloat16())


def lstm():
    nn.LSTM(256, 256).cuda()(torch.randn(16, 64, 256).cuda())[0].cpu()


def tf32():
    torch.backends.cuda.matmul.allow_tf32 = True
    (torch.randn(256, 512).cuda() @ torch.randn(512, 128).cuda()).cpu()


def overflow():
    small = torch.full((64, 64), 0.5).half().cuda()
    masked = small.clone()
    masked[3, 3] = float("-inf")
    large = torch.full((64, 32), 300.0).half().cuda()
    kept = [small @ small, masked @ small]
    if sys.argv[2:] != ["fixed"]:
        kept.append(large.T @ large)
    torch.cuda.synchronize()


def graph():
    x = torch.randn(64, 64).cuda()
    y = x @ x
    recorded = torch.cuda.CUDAGraph()
    with torch.cuda.graph(recorded):
        y = x @ x
    recorded.replay()
    print("RESULT", y.sum().item(), (y @ y).sum().item())


def spectra():
    x = torch.randn(64, 64).cuda()
    square = x @ x.T + 64 * torch.eye(64).cuda()
    results = torch.fft.rfft2(x), torch.linalg.cholesky(square), torch.linalg.solve(square, x)
    print("RESULT", [result.abs().sum().item() for result in results])


torch.manual_seed(0)
globals()[sys.argv[1]]()
