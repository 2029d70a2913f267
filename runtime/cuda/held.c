#include "held.h"

#include <stdlib.h>

#include "../core/internal.h"
#include "memory.h"

/* NULL if the buffer is not an input, or is empty. */
static const mf_tensor *column_of(const mf_batch *batch, const mf_buffer *buffer)
{
    const mf_tensor *column = buffer->role == MF_INPUT ? mf_find_tensor(&batch->columns, buffer->name) : NULL;
    return column && column->count > 0 ? column : NULL;
}

bool mf_hold_on_gpu(mf_held *held, const mf_program *program, const mf_batch *batch, mf_stream stream,
                    mf_error *error)
{
    size_t free_bytes = 0, total_bytes = 0;
    held->starts = mf_allocate_aligned(program->buffer_count, sizeof *held->starts, error);
    if (!held->starts || !MF_CALL(error, cuMemGetInfo_v2, &free_bytes, &total_bytes))
        return false;
    int64_t used = 0;
    for (int at = 0; at < program->buffer_count; at++) {
        const mf_tensor *column = column_of(batch, &program->buffers[at]);
        held->starts[at] = used;
        used += column ? column->count : 0;
    }
    if ((size_t)used * MF_INPUT_BYTES > free_bytes / 4)
        return true; /* each step brings its own inputs instead */

    bool ok =
        mf_allocate_on_gpu(&held->block, used * MF_INPUT_BYTES, "end other programs that use it", error);
    for (int at = 0; ok && at < program->buffer_count; at++) {
        const mf_tensor *column = column_of(batch, &program->buffers[at]);
        ok = !column || MF_CALL(error, cuMemcpyHtoDAsync_v2, mf_held_address(held, at, 0), column->data,
                                (size_t)column->count * MF_INPUT_BYTES, stream);
    }
    ok = ok && MF_CALL(error, cuStreamSynchronize, stream);
    held->batch = ok ? batch : NULL;
    return ok;
}

void mf_release_held(mf_held *held)
{
    mf_free_on_gpu(&held->block);
    free(held->starts);
    *held = (mf_held){0};
}

mf_address mf_held_address(const mf_held *held, int buffer, int64_t element)
{
    return held->block + (mf_address)(held->starts[buffer] + element) * MF_INPUT_BYTES;
}
