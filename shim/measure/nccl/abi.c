#include "measure/nccl/abi.h"

#include <string.h>

#include "base/format.h"

struct head {
    union {
        uint8_t narrow;
        uint64_t wide; /* from version 5 on */
    } type;
    void *parent;
    int rank;
};

/* Before version 4, the rest of a description begins with this. */
struct of_communicator {
    const char *name;
    uint64_t hash;
};

struct collective_1 {
    uint64_t sequence;
    uint8_t function;
    const void *buffers[2];
    size_t count;
    int root;
    uint8_t datatype;
    uint32_t reduction;
    size_t traffic;
    uint8_t channels, warps, algorithm, protocol;
};

struct transfer_1 {
    uint8_t function;
    const void *buffer;
    uint8_t datatype;
    size_t count;
    int peer;
};

/* In version 2, a size_t lies between these two. */
struct collective {
    uint64_t sequence;
    const char *function;
    const void *buffers[2];
    size_t count;
    int root;
    const char *datatype;
};
struct method {
    uint8_t channels, warps;
    const char *algorithm, *protocol;
};

struct transfer {
    const char *function;
    const void *buffer;
    const char *datatype;
    size_t count;
    int peer;
};

#define NAME_IN(names, number) ((number) < COUNT_OF(names) ? (names)[number] : NULL)

static const char *datatype_numbered(uint8_t number)
{
    static const char *const names[] = {"ncclInt8",    "ncclUint8",   "ncclInt32",   "ncclUint32",
                                        "ncclInt64",   "ncclUint64",  "ncclFloat16", "ncclFloat32",
                                        "ncclFloat64", "ncclBfloat16"};
    return NAME_IN(names, number);
}

static uint8_t function_named(const char *name)
{
    static const char *const names[FUNCTION_OTHER] = {"Broadcast",     "Reduce",    "AllGather",
                                                      "ReduceScatter", "AllReduce", "SendRecv",
                                                      "Send",          "Recv"};
    uint8_t function = 0;
    while (name && function < FUNCTION_OTHER &&
           (*name != *names[function] || strcmp(name, names[function]) != 0)) {
        function++;
    }
    return name ? function : FUNCTION_OTHER;
}

static void read_numbered(bool is_collective, const void *body, struct nccl_operation *into)
{
    static const char *const algorithms[] = {
        "TREE", "RING", "COLLNET_DIRECT", "COLLNET_CHAIN", "NVLS", "NVLS_TREE", "PAT"};
    static const char *const protocols[] = {"LL", "LL128", "SIMPLE"};
    const struct collective_1 *collective = body;
    const struct transfer_1 *transfer = body;
    uint8_t function = is_collective ? collective->function : transfer->function;
    into->function = function < FUNCTION_OTHER ? function : FUNCTION_OTHER;
    into->count = is_collective ? collective->count : transfer->count;
    into->peer = is_collective ? collective->root : transfer->peer;
    into->datatype = datatype_numbered(is_collective ? collective->datatype : transfer->datatype);
    if (is_collective) {
        into->sequence = collective->sequence;
        into->algorithm = NAME_IN(algorithms, collective->algorithm);
        into->protocol = NAME_IN(protocols, collective->protocol);
    }
}

static void read_named(bool is_collective, const void *body, size_t gap,
                       struct nccl_operation *into)
{
    const struct collective *collective = body;
    const struct transfer *transfer = body;
    into->function = function_named(is_collective ? collective->function : transfer->function);
    into->count = is_collective ? collective->count : transfer->count;
    into->peer = is_collective ? collective->root : transfer->peer;
    into->datatype = is_collective ? collective->datatype : transfer->datatype;
    if (is_collective) {
        const struct method *method = (const void *)((const char *)(collective + 1) + gap);
        into->sequence = collective->sequence;
        into->algorithm = method->algorithm;
        into->protocol = method->protocol;
    }
}

uint64_t nccl_type_of(int version, const void *description)
{
    const struct head *head = description;
    return version < 5 ? head->type.narrow : head->type.wide;
}

struct nccl_operation nccl_operation_of(int version, const void *description)
{
    const struct head *head = description;
    const struct of_communicator *communicator = (const void *)(head + 1);
    const void *body = version < 4 ? communicator + 1 : communicator;
    bool is_collective = nccl_type_of(version, description) == NCCL_COLLECTIVE;
    struct nccl_operation operation = {.hash = version < 4 ? communicator->hash : 0,
                                       .rank = head->rank};
    if (version == 1) {
        read_numbered(is_collective, body, &operation);
    } else {
        read_named(is_collective, body, version == 2 ? sizeof(size_t) : 0, &operation);
    }
    return operation;
}

uint64_t nccl_bytes_of(const struct nccl_operation *operation)
{
    /* The first number in a type's name is its bits. NCCL calls ncclUint8 "Unknown". */
    const char *name = operation->datatype ? operation->datatype : "";
    char digit = name[strcspn(name, "1368")];
    return operation->count * (digit == '6' ? 8 : digit == '3' ? 4 : digit == '1' ? 2 : 1);
}
