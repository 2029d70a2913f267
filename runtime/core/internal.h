/* What the runtime's own files share. */
#ifndef MOONFUSE_INTERNAL_H
#define MOONFUSE_INTERNAL_H

#include <pthread.h>

#include "moonfuse/batch.h"
#include "moonfuse/memory.h"

/* What a device's own record of a tensor's copy starts with. */
typedef struct mf_device_copy {
    bool (*fetch)(const mf_tensor *tensor, mf_error *error);
    void (*abandon)(mf_tensor *tensor); /* which is about to be freed, and gets its own memory back */
} mf_device_copy;

void mf_free_metadata(mf_metadata *metadata);

/* What a program's load-time part made of some weights. */
typedef struct mf_derived {
    const mf_program *program;
    mf_tensors tensors;
} mf_derived;

void mf_free_derived(mf_derived *derived);

/* Gives a tensor's memory back to the system at once, and leaves it `is_replaced`. */
void mf_discard_elements(mf_tensor *tensor);

/* Adds a tensor with no elements yet, whose shape may have counts. */
mf_tensor *mf_add_empty_tensor(mf_tensors *tensors, const char *name, mf_dtype dtype, mf_shape shape,
                               mf_error *error);

/* Adds to one set the tensors of another, shared. */
bool mf_share_tensors(mf_tensors *tensors, const mf_tensors *others, mf_error *error);

/* Each tensor draws from a stream of its own, so that the order of tensors does not matter. */
uint64_t mf_key_of(const char *name, uint64_t seed);
void mf_fill_random(mf_tensor *tensor, mf_init init, uint64_t seed);

static inline bool mf_is_weight(const mf_buffer *buffer)
{
    return buffer->role == MF_PARAMETER || buffer->role == MF_STATE;
}

static inline int64_t mf_capped_product(int64_t a, int64_t b)
{
    int64_t product = 0;
    return __builtin_mul_overflow(a, b, &product) ? INT64_MAX : product;
}

bool mf_has_axis(const mf_shape *shape, mf_axis axis);

typedef struct {
    int64_t first, count;
} mf_span;

/* What one example of a dataset owns: rows of a top-level count, and elements of the column at some place. */
mf_span mf_rows_of_example(const struct mf_dataset *dataset, int64_t number, mf_axis count);
mf_span mf_elements_of_example(const struct mf_dataset *dataset, int64_t number, int column);

/* Starts the message with the batch's largest example, if it came from a dataset. Returns false. */
bool mf_fail_for_size(mf_error *error, const mf_batch *batch);

/* The name of a column that has the axis, or NULL. */
const char *mf_column_with_axis(const mf_batch *batch, mf_axis axis);

/* Checks a column of the batch, and makes it the lengths of a ragged count. */
bool mf_use_lengths(mf_batch *batch, mf_axis ragged, const mf_tensor *column, mf_error *error);

/* The size that an input's values must stay below, in one example of that input. */
int64_t mf_index_limit(const mf_batch *batch, const mf_shape *input, mf_axis limit, int64_t example);

/* Puts the input's name, and the example that has its element `at`, before the message. Returns false. */
bool mf_fail_in_element(mf_error *error, const mf_batch *batch, const mf_tensor *column, int64_t at);

/* The positive number that an environment variable starts with. */
double mf_number_setting(const char *name, double otherwise);

/* As pthread_create, with a stack of MF_THREAD_STACK_BYTES whatever `ulimit -s` says. */
int mf_start_thread(pthread_t *thread, void *(*start)(void *context), void *context);

#endif
