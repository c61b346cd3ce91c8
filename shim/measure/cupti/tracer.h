/* CUPTI's life in the process.
 *
 *   off -> on        before a window's GPU work, on that thread, once the GPU is idle
 *       -> draining  the writer, once no window has work left to submit
 *       -> spent     the writer, once that work has finished or its deadline has passed
 *       -> off       finalized by a thread of the program, at an idle moment outside capture
 *
 * It traces until it is off; the reader leaves out what no window admitted.
 * A new window takes it from draining or spent straight back to on. */
#pragma once

#include "base/sys.h"

/* The program's threads call these, before and after a call to the driver. */
void tracer_ensure(uint32_t window);
bool tracer_is_on(void);
/* Whether the work of a window's call that has just returned will have its GPU time. */
bool tracer_is_timing(void);
/* Call this before the program submits GPU work, and after it has waited for some. */
void tracer_release_if_spent(bool before_work);
/* Call this before the driver's cuGetExportTable, with the address that it will return to. */
void tracer_note_export_table(const void *caller);
/* Call this when a graph has been instantiated. */
void tracer_note_graph(void);

/* Any thread may ask these. */
bool tracer_is_draining(void);
/* How long the end of the process may wait for the GPU. */
uint64_t tracer_exit_wait(void);
