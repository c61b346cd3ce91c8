/* Receipts: numbers that the GPU writes into our memory as it passes a mark. After a fault the
 * driver answers no query, and these can still be read. Each costs the GPU about 2 us. */
#pragma once

#include "base/sys.h"

#define RECEIPTS_PER_CONTEXT 1024

struct receipt {
    const volatile uint32_t *_Atomic word; /* It stays readable for good. NULL if there is none. */
    uint64_t address;                      /* by which the GPU knows it */
};

/* Sets up that receipt of the current context, which holds until the context ends. Call it under a
 * lock, and before any work is given, since the first call for a context pins memory. */
void receipt_open(struct receipt *receipt, void *context, unsigned index);
/* Returns false if the driver refuses. */
bool receipt_ask(struct receipt *receipt, void *stream, uint64_t number);
/* The last number that was written, given that none is above `highest`. Any thread. */
uint64_t receipt_read(const struct receipt *receipt, uint64_t highest);
