/* Records where a process stands once its collectives have stopped, so that the reader can tell who
 * waits for whom. "Collectives" in docs/format.md has the events. The control thread only. */
#pragma once

void lull_tick(void);
