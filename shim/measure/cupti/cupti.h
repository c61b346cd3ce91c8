/* The little of CUPTI's ABI that we use, and finding the library. No version since 11.8 has moved
 * any of it: records only grow at their ends. tests/test_cupti_abi.py checks that on real headers.
 */
#pragma once

#include "base/sys.h"

#define NO_TIMES "Calls are recorded, but there are no GPU times."
#define SOME_MISSING "Some GPU work may be missing from the recording."

enum { KIND_COPY = 1, KIND_MEMSET = 2, KIND_KERNEL = 10, KIND_PEER_COPY = 22 };
enum { DOMAIN_DRIVER = 1, FLUSH_FORCED = 1, ERROR_OTHER_CLIENT = 39 };
enum { NO_MORE_RECORDS = 12, INCOMPLETE_RECORD = 21 };

struct activity_kernel {
    uint32_t kind;
    uint8_t configuration[2];
    uint16_t registers;
    uint32_t partitioning[2];
    uint64_t start, end, completed;
    uint32_t device, context, stream;
    uint32_t grid[3], block[3];
    uint32_t static_shared, dynamic_shared;
    uint32_t local_memory[2];
    uint32_t correlation;
    int64_t grid_id;
    const char *name;
    uint8_t unread[44];
    uint32_t graph;
};

/* Copies, peer copies and memsets begin alike. */
struct activity_transfer {
    uint32_t kind;
    uint8_t direction, source, destination, flags; /* a memset has its value here */
    uint64_t bytes, start, end;
    uint32_t device, context, stream;
    union {
        struct __attribute__((packed)) {
            uint32_t correlation;
            uint16_t memset_flags, memset_memory;
            uint8_t unread[20];
            uint32_t graph;
        } plain;
        struct __attribute__((packed)) {
            uint32_t ends[4];
            uint32_t correlation;
            uint8_t unread[16];
            uint32_t graph;
        } peer;
    };
};

struct callback_data {
    uint32_t site; /* 0 on entry */
    const void *unread[5];
    uint32_t context_id;
    uint64_t *user_data;
    uint32_t correlation;
};

typedef void cupti_callback(void *user, int domain, uint32_t id, const void *data);
typedef void cupti_request(uint8_t **buffer, size_t *size, size_t *max_records);
typedef void cupti_return(void *context, uint32_t stream, uint8_t *buffer, size_t size,
                          size_t used);

struct cupti {
    void *library;
    const char *path;
    uint32_t version;
    int (*GetVersion)(uint32_t *version);
    int (*GetResultString)(int result, const char **text);
    int (*GetTimestamp)(uint64_t *time);
    int (*Subscribe)(void **subscriber, cupti_callback *callback, void *user);
    int (*Unsubscribe)(void *subscriber);
    int (*GetCallbackName)(int domain, uint32_t id, const char **name);
    int (*EnableCallback)(uint32_t enable, void *subscriber, int domain, uint32_t id);
    int (*ActivityRegisterCallbacks)(cupti_request *request, cupti_return *give_back);
    int (*ActivityRegisterTimestampCallback)(uint64_t (*clock)(void));
    int (*ActivityEnable)(int kind);
    int (*ActivityDisable)(int kind);
    int (*ActivityFlushAll)(uint32_t flags);
    int (*ActivityGetNextRecord)(uint8_t *buffer, size_t used, void **record);
    int (*ActivityGetNumDroppedRecords)(void *context, uint32_t stream, size_t *count);
    int (*Finalize)(void);
};
extern struct cupti cupti;

/* Under the tracer's lock. If it returns false it has warned. */
bool cupti_load(void);
/* Whether this return address lies in CUPTI. Any thread. */
static inline bool cupti_contains(const void *address)
{
    extern struct extent cupti_code;
    return extent_contains(&cupti_code, address);
}
/* Whether a function's result is success. If not, it warns, with the consequence and a cure. */
bool cupti_succeeded(int result, const char *function, const char *consequence);

/* The CUPTI that a process would take on this driver, in PATH_MAX bytes. For `cushim doctor` too.
 */
__attribute__((visibility("default"))) bool cushim_find_cupti(int driver_version, char *path);
