/* Starts the user's command, for `cushim wrap` and `cushim-run`. The measured program never calls
 * these. Python does, in cushim/launch/core.py. */
#pragma once

#include "base/proxy.h"

/* Becomes the command, or returns an errno. As in a shell, sh runs a script that has no #! line. */
CUSHIM_EXPORT int cushim_execute(char *const *words, char *const *environment);
/* Writes the cause and the cure into ERROR_BYTES of `text`, and returns a shell's status. */
CUSHIM_EXPORT int cushim_explain_execute(const char *program, int error, char *text);
