#include "measure/steps/table.h"

#include <string.h>

struct recurrence recurrences[MAX_RECURRENCES];
unsigned recurrence_count;
uint16_t recurrence_slots[1 << SLOT_BITS];

/* A full table first forgets kernels that have not come for this many launches, which is far more
 * than any step has. The age is then halved until half of the table is free. */
#define STALE_AGE (UINT64_C(1) << 24)

static void forget_stale(uint64_t position)
{
    for (uint64_t age = STALE_AGE; recurrence_count > MAX_RECURRENCES / 2; age /= 2) {
        unsigned kept = 0;
        for (unsigned i = 0; i < recurrence_count; i++) {
            if (position - recurrences[i].last < age) {
                recurrences[kept++] = recurrences[i];
            }
        }
        recurrence_count = kept;
    }
    memset(recurrence_slots, 0, sizeof recurrence_slots);
    for (unsigned i = 0; i < recurrence_count; i++) {
        *recurrence_slot(recurrences[i].key) = (uint16_t)(i + 1);
    }
}

struct recurrence *recurrence_add(uint64_t key, uint64_t position)
{
    if (recurrence_count == MAX_RECURRENCES) {
        forget_stale(position);
    }
    *recurrence_slot(key) = (uint16_t)(recurrence_count + 1);
    recurrences[recurrence_count] = (struct recurrence){.key = key, .first = position};
    return &recurrences[recurrence_count++];
}
