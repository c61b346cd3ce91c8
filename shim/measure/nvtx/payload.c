#include "measure/nvtx/payload.h"

#include <stdlib.h>
#include <string.h>

#include "base/sys.h"
#include "base/table.h"

/* How nvtxPayloadSchemaEntry_t and the start of nvtxPayloadSchemaAttr_t are laid out. */
struct schema_entry {
    uint64_t flags, type;
    const char *unread_texts[2];
    uint64_t length, offset;
    const void *unread_pointers[2];
};
struct schema {
    uint64_t given;
    const char *name;
    uint64_t type, flags;
    const struct schema_entry *entries;
    size_t entry_count;
    size_t unread[2];
    uint64_t id;
};
enum { GIVES_NAME = 1 << 1, GIVES_ENTRIES = 1 << 4, GIVES_COUNT = 1 << 5, GIVES_ID = 1 << 8 };
enum { TYPE_TEXT = 75, TYPE_UTF8 = 76, TYPE_REGISTERED = 80 };
enum {
    IS_FIXED = 1 << 4,
    IS_TERMINATED = 2 << 4,
    STORAGE_FLAGS = 0xff,
    IS_MESSAGE = 1 << 10,
};
#define FIRST_MADE_ID (UINT64_C(1) << 32)

struct layout {
    enum { NO_MESSAGE, REGISTERED, EMBEDDED } form;
    size_t offset, length;
    char name[];
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct table layouts; /* a row's value points to its layout, which is never freed */

/* Call it under the lock. */
static struct row *row_of(const char *domain, uint64_t id)
{
    uint64_t key[] = {(uintptr_t)domain, id};
    return table_row(&layouts, key, sizeof key);
}

/* Nothing is read that lies outside the blob, or whose place the library leaves to be worked out.
 */
static void find_message(struct layout *layout, const struct schema_entry *entries, size_t count)
{
    for (const struct schema_entry *entry = entries; entry < entries + count; entry++) {
        uint64_t storage = entry->flags & STORAGE_FLAGS;
        bool is_text = entry->type == TYPE_TEXT || entry->type == TYPE_UTF8;
        bool fixed = entry->length && (!storage || storage == IS_FIXED);
        bool embedded = is_text && (fixed || (storage == IS_TERMINATED && !entry->length));
        bool registered = entry->type == TYPE_REGISTERED && !storage;
        if (entry->flags & IS_MESSAGE && (entry->offset || entry == entries) &&
            (embedded || registered)) {
            layout->form = embedded ? EMBEDDED : REGISTERED;
            layout->offset = entry->offset;
            layout->length = fixed && entry->length < NAME_BYTES ? entry->length : NAME_BYTES - 1;
        }
    }
}

uint64_t payload_define(const char *domain, const struct schema *schema)
{
    static _Atomic uint64_t made_id = FIRST_MADE_ID;
    if (!schema) {
        return 0;
    }
    uint64_t id = schema->given & GIVES_ID && schema->id ? schema->id : made_id++;
    const char *name = schema->given & GIVES_NAME && schema->name ? schema->name : "";
    size_t length = strnlen(name, NAME_BYTES - 1);
    struct layout *layout = calloc(1, sizeof *layout + length + 1);
    if (!layout) {
        return id;
    }
    memcpy(layout->name, name, length);
    if (schema->given & GIVES_ENTRIES && schema->given & GIVES_COUNT && schema->entries) {
        find_message(layout, schema->entries, schema->entry_count);
    }
    pthread_mutex_lock(&lock);
    struct row *row = layout->form || length ? row_of(domain, id) : NULL;
    if (row && !row->value) {
        row->value = (uintptr_t)layout;
    } else {
        free(layout);
    }
    pthread_mutex_unlock(&lock);
    return id;
}

static const char *message_in(const struct payload *payload, const struct layout *layout,
                              char *scratch)
{
    size_t room = payload->size > layout->offset ? payload->size - layout->offset : 0;
    const char *message = NULL;
    if (layout->form == REGISTERED && room >= sizeof message) {
        /* The handle of a registered string is our copy of its text. */
        memcpy((void *)&message, payload->bytes + layout->offset, sizeof message);
    } else if (layout->form == EMBEDDED && room) {
        message = strncpy(scratch, payload->bytes + layout->offset,
                          room < layout->length ? room : layout->length);
    }
    return message;
}

const char *payload_name(const char *domain, const struct payload *payloads, size_t count,
                         char *scratch)
{
    const char *name = "<payload>";
    for (size_t i = payloads ? count : 0; i--;) {
        pthread_mutex_lock(&lock);
        const struct row *row = row_of(domain, payloads[i].schema);
        const struct layout *layout = row ? (const struct layout *)(uintptr_t)row->value : NULL;
        pthread_mutex_unlock(&lock);
        const char *message =
            layout && payloads[i].bytes ? message_in(&payloads[i], layout, scratch) : NULL;
        if (message) {
            return message;
        }
        name = layout && *layout->name ? layout->name : name;
    }
    return name;
}

void payload_after_fork(void)
{
    pthread_mutex_init(&lock, NULL);
}
