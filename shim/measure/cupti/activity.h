/* The buffers that CUPTI fills, and reading them into the recording. */
#pragma once

#include "measure/cupti/cupti.h"

/* For CUPTI to call, on any thread. They take no lock. */
cupti_request activity_lend;
cupti_return activity_take_back;

/* Relates CUPTI's clock to ours. Under the tracer's lock. Returns CUPTI's result. */
int activity_set_clock(void);

/* As CUPTI is released, under the tracer's lock: no buffer lent so far will be read any more. */
void activity_discard(void);

/* Only the writer calls the rest. It holds the tracer's lock for all but the first. */
void activity_expect_kernel(uint32_t correlation);
/* While `tracing`, every kernel is one that a window expects. Afterwards, later ones are not. */
void activity_read(bool tracing);
/* Whether work that was submitted before the drain is still to come. */
bool activity_is_pending(uint64_t drain_began);
void activity_end_drain(void);
