#include "streams.h"

#include <stdlib.h>

#include "../core/internal.h"

static bool make_end(mf_streams *streams, int launch, mf_error *error)
{
    return streams->ends[launch] ||
           MF_CALL(error, cuEventCreate, &streams->ends[launch], MF_CU_EVENT_DISABLE_TIMING);
}

bool mf_open_streams(mf_streams *streams, const mf_cuda_program *program, mf_stream first, mf_error *error)
{
    *streams = (mf_streams){.program = program, .items = {first}};
    streams->ends = (mf_event *)mf_allocate_zeros(program->launch_count, sizeof(mf_event), error);
    bool ok = streams->ends != NULL;
    for (int at = 0; ok && at < program->launch_count; at++) {
        const mf_launch *launch = &program->launches[at];
        mf_stream *stream = &streams->items[launch->stream];
        ok = *stream || MF_CALL(error, cuStreamCreate, stream, MF_CU_STREAM_NON_BLOCKING);
        streams->last[launch->stream] = at;
        for (int k = 0; ok && k < launch->wait_count; k++)
            ok = make_end(streams, launch->waits[k], error);
    }
    for (int at = 1; ok && at < MF_STREAMS; at++)
        ok = !streams->items[at] || make_end(streams, streams->last[at], error);
    return ok;
}

void mf_close_streams(mf_streams *streams)
{
    for (int at = 1; at < MF_STREAMS; at++)
        if (streams->items[at])
            mf_driver.cuStreamDestroy_v2(streams->items[at]);
    for (int at = 0; streams->ends && at < streams->program->launch_count; at++)
        if (streams->ends[at])
            mf_driver.cuEventDestroy_v2(streams->ends[at]);
    free((void *)streams->ends);
}

void mf_drain_streams(const mf_streams *streams)
{
    for (int at = 0; at < MF_STREAMS; at++)
        if (streams->items[at])
            mf_driver.cuStreamSynchronize(streams->items[at]);
}

static bool wait_for(const mf_streams *streams, int stream, int launch, mf_error *error)
{
    return MF_CALL(error, cuStreamWaitEvent, streams->items[stream], streams->ends[launch], 0);
}

bool mf_before_launch(const mf_streams *streams, int launch, mf_error *error)
{
    const mf_launch *own = &streams->program->launches[launch];
    for (int k = 0; k < own->wait_count; k++)
        if (!wait_for(streams, own->stream, own->waits[k], error))
            return false;
    return true;
}

bool mf_after_launch(const mf_streams *streams, int launch, mf_error *error)
{
    return !streams->ends[launch] || MF_CALL(error, cuEventRecord, streams->ends[launch],
                                             streams->items[streams->program->launches[launch].stream]);
}

bool mf_join_streams(const mf_streams *streams, mf_error *error)
{
    for (int at = 1; at < MF_STREAMS; at++)
        if (streams->items[at] && !wait_for(streams, 0, streams->last[at], error))
            return false;
    return true;
}
