/* Numbers, words and paths as people type them. Case is ignored, and so are blanks around a value
 * and before its unit. Any thread. */
#pragma once

#include "base/sys.h"

/* A file of variables that was saved on Windows leaves a carriage return after each. */
#define BLANKS " \t\r"
#define DIGITS "0123456789"

/* Whether the first `length` bytes of the text are this word. */
bool is_word(const char *text, size_t length, const char *word);
/* How many edits turn a word of ours into the first `length` bytes of the text. */
size_t edits_between(const char *known, const char *text, size_t length);

/* These return false for anything but a whole value in range. */
bool parse_count(const char *text, uint64_t *count);
bool parse_duration(const char *text, uint64_t *nanoseconds);
bool parse_size(const char *text, uint64_t *bytes);
bool parse_factor(const char *text, uint64_t *thousandths);
bool parse_rate(const char *text, uint64_t *hertz);

/* A shell leaves the ~ of `--output=~/a` and `file:~/a` to us. If the path begins with ~ or
 * ~USER, this puts that home in PATH_MAX bytes. It returns the rest of the path. */
const char *split_home(const char *path, char *home);
