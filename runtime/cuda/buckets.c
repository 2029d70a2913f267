#include "buckets.h"

#include <assert.h>
#include <stdlib.h>

#include "../core/internal.h"

/* A tally says how often each count occurs in an extent, in this many bits a count. */
enum { BITS_A_COUNT = 4 };

typedef struct mf_extent {
    uint64_t tally;
    mf_shape shape; /* a top-level count, and perhaps ragged axes of it */
    bool exact;     /* it is in a stride: rounding would move the elements */
} extent;

typedef struct {
    int64_t width;
    int count;
    extent items[MF_MAX_RANK];
} factors;

int64_t mf_round_to_bucket(int64_t size)
{
    int64_t step = 1;
    while (step <= size / 16)
        step *= 2;
    return size > INT64_MAX - step ? INT64_MAX : (size + step - 1) / step * step;
}

static uint64_t tally_of(mf_axis count)
{
    return UINT64_C(1) << (BITS_A_COUNT * mf_count_index(count));
}

static factors factors_of(const mf_counts *counts, const mf_shape *shape)
{
    factors found = {.width = 1};
    for (int at = 0; at < shape->rank; at++) {
        const mf_axis axis = shape->axes[at];
        if (!mf_is_count(axis)) {
            found.width = mf_capped_product(found.width, axis);
        } else if (!mf_is_ragged(counts, axis)) {
            found.items[found.count++] = (extent){tally_of(axis), {1, {axis}}, false};
        } else {
            extent *packing = &found.items[0]; /* a shape with ragged axes starts with their parent */
            packing->tally += tally_of(axis);
            packing->shape.axes[packing->shape.rank++] = axis;
        }
    }
    return found;
}

/* `count` if there is none. */
static int place_of(const mf_buckets *buckets, const extent *wanted)
{
    int at = 0;
    while (at < buckets->count && buckets->extents[at].tally != wanted->tally)
        at++;
    return at;
}

static bool add_shape(mf_buckets *buckets, const mf_shape *shape, bool exact)
{
    const factors found = factors_of(buckets->counts, shape);
    for (int at = 0; at < found.count; at++) {
        const int place = place_of(buckets, &found.items[at]);
        if (place == buckets->count) {
            extent *extents = realloc(buckets->extents, ((size_t)place + 1) * sizeof *extents);
            if (!extents)
                return false;
            buckets->extents = extents;
            extents[buckets->count++] = found.items[at];
        }
        buckets->extents[place].exact |= exact;
    }
    return true;
}

static bool add_strides(mf_buckets *buckets, const mf_device_matrix *matrix)
{
    return add_shape(buckets, &matrix->row_stride, true) && add_shape(buckets, &matrix->column_stride, true);
}

static bool add_launch(mf_buckets *buckets, const mf_launch *launch)
{
    const mf_device_product *product = launch->product;
    if (!product)
        return add_shape(buckets, &launch->work, false);
    return add_shape(buckets, &product->rows, false) && add_shape(buckets, &product->columns, false) &&
           add_shape(buckets, &product->depth, false) && add_strides(buckets, &product->left) &&
           add_strides(buckets, &product->right) && add_strides(buckets, &product->result);
}

bool mf_open_buckets(mf_buckets *buckets, const mf_program *program, mf_error *error)
{
    *buckets = (mf_buckets){.counts = program->counts};
    bool ok = true;
    for (int at = 0; ok && at < program->counts->count; at++)
        ok = program->counts->items[at].parent || add_shape(buckets, &(mf_shape){1, {MF_COUNT(at)}}, false);
    for (int at = 0; ok && at < program->packing_count; at++)
        ok = add_shape(buckets, &program->packings[at].shape, false);
    for (int at = 0; ok && at < program->buffer_count; at++)
        ok = add_shape(buckets, &program->buffers[at].shape, false);
    const mf_cuda_program *code = program->device_code;
    for (int at = 0; ok && at < code->launch_count; at++)
        ok = add_launch(buckets, &code->launches[at]);
    if (!ok)
        return mf_fail(error, "no memory is left for the program's sizes");
    buckets->sizes = mf_allocate_zeros(buckets->count, sizeof *buckets->sizes, error);
    return buckets->sizes != NULL;
}

void mf_close_buckets(mf_buckets *buckets)
{
    free(buckets->extents);
    free(buckets->sizes);
}

void mf_choose_buckets(mf_buckets *buckets, const mf_sizes *sizes)
{
    for (int at = 0; at < buckets->count; at++) {
        const int64_t size = mf_element_count(buckets->counts, sizes, &buckets->extents[at].shape);
        buckets->sizes[at] = buckets->extents[at].exact ? size : mf_round_to_bucket(size);
    }
}

int64_t mf_bucket_size(const mf_buckets *buckets, const mf_shape *shape)
{
    const factors found = factors_of(buckets->counts, shape);
    int64_t size = found.width;
    for (int at = 0; at < found.count; at++) {
        const int place = place_of(buckets, &found.items[at]);
        assert(place < buckets->count);
        size = mf_capped_product(size, buckets->sizes[place]);
    }
    return size;
}
