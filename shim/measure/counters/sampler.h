/* The proxy's side of `--measure counters`: a sampler for each GPU that the program uses, and its
 * samples on their way into the recording. No thread of the program ever waits for one. */
#pragma once

#include "base/sys.h"

/* On the thread that made the context. */
void sampler_note_context(void *context);

/* The writer's. Samples from a window's opening until its work has `drained`, and writes what has
 * come. `edges` is window_edges as it was when that was judged. Returns true if no more is due. */
bool sampler_tend(uint32_t edges, bool drained);
/* The writer's, after the last window; and in a forked child. */
void sampler_close(void);
