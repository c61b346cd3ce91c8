/* The recording's files. A thread of their own does what the writer asks, in order, so that a slow
 * or stuck disk holds up nothing else. Only the writer asks. After a failure, that thread has
 * warned and finished the windows, and discards what comes. */
#pragma once

#include "base/sys.h"

/* Returns an errno. */
int disk_start(void);
/* Later bytes go to this part. Parts are numbered from 1. */
void disk_begin_part(unsigned part);
void disk_write(const void *bytes, size_t size);
void disk_delete_part(unsigned part);

/* Any thread may call the rest. */

/* This is false after a failure, and while too much is waiting for the disk. */
bool disk_has_room(void);
bool disk_is_behind(void);
/* Waits for all that has been asked so far. Returns false at the deadline. */
bool disk_wait(uint64_t deadline);
/* The first part's path, or "" before there is one. */
const char *disk_path(void);
void disk_after_fork(void);
