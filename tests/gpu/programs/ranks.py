"""Real NCCL ranks on one GPU, under torchrun. With the argument `slow`, rank 1's host is late.

Each rank claims a host of its own, and they talk over the loopback interface.
"""

import datetime
import os
import sys
import time

import torch
import torch.distributed as dist
from torch import nn

rank = int(os.environ["RANK"])
os.environ.update(
    NCCL_HOSTID=f"host{rank}", NCCL_SOCKET_IFNAME="lo", NCCL_IB_DISABLE="1", NCCL_NVLS_ENABLE="0"
)
dist.init_process_group(
    "nccl", device_id=torch.device("cuda", 0), timeout=datetime.timedelta(seconds=40)
)
torch.manual_seed(0)
layers = [nn.TransformerEncoderLayer(256, 4, 512, batch_first=True) for _ in range(4)]
model = nn.parallel.DistributedDataParallel(nn.Sequential(*layers).cuda())
optimizer = torch.optim.AdamW(model.parameters())
batch = torch.randn(16, 128, 256, device="cuda")
for _ in range(40):
    if sys.argv[1] == "slow" and rank == 1:
        time.sleep(0.03)
    loss = model(batch).square().mean()
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    dist.all_reduce(loss.detach())
    loss.item()
dist.destroy_process_group()
