"""Real NCCL ranks on one GPU: each claims a host of its own, and they talk over loopback.

Usage: nccl_job.py RANKS WHAT. With `healthy` they train under DDP and then under FSDP, and each
writes what PyTorch's flight recorder has. With `late`, rank 1 is 30 ms late in every step. With
`sleep`, `spin`, `die` or `mismatch`, it does that in step 9. `bare` calls NCCL without PyTorch.
"""

import ctypes
import datetime
import glob
import json
import os
import pickle
import signal
import subprocess
import sys
import sysconfig
import time
from pathlib import Path

SIZE, WHAT = int(sys.argv[1]), sys.argv[2]
SETTINGS = {
    "NCCL_SOCKET_IFNAME": "lo",
    "NCCL_IB_DISABLE": "1",
    "NCCL_NVLS_ENABLE": "0",
    "TORCH_FR_BUFFER_SIZE": "10000",
    # Over sockets, unlike other networks, a dead peer is noticed. The others are to live on.
    "TORCH_NCCL_ASYNC_ERROR_HANDLING": "0",
}


def start_ranks():
    ranks = [
        subprocess.Popen(
            [sys.executable, *sys.argv],
            env=os.environ | SETTINGS | {"RANK": str(rank), "NCCL_HOSTID": f"host{rank}"},
        )
        for rank in range(SIZE)
    ]
    sys.exit(max(abs(rank.wait()) for rank in ranks))


def bare(rank):
    class Key(ctypes.Structure):
        _fields_ = [("bytes", ctypes.c_ubyte * 128)]

    def check(status):
        assert status == 0, status

    cuda = ctypes.CDLL("libcuda.so.1")
    nccl = ctypes.CDLL(glob.glob(f"{sysconfig.get_path('platlib')}/nvidia/nccl/lib/libnccl.so*")[0])
    context, memory, world, key = ctypes.c_void_p(), ctypes.c_void_p(), ctypes.c_void_p(), Key()
    check(cuda.cuInit(0) or cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0))
    check(cuda.cuCtxSetCurrent(context) or cuda.cuMemAlloc_v2(ctypes.byref(memory), 1 << 20))
    if rank == 0:
        check(nccl.ncclGetUniqueId(ctypes.byref(key)))
        Path("draft").write_bytes(bytes(key))
        Path("draft").rename("key")
    while not Path("key").exists():
        time.sleep(0.01)
    key = Key.from_buffer_copy(Path("key").read_bytes())
    check(nccl.ncclCommInitRank(ctypes.byref(world), SIZE, key, rank))
    float32, count = 7, ctypes.c_size_t
    for _ in range(5):
        check(nccl.ncclAllReduce(memory, memory, count(1000), float32, 0, world, None))
        transfer = nccl.ncclRecv if rank else nccl.ncclSend
        check(transfer(memory, count(64), float32, 1 - rank, world, None))
    check(cuda.cuCtxSynchronize() or nccl.ncclCommDestroy(world))


def go_wrong(x):
    import torch

    Path("began").write_text(str(time.time()))
    if WHAT == "sleep":
        time.sleep(25)
    elif WHAT == "spin":
        torch.cuda._sleep(40 * 10**9)
    elif WHAT == "die":
        os.kill(os.getpid(), signal.SIGKILL)
    else:
        torch.distributed.all_gather_into_tensor(x.new_empty(SIZE, *x.shape), x[None])


def train(rank):
    import torch
    import torch.distributed as world
    from torch import nn

    def run(model, steps):
        optimizer = torch.optim.AdamW(model.parameters())
        for step in range(1, steps + 1):
            if rank == 1 and WHAT == "late":
                time.sleep(0.03)
            elif rank == 1 and WHAT != "healthy" and step == 9:
                go_wrong(x)
            loss = model(x).square().mean()
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
            world.all_reduce(loss.detach())
            loss.item()

    def layers():
        return nn.Sequential(*[nn.Linear(256, 256) for _ in range(4)]).cuda()

    place = {"init_method": f"file://{Path.cwd()}/store", "rank": rank, "world_size": SIZE}
    timeout = datetime.timedelta(seconds=120)
    world.init_process_group("nccl", device_id=torch.device("cuda", 0), timeout=timeout, **place)
    x = torch.randn(64, 256, device="cuda")
    run(nn.parallel.DistributedDataParallel(layers()), 100 if WHAT == "late" else 12)
    if WHAT == "healthy":
        from torch.distributed.fsdp import FullyShardedDataParallel

        run(FullyShardedDataParallel(layers(), device_id=0), 5)
        torch.cuda.synchronize()
        entries = pickle.loads(torch._C._distributed_c10d._dump_nccl_trace())["entries"]
        keys = ("profiling_name", "input_sizes", "input_dtypes", "output_sizes")
        flight = [{key: entry[key] for key in keys} for entry in entries]
        Path(f"flight-{rank}.json").write_text(json.dumps(flight))
    world.destroy_process_group()


if "NCCL_HOSTID" not in os.environ:
    start_ranks()
(bare if WHAT == "bare" else train)(int(os.environ["RANK"]))
