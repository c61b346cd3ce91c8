#include "measure/python/encode.h"

#include <string.h>

#include "measure/python/source.h"
#include "measure/python/store.h"
#include "record/file.h"

static uint32_t frame_count;
static uint32_t forgotten;

void python_encode_forget(void)
{
    forgotten = frame_count;
}

/* It recurses no deeper than two stacks of MAX_DEPTH. */
static uint32_t frame_id(struct frame *frame, uint32_t (*name_id)(const char *name))
{
    if (!frame || frame->id > forgotten) {
        return frame ? frame->id : 0;
    }
    struct source *source = frame->source;
    if (source && !source->summed) {
        source->summed = true;
        source->sum = python_source_sum(source->path);
    }
    struct frame_record record = {.line = frame->line, .mark = frame->mark};
    record.caller = frame_id(frame->caller, name_id);
    record.file = name_id(source ? source->path : NULL);
    record.function = name_id(frame->function);
    record.source_sum = source ? source->sum : 0;
    record.id = frame->id = ++frame_count;
    memcpy(file_add(CHUNK_FRAMES, (struct chunk_key){0}, sizeof record), &record, sizeof record);
    return record.id;
}

void python_encode_call(struct chunk_key key, struct call_record call, struct frame *stack,
                        uint32_t (*name_id)(const char *name))
{
    struct stack_call_record record = {.call = call, .stack = frame_id(stack, name_id)};
    memcpy(file_add(CHUNK_STACK_CALLS, key, sizeof record), &record, sizeof record);
}
