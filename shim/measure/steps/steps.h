/* The triggers steady, step:N and slow-step:. Any thread, but not under the windows' lock. */
#pragma once

#include "base/proxy.h"
#include "base/sys.h"

/* While this is false, nothing here may be called. It never becomes true again. */
extern _Atomic bool steps_watching;

/* Before the triggers are armed. */
void steps_prepare(void);
/* Fires what this launch is due to, and returns its window, which it learns from `admit`. */
uint32_t steps_launch(struct cushim_call *call, uint32_t (*admit)(struct cushim_call *call));
/* For a copy or a wait. */
void steps_note(const struct cushim_entry *entry);
/* Writes what was seen, for a trigger that never fired. It may be called in any case. */
void steps_explain(void);
