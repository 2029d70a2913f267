#include "replay.h"

#include <stdlib.h>
#include <string.h>

#include "../core/internal.h"

static bool capture(mf_replay *replay, const mf_launcher *launcher, const mf_bindings *bindings,
                    mf_error *error)
{
    if (!MF_CALL(error, cuStreamBeginCapture_v2, launcher->streams.items[0],
                 MF_CU_STREAM_CAPTURE_MODE_THREAD_LOCAL))
        return false;
    mf_recording recording = NULL;
    mf_replay made = NULL;
    const bool launched = mf_launch_step(launcher, bindings, error);
    const mf_cuda_status ended = mf_driver.cuStreamEndCapture(launcher->streams.items[0], &recording);
    const bool ok = launched && mf_check_driver(ended, "cuStreamEndCapture", error) &&
                    MF_CALL(error, cuGraphInstantiateWithFlags, &made, recording, 0);
    if (recording)
        mf_driver.cuGraphDestroy(recording);
    *replay = ok ? made : NULL;
    return ok;
}

/* The replay's place if the combination has been seen before. If not, it is noted, and this gives NULL. */
static mf_replay *look_up(mf_replays *replays, const mf_buckets *buckets)
{
    const size_t row_bytes = (size_t)buckets->count * sizeof *buckets->sizes;
    int64_t *row = replays->combinations;
    for (int at = 0; at < replays->count; at++, row += buckets->count)
        if (memcmp(row, buckets->sizes, row_bytes) == 0)
            return &replays->items[at];
    if (replays->count < MF_MAX_REPLAYS) {
        memcpy(row, buckets->sizes, row_bytes);
        replays->count++;
    }
    return NULL;
}

/* A first sight is launched plainly: it may never come again, and cuBLAS can load its kernels outside a
 * capture. */
bool mf_launch_or_replay(mf_replays *replays, const mf_launcher *launcher, const mf_bindings *bindings,
                         int64_t *replay_count, mf_error *error)
{
    if (!replays->combinations)
        replays->combinations =
            mf_allocate_aligned(MF_MAX_REPLAYS * bindings->buckets->count, sizeof(int64_t), error);
    if (!replays->combinations)
        return false;
    mf_replay *replay = look_up(replays, bindings->buckets);
    if (!replay)
        return mf_launch_step(launcher, bindings, error);
    *replay_count += *replay != NULL;
    return (*replay || capture(replay, launcher, bindings, error)) &&
           MF_CALL(error, cuGraphLaunch, *replay, launcher->streams.items[0]);
}

void mf_drop_replays(mf_replays *replays)
{
    for (int at = 0; at < replays->count; at++) {
        if (replays->items[at])
            mf_driver.cuGraphExecDestroy(replays->items[at]);
        replays->items[at] = NULL;
    }
}

void mf_free_replays(mf_replays *replays)
{
    mf_drop_replays(replays);
    free(replays->combinations);
}
