/* The triggers steady, step:N and slow-step:. Any thread, but not under the windows' lock. */
#pragma once

#include "base/proxy.h"
#include "state/process.h"

/* While this is false, nothing here may be called. It never becomes true again. */
static inline bool steps_are_followed(void)
{
    return process_full_path >> FOR_STEPS & 1;
}

/* Fires what this launch is due to, and returns its window, which it learns from `admit`. */
uint32_t steps_launch(struct cushim_call *call, uint32_t (*admit)(struct cushim_call *call));
/* Notes a copy or a wait. */
void steps_note(const struct cushim_entry *entry);
