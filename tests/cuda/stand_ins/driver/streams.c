/* Streams, events and capture. Work is put off until something waits for it, so whatever reads a result too
 * early, or changes an input too early, gets a wrong answer every time. */
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>
#include <time.h>

#include "driver/driver.h"

typedef enum { NOT_CAPTURING, CAPTURING, CAPTURE_SPOILT } capture_state;

struct CUstream_st {
    bool is_blocking; /* whether it takes iterations with the default stream */
    operation_list queue, captured;
    size_t done;      /* of the queue */
    size_t forgotten; /* the work that was done before the queue's first */
    size_t merged;    /* of what it captured, into the graph */
    CUstream origin;  /* of the capture that it is in; perhaps itself */
    capture_state capture;
    CUstreamCaptureMode capture_mode;
    SLIST_ENTRY(CUstream_st) link;
};

struct CUevent_st {
    bool is_timed, is_recorded;
    CUstream capturer; /* if its latest record was in a capture; `place` is then in what that captured */
    CUstream stream;   /* which has yet to reach its latest record, or NULL */
    size_t place;      /* of that record in the queue */
    double milliseconds;
};

static struct CUstream_st default_stream;
static SLIST_HEAD(, CUstream_st) streams = {&default_stream};

#define EACH_STREAM(each) for (CUstream each = SLIST_FIRST(&streams); each; each = SLIST_NEXT(each, link))

void append_operation(operation_list *list, const operation *added)
{
    if (list->count == list->capacity) {
        list->capacity = list->capacity * 2 + 16;
        list->items = checked(realloc(list->items, list->capacity * sizeof *list->items));
    }
    operation *copy = &list->items[list->count++];
    *copy = *added;
    const size_t size_bytes = added->request.payload_bytes;
    if (added->owns_host)
        copy->host = size_bytes ? memcpy(checked(malloc(size_bytes)), added->host, size_bytes) : NULL;
}

void free_operations(operation_list *list)
{
    for (size_t at = 0; at < list->count; at++)
        if (list->items[at].owns_host)
            free(list->items[at].host);
    free(list->items);
    *list = (operation_list){0};
}

static void reach_event(CUevent event)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    event->milliseconds = (double)now.tv_sec * 1e3 + (double)now.tv_nsec * 1e-6;
    event->stream = NULL;
}

/* Does the work that comes before `end` in the queue. */
static CUresult advance(CUstream stream, size_t end)
{
    for (; stream->done < end; stream->done++) {
        const operation *next = &stream->queue.items[stream->done];
        if (next->awaited && next->awaited_count > next->awaited->forgotten)
            TRY(advance(next->awaited, next->awaited_count - next->awaited->forgotten));
        else if (!next->is_record && !next->awaited)
            TRY(ask_gpu(&next->request, next->host, NULL));
        else if (next->event)
            reach_event(next->event);
    }
    if (stream->done == stream->queue.count) {
        stream->forgotten += stream->done;
        free_operations(&stream->queue);
        stream->done = 0;
    }
    return CUDA_SUCCESS;
}

static CUresult finish(CUstream stream)
{
    return advance(stream, stream->queue.count);
}

CUresult finish_all_streams(void)
{
    EACH_STREAM(each)
    TRY(finish(each));
    return CUDA_SUCCESS;
}

static CUresult resolve(CUstream *stream)
{
    TRY(check_context());
    *stream = *stream ? *stream : &default_stream;
    EACH_STREAM(each)
    if (each == *stream)
        return CUDA_SUCCESS;
    return refuse(CUDA_ERROR_INVALID_HANDLE, "%p is not a stream", (void *)*stream);
}

static CUresult spoil_capture(CUstream stream, CUresult result, const char *call)
{
    stream->capture = CAPTURE_SPOILT;
    return refuse(result, "%s during a capture", call);
}

CUresult forbid_during_capture(const char *call)
{
    EACH_STREAM(each)
    if (each->capture && each->capture_mode != CU_STREAM_CAPTURE_MODE_RELAXED)
        return spoil_capture(each, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, call);
    return CUDA_SUCCESS;
}

static CUresult wait_for_iteration(CUstream stream)
{
    if (stream->is_blocking)
        return finish(&default_stream);
    EACH_STREAM(each)
    {
        if (stream != &default_stream || !each->is_blocking)
            continue;
        if (each->capture)
            return spoil_capture(each, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT, "work on the default stream");
        TRY(finish(each));
    }
    return CUDA_SUCCESS;
}

CUresult issue(CUstream stream, const operation *issued)
{
    TRY(resolve(&stream));
    if (stream->capture == CAPTURE_SPOILT)
        return CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
    if (stream->capture) {
        operation captured = *issued;
        captured.owns_host &= issued->request.verb != GPU_WRITE; /* each replay reads the host afresh */
        append_operation(&stream->captured, &captured);
        return CUDA_SUCCESS;
    }
    TRY(wait_for_iteration(stream));
    append_operation(&stream->queue, issued);
    return CUDA_SUCCESS;
}

CUresult begin_capture(CUstream stream, CUstreamCaptureMode mode)
{
    TRY(resolve(&stream));
    if (stream == &default_stream)
        return refuse(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "a capture of the default stream");
    if (stream->capture)
        return refuse(CUDA_ERROR_ILLEGAL_STATE, "a capture within a capture");
    stream->capture = CAPTURING;
    stream->capture_mode = mode;
    stream->origin = stream;
    return CUDA_SUCCESS;
}

/* A replay does the work of each stream as late as it may. */
static void merge(CUstream stream, size_t end, operation_list *merged)
{
    for (; stream->merged < end; stream->merged++) {
        const operation *next = &stream->captured.items[stream->merged];
        if (next->awaited)
            merge(next->awaited, next->awaited_count, merged);
        else
            append_operation(merged, next);
    }
}

static CUresult leave_capture(CUstream stream)
{
    bool is_joined = true;
    for (size_t at = stream->merged; at < stream->captured.count; at++)
        is_joined &= stream->captured.items[at].awaited != NULL;
    const capture_state state = stream->capture;
    free_operations(&stream->captured);
    stream->capture = NOT_CAPTURING;
    stream->origin = NULL;
    stream->merged = 0;
    if (state == CAPTURE_SPOILT)
        return CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
    return is_joined ? CUDA_SUCCESS : refuse(CUDA_ERROR_STREAM_CAPTURE_UNJOINED, "a capture with loose ends");
}

CUresult end_capture(CUstream stream, operation_list *captured)
{
    TRY(resolve(&stream));
    if (stream->origin != stream)
        return CUDA_ERROR_ILLEGAL_STATE;
    *captured = (operation_list){0};
    merge(stream, stream->captured.count, captured);
    CUresult outcome = CUDA_SUCCESS;
    EACH_STREAM(each)
    {
        const CUresult own = each->origin == stream ? leave_capture(each) : CUDA_SUCCESS;
        outcome = own == CUDA_SUCCESS ? outcome : own;
    }
    if (outcome != CUDA_SUCCESS)
        free_operations(captured);
    return outcome;
}

CUresult replay(CUstream stream, const operation_list *captured)
{
    TRY(resolve(&stream));
    if (stream->capture)
        return spoil_capture(stream, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "cuGraphLaunch");
    for (size_t at = 0; at < captured->count; at++)
        TRY(issue(stream, &captured->items[at]));
    return CUDA_SUCCESS;
}

CUresult cuStreamCreate(CUstream *stream, unsigned flags)
{
    TRY(check_context());
    if (flags & ~CU_STREAM_NON_BLOCKING)
        return CUDA_ERROR_INVALID_VALUE;
    *stream = checked(calloc(1, sizeof **stream));
    (*stream)->is_blocking = !flags;
    SLIST_INSERT_HEAD(&streams, *stream, link);
    return CUDA_SUCCESS;
}

CUresult cuStreamDestroy_v2(CUstream stream)
{
    TRY(resolve(&stream));
    if (stream == &default_stream)
        return refuse(CUDA_ERROR_INVALID_HANDLE, "cuStreamDestroy of the default stream");
    TRY(finish_all_streams()); /* others may be waiting for it */
    SLIST_REMOVE(&streams, stream, CUstream_st, link);
    free_operations(&stream->captured);
    free(stream);
    return CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream stream)
{
    TRY(resolve(&stream));
    if (stream->capture)
        return spoil_capture(stream, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "cuStreamSynchronize");
    TRY(forbid_during_capture("cuStreamSynchronize"));
    TRY(wait_for_iteration(stream));
    return finish(stream);
}

CUresult cuEventCreate(CUevent *event, unsigned flags)
{
    TRY(check_context());
    *event = checked(calloc(1, sizeof **event));
    (*event)->is_timed = !(flags & CU_EVENT_DISABLE_TIMING);
    return CUDA_SUCCESS;
}

static CUresult check_event(CUevent event)
{
    TRY(check_context());
    return event ? CUDA_SUCCESS : refuse(CUDA_ERROR_INVALID_HANDLE, "NULL is not an event");
}

static void withdraw_record(CUevent event)
{
    if (event->stream)
        event->stream->queue.items[event->place].event = NULL;
    event->stream = NULL;
}

CUresult cuEventDestroy_v2(CUevent event)
{
    TRY(check_event(event));
    withdraw_record(event);
    free(event);
    return CUDA_SUCCESS;
}

/* In a capture an event only marks a dependency: no replay records it. */
CUresult cuEventRecord(CUevent event, CUstream stream)
{
    TRY(check_event(event));
    TRY(resolve(&stream));
    withdraw_record(event);
    event->is_recorded = true;
    event->capturer = stream->capture ? stream : NULL;
    event->place = stream->captured.count;
    if (stream->capture)
        return CUDA_SUCCESS;
    TRY(issue(stream, &(operation){.is_record = true, .event = event}));
    event->stream = stream;
    event->place = stream->queue.count - 1;
    return CUDA_SUCCESS;
}

/* Waiting for an event of a capture brings the stream into that capture. */
CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags)
{
    TRY(check_event(event));
    TRY(resolve(&stream));
    if (flags)
        return CUDA_ERROR_INVALID_VALUE;
    if (event->capturer ? !event->capturer->capture : stream->capture != NOT_CAPTURING)
        return refuse(CUDA_ERROR_STREAM_CAPTURE_ISOLATION, "a wait across the edge of a capture");
    operation wait = {.awaited = event->capturer, .awaited_count = event->place};
    if (event->capturer && !stream->capture) {
        stream->capture = CAPTURING;
        stream->capture_mode = event->capturer->capture_mode;
        stream->origin = event->capturer->origin;
    } else if (event->stream) {
        wait = (operation){.awaited = event->stream,
                           .awaited_count = event->stream->forgotten + event->place + 1};
    }
    return wait.awaited && wait.awaited != stream ? issue(stream, &wait) : CUDA_SUCCESS;
}

static CUresult check_waiting(CUevent event, const char *call)
{
    TRY(check_event(event));
    if (event->capturer)
        return refuse(CUDA_ERROR_CAPTURED_EVENT, "%s of an event that was recorded in a capture", call);
    return forbid_during_capture(call);
}

/* Each query lets one piece of work through, so that polling ends. */
CUresult cuEventQuery(CUevent event)
{
    TRY(check_waiting(event, "cuEventQuery"));
    if (event->stream)
        TRY(advance(event->stream, event->stream->done + 1));
    return event->stream ? CUDA_ERROR_NOT_READY : CUDA_SUCCESS;
}

CUresult cuEventSynchronize(CUevent event)
{
    TRY(check_waiting(event, "cuEventSynchronize"));
    return event->stream ? advance(event->stream, event->place + 1) : CUDA_SUCCESS;
}

CUresult cuEventElapsedTime(float *milliseconds, CUevent start, CUevent end)
{
    TRY(check_waiting(start, "cuEventElapsedTime"));
    TRY(check_waiting(end, "cuEventElapsedTime"));
    if (!start->is_timed || !end->is_timed || !start->is_recorded || !end->is_recorded)
        return refuse(CUDA_ERROR_INVALID_HANDLE, "cuEventElapsedTime of an event that has no time");
    if (start->stream || end->stream)
        return CUDA_ERROR_NOT_READY;
    *milliseconds = (float)(end->milliseconds - start->milliseconds);
    return CUDA_SUCCESS;
}
