/* cushim-launcher, the program behind `cushim-run`: `wrap`, `start`, `stop` and `status` for a
 * machine that has no Python. It has one thread. */
#pragma once

#include "config/command.h"

#define USAGE_ERROR 2

PRINTF_LIKE(1) void tell_user(const char *format, ...);
_Noreturn PRINTF_LIKE(2) void give_up(int status, const char *format, ...);
PRINTF_LIKE(1) char *text_of(const char *format, ...);

/* Our own environment, which the program inherits. */
extern const struct cushim_variables own_variables;

/* Answers --help or --version and exits. Any other word is left alone. */
void answer_question(const char *word);
/* Turns the options into CUSHIM_* variables, and returns the command that follows them. */
char **read_options(char **words);
/* Checks the output folder, or chooses one. */
void prepare_output(void);
/* Puts the proxies in the program's way. False if there is no driver to put them before. */
bool prepare_libraries(void);

/* A lasting link to `target` that the loader can take, or NULL if no folder is writable. */
const char *link_to(const char *target, const char *name);

/* `words` are those after start, stop or status. Returns the exit status. */
int steer(const char *request, char **words);
