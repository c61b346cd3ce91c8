/* Writes stacks into the recording. The writer's thread only. */
#pragma once

#include "base/format.h"

struct frame;

/* Writes a call with its stack, after those of its frames that this part does not have yet. */
void python_encode_call(struct chunk_key key, struct call_record call, struct frame *stack);
/* The frames written so far must be defined again before their next use. */
void python_encode_forget(void);
