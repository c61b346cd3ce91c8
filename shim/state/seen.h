/* The names that triggers were tried on, kept to explain a trigger that never fires. Any thread. */
#pragma once

enum seen_kind { SEEN_KERNEL, SEEN_RANGE, SEEN_KINDS };

void seen_add(enum seen_kind kind, const char *name);
/* Queues an event for each. */
void seen_report(enum seen_kind kind);
void seen_after_fork(void);
