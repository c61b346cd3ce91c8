#include "measure/nccl/communicators.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "state/event.h"

struct communicator communicators[MAX_COMMUNICATORS];
_Atomic unsigned communicator_count;

struct communicator *communicator_add(void)
{
    unsigned place = communicator_count;
    while (place < MAX_COMMUNICATORS &&
           !atomic_compare_exchange_weak(&communicator_count, &place, place + 1)) {
    }
    if (place >= MAX_COMMUNICATORS) {
        warn("communicators",
             "the program has made %d of NCCL's communicators. Later ones are not recorded.",
             MAX_COMMUNICATORS);
        return NULL;
    }
    return &communicators[place];
}

struct communicator *communicator_at(void *context)
{
    uintptr_t offset = (uintptr_t)context - (uintptr_t)communicators;
    return offset < sizeof communicators && offset % sizeof *communicators == 0 ? context : NULL;
}

void communicator_announce(struct communicator *communicator, int version, uint64_t hash, int rank,
                           const char *name)
{
    char text[17] = "";
    append(text, sizeof text, "%016" PRIx64, hash);
    EVENT("communicator", NUMBER("communicator", communicator - communicators + 1),
          TEXT("hash", text), NUMBER("rank", rank),
          NUMBER(communicator->size ? "size" : NULL, communicator->size),
          TEXT(name && *name ? "name" : NULL, name), NUMBER("plugin", version));
    communicator->is_announced = true;
}

static uint32_t count_transfer(struct communicator *communicator, int peer, bool sends)
{
    size_t place = (size_t)peer;
    if (peer >= 0 && place >= communicator->peers) {
        size_t peers = 2 * place + 1;
        uint32_t (*grown)[2] = realloc(communicator->transfers, peers * sizeof *grown);
        if (grown) {
            memset(grown + communicator->peers, 0, (peers - communicator->peers) * sizeof *grown);
            communicator->transfers = grown;
            communicator->peers = peers;
        }
    }
    if (place >= communicator->peers) {
        communicator->is_in_order = false;
        return 0;
    }
    return communicator->transfers[place][sends]++;
}

void communicator_count_in(struct communicator *communicator,
                           const struct nccl_operation *operation, struct collective_record *record)
{
    uint8_t function = operation->function;
    if (function == FUNCTION_SEND || function == FUNCTION_RECEIVE) {
        record->order = count_transfer(communicator, operation->peer, function == FUNCTION_SEND);
        record->sequence = record->order;
    } else {
        record->sequence = (uint32_t)operation->sequence;
        record->order = communicator->launched;
        atomic_store_explicit(&communicator->launched, record->order + 1, memory_order_relaxed);
        if (function != FUNCTION_OTHER &&
            record->sequence != communicator->next_sequence[function]) {
            communicator->is_in_order = false;
        }
        communicator->next_sequence[function] = record->sequence + 1;
    }
    record->communicator = (uint16_t)(communicator - communicators + 1);
    record->flags |= communicator->is_in_order ? COLLECTIVE_IN_ORDER : 0;
}

void communicator_end(struct communicator *communicator)
{
    communicator->is_live = false;
    free(communicator->transfers);
    communicator->transfers = NULL;
    communicator->peers = 0;
}
