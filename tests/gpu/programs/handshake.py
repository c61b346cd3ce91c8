"""Training in which, as in a pipeline's receive, a kernel waits for one that is launched later."""

import sys
import time

import cupy
import torch

KERNELS = cupy.RawModule(
    code=r"""
__device__ unsigned long long ns() {
    unsigned long long time;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
    return time;
}
extern "C" __global__ void wait_for_flag(volatile int *flag, int value) {
    for (auto began = ns(); *flag < value && ns() - began < 20000000000;) {}
}
extern "C" __global__ void raise_flag(int *flag, int value) { *flag = value; }
"""
)
wait_for_flag, raise_flag = map(KERNELS.get_function, ("wait_for_flag", "raise_flag"))
flag = cupy.zeros(1, "i4")
receiving, sending = (cupy.cuda.Stream(non_blocking=True) for _ in range(2))
layers = [torch.nn.TransformerEncoderLayer(512, 8, batch_first=True) for _ in range(4)]
model = torch.nn.Sequential(*layers).cuda()
optimizer = torch.optim.AdamW(model.parameters())
inputs = torch.randn(32, 256, 512, device="cuda")
# Loading a kernel waits for the GPU, so the first steps wait for no flag.
WARM_UP = 3
times = []
for step in range(int(sys.argv[1])):
    began = time.perf_counter()
    value = cupy.int32(step * (step >= WARM_UP))
    wait_for_flag((1,), (1,), (flag, value), stream=receiving)
    outputs = model(inputs)
    raise_flag((1,), (1,), (flag, value), stream=sending)
    loss = outputs.square().mean()
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    loss.item()
    times.append(time.perf_counter() - began)
print(f"slowest step {1000 * max(times[WARM_UP:]):.1f} ms")
