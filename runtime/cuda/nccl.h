/* Sums between the GPUs of several ranks, which never pass through the host. */
#ifndef MOONFUSE_CUDA_NCCL_H
#define MOONFUSE_CUDA_NCCL_H

#include "api.h"
#include "moonfuse/parallel.h"

/* Starts as {0}. */
typedef struct {
    mf_communicator communicator; /* NULL unless linked */
    mf_batch sums;                /* held by the receiver. Only its copy on the GPU has the values */
} mf_gpu_link;

/* Every rank calls this together, and all get the same answer. Close the link even if it fails, and after the
 * receiver. */
bool mf_link_gpus(mf_gpu_link *link, const mf_parallel_program *program, mf_runner *receiver,
                  mf_error *error);
void mf_close_gpu_link(mf_gpu_link *link);

/* Sets each of the receiver's inputs to the sum, over the ranks, of the sender's output of that name. */
bool mf_add_across_gpus(const mf_gpu_link *link, const mf_runner *sender, const mf_runner *receiver,
                        mf_error *error);

#endif
