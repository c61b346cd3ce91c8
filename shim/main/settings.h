/* What this process makes of its variables, and what it says about them. main/life.c calls each
 * of these once, in this order. */
#pragma once

#include <stdbool.h>

/* Fills `config`. */
void settings_read(void);
/* These wait until the process uses CUDA, since many others inherit the same variables. */
void settings_warn(void);
/* Sets `process_rank`, and returns whether that rank is to be measured. */
bool settings_take_rank(void);
/* Tells `cushim wrap` for which job this process records, and where. */
void settings_note_output(void);
