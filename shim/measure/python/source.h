/* Lets a report tell whether a source file is still the one that ran. The writer's thread only. */
#pragma once

#include "measure/python/store.h"

/* Sets and returns the file's CRC-32, which is 0 if it cannot be read, or may have changed since
 * Python read it. */
uint32_t python_source_sum(struct source *source);
