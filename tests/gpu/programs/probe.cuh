// Does nothing if its two modes add up to 0, faults with 1, and spins for six seconds with 2.
// A mode in memory holds for one launch.
extern "C" __global__ void probe(int *mode, int given)
{
    unsigned long long from, at;
    int what = given + *mode;
    if (what == 1) {
        mode[1ll << 38] = 1;
    }
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(from));
    do {
        asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(at));
    } while (what == 2 && at - from < 6000000000ull);
    *mode = 0;
}
