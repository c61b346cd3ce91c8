/* NVTX ranges. Each library that uses NVTX calls InitializeInjectionNvtx2 in the library that
 * NVTX_INJECTION64_PATH names, which is this one, and then calls us directly. Any thread. */
#pragma once

#include <stddef.h>
#include <stdint.h>

typedef const void *nvtx_tables(uint32_t id);

/* Puts our functions into one library's tables. Returns 0 if we want none of its calls. */
int nvtx_inject(nvtx_tables *get_export_table);

/* How nvtxExtModuleSegment_t and the start of nvtxExtModuleInfo_t are laid out. */
struct nvtx_segment {
    size_t id, count;
    void **slots;
};
struct nvtx_extension {
    uint16_t version, size, module, compatibility;
    size_t segment_count;
    struct nvtx_segment *segments;
};

/* The same for an extension of NVTX, which comes through InitializeInjectionNvtxExtension. */
int nvtx_extend(const struct nvtx_extension *extension);
