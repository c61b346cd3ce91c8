#include "measure/listeners/plugin.h"

#include <limits.h>
#include <string.h>

#include "config/config.h"
#include "dispatch/bind.h"
#include "measure/listeners/cushim_plugin.h"
#include "state/event.h"
#include "state/process.h"
#include "state/thread.h"

#define RUNS_ON "The program runs on without it."

typedef void hook_function(const void *arguments, int status);

static const struct cushim_plugin *_Atomic plugin;
struct extent plugin_code;

/* A per-thread form has the plain form's arguments, and so its hook too. */
static void *find_hook(void *library, const char *when, const struct cushim_entry *entry)
{
    char name[256] = "";
    append(name, sizeof name, "cushim_%s_%s", when, entry->name);
    void *hook = dlsym(library, name);
    if (!hook && entry->per_thread) {
        name[strlen(name) - strlen("_ptsz")] = '\0';
        hook = dlsym(library, name);
    }
    return hook;
}

void plugin_load(void)
{
    if (!config.plugin) {
        return;
    }
    bool was_ours = thread_set_ours(true);
    void *library = dlopen(config.plugin, RTLD_NOW);
    thread_set_ours(was_ours);
    if (!library) {
        warn("plugin", "the plugin does not load: %s. " RUNS_ON, dlerror());
        return;
    }
    const struct cushim_plugin *found = dlsym(library, "cushim_plugin");
    if (!found || found->version != CUSHIM_PLUGIN_VERSION) {
        warn("plugin", "%s is not a plugin of version %d. Build it with this cushim's header. %s",
             config.plugin, CUSHIM_PLUGIN_VERSION, RUNS_ON);
    } else {
        for (unsigned i = 0; i < driver.proxy->count; i++) {
            struct cushim_entry *entry = &driver.proxy->entries[i];
            entry->hooks[HOOK_BEFORE] = find_hook(library, "before", entry);
            entry->hooks[HOOK_AFTER] = find_hook(library, "after", entry);
        }
        extent_measure(&plugin_code, library);
        plugin = found;
    }
    dlerror(); /* our failed lookups are not the program's */
}

bool plugin_is_loaded(void)
{
    return plugin != NULL;
}

void plugin_tell(bool opened, uint32_t window, void *context, bool gpu_is_idle)
{
    void (*tell)(const struct cushim_window *) = opened ? plugin->opened : plugin->closed;
    char folder[PATH_MAX];
    config_output(process_rank, folder);
    make_folders(folder);
    if (tell) {
        tell(&(struct cushim_window){window, gpu_is_idle, process_rank, context, folder});
    }
}

void plugin_hook(const struct cushim_call *call, enum plugin_hook hook, int status)
{
    hook_function *function = (hook_function *)call->entry->hooks[hook];
    if (function) {
        call->thread->ours = true;
        function(call->arguments, status);
        call->thread->ours = false;
    }
}
