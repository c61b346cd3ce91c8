/* NVTX ranges. Each library that uses NVTX calls InitializeInjectionNvtx2 in the library that
 * NVTX_INJECTION64_PATH names, which is this one, and then calls us directly. Any thread. */
#pragma once

#include <stdint.h>

typedef const void *nvtx_tables(uint32_t id);

/* Puts our functions into one library's tables. Returns 0 if we want none of its calls. */
int nvtx_inject(nvtx_tables *get_export_table);
