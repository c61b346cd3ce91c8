/* Where a proxy, or a library that uses NVTX, first comes into the shim. Any thread. */
#include "config/config.h"
#include "dispatch/bind.h"
#include "main/life.h"
#include "measure/nvtx/nvtx.h"
#include "state/event.h"

void cushim_bind(struct cushim_proxy *proxy)
{
    if (proxy->bound) {
        return;
    }
    life_load();
    if (bind_proxy(proxy)) {
        if (proxy->layer == LAYER_DRIVER) {
            note_milestone("loaded");
        } else if (config.valid) {
            EVENT("runtime", TEXT("path", proxy->path));
        }
    }
    dlerror(); /* Our failed lookups are not the program's. */
}

void *cushim_dlsym_to_stub(struct cushim_proxy *proxy, void *handle, const char *name)
{
    if (bind_is_same_runtime(proxy, handle)) {
        cushim_bind(proxy);
    }
    /* Last, so that dlerror speaks of this lookup. */
    void *address = proxy->next_dlsym(handle, name);
    return address && proxy->bound ? bind_stub_for(proxy, address, name) : address;
}

CUSHIM_EXPORT int InitializeInjectionNvtx2(nvtx_tables *get_export_table)
{
    life_load();
    return nvtx_inject(get_export_table);
}
