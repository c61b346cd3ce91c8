#include "measure/python/owner.h"

#include <string.h>

bool python_is_users(const struct frame *frame)
{
    static const char *const libraries[] = {"/site-packages/", "/dist-packages/", "/lib/python3",
                                            "/lib64/python3", "/torchinductor_"};
    const char *path = frame->source ? frame->source->path : "";
    if (*path == '<') {
        return starts_with(path, "<stdin>") || starts_with(path, "<python-input-") ||
               starts_with(path, "<ipython-input-") ||
               (!strcmp(path, "<string>") && !strcmp(frame->function, "<module>"));
    }
    bool is_users = *path;
    for (size_t i = 0; i < COUNT_OF(libraries); i++) {
        is_users &= !strstr(path, libraries[i]);
    }
    return is_users;
}

const struct frame *python_line_in(const struct frame *stack)
{
    const struct frame *innermost = NULL;
    for (const struct frame *frame = stack; frame; frame = frame->caller) {
        if (python_is_users(frame)) {
            return frame;
        }
        innermost = innermost || !frame->source ? innermost : frame;
    }
    return innermost;
}
