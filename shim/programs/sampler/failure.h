/* Why the sampler cannot go on. Whatever returns false in this program has set it. */
#pragma once

#include "base/sys.h"

struct failure {
    const char *code; /* docs/counters.md lists them */
    char text[1800];  /* the cause and the cure */
};
extern struct failure failure;

/* Returns false. */
PRINTF_LIKE(2) bool fail(const char *code, const char *format, ...);
