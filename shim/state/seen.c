#include "state/seen.h"

#include <string.h>

#include "base/table.h"
#include "state/event.h"

#define MAX_NAMES 4096

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct table tables[SEEN_KINDS];

void seen_add(enum seen_kind kind, const char *name)
{
    pthread_mutex_lock(&lock);
    if (tables[kind].count < MAX_NAMES) {
        table_row(&tables[kind], name, strlen(name));
    }
    pthread_mutex_unlock(&lock);
}

void seen_report(enum seen_kind kind)
{
    pthread_mutex_lock(&lock);
    for (size_t i = 0; i < tables[kind].capacity; i++) {
        const struct row *row = tables[kind].rows[i];
        if (row) {
            EVENT("seen", TEXT("kind", kind == SEEN_KERNEL ? "kernel" : "nvtx"),
                  TEXT("name", row->key));
        }
    }
    pthread_mutex_unlock(&lock);
}

void seen_after_fork(void)
{
    pthread_mutex_init(&lock, NULL);
    memset(tables, 0, sizeof tables);
}
