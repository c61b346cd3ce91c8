/* Reads memory that another thread may free or unmap at any moment, and never faults.
 * Any thread; a snapshot belongs to one. */
#pragma once

#include <string.h>

#include "base/sys.h"

#define SNAPSHOT_PAGES 64
#define SNAPSHOT_PAGE_BYTES 4096 /* no system's pages are smaller */

/* Only for memory that is known to stay. */
static inline uintptr_t word_at(uintptr_t address)
{
    return *(const volatile uintptr_t *)address;
}

/* One system call. If the system forbids it, it warns, and fails from then on. */
bool python_peek(uintptr_t address, void *into, size_t size);

/* The pages that one reading used. The next one is likely to need the same. */
struct page_list {
    unsigned count;
    uintptr_t pages[SNAPSHOT_PAGES];
};

struct snapshot {
    struct page_list held;
    uint64_t used; /* a bit for each page held */
    unsigned latest;
    char bytes[SNAPSHOT_PAGES][SNAPSHOT_PAGE_BYTES];
};

/* Forgets what the snapshot held, and copies these pages with one system call. */
void snapshot_take(struct snapshot *snapshot, const struct page_list *likely);
/* Fetches the page if it is not held. */
bool snapshot_read(struct snapshot *snapshot, uintptr_t address, void *into, size_t size);
void snapshot_list_used(const struct snapshot *snapshot, struct page_list *used);
