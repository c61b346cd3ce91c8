/* For one thread. The caller prepares, takes its arguments and reports what came back. */
#pragma once

#include <stddef.h>

struct seen {
    const void *bytes;
    size_t size; /* 0 ends a list */
};

void echo_prepare(const char *name, int succeeds);
void echo_make_readable(int position);
const void *echo_argument(int position);
/* Returns the result to give. */
const void *echo_arrive(const char *name, const struct seen *arguments);
void echo_returned(const void *result, size_t size);
int echo_conclude(void);
