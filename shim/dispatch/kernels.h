/* Which kernel: triggers a kernel's handle matches. Any thread; no lock once a handle is known. */
#pragma once

#include "base/proxy.h"
#include "base/sys.h"

#define KERNEL_SLOT_BITS 17

struct known_kernel {
    void *_Atomic handle;
    _Atomic uint64_t verdict; /* its generation, and below that the triggers */
    const char *_Atomic name; /* from the program's lookup */
};

struct known_kernels {
    _Atomic uint64_t unloads; /* one less than the generation */
    struct known_kernel slots[1 << KERNEL_SLOT_BITS];
};
extern CUSHIM_EXPORT struct known_kernels cushim_kernels;

uint32_t kernels_matching(void *handle);

/* True only if one look at the table shows that it matches none. */
static inline bool kernels_cannot_match(const void *handle)
{
    const struct known_kernel *slot =
        &cushim_kernels.slots[index_of_address((uintptr_t)handle, KERNEL_SLOT_BITS)];
    return slot->handle == handle && slot->verdict == (cushim_kernels.unloads + 1) << 32;
}

/* For drivers that cannot name a handle: what the program's own lookups showed. */
void kernels_named(void *handle, const char *name);
void kernels_aliased(void *handle, void *original);
/* After an unload, a handle may come to mean another kernel. */
void kernels_forget(void);
