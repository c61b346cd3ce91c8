/* The driver, the one GPU that this process sees, and a CUPTI that can sample it. */
#pragma once

#include <limits.h>

#include "measure/counters/protocol.h"
#include "programs/sampler/failure.h"
#include "programs/sampler/pm.h"

struct gpu {
    int driver_version;
    bool is_mig;
    char uuid[UUID_BYTES];
};
extern struct gpu gpu;

struct pm {
    char path[PATH_MAX];
    uint32_t version;
    int (*GetVersion)(uint32_t *version);
    int (*GetResultString)(int result, const char **text);
    int (*GetTimestamp)(uint64_t *time);
#define DECLARE(name) int (*(name))(struct name * parameters);
    EACH_PM_FUNCTION(DECLARE)
#undef DECLARE
};
extern struct pm pm;

/* Declares `variable` as a function's parameters, and calls the function on them. */
#define PREPARE(name, variable, ...) struct name variable = {.size = name##_size, __VA_ARGS__}
/* Whether a result of CUPTI's is a success. */
bool succeeded(int result, const char *function);
#define CALL(name, variable) succeeded(pm.name(&(variable)), #name)

/* `name` is a UUID, or a number among the visible GPUs. `driver` may be NULL. */
bool open_gpu(const char *name, const char *driver);

/* Each may be NULL. */
struct cupti_places {
    const char *chosen;   /* CUSHIM_CUPTI */
    const char *programs; /* what the measured program uses */
    const char *folders;  /* CUSHIM_CUPTI_FOLDERS */
};
bool load_cupti(struct cupti_places places);
