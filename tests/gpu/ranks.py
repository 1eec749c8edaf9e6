"""Jobs of two ranks that share one GPU, under torchrun or mpirun. usage: ranks.py NAME STORE"""

import datetime
import os
import sys
import time

import torch
import torch.distributed

rank = int(os.environ.get("RANK") or os.environ["OMPI_COMM_WORLD_RANK"])
# NCCL refuses two ranks on one card unless it takes them for different hosts.
os.environ["TORCH_NCCL_WAIT_TIMEOUT_DUMP_MILSEC"] = "500"
os.environ.update(NCCL_HOSTID=f"host{rank}", NCCL_SOCKET_IFNAME="lo", NCCL_IB_DISABLE="1")
torch.distributed.init_process_group(
    "nccl",
    init_method=f"file://{os.path.abspath(sys.argv[2])}",
    rank=rank,
    world_size=2,
    timeout=datetime.timedelta(seconds=12),
    device_id=torch.device("cuda:0"),
)
gradient = torch.ones(1024, device="cuda")
for step in range(6):
    if (rank, step, sys.argv[1]) == (1, 4, "stalls"):
        time.sleep(600)
    if (rank, step, sys.argv[1]) == (1, 4, "runs_out"):
        torch.empty(1 << 42, dtype=torch.uint8, device="cuda")
    torch.distributed.all_reduce(gradient)
    gradient.sum().item()
torch.distributed.destroy_process_group()
