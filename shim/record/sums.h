/* The checksums in a chunk's header. Any thread. */
#pragma once

#include "base/format.h"

/* Call it once the rest of the header is filled in. */
void chunk_set_sums(struct chunk_header *header, const void *payload);
