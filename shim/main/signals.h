/* The handler behind signal: triggers. It is installed only for the signals that they name. */
#pragma once

#include <stdint.h>

/* Also puts the handler back in front of one that the program has installed since. One thread at a
 * time: the one that loads the proxy, the one that initialises CUDA, then the control thread. */
void signals_install(void);
/* The signals that came since the last call: bit N - 1 for signal N. */
uint64_t signals_take(void);
