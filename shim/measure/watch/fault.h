/* Reports a fault once, whether the polling thread or the program meets it first. */
#pragma once

#include "base/proxy.h"
#include "base/sys.h"

extern _Atomic bool fault_was_seen;

/* The polling thread has had this error from a query about the stream with this place and id. */
void fault_notice(unsigned place, uint32_t id, int status);
/* A call of the program's is about to return it. The first such call waits for the disk, since the
 * program may abort next. */
void fault_hear(const struct cushim_call *call, int status);
/* Prints a fault of which the program has not heard within a moment, or before it ends. */
void fault_tell_if_unheard(bool is_ending);
/* The program has ended a context, so a fault can be followed by another. */
void fault_note_new_start(void);
/* Copies the title of a fault that still stands into TITLE_BYTES. Returns false if there is none.
 */
bool fault_title(char *title);
