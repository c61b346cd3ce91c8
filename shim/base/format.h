/* The recording's layout, as docs/format.md describes it. */
#pragma once

#include <stdint.h>

#define FORMAT_MAGIC {'C', 'U', 'S', 'H', 'I', 'M', 'R', 'C'}
#define FORMAT_VERSION 1

enum chunk_type {
    CHUNK_EVENT = 1,
    CHUNK_NAMES,
    CHUNK_ENTRIES,
    CHUNK_SHAPES,
    CHUNK_CALLS,
    CHUNK_KERNELS,
    CHUNK_COPIES,
    CHUNK_RANGES,
    CHUNK_FRAMES,
    CHUNK_STACK_CALLS,
    CHUNK_SAMPLES,
    CHUNK_TYPES,
};

/* In the order of writing: a record comes after all that it refers to. */
#define CHUNK_ORDER                                                                                \
    CHUNK_EVENT, CHUNK_NAMES, CHUNK_ENTRIES, CHUNK_SHAPES, CHUNK_FRAMES, CHUNK_CALLS,              \
        CHUNK_STACK_CALLS, CHUNK_KERNELS, CHUNK_COPIES, CHUNK_RANGES, CHUNK_SAMPLES

struct file_header {
    char magic[8];
    uint32_t version;
    uint32_t zero;
};

/* What all the records of a chunk share. */
struct chunk_key {
    uint32_t window;
    uint32_t thread;
    uint32_t series;
};

struct chunk_header {
    uint32_t type;
    uint32_t size;
    struct chunk_key key;
    uint32_t reserved;
    uint32_t payload_sum;
    uint32_t header_sum;
};

struct entry_record {
    uint16_t entry;
    uint8_t kind;
    uint8_t layer;
    uint32_t name;
};

struct shape {
    uint32_t name;
    uint32_t grid[3];
    uint32_t block[3];
    uint32_t registers;
    uint32_t shared_bytes;
};

struct shape_record {
    uint32_t id;
    struct shape shape;
};

enum { CALL_CAPTURED = 1, CALL_TIMED = 2, CALL_BEGINS_STEP = 4, CALL_FROM_RING = 8 };

struct call_record {
    uint64_t start;
    uint64_t duration : 48;
    uint64_t entry : 16;
    uint32_t correlation;
    uint16_t result;
    uint16_t flags;
};

enum { FRAME_WAITS = 1, FRAME_CUT };

struct frame_record {
    uint32_t id;
    uint32_t caller;
    uint32_t file;
    uint32_t function;
    uint32_t line;
    uint32_t source_sum;
    uint32_t mark;
    uint32_t zero;
};

struct stack_call_record {
    struct call_record call;
    uint32_t stack;
    uint32_t zero;
};

/* How kernels and copies begin. */
struct work {
    uint64_t start;
    uint64_t duration : 48;
    uint64_t device : 16;
    uint32_t correlation;
    uint32_t stream;
};

struct kernel_record {
    struct work work;
    uint32_t shape;
    uint32_t graph;
};

#define COPY_MEMSET 255

struct copy_record {
    struct work work;
    uint64_t bytes;
    uint32_t graph;
    uint8_t kind;
    uint8_t source;
    uint8_t destination;
    uint8_t zero;
};

enum { RANGE_OF_PROCESS = 1 };

struct range_record {
    uint64_t start;
    uint64_t end;
    uint32_t name;
    uint32_t domain;
    uint32_t thread;
    uint32_t flags;
};

static inline uint32_t padded(uint64_t size)
{
    return (uint32_t)((size + 7) & ~UINT64_C(7));
}
