/* The GPU's counters, which one program at a time can hold. It needs the plan of metrics.h. */
#pragma once

#include "measure/counters/protocol.h"

enum hardware_state { FREE, HELD, SAMPLING };

/* How often hardware_read has to be called while sampling. */
#define READ_PERIOD (50 * MILLISECOND)

void hardware_set_rate(uint32_t hertz);
enum hardware_state hardware_state(void);
bool hardware_enter(enum hardware_state wanted);

/* Hands over the samples since the last call, in order, each with the count of those lost before
 * it. */
bool hardware_read(void (*take)(const struct sample *sample, uint32_t lost));
