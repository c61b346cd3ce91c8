/* Tells a plugin, and a profiler that runs the program, when windows open and close.
 *
 * Both need a context, so they hear of an opening at the window's first call that has one. They
 * hear of its end once its last call has returned. Nobody is told during stream capture. */
#pragma once

#include "base/proxy.h"

/* Just before and after GPU work is admitted. The second takes the result of the first, and waits
 * for the work that came before the latest edge. The thread's `ticket` is cleared as the call ends.
 */
uint32_t edges_queue(struct thread *thread);
void edges_take_ticket(const struct cushim_call *call, uint32_t edges);
/* Before a driver call, once its window is known. Returns whether they know that window as open. */
bool edges_before(const struct cushim_call *call);
/* After a driver call. */
void edges_after(void);
