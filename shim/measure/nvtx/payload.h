/* NVTX's payloads: blobs whose layouts a library registers. We want only a range's name from them.
 * Any thread. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define NAME_BYTES 1024 /* longer names of ranges are cut */

/* How nvtxPayloadData_t is laid out. */
struct payload {
    uint64_t schema;
    size_t size;
    const char *bytes;
};
struct schema;

/* Notes where a layout has its message, and returns the layout's id. */
uint64_t payload_define(const char *domain, const struct schema *schema);
/* The last message in the payloads, or else a layout's name. `scratch` has NAME_BYTES zeroes. */
const char *payload_name(const char *domain, const struct payload *payloads, size_t count,
                         char *scratch);
void payload_after_fork(void);
