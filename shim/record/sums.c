#include "record/sums.h"

#include <stddef.h>

static uint32_t adler32(const void *data, size_t size)
{
    const unsigned char *byte = data;
    uint64_t low = 1;
    uint64_t high = 0;
    for (size_t i = 0; i < size; i++) { /* a chunk is too short to overflow these */
        low += byte[i];
        high += low;
    }
    return (uint32_t)(high % 65521 << 16 | low % 65521);
}

void chunk_set_sums(struct chunk_header *header, const void *payload)
{
    header->payload_sum = adler32(payload, header->size);
    header->header_sum = adler32(header, offsetof(struct chunk_header, header_sum));
}
