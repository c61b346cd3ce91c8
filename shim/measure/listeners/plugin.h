/* The user's own library: CUSHIM_PLUGIN. Any thread, once plugin_load has returned. */
#pragma once

#include "base/proxy.h"
#include "base/sys.h"

/* Call this as the recording begins. If the plugin does not load, it warns. */
void plugin_load(void);
bool plugin_is_loaded(void);
/* Whether this return address lies in the plugin. */
static inline bool plugin_contains(const void *address)
{
    extern struct extent plugin_code;
    return extent_contains(&plugin_code, address);
}

/* The caller holds the program, and has set `ours` for its thread. */
void plugin_tell(bool opened, uint32_t window, void *context, bool gpu_is_idle);

enum plugin_hook { HOOK_BEFORE, HOOK_AFTER };
void plugin_hook(const struct cushim_call *call, enum plugin_hook hook, int status);
