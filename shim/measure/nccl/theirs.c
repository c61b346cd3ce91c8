#include "measure/nccl/theirs.h"

#include <dlfcn.h>
#include <string.h>

#include "base/loader.h"
#include "base/spin.h"
#include "config/environment.h"

/* A plugin may write the mask at any time. This bit, which NCCL ignores, shows that it has not. */
#define HAS_OUR_BITS (1 << 30)

static const struct nccl_interface *interfaces[HIGHEST_NCCL_VERSION + 1];
static bool exists;
static int *_Atomic shared;
static _Atomic int added;

static void *open_found(const char *name)
{
    char path[PATH_MAX];
    bool found = cushim_find_library((const char *[]){name, NULL}, path);
    return found ? dlopen(path, RTLD_NOW | RTLD_LOCAL) : NULL;
}

static void *open_named(const char *name)
{
    if (strchr(name, '/')) {
        return cushim_is_real_library(name) ? dlopen(name, RTLD_NOW | RTLD_LOCAL) : NULL;
    }
    char longer[PATH_MAX] = "";
    append(longer, sizeof longer, "libnccl-profiler-%s.so", name);
    void *library = open_found(name);
    return library ? library : open_found(longer);
}

void theirs_load(void)
{
    const char *name = variable(THEIR_NCCL_PLUGIN);
    void *library = open_named(name ? name : NCCL_PLUGIN);
    char path[PATH_MAX];
    /* A network plugin can be a profiler too. */
    if (!library && loader_find_loaded("libnccl-net", 0, path)) {
        library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    }
    for (int version = 1; library && version <= HIGHEST_NCCL_VERSION; version++) {
        char symbol[32] = "";
        append(symbol, sizeof symbol, "ncclProfiler_v%d", version);
        interfaces[version] = dlsym(library, symbol);
        exists |= interfaces[version] != NULL;
    }
    if (library && !exists) {
        dlclose(library);
    }
    dlerror();
}

bool theirs_exists(void)
{
    return exists;
}

const struct nccl_interface *theirs_interface(int version)
{
    return interfaces[version];
}

static int their_bits(int mask)
{
    return !exists ? 0 : mask & HAS_OUR_BITS ? mask & ~(added | HAS_OUR_BITS) : mask;
}

bool theirs_share_mask(int *mask, int ours)
{
    static _Atomic bool lock;
    mask = mask ? shared = mask : shared;
    if (!mask) {
        return true;
    }
    spin_lock(&lock);
    int before = __atomic_load_n(mask, __ATOMIC_RELAXED);
    int more = 0;
    int after = 0;
    do {
        int wish = their_bits(before);
        more = ours & ~wish;
        after = wish | more | (more && exists ? HAS_OUR_BITS : 0);
    } while (after != before && !__atomic_compare_exchange_n(mask, &before, after, false,
                                                             __ATOMIC_RELAXED, __ATOMIC_RELAXED));
    added = more;
    spin_unlock(&lock);
    return (before & ours) == ours;
}

bool theirs_wants(uint64_t type)
{
    /* Whoever asks for an event gets those around it too. */
    int inner = NCCL_PROXY_OPERATION | NCCL_PROXY_STEP | NCCL_KERNEL_CHANNEL | NCCL_NETWORK;
    int mask = shared ? __atomic_load_n(shared, __ATOMIC_RELAXED) : 0;
    int wish = their_bits(mask);
    switch (mask & HAS_OUR_BITS ? type : 0) {
    case NCCL_GROUP:
        return wish & (NCCL_GROUP | NCCL_COLLECTIVE | NCCL_TRANSFER | inner);
    case NCCL_COLLECTIVE:
    case NCCL_TRANSFER:
        return wish & ((int)type | inner);
    case NCCL_COLLECTIVE_CALL:
        return wish & ((int)type | NCCL_COLLECTIVE | inner);
    case NCCL_TRANSFER_CALL:
        return wish & ((int)type | NCCL_TRANSFER | inner);
    case NCCL_GROUP_CALL:
        return wish & ~NCCL_PROXY_CONTROL;
    default:
        return true;
    }
}
