/* CUPTI's life in the process.
 *
 *   off -> on        a window's first GPU work, on that thread
 *       -> draining  the writer, once no window has work left to submit
 *       -> spent     the writer, once that work has finished or its deadline has passed
 *       -> off       finalized as a call returns, outside stream capture
 *
 * It traces until it is off; the reader leaves out what no window admitted.
 * A new window takes it from draining or spent straight back to on. */
#pragma once

#include "base/sys.h"

/* How many times it has been attached. */
extern _Atomic uint32_t tracer_attachment;

/* On the program's threads, before and after a call. */
void tracer_ensure(uint32_t window);
bool tracer_is_on(void);
bool tracer_is_off(void);
/* Whether the work of a window's call that has just returned will have its GPU time. */
bool tracer_is_timing(void);
void tracer_release_if_spent(void);
/* When a graph has been instantiated. */
void tracer_note_graph(void);
/* Drains, and gives CUPTI up for good, before the caller uses it for another profiler. */
void tracer_step_aside(void);

/* The writer's, before and after it reads the queues. tracer_settle returns true if CUPTI holds
 * nothing more of any window. */
void tracer_flush(bool exiting);
bool tracer_settle(void);
bool tracer_is_draining(void);
/* How long the end of the process may wait for the GPU. */
uint64_t tracer_exit_wait(void);
