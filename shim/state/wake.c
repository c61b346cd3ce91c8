#include "state/wake.h"

_Atomic uint32_t writer_bell;
_Atomic uint32_t control_bell;
