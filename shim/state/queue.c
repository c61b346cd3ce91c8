#include "state/queue.h"

#include <stdlib.h>
#include <string.h>

#include "state/wake.h"

#define MAX_FULL_BLOCKS 1024
#define SPARE_BLOCKS 128

static _Atomic unsigned full_blocks;
static _Atomic uint64_t dropped[MEASUREMENT_COUNT];

/* Blocks are used again, since each page of a new one costs a fault: microseconds, in a virtual
 * machine. Only the writer fills a place. */
static struct block *_Atomic spares[SPARE_BLOCKS];

static struct block *take_block(void)
{
    struct block *block = NULL;
    for (size_t i = 0; !block && i < SPARE_BLOCKS; i++) {
        block = spares[i] ? atomic_exchange(&spares[i], NULL) : NULL;
    }
    /* The writer's core has read it. Clearing fetches it at once, and not a line at each call. */
    return block ? memset(block, 0, sizeof *block) : malloc(sizeof *block);
}

static void give_back(struct block *block)
{
    for (size_t i = 0; i < SPARE_BLOCKS; i++) {
        if (!spares[i]) {
            spares[i] = block;
            return;
        }
    }
    free(block);
}

struct block *queue_grow(struct queue *queue, enum user user)
{
    struct block *block = full_blocks < MAX_FULL_BLOCKS ? take_block() : NULL;
    if (!block) {
        dropped[user]++;
        return NULL;
    }
    atomic_init(&block->next, NULL);
    atomic_init(&block->used, 0);
    block->taken = 0;
    if (queue->last) {
        /* The writer comes by itself often enough, unless calls come this thick. */
        bool backed_up = ++full_blocks % 32 == 0;
        queue->last->next = block;
        if (backed_up) {
            wake(&writer_bell);
        }
    } else {
        queue->first = block;
    }
    queue->last = block;
    return block;
}

void queue_drain(struct queue *queue, void (*take)(const struct item *item))
{
    /* Only the blocks that were full when we came, or a busy thread would keep us here. */
    struct block *block = queue->first;
    for (unsigned left = full_blocks; block; left--) {
        struct block *next = block->next;
        for (size_t used = block->used; block->taken < used;) {
            const struct item *item = (const struct item *)(block->items + block->taken);
            take(item);
            block->taken += item->size;
        }
        if (!next || !left) {
            break;
        }
        queue->first = next;
        give_back(block);
        full_blocks--;
        block = next;
    }
}

uint64_t queue_take_dropped(enum user user)
{
    return atomic_exchange(&dropped[user], 0);
}
