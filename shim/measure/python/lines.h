/* CPython's line tables. The bytes need not be a valid table. Any thread. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* The line of the two-byte instruction with this index, or 0 if it has none. */
uint32_t python_line_of(unsigned minor, const uint8_t *table, size_t size, int32_t first_line,
                        int64_t instruction);
