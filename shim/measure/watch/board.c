#include "measure/watch/board.h"

#include <stdlib.h>

#include "base/table.h"

#define RECENT_BITS 10

const char board_waiting[] = "(waiting for an event or the host)";
struct board board;
pthread_mutex_t board_lock = PTHREAD_MUTEX_INITIALIZER;
_Atomic bool board_is_up;
_Atomic uint64_t board_look_began_at;
struct named *board_names;

static struct named *find_or_add(const char *name)
{
    static struct table names;
    struct row *row = table_row(&names, (const void *)&name, sizeof name);
    struct named *added = row && !row->value ? malloc(sizeof *added) : NULL;
    if (added) {
        uint32_t order = board_names ? board_names->order + 1 : 0;
        *added = (struct named){.name = name, .order = order, .next = board_names};
        board_names = added;
        row->value = (uintptr_t)added;
    }
    return row ? (struct named *)(uintptr_t)row->value : NULL;
}

struct named *board_named(const char *name)
{
    static struct named *recent[1 << RECENT_BITS];
    struct named **known = &recent[index_of_address((uintptr_t)name, RECENT_BITS)];
    return *known && (*known)->name == name ? *known : (*known = find_or_add(name));
}

uint64_t board_still_for(uint64_t time)
{
    uint64_t moved_at = 0;
    for (const struct gpu *gpu = board.gpus; gpu < board.gpus + MAX_GPUS; gpu++) {
        moved_at = gpu->moved_at > moved_at ? gpu->moved_at : moved_at;
    }
    return time > moved_at ? time - moved_at : 0;
}
