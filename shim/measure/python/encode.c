#include "measure/python/encode.h"

#include "measure/python/source.h"
#include "measure/python/store.h"
#include "record/encode.h"

static uint32_t frame_count;
static uint32_t forgotten;

void python_encode_forget(void)
{
    forgotten = frame_count;
}

/* It recurses no deeper than two stacks of MAX_DEPTH. */
static uint32_t frame_id(struct frame *frame)
{
    if (!frame || frame->id > forgotten) {
        return frame ? frame->id : 0;
    }
    struct source *source = frame->source;
    struct frame_record record = {.line = frame->line, .mark = frame->mark};
    record.caller = frame_id(frame->caller);
    record.file = encode_name(source ? source->path : NULL);
    record.function = encode_name(frame->function);
    record.source_sum = source ? python_source_sum(source) : 0;
    record.id = frame->id = ++frame_count;
    encode_put(CHUNK_FRAMES, (struct chunk_key){0}, &record, sizeof record);
    return record.id;
}

void python_encode_call(struct chunk_key key, struct call_record call, struct frame *stack)
{
    struct stack_call_record record = {.call = call, .stack = frame_id(stack)};
    encode_put(CHUNK_STACK_CALLS, key, &record, sizeof record);
}
