/* libcushim-own-preload.so, which is preloaded only after a preload of the user's own.
 *
 * Some of those read LD_PRELOAD as the one path of their own file. So getenv gives it without what
 * we appended. The environment itself keeps that, since the program's children need it too. This
 * may run before any constructor, inside malloc's or a sanitizer's start, and so calls nothing. */
#include <stddef.h>

#define MAX_VALUE_BYTES 16384

extern char **environ;

/* What follows `prefix` in `text`, or NULL if the text does not begin so. */
static char *after(const char *prefix, char *text)
{
    for (; *prefix && *prefix == *text; prefix++) {
        text++;
    }
    return *prefix ? NULL : text;
}

static char *find(const char *name)
{
    for (char **entry = environ; entry && *entry && *name; entry++) {
        char *rest = after(name, *entry);
        if (rest && *rest == '=') {
            return rest + 1;
        }
    }
    return NULL;
}

__attribute__((visibility("default"))) char *getenv(const char *name)
{
    static volatile char own[MAX_VALUE_BYTES];
    char *value = find(name);
    const char *ours = value && value == find("LD_PRELOAD") ? find("CUSHIM_PRELOADED") : NULL;
    for (size_t length = 0; ours && value[length] && length < sizeof own; length++) {
        const char *rest = value[length] == ':' ? after(ours, value + length + 1) : NULL;
        if (rest && !*rest) {
            for (size_t i = 0; i < length; i++) {
                own[i] = value[i];
            }
            own[length] = '\0';
            return (char *)own;
        }
    }
    return value;
}
