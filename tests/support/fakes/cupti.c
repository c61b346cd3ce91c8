/* The fake CUPTI: attaching, the subscriber and its callbacks, and failing on request. */
#include <dlfcn.h>
#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

#include "cupti_fake.h"

#define WORKER_PERIOD_US 20000

pthread_mutex_t cupti_lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
const struct tool_table *gpu;

static bool attached;
static uint32_t last_correlation;
static struct CUpti_Subscriber_st {
    bool taken;
    CUpti_CallbackFunc callback;
    void *user;
    bool enabled[CUPTI_DRIVER_TRACE_CBID_SIZE];
} subscriber;

void unlock(const int *unused)
{
    pthread_mutex_unlock(&cupti_lock);
}

static bool is_chosen(const char *variable, const char *function, _Atomic int *calls)
{
    const char *choice = getenv(variable);
    size_t length = strlen(function);
    if (!choice || strncmp(choice, function, length) != 0) {
        return false;
    }
    return !choice[length] || (choice[length] == ':' && ++*calls == atoi(choice + length + 1));
}

CUptiResult interfere(const char *function)
{
    static _Atomic int failing, hanging;
    const char *log = getenv("FAKE_CUPTI_LOG");
    FILE *file = log ? fopen(log, "ae") : NULL;
    if (file) {
        fprintf(file, "%d %s\n", getpid(), function);
        fclose(file);
    }
    for (bool hangs = is_chosen("FAKE_CUPTI_HANG", function, &hanging); hangs;) {
        sleep(1);
    }
    const char *error = getenv("FAKE_CUPTI_ERROR");
    return !is_chosen("FAKE_CUPTI_FAIL", function, &failing) ? CUPTI_SUCCESS
           : error                                           ? (CUptiResult)atoi(error)
                                                             : CUPTI_ERROR_UNKNOWN;
}

/* By name, so that it goes through the proxy if there is one. */
static void *driver_function(const char *name)
{
    void *library = dlopen("libcuda.so.1", RTLD_LAZY);
    return library ? dlsym(library, name) : NULL;
}

static __typeof__(cuDeviceGetCount) *_Atomic count_devices;
static __typeof__(cuCtxGetCurrent) *_Atomic get_context;
static __thread bool calling_driver;

static void call_driver(void)
{
    int count;
    calling_driver = true;
    count_devices(&count);
    calling_driver = false;
}

static void *work_in_background(void *unused)
{
    for (;; usleep(WORKER_PERIOD_US)) {
        pthread_mutex_lock(&cupti_lock);
        bool active = attached;
        pthread_mutex_unlock(&cupti_lock);
        if (active) {
            call_driver();
            records_deliver(true, false);
        }
    }
    return unused;
}

static void start_worker(void)
{
    sigset_t all, before;
    pthread_t thread;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    if (pthread_create(&thread, NULL, work_in_background, NULL) == 0) {
        pthread_detach(thread);
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

/* The search is slow under a sanitizer, so each thread remembers what it has found. */
static uint32_t callback_id(const char *name)
{
    static __thread struct {
        const char *name;
        uint32_t id;
    } found[61];
    __typeof__(&found[0]) last = &found[(uintptr_t)name % 61];
    if (name != last->name) {
        uint32_t id = CUPTI_DRIVER_TRACE_CBID_SIZE - 1;
        while (id && !(callback_names[id] && !strcmp(callback_names[id], name))) {
            id--;
        }
        last->name = name;
        last->id = id;
    }
    return last->id;
}

static void call_back(const char *name, uint32_t correlation, CUpti_ApiCallbackSite site)
{
    static __thread uint64_t user_data;
    uint32_t id = callback_id(name);
    pthread_mutex_lock(&cupti_lock);
    CUpti_CallbackFunc callback = subscriber.enabled[id] ? subscriber.callback : NULL;
    void *user = subscriber.user;
    pthread_mutex_unlock(&cupti_lock);
    CUpti_CallbackData data = {
        .callbackSite = site,
        .functionName = name,
        .correlationData = &user_data,
        .correlationId = correlation,
    };
    if (callback) {
        get_context(&data.context);
        callback(user, CUPTI_CB_DOMAIN_DRIVER_API, id, &data);
    }
}

static uint32_t enter(const char *name)
{
    if (calling_driver) {
        return 0;
    }
    pthread_mutex_lock(&cupti_lock);
    uint32_t correlation = attached ? ++last_correlation : 0;
    pthread_mutex_unlock(&cupti_lock);
    if (correlation) {
        call_back(name, correlation, CUPTI_API_ENTER);
    }
    return correlation;
}

static void leave(const char *name, uint32_t correlation)
{
    call_back(name, correlation, CUPTI_API_EXIT);
}

CUptiResult attach(void)
{
    static const struct tool tool = {enter, leave, records_add};
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    {
        LOCK;
        if (attached) {
            return CUPTI_SUCCESS;
        }
    }
    __typeof__(cuGetExportTable) *get_table = driver_function("cuGetExportTable");
    const struct tool_table *table;
    if (!get_table || get_table((const void **)&table, (const CUuuid *)TOOL_TABLE_ID)) {
        return CUPTI_ERROR_NOT_INITIALIZED;
    }
    count_devices = driver_function("cuDeviceGetCount");
    get_context = driver_function("cuCtxGetCurrent");
    call_driver();
    if (table->attach(&tool)) {
        return CUPTI_ERROR_NOT_INITIALIZED;
    }
    pthread_once(&once, start_worker);
    LOCK;
    gpu = table;
    attached = true;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiFinalize(void)
{
    INTERFERE;
    pthread_mutex_lock(&cupti_lock);
    const struct tool_table *table = attached ? gpu : NULL;
    pthread_mutex_unlock(&cupti_lock);
    if (table) {
        call_driver();
        table->attach(NULL);
    }
    LOCK;
    records_forget();
    subscriber = (struct CUpti_Subscriber_st){0};
    last_correlation = 0;
    attached = false;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle *handle, CUpti_CallbackFunc callback, void *user)
{
    INTERFERE;
    CUptiResult result = attach();
    LOCK;
    if (result || subscriber.taken) {
        return result ? result : CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
    }
    subscriber = (struct CUpti_Subscriber_st){.taken = true, .callback = callback, .user = user};
    *handle = &subscriber;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiUnsubscribe(CUpti_SubscriberHandle handle)
{
    INTERFERE;
    LOCK;
    if (handle != &subscriber || !subscriber.taken) {
        return CUPTI_ERROR_INVALID_PARAMETER;
    }
    subscriber = (struct CUpti_Subscriber_st){0};
    return CUPTI_SUCCESS;
}

static bool is_callback(CUpti_CallbackDomain domain, CUpti_CallbackId id)
{
    return domain == CUPTI_CB_DOMAIN_DRIVER_API && id < CUPTI_DRIVER_TRACE_CBID_SIZE &&
           callback_names[id];
}

CUptiResult cuptiEnableCallback(uint32_t enable, CUpti_SubscriberHandle handle,
                                CUpti_CallbackDomain domain, CUpti_CallbackId id)
{
    INTERFERE;
    LOCK;
    if (handle != &subscriber || !subscriber.taken || !is_callback(domain, id)) {
        return CUPTI_ERROR_INVALID_PARAMETER;
    }
    subscriber.enabled[id] = enable;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiGetCallbackName(CUpti_CallbackDomain domain, uint32_t id, const char **name)
{
    INTERFERE;
    if (!is_callback(domain, id)) {
        return CUPTI_ERROR_INVALID_PARAMETER;
    }
    *name = callback_names[id];
    return CUPTI_SUCCESS;
}

CUptiResult cuptiGetVersion(uint32_t *version)
{
    INTERFERE;
    *version = CUPTI_API_VERSION;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiGetTimestamp(uint64_t *time)
{
    INTERFERE;
    *time = read_clock(CLOCK_REALTIME);
    return CUPTI_SUCCESS;
}

CUptiResult cuptiGetResultString(CUptiResult result, const char **text)
{
    INTERFERE;
#define NAME(error)                                                                                \
    case error:                                                                                    \
        *text = #error;                                                                            \
        return CUPTI_SUCCESS
    switch (result) {
        NAME(CUPTI_SUCCESS);
        NAME(CUPTI_ERROR_INVALID_PARAMETER);
        NAME(CUPTI_ERROR_INVALID_DEVICE);
        NAME(CUPTI_ERROR_NOT_INITIALIZED);
        NAME(CUPTI_ERROR_INSUFFICIENT_PRIVILEGES);
        NAME(CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED);
        NAME(CUPTI_ERROR_UNKNOWN);
    default:
        return CUPTI_ERROR_INVALID_PARAMETER;
    }
}
