/* C++ names as people write them. Any thread.
 *
 * The system's demangler can take time and memory that double with each word of a name, needs a
 * large stack, and may allocate with another malloc than ours. So it runs in a process of its own,
 * programs/demangler/, which cushim/analysis uses too. */
#pragma once

#include "base/sys.h"

#define DEMANGLER_PROGRAM "cushim-demangler" /* beside libcushim.so */
/* A name, and what it demangles to, must be shorter than this. */
#define MAX_DEMANGLED_BYTES 65536

/* Each request is one message with a name. Each answer is the result, with a NUL after it, and is
 * empty if there is none. */

/* The demangled name, for the caller to free, or NULL. */
char *demangle(const char *name);
/* Whether a text can occur in a demangled name without occurring in the mangled one. */
bool demangling_can_reveal(const char *text);
