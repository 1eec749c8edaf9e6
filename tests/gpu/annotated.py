"""Training with NVTX ranges. usage: annotated.py STEPS [bad_label|profiled|runs_out]"""

import contextlib
import sys

import torch

steps, mode = int(sys.argv[1]), (sys.argv[2:] or [""])[0]
torch.manual_seed(0)
network = torch.nn.Sequential(
    torch.nn.Conv2d(3, 8, 3), torch.nn.ReLU(), torch.nn.Flatten(), torch.nn.Linear(288, 10)
).cuda()
optimizer = torch.optim.SGD(network.parameters(), lr=0.1)
images = torch.randn(4, 3, 8, 8).cuda()
profiler = torch.profiler.profile() if mode == "profiled" else contextlib.nullcontext()
with profiler:
    for step in range(steps):
        is_last = step == steps - 1
        labels = torch.tensor([1, 2, 10 if is_last and mode == "bad_label" else 0, 3]).cuda()
        with torch.cuda.nvtx.range("forward"):
            loss = torch.nn.functional.cross_entropy(network(images), labels)
        with torch.cuda.nvtx.range("backward"):
            loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        value = loss.item()
if mode == "runs_out":
    torch.empty(1 << 42, dtype=torch.uint8, device="cuda")
print("RESULT", f"{value:.4f}")
