// Small programs, each of which could mislead a profiler in its own way. The argument chooses one.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <vector>

#define CHECK(call)                                                                                \
    do {                                                                                           \
        if (int status = (call)) {                                                                 \
            fprintf(stderr, "line %d: %s gave %d\n", __LINE__, #call, status);                     \
            exit(1);                                                                               \
        }                                                                                          \
    } while (0)

static double now_us()
{
    auto time = std::chrono::steady_clock::now().time_since_epoch();
    return std::chrono::duration<double, std::micro>(time).count();
}

static cudaStream_t new_stream()
{
    cudaStream_t stream;
    CHECK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    return stream;
}

static int *new_counter()
{
    int *counter;
    CHECK(cudaMalloc(&counter, sizeof *counter));
    CHECK(cudaMemset(counter, 0, sizeof *counter));
    CHECK(cudaDeviceSynchronize());
    return counter;
}

static void print_counter(const int *counter)
{
    int count;
    CHECK(cudaMemcpy(&count, counter, sizeof count, cudaMemcpyDeviceToHost));
    printf("%d ran\n", count);
}

__device__ static unsigned long long gpu_ns()
{
    unsigned long long time;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
    return time;
}

__device__ static void burn(unsigned long long ns)
{
    for (auto start = gpu_ns(); gpu_ns() - start < ns;) {
    }
}

__device__ static void spin(long cycles)
{
    for (long start = clock64(); clock64() - start < cycles;) {
    }
}

__global__ void node(long cycles)
{
    spin(cycles);
}

template <class Launches> static cudaGraphExec_t capture(cudaStream_t stream, Launches launches)
{
    cudaGraph_t captured;
    cudaGraphExec_t graph;
    CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    for (int i = 0; i < 300; i++) {
        launches(i);
    }
    CHECK(cudaStreamEndCapture(stream, &captured));
    CHECK(cudaGraphInstantiate(&graph, captured, 0));
    return graph;
}

// A token is one launch of a graph and a wait. It prints their median time.
static void decode(cudaGraphExec_t token, cudaStream_t stream, int tokens)
{
    std::vector<double> times;
    for (int i = 0; i < tokens; i++) {
        double start = now_us();
        CHECK(cudaGraphLaunch(token, stream));
        CHECK(cudaStreamSynchronize(stream));
        times.push_back(now_us() - start);
    }
    std::sort(times.begin(), times.end());
    printf("%.1f ", times[tokens / 2]);
}

static void graph()
{
    cudaStream_t stream = new_stream();
    auto token = capture(stream, [&](int) { node<<<32, 128, 0, stream>>>(4000); });
    decode(token, stream, 400);
    decode(token, stream, 400);
    printf("us\n");
}

template <long cycles> __global__ void layer()
{
    spin(cycles);
}

// A graph of three kinds of kernel, and then each kind's hundred launches as a graph of their own.
static void layers()
{
    cudaStream_t stream = new_stream();
    void (*const kinds[])() = {layer<40000>, layer<12000>, layer<4000>};
    auto token = capture(stream, [&](int i) { kinds[i % 3]<<<32, 128, 0, stream>>>(); });
    decode(token, stream, 400);
    decode(token, stream, 400);
    for (int kind = 0; kind < 3; kind++) {
        auto alone = capture(stream, [&](int i) {
            if (i % 3 == kind) {
                kinds[kind]<<<32, 128, 0, stream>>>();
            }
        });
        decode(alone, stream, 100);
    }
    printf("us\n");
}

__global__ void heavy()
{
#if __CUDA_ARCH__ >= 900
    cudaTriggerProgrammaticLaunchCompletion();
#endif
    burn(500000);
}

__global__ void light()
{
#if __CUDA_ARCH__ >= 900
    cudaGridDependencySynchronize();
#endif
    burn(10000);
}

// A kernel of 10 us starts early, and waits for one of 500 us.
static void pdl()
{
    cudaLaunchAttribute early = {};
    early.id = cudaLaunchAttributeProgrammaticStreamSerialization;
    early.val.programmaticStreamSerializationAllowed = 1;
    cudaLaunchConfig_t config = {dim3(1), dim3(1), 0, new_stream(), &early, 1};
    for (int i = 0; i < 200; i++) {
        heavy<<<1, 1, 0, config.stream>>>();
        CHECK(cudaLaunchKernelEx(&config, light));
    }
    CHECK(cudaStreamSynchronize(config.stream));
}

__global__ void spin()
{
    burn(500000);
}

// The pool gives its 4 GiB back at each wait, and must get them again.
static void pool()
{
    cudaStream_t stream = new_stream();
    for (int i = 0; i < 40; i++) {
        void *memory;
        CHECK(cudaMallocAsync(&memory, 4ull << 30, stream));
        spin<<<1, 1, 0, stream>>>();
        spin<<<2, 1, 0, stream>>>();
        CHECK(cudaFreeAsync(memory, stream));
        CHECK(cudaStreamSynchronize(stream));
    }
}

__global__ void faulting(int *values)
{
    values[blockIdx.x * 256 + threadIdx.x]++;
}

__global__ void settled(int *values)
{
    values[blockIdx.x * 256 + threadIdx.x]++;
}

// 64 MiB move to the host and back in every step.
static void managed()
{
    const int count = 16 << 20;
    int *values;
    CHECK(cudaMallocManaged(&values, count * sizeof *values));
    memset(values, 0, count * sizeof *values);
    for (int step = 0; step < 12; step++) {
        faulting<<<count / 256, 256>>>(values);
        settled<<<count / 256, 256>>>(values);
        CHECK(cudaDeviceSynchronize());
        for (int i = 0; i < count; i += 1024) {
            values[i]++;
        }
    }
}

__global__ void body(cudaGraphConditionalHandle condition, int *counter)
{
    burn(100000);
    cudaGraphSetConditional(condition, ++*counter % 10 != 0);
}

// Each of 20 launches turns a while node ten times.
static void turns()
{
    cudaStream_t stream = new_stream();
    int *counter = new_counter();
    cudaGraph_t outer;
    cudaGraphConditionalHandle condition;
    CHECK(cudaGraphCreate(&outer, 0));
    CHECK(cudaGraphConditionalHandleCreate(&condition, outer, 1, cudaGraphCondAssignDefault));
    cudaGraphNodeParams loop = {cudaGraphNodeTypeConditional};
    loop.conditional.handle = condition;
    loop.conditional.type = cudaGraphCondTypeWhile;
    loop.conditional.size = 1;
    cudaGraphNode_t added;
#if CUDART_VERSION >= 13000
    CHECK(cudaGraphAddNode(&added, outer, nullptr, nullptr, 0, &loop));
#else
    CHECK(cudaGraphAddNode(&added, outer, nullptr, 0, &loop));
#endif
    CHECK(cudaStreamBeginCaptureToGraph(stream, loop.conditional.phGraph_out[0], nullptr, nullptr,
                                        0, cudaStreamCaptureModeRelaxed));
    body<<<1, 1, 0, stream>>>(condition, counter);
    CHECK(cudaStreamEndCapture(stream, nullptr));
    cudaGraphExec_t made;
    CHECK(cudaGraphInstantiate(&made, outer, 0));
    for (int i = 0; i < 20; i++) {
        CHECK(cudaGraphLaunch(made, stream));
        CHECK(cudaStreamSynchronize(stream));
    }
    print_counter(counter);
}

int main(int, char **words)
{
    const struct {
        const char *name;
        void (*run)();
    } cases[] = {
        {"graph", graph}, {"layers", layers},   {"pdl", pdl},
        {"pool", pool},   {"managed", managed}, {"while", turns},
    };
    for (auto each : cases) {
        if (words[1] && !strcmp(words[1], each.name)) {
            each.run();
            return 0;
        }
    }
    return 2;
}
