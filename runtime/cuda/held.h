/* A batch, or a whole dataset, whose inputs stay on the GPU for steps to gather from. */
#ifndef MOONFUSE_CUDA_HELD_H
#define MOONFUSE_CUDA_HELD_H

#include "driver.h"
#include "moonfuse/batch.h"

/* Inputs are floats or integers, which mf_load_batch moves alike. */
enum { MF_INPUT_BYTES = sizeof(int32_t) };

/* Starts as {0}. */
typedef struct {
    const mf_batch *batch; /* borrowed; NULL if none is held */
    mf_address block;
    int64_t *starts; /* of each of the program's inputs in the block, in elements, by buffer */
} mf_held;

/* Uploads the program's inputs, unless they would crowd out the steps themselves. Release it even if this
 * fails. */
bool mf_hold_on_gpu(mf_held *held, const mf_program *program, const mf_batch *batch, mf_stream stream,
                    mf_error *error);
void mf_release_held(mf_held *held);

mf_address mf_held_address(const mf_held *held, int buffer, int64_t element);

#endif
