#include "dispatch/hooks.h"

#include <string.h>

#include "base/sys.h"
#include "config/config.h"

struct cushim_proxy *_Atomic proxies;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct hooks needs[USER_COUNT];

static void fill_slots(void)
{
    /* Lookups are always wrapped, or the program would keep addresses that go round us. The others
     * are where a program that has loaded a second driver would notice that it is not used. */
    struct hooks all = {.driver = ROLE(LOOKUP) | ROLE(INIT) | ROLE(VERSION)};
    for (size_t user = 0; user < USER_COUNT; user++) {
        all.driver |= needs[user].driver;
        all.runtime |= needs[user].runtime;
        all.triggers |= needs[user].triggers;
        all.plugin |= needs[user].plugin;
    }
    for (struct cushim_proxy *proxy = proxies; proxy; proxy = proxy->next) {
        uint32_t roles = proxy->layer == LAYER_DRIVER ? all.driver : all.runtime;
        for (unsigned i = 0; i < proxy->count; i++) {
            const struct cushim_entry *entry = &proxy->entries[i];
            bool wanted = has_role(entry, roles) || entry->triggers & all.triggers ||
                          (all.plugin && (entry->hooks[0] || entry->hooks[1]));
            atomic_store_explicit(&proxy->slots[i],
                                  wanted && entry->wrapper ? entry->wrapper : entry->real,
                                  memory_order_release);
        }
    }
}

void hooks_need(enum user user, struct hooks needed)
{
    pthread_mutex_lock(&lock);
    needs[user] = needed;
    fill_slots();
    pthread_mutex_unlock(&lock);
}

void hooks_add(struct cushim_proxy *proxy)
{
    for (unsigned i = 0; i < proxy->count; i++) {
        proxy->entries[i].triggers = config_triggers_naming(proxy->entries[i].name);
    }
    pthread_mutex_lock(&lock);
    proxy->next = proxies;
    proxies = proxy;
    fill_slots();
    pthread_mutex_unlock(&lock);
}

void hooks_after_fork(bool keep)
{
    pthread_mutex_init(&lock, NULL);
    if (!keep) {
        memset(needs, 0, sizeof needs);
    }
    fill_slots();
}
