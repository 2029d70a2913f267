/* An exported model, with tensors in and out. Any number of threads may run one model at once. */
#ifndef MOONFUSE_EXPORT_TENSORS_H
#define MOONFUSE_EXPORT_TENSORS_H

/* By their paths, so that users need only the export itself on their include path. */
#include "../include/moonfuse/error.h"
#include "../include/moonfuse/shape.h"

/* A tensor in row-major order. Along a ragged axis it is padded, and the lengths are an array of their own,
 * named after that axis. */
typedef struct {
    const char *name;
    mf_dtype dtype; /* MF_FLOAT for float, or MF_INT for int32_t */
    mf_shape shape;
    const void *data;
} mf_array;

typedef struct mf_exported mf_exported;
typedef struct mf_results mf_results;

/* Each export gives these its own names, in its own header. `layout` is a hash of the parameters' names and
 * shapes, which the metadata of its weights has too. */
struct mf_program;
mf_exported *mf_open_exported(const struct mf_program *program, const char *layout, const char *folder,
                              int threads, mf_error *error);
void mf_close_exported(mf_exported *model);
mf_results *mf_run_exported(const mf_exported *model, const mf_array *inputs, int count, mf_error *error);
mf_array mf_exported_result(const mf_results *results, const char *name);
mf_array mf_exported_result_at(const mf_results *results, int place);
void mf_free_results(mf_results *results);

#endif
