/* Shared by the fake CUPTI's files. One recursive lock guards all of it. */
#pragma once

#include <cupti_activity.h>
#include <cupti_callbacks.h>
#include <cupti_driver_cbid.h>
#include <cupti_version.h>
#include <pthread.h>
#include <stdlib.h>

#include "tool.h"

/* Logs the call, and fails or hangs it if a variable says so. */
CUptiResult interfere(const char *function);
void unlock(const int *unused);

#define INTERFERE                                                                                  \
    CUptiResult injected = interfere(__func__);                                                    \
    if (injected) {                                                                                \
        return injected;                                                                           \
    }
#define LOCK __attribute__((cleanup(unlock))) int locked = pthread_mutex_lock(&cupti_lock)

extern pthread_mutex_t cupti_lock;
extern const struct tool_table *gpu; /* NULL until the first attach */

/* Both without the lock. */
CUptiResult attach(void);
void records_deliver(bool only_full, bool forced);

void records_add(const struct work *work);
void records_forget(void);

/* From the generated file: by callback id, and NULL where there is none. */
extern const char *const callback_names[CUPTI_DRIVER_TRACE_CBID_SIZE];
