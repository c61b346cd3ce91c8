/* Notices CUSHIM_* variables that mean nothing to us. Any thread. */
#pragma once

#include "base/proxy.h"

/* Whether our environment has any. If so, ERROR_BYTES of `text` name them and what may have been
 * meant, in a sentence that has no full stop. */
CUSHIM_EXPORT bool cushim_find_misspelt(char *text);
