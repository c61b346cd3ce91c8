/* Notices CUPTI's other clients. Any thread.
 *
 * CUPTI serves one client, and has no way to queue another. It refuses a second subscriber, but a
 * client that never subscribes just loses its records to whoever comes next. So we redirect the
 * calls with which clients begin and end. */
#pragma once

#include "base/sys.h"

/* From now on, whoever else begins to use this CUPTI calls `before` first. */
void sharing_intercept(void *library, void (*before)(void));
/* For a call of the program's to cuGetExportTable, which CUPTI makes as it is first used. */
void sharing_note_caller(const void *address, void (*before)(void));

/* Whether another client is recording, or may be. */
bool sharing_is_taken(void);
/* Whether another client has used CUPTI at all, and so may have left records or a clock behind. */
bool sharing_was_used(void);
/* We are about to replace its callbacks. They are given back if it begins again. */
void sharing_displace(void);
