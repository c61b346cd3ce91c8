/* Tells the user's code from a library's, as cushim/analysis/lines/files.py does. Any thread. */
#pragma once

#include "measure/python/store.h"

bool python_is_users(const struct frame *frame);
/* The innermost frame in the user's code, or else the innermost of all. NULL if it has none. */
const struct frame *python_line_in(const struct frame *stack);
