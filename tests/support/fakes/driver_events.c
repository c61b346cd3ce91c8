/* The fake driver's events, which have no times, and the threads' capture modes. */
#include "driver.h"

struct CUevent_st {
    struct CUevent_st *next;
    CUcontext context;
    bool destroyed;
    struct place place;
};

static CUevent events;
static __thread CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_GLOBAL;

static void check(CUevent event)
{
    insist(!event->destroyed, "an event was used after it was destroyed");
}

void end_events(CUcontext context)
{
    for (CUevent event = events; event; event = event->next) {
        if (event->context == context && !event->destroyed) {
            event->destroyed = true;
            COUNTER(FAKE_EVENTS)--;
        }
    }
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *other)
{
    CUstreamCaptureMode before = mode;
    mode = *other;
    *other = before;
    return CUDA_SUCCESS;
}

CUresult cuEventCreate(CUevent *event, unsigned flags)
{
    ENTER(CONTEXT);
    *event = calloc(1, sizeof **event);
    (*event)->context = current;
    ADD_TO(events, *event);
    COUNTER(FAKE_EVENTS)++;
    return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream handle)
{
    ENTER(CONTEXT);
    check(event);
    CUstream stream = stream_of(&call, handle);
    REQUIRE(stream && stream->context == event->context, INVALID_HANDLE);
    insist(!stream->capture, "an event was recorded into a capture");
    event->place = stream->end;
    COUNTER(FAKE_EVENT_RECORDS)++;
    return CUDA_SUCCESS;
}

/* It waits for a time only, and not for a flag. */
CUresult cuStreamWaitEvent(CUstream handle, CUevent event, unsigned flags)
{
    ENTER(CONTEXT);
    check(event);
    CUstream stream = stream_of(&call, handle);
    REQUIRE(stream, INVALID_HANDLE);
    stream->end.time = event->place.time > stream->end.time ? event->place.time : stream->end.time;
    return CUDA_SUCCESS;
}

CUresult cuEventQuery(CUevent event)
{
    ENTER(CONTEXT);
    check(event);
    REQUIRE(mode != CU_STREAM_CAPTURE_MODE_GLOBAL || !break_global_captures(),
            STREAM_CAPTURE_UNSUPPORTED);
    return is_reached(event->place) ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

CUresult cuEventDestroy_v2(CUevent event)
{
    ENTER(INIT);
    check(event);
    event->destroyed = true;
    COUNTER(FAKE_EVENTS)--;
    return CUDA_SUCCESS;
}
