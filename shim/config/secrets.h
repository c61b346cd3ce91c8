/* The one rule for what looks like a secret in a command line. Any thread. Python applies it to
 * the recordings of earlier releases too, in cushim/recording/secrets.py. */
#pragma once

#include <stddef.h>

#include "base/proxy.h"

/* Writes the line with *** for each secret, as far as it fits in `room`. The line has `size` bytes,
 * and a NUL after those. NULs within it part its arguments, as in /proc, and become spaces. */
CUSHIM_EXPORT void cushim_mask_secrets(const char *line, size_t size, char *into, size_t room);
