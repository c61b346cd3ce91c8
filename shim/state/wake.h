/* The words on which our two threads sleep. Any thread may `wake` one, under any lock and in a
 * signal handler. */
#pragma once

#include "base/sys.h"

extern _Atomic uint32_t writer_bell;
extern _Atomic uint32_t control_bell;
