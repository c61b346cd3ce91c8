/* Prints processes as `cushim status --json` does. */
#pragma once

#include "programs/launcher/peers.h"

void print_json(const struct peers *peers);
