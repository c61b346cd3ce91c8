/* Does what its arguments say, on the fake driver or a real one, so that a test knows its launches.
 * Each argument is one action of `actions` below, with its words parted by spaces. At the end it
 * prints how many kernels the GPU ran. */
#include <dlfcn.h>
#include <limits.h>
#include <nvtx3/nvToolsExt.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "program.h"

CUresult cuProfilerStart(void);
CUresult cuProfilerStop(void);

/* Spins for its first argument, or traps, and then counts itself in its second. */
static const char PTX[] = ".version 7.0\n.target sm_70\n.address_size 64\n"
                          ".visible .entry %s(.param .u64 time, .param .u64 count) {\n"
                          "  .reg .u64 t, c, from, at; .reg .pred p;\n"
                          "  ld.param.u64 t, [time]; ld.param.u64 c, [count];\n"
                          "  setp.eq.u64 p, t, 0xfffffffffffffffe; @p trap;\n"
                          "  mov.u64 from, %%globaltimer;\n"
                          "spin: mov.u64 at, %%globaltimer; sub.u64 at, at, from;\n"
                          "  setp.lt.u64 p, at, t; @p bra spin;\n"
                          "  red.add.u64 [c], 1; ret;\n}\n";

static char **next; /* the actions still to come */
static char *self;
static void *opened;
static const char *word[4];
static CUcontext context;
static CUstream stream;
static CUstream others[200];
static CUdeviceptr count;
static CUgraphExec graph;
static nvtxRangeId_t started;
static pthread_t racers[64];
static int racer_count;
static _Atomic long races_left;
static _Atomic long raced;
static _Atomic int signals;

static long number(int position, long otherwise)
{
    return word[position] ? atol(word[position]) : otherwise;
}

static void init(void)
{
    CHECK(cuInit(0));
}

static void device(void)
{
    context = use_device((int)number(1, 0));
    stream = new_stream();
    CHECK(cuMemAllocHost((void **)&count, 64));
    *(long *)count = 0;
}

static void ready(void)
{
    if (!context) {
        const char *first = word[1];
        word[1] = NULL;
        device();
        word[1] = first;
    }
}

static CUfunction function_named(const char *name)
{
    static struct {
        char name[512];
        CUcontext context;
        CUfunction function;
    } known[64], *end = known;
    ready();
    __typeof__(end) at = known;
    while (at < end && (strcmp(at->name, name) != 0 || at->context != context)) {
        at++;
    }
    if (at == end) {
        char text[sizeof PTX + sizeof at->name];
        CUmodule module;
        snprintf(text, sizeof text, PTX, name);
        CHECK(cuModuleLoadData(&module, text));
        CHECK(cuModuleGetFunction(&at->function, module, name));
        snprintf(at->name, sizeof at->name, "%s", name);
        end++->context = context;
    }
    return at->function;
}

static CUresult try_submit(CUfunction function, CUstream on, uint64_t duration)
{
    void *arguments[] = {&duration, &count};
    return cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, on, arguments, NULL);
}

static void submit(CUfunction function, CUstream on, uint64_t duration)
{
    CHECK(try_submit(function, on, duration));
}

static void load(void)
{
    function_named(word[1]);
}

/* launch NAME [TIMES [MICROSECONDS]] */
static void launch_kernels(void)
{
    CUfunction function = function_named(word[1]);
    for (long left = number(2, 1); left; left--) {
        submit(function, stream, (uint64_t)number(3, 1) * US);
    }
}

/* trickle NAME TIMES: the GPU waits for each, as in a program that is bound by its launches */
static void trickle(void)
{
    CUfunction function = function_named(word[1]);
    for (long left = number(2, 1); left; left--) {
        struct timespec began, time;
        clock_gettime(CLOCK_MONOTONIC, &began);
        submit(function, stream, 0);
        do {
            clock_gettime(CLOCK_MONOTONIC, &time);
        } while (time.tv_sec == began.tv_sec && time.tv_nsec - began.tv_nsec < 10000);
    }
}

/* trap [NAME] */
static void trap(void)
{
    CUfunction function = function_named(word[1] ? word[1] : "faulty");
    submit(function, stream, FAKE_FAULT);
}

static void hear(void)
{
    printf("heard %d\n", cuCtxSynchronize());
}

static void fault(void)
{
    trap();
    exit(cuCtxSynchronize() ? 70 : 0);
}

/* loop STEPS [MICROSECONDS of its shortest kernel [NAME of its last]] */
static void loop(void)
{
    const char *names[] = {"embed", "forward", "loss", "backward", word[3] ? word[3] : "adam"};
    static const uint64_t lengths[] = {1, 2, 1, 5, 1};
    for (long left = number(1, 1); left; left--) {
        for (size_t i = 0; i < 5; i++) {
            CUfunction function = function_named(names[i]);
            submit(function, stream, lengths[i] * (uint64_t)number(2, 1000) * US);
        }
        CHECK(cuStreamSynchronize(stream));
    }
}

/* follow N: the stream waits for the Nth of the others */
static void follow(void)
{
    CUevent event;
    CHECK(cuEventCreate(&event, CU_EVENT_DISABLE_TIMING));
    CHECK(cuEventRecord(event, others[number(1, 0)]));
    CHECK(cuStreamWaitEvent(stream, event, 0));
}

static void synchronize(void)
{
    ready();
    CHECK(cuStreamSynchronize(stream));
}

/* stream N: later work goes to the Nth of some other streams */
static void switch_stream(void)
{
    ready();
    CUstream *chosen = &others[number(1, 0)];
    stream = *chosen = *chosen ? *chosen : new_stream();
}

static void drop_stream(void)
{
    CHECK(cuStreamDestroy(others[number(1, 0)]));
    others[number(1, 0)] = NULL;
}

/* On the fake driver only, which keeps its modules and its memory. */
static void reset(void)
{
    CHECK(cuDevicePrimaryCtxReset(0));
    memset(others, 0, sizeof others);
    stream = new_stream();
}

static void print_events(void)
{
    printf("%d events, %d records\n", counter(FAKE_EVENTS), counter(FAKE_EVENT_RECORDS));
}

static void synchronize_all(void)
{
    ready();
    CHECK(cuCtxSynchronize());
}

static void allocate(void)
{
    CUdeviceptr memory;
    ready();
    CHECK(cuMemAlloc(&memory, 4096));
}

static void copy(void)
{
    static char host[4096];
    CUdeviceptr memory;
    ready();
    CHECK(cuMemAlloc(&memory, sizeof host));
    CHECK(cuMemcpyHtoD(memory, host, sizeof host));
}

static void capture(void)
{
    ready();
    CHECK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
}

static void instantiate(void)
{
    CUgraph made;
    CHECK(cuStreamEndCapture(stream, &made));
    CHECK(cuGraphInstantiate(&graph, made, 0));
}

/* replay TIMES [MICROSECONDS between] */
static void replay(void)
{
    for (long left = number(1, 1); left; left--) {
        CHECK(cuGraphLaunch(graph, stream));
        pause_for((uint64_t)number(2, 0) * US);
    }
}

/* While the program exits, a real driver refuses the calls of threads that still run. */
static CUresult unless_exiting(CUresult status)
{
    while (status == CUDA_ERROR_DEINITIALIZED) {
        pause();
    }
    return status;
}

static void *run_racer(void *function)
{
    CHECK(cuCtxSetCurrent(context));
    CUstream own = new_stream();
    for (long done = 1; races_left-- > 0; done++) {
        CHECK(unless_exiting(try_submit(function, own, US)));
        raced++;
        if (done % 64 == 0) {
            CHECK(unless_exiting(cuStreamSynchronize(own)));
        }
    }
    return NULL;
}

/* race THREADS [LAUNCHES in all; without, until `join`] */
static void race(void)
{
    CUfunction function = function_named("racer");
    races_left = number(2, INT64_MAX);
    for (racer_count = 0; racer_count < number(1, 1); racer_count++) {
        pthread_create(&racers[racer_count], NULL, run_racer, function);
    }
}

static void join(void)
{
    if (races_left > INT32_MAX) {
        races_left = 0;
    }
    while (racer_count) {
        pthread_join(racers[--racer_count], NULL);
    }
    printf("raced %ld\n", raced);
}

static nvtxEventAttributes_t *described(nvtxEventAttributes_t *event)
{
    *event = (nvtxEventAttributes_t){.version = NVTX_VERSION, .size = sizeof *event};
    event->messageType = NVTX_MESSAGE_TYPE_REGISTERED;
    event->message.registered = nvtxDomainRegisterStringA(nvtxDomainCreateA(word[2]), word[1]);
    return event;
}

/* push NAME [DOMAIN]. In a domain, the name is a registered string. */
static void push(void)
{
    nvtxEventAttributes_t event;
    if (word[2]) {
        nvtxDomainRangePushEx(nvtxDomainCreateA(word[2]), described(&event));
    } else {
        nvtxRangePushA(word[1]);
    }
}

static void pop(void)
{
    if (word[1]) {
        nvtxDomainRangePop(nvtxDomainCreateA(word[1]));
    } else {
        nvtxRangePop();
    }
}

static void print_domain(void)
{
    printf("%s domain\n", nvtxDomainCreateA(word[1]) ? "a" : "no");
}

static void begin(void)
{
    started = nvtxRangeStartA(word[1]);
}

static void end(void)
{
    nvtxRangeEnd(started);
}

static void start_profiler(void)
{
    ready();
    CHECK(cuProfilerStart());
}

static void stop_profiler(void)
{
    CHECK(cuProfilerStop());
}

static void profiler_counts(void)
{
    printf("%d starts, %d stops\n", counter(FAKE_PROFILER_STARTS), counter(FAKE_PROFILER_STOPS));
}

static void ignore_callback(void)
{
}

/* As another profiler begins. */
static void subscribe(void)
{
    void *cupti = dlopen("libcupti.so.13", RTLD_NOW);
    int (*function)(void **, void (*)(void), void *) = dlsym(cupti, "cuptiSubscribe");
    void *subscriber;
    printf("subscribe gave %d\n", function(&subscriber, ignore_callback, NULL));
}

static void open_library(void)
{
    opened = dlopen(word[1], RTLD_NOW);
    if (!opened) {
        exit(98);
    }
}

/* call FUNCTION, of the library that was opened last */
static void call(void)
{
    ((void (*)(void))dlsym(opened, word[1]))();
}

static void sleep_for(void)
{
    pause_for((uint64_t)number(1, 0) * MS);
}

/* Says so, and waits for a line. */
static void wait_for_line(void)
{
    static int waits;
    printf("waiting %d\n", ++waits);
    char letter = 0;
    while (letter != '\n' && read(STDIN_FILENO, &letter, 1) != 0) {
    }
}

static void count_signal(int unused)
{
    (void)unused;
    signals++;
}

static void handle(void)
{
    signal((int)number(1, 0), count_signal);
}

static void restore_default(void)
{
    printf("was default: %d\n", signal((int)number(1, 0), SIG_DFL) == SIG_DFL);
}

static void print_signals(void)
{
    printf("%d signals\n", signals);
}

static void print_handled(void)
{
    struct sigaction action;
    for (int each = 1; each < 32; each++) {
        if (sigaction(each, NULL, &action) == 0 && action.sa_handler != SIG_DFL &&
            action.sa_handler != SIG_IGN) {
            printf("handles %d\n", each);
        }
    }
}

static void close_descriptors(void)
{
    for (int descriptor = 3; descriptor < 1024; descriptor++) {
        close(descriptor);
    }
}

/* Puts a file of ours on every descriptor. */
static void take_descriptors(void)
{
    int file = fileno(fopen(word[1], "w"));
    for (int descriptor = 3; descriptor < 900; descriptor++) {
        dup2(file, descriptor);
    }
}

static void replace_stderr(void)
{
    close(STDERR_FILENO);
    fopen(word[1], "w");
}

static void print_count(void)
{
    int on_fake = 0;
    CHECK(cuCtxSynchronize());
    bool fake = cuDeviceGetAttribute(&on_fake, (CUdevice_attribute)FAKE_KERNELS, 0) == 0;
    printf("%ld kernels ran\n", fake ? on_fake : *(long *)count);
}

static void launch_late(void)
{
    submit(function_named("late"), stream, US);
    print_count();
}

/* As a static destructor does, launches once main has returned. */
static void at_exit(void)
{
    atexit(launch_late);
}

static void end_with_exit(void)
{
    exit((int)number(1, 0));
}

static void end_at_once(void)
{
    _exit((int)number(1, 0));
}

static void end_thread(void)
{
    pthread_exit(NULL);
}

static void raise_signal(void)
{
    raise((int)number(1, 0));
}

/* The child does what follows, up to its `exit` or `_exit`; the parent goes on from there. */
static void fork_child(void)
{
    pid_t child = fork();
    if (child) {
        int status;
        waitpid(child, &status, 0);
        printf("child gave %d\n", status);
        while (!strstr(*next++, "exit")) {
        }
    }
}

static void execute(void)
{
    next[-1] = self;
    execv(self, next - 1);
}

static void *run_actions(void *unused);

/* The rest is done on a thread with the smallest stack that there is. */
static void on_small_stack(void)
{
    pthread_t thread;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, PTHREAD_STACK_MIN);
    CHECK(pthread_create(&thread, &attributes, run_actions, NULL));
    pthread_join(thread, NULL);
    CHECK(cuCtxSetCurrent(context));
}

static const struct {
    const char *name;
    void (*run)(void);
} actions[] = {
    {"init", init},
    {"device", device},
    {"load", load},
    {"launch", launch_kernels},
    {"trickle", trickle},
    {"loop", loop},
    {"follow", follow},
    {"trap", trap},
    {"hear", hear},
    {"fault", fault},
    {"sync", synchronize},
    {"sync-all", synchronize_all},
    {"allocate", allocate},
    {"copy", copy},
    {"capture", capture},
    {"instantiate", instantiate},
    {"replay", replay},
    {"race", race},
    {"join", join},
    {"push", push},
    {"pop", pop},
    {"domain", print_domain},
    {"begin", begin},
    {"end", end},
    {"start-profiler", start_profiler},
    {"stop-profiler", stop_profiler},
    {"profiler-counts", profiler_counts},
    {"subscribe", subscribe},
    {"open", open_library},
    {"call", call},
    {"stream", switch_stream},
    {"drop-stream", drop_stream},
    {"reset", reset},
    {"events", print_events},
    {"small-stack", on_small_stack},
    {"default", restore_default},
    {"sleep", sleep_for},
    {"wait", wait_for_line},
    {"handle", handle},
    {"signals", print_signals},
    {"handled", print_handled},
    {"close-descriptors", close_descriptors},
    {"take-descriptors", take_descriptors},
    {"replace-stderr", replace_stderr},
    {"at-exit", at_exit},
    {"exit", end_with_exit},
    {"_exit", end_at_once},
    {"end-thread", end_thread},
    {"raise", raise_signal},
    {"abort", abort},
    {"fork", fork_child},
    {"exec", execute},
};

static void *run_actions(void *unused)
{
    if (context) {
        CHECK(cuCtxSetCurrent(context));
    }
    while (*next) {
        char *rest = *next++;
        for (size_t i = 0; i < 4; i++) {
            word[i] = strsep(&rest, " ");
        }
        size_t i = 0;
        while (strcmp(actions[i].name, word[0]) != 0) {
            if (++i == sizeof actions / sizeof *actions) {
                fprintf(stderr, "there is no action '%s'\n", word[0]);
                exit(97);
            }
        }
        actions[i].run();
    }
    return unused;
}

int main(int argument_count, char **arguments)
{
    (void)argument_count;
    setvbuf(stdout, NULL, _IONBF, 0);
    self = arguments[0];
    next = arguments + 1;
    run_actions(NULL);
    if (context) {
        print_count();
    }
    return 0;
}
