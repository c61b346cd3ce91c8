/* Where a proxy, or a library that uses NVTX, first comes into the shim. Any thread. */
#include "config/config.h"
#include "dispatch/bind.h"
#include "main/life.h"
#include "measure/nvtx/nvtx.h"
#include "state/event.h"
#include "state/thread.h"

static void load(void *unused)
{
    (void)unused;
    life_load();
}

static void bind(void *argument)
{
    struct cushim_proxy *proxy = argument;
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

void cushim_bind(struct cushim_proxy *proxy)
{
    if (!proxy->bound) {
        thread_run_with_room(bind, proxy);
    }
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
    thread_run_with_room(load, NULL);
    return nvtx_inject(get_export_table);
}

CUSHIM_EXPORT int InitializeInjectionNvtxExtension(const struct nvtx_extension *extension)
{
    thread_run_with_room(load, NULL);
    return nvtx_extend(extension);
}
