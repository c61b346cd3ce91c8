/* Checks that each call arrives as it was made. echo.py generates both ends of the calls. */
#include "echo.h"

#include <stdint.h>
#include <stdio.h>
#include <string.h>

#define MAX_ARGUMENTS 32
#define MAX_BYTES 256
#define RESULT MAX_ARGUMENTS

static __thread const char *expected;
static _Alignas(16) uint64_t values[MAX_ARGUMENTS + 1][MAX_BYTES / 8];
static unsigned arrivals, calls, mistakes;

static void complain(const char *what, int position)
{
    printf("%s: %s %d\n", expected, what, position);
    mistakes++;
}

/* Wild values and an error of its own, or else pointers to zeroes and success. */
void echo_prepare(const char *name, int succeeds)
{
    static uint64_t zeroes[MAX_ARGUMENTS + 1][MAX_BYTES];
    static uint64_t state = 88172645463325252;
    for (int position = 0; position <= MAX_ARGUMENTS; position++) {
        for (int word = 0; word < MAX_BYTES / 8; word++) {
            state = state * 6364136223846793005 + 1442695040888963407;
            values[position][word] = succeeds ? (uintptr_t)&zeroes[position][word] : state;
        }
    }
    uint32_t status = succeeds ? 0 : 1000 + calls;
    memcpy(values[RESULT], &status, sizeof status);
    expected = name;
    arrivals = 0;
    calls++;
}

/* For a launch's configuration, in which the shim reads the stream, as the driver would. */
void echo_make_readable(int position)
{
    static const uint64_t zeroes[MAX_BYTES];
    values[position][0] = (uintptr_t)zeroes;
}

const void *echo_argument(int position)
{
    return values[position];
}

/* The shim makes calls of its own meanwhile. They get zero. */
const void *echo_arrive(const char *name, const struct seen *arguments)
{
    static const uint64_t nothing[MAX_BYTES / 8];
    if (!expected || strcmp(name, expected) != 0 || arrivals++) {
        return nothing;
    }
    for (int position = 0; arguments[position].size; position++) {
        if (memcmp(arguments[position].bytes, values[position], arguments[position].size) != 0) {
            complain("changed argument", position);
        }
    }
    return values[RESULT];
}

void echo_returned(const void *result, size_t size)
{
    if (arrivals != 1) {
        complain("arrivals:", (int)arrivals);
    } else if (size && memcmp(result, values[RESULT], size) != 0) {
        complain("changed result of size", (int)size);
    }
    expected = NULL;
}

int echo_conclude(void)
{
    printf("%u calls, %u mistakes\n", calls, mistakes);
    return mistakes != 0;
}
