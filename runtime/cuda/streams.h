/* The streams that a step's launches are spread over. The first is the runner's own: the others branch off
 * from it and rejoin it, so a capture of it takes them in. */
#ifndef MOONFUSE_CUDA_STREAMS_H
#define MOONFUSE_CUDA_STREAMS_H

#include "driver.h"
#include "moonfuse/cuda/program.h"

/* Starts as {0}. */
typedef struct {
    const mf_cuda_program *program;
    mf_stream items[MF_STREAMS]; /* NULL where no launch needs one */
    int last[MF_STREAMS];        /* the launch that ends each */
    mf_event *ends;              /* by launch; NULL unless another stream waits for it */
} mf_streams;

/* Close them even if this fails. */
bool mf_open_streams(mf_streams *streams, const mf_cuda_program *program, mf_stream first, mf_error *error);
void mf_close_streams(mf_streams *streams);

/* Waits for them all, since a step that failed has not joined them. */
void mf_drain_streams(const mf_streams *streams);

/* A step calls the first two for each launch, and ends with the third. */
bool mf_before_launch(const mf_streams *streams, int launch, mf_error *error);
bool mf_after_launch(const mf_streams *streams, int launch, mf_error *error);
bool mf_join_streams(const mf_streams *streams, mf_error *error);

#endif
