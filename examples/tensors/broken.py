"""An evaluation loop adds up its losses, and with them their autograd graphs."""

import torch
from torch import nn

torch.cuda.set_per_process_memory_fraction(4e9 / torch.cuda.mem_get_info()[1])
model = nn.Sequential(nn.Linear(1024, 4096), nn.GELU(), nn.Linear(4096, 1024)).cuda()
total = 0
for _ in range(200):
    batch = torch.randn(1024, 1024).cuda()
    loss = (model(batch) - batch).square().mean()
    total += loss
