/* What `cushim wrap` and `cushim-run` share: their help, and turning their options into variables.
 * The measured program never calls these. Python does, in cushim/launch/core.py. */
#pragma once

#include "config/options.h"

/* The environment that the program will get. */
struct cushim_variables {
    variable_reader *get;
    void (*set)(const char *name, const char *value);
};

/* `given` has an option's name and then its value, for each that was given, and ends with NULL.
 * Returns false, with ERROR_BYTES of `error`, at the first that is wrong. */
CUSHIM_EXPORT bool cushim_take_options(const struct cushim_variables *variables,
                                       const char *const *given, char *error);

#define HELP_BYTES 4096
/* The tables of triggers and of measures that end the help. */
CUSHIM_EXPORT void cushim_write_help(char *text);
/* The words, with spaces between, that a shell can offer as this option's value. */
CUSHIM_EXPORT void cushim_write_values(const char *option, char *text);
