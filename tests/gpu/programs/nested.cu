// Each of 20 parents ends at once, and its five children take 200 us each. Build it with -rdc=true.
#include <cstdio>

__device__ int children;

__global__ void child()
{
    unsigned long long start, time;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(start));
    do {
        asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
    } while (time - start < 200000);
    atomicAdd(&children, 1);
}

__global__ void parent()
{
    for (int i = 0; i < 5; i++) {
        child<<<1, 1>>>();
    }
}

int main()
{
    for (int i = 0; i < 20; i++) {
        parent<<<1, 1>>>();
    }
    int count = 0;
    cudaError_t status = cudaMemcpyFromSymbol(&count, children, sizeof count);
    printf("%d ran\n", count);
    return status;
}
