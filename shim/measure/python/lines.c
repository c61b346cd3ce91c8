#include "measure/python/lines.h"

#include <stdbool.h>

#define NO_LINE_310 (-128)
#define STARTS_ENTRY 0x80
enum form { SAME_LINE = 10, NO_COLUMNS = 13, LONG_FORM, NO_LINE };

/* 3.10: pairs of a length in bytes and a change of line. */
static int64_t from_pairs(const uint8_t *table, size_t size, int64_t line, int64_t instruction)
{
    int64_t end = 0;
    for (size_t at = 0; at + 1 < size; at += 2) {
        int8_t change = (int8_t)table[at + 1];
        line += change == NO_LINE_310 ? 0 : change;
        end += table[at];
        if (2 * instruction < end) {
            return change == NO_LINE_310 ? 0 : line;
        }
    }
    return 0;
}

/* Six bits a byte, the lowest first, and the sign in the lowest of all. */
static int64_t signed_number(const uint8_t *bytes, size_t size)
{
    int64_t number = 0;
    bool more = true;
    for (size_t i = 0; more && i < size && i < 6; i++) {
        number |= (int64_t)(bytes[i] & 0x3F) << 6 * i;
        more = bytes[i] & 0x40;
    }
    return number & 1 ? -(number >> 1) : number >> 1;
}

/* From 3.11: an entry's first byte holds its form and how many instructions it covers. */
static int64_t from_entries(const uint8_t *table, size_t size, int64_t line, int64_t instruction)
{
    int64_t end = 0;
    for (size_t at = 0; at < size; at++) {
        if (!(table[at] & STARTS_ENTRY)) {
            continue;
        }
        unsigned form = table[at] >> 3 & 15;
        if (form == NO_COLUMNS || form == LONG_FORM) {
            line += signed_number(table + at + 1, size - at - 1);
        } else if (form > SAME_LINE && form < NO_COLUMNS) {
            line += form - SAME_LINE;
        }
        end += (table[at] & 7) + 1;
        if (instruction < end) {
            return form == NO_LINE ? 0 : line;
        }
    }
    return 0;
}

uint32_t python_line_of(unsigned minor, const uint8_t *table, size_t size, int32_t first_line,
                        int64_t instruction)
{
    int64_t line = instruction < 0 ? first_line
                   : minor == 10   ? from_pairs(table, size, first_line, instruction)
                                   : from_entries(table, size, first_line, instruction);
    return line > 0 && line <= INT32_MAX ? (uint32_t)line : 0;
}
