/* Sizes of shapes, and shapes in words. */
#include "moonfuse/shape.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "internal.h"

bool mf_same_shape(const mf_shape *a, const mf_shape *b)
{
    return a->rank == b->rank && memcmp(a->axes, b->axes, (size_t)a->rank * sizeof(mf_axis)) == 0;
}

bool mf_has_axis(const mf_shape *shape, mf_axis axis)
{
    for (int at = 0; at < shape->rank; at++)
        if (shape->axes[at] == axis)
            return true;
    return false;
}

bool mf_has_count(const mf_shape *shape)
{
    for (int at = 0; at < shape->rank; at++)
        if (mf_is_count(shape->axes[at]))
            return true;
    return false;
}

bool mf_has_ragged(const mf_counts *counts, const mf_shape *shape)
{
    for (int at = 0; at < shape->rank; at++)
        if (mf_is_ragged(counts, shape->axes[at]))
            return true;
    return false;
}

int64_t mf_axis_size(const mf_counts *counts, const mf_sizes *sizes, mf_axis axis, int64_t example)
{
    if (!mf_is_count(axis))
        return axis;
    const int index = mf_count_index(axis);
    return mf_is_ragged(counts, axis) ? sizes->lengths[index][example] : sizes->rows[index];
}

int64_t mf_block_size(const mf_counts *counts, const mf_sizes *sizes, const mf_shape *shape, int64_t example)
{
    int64_t size = 1;
    for (int at = 1; at < shape->rank; at++)
        size = mf_capped_product(size, mf_axis_size(counts, sizes, shape->axes[at], example));
    return size;
}

int64_t mf_element_count(const mf_counts *counts, const mf_sizes *sizes, const mf_shape *shape)
{
    if (shape->rank == 0)
        return 1;
    const int64_t examples = mf_axis_size(counts, sizes, shape->axes[0], 0);
    if (!mf_has_ragged(counts, shape))
        return mf_capped_product(examples, mf_block_size(counts, sizes, shape, 0));
    int64_t total = 0;
    for (int64_t example = 0; example < examples; example++)
        if (__builtin_add_overflow(total, mf_block_size(counts, sizes, shape, example), &total))
            return INT64_MAX;
    return total;
}

double mf_typical_elements(const mf_counts *counts, const mf_shape *shape)
{
    double elements = 1;
    for (int at = 0; at < shape->rank; at++) {
        const mf_axis axis = shape->axes[at];
        elements *= (double)(mf_is_count(axis) ? counts->items[mf_count_index(axis)].typical : axis);
    }
    return elements;
}

mf_short_text mf_axis_text(const mf_counts *counts, mf_axis axis)
{
    mf_short_text out;
    if (mf_is_count(axis))
        snprintf(out.text, sizeof out.text, "%s", counts->items[mf_count_index(axis)].name);
    else
        snprintf(out.text, sizeof out.text, "%" PRId64, axis);
    return out;
}

static void append(mf_short_text *out, const char *text)
{
    const size_t used = strlen(out->text);
    snprintf(out->text + used, sizeof out->text - used, "%s", text);
}

mf_short_text mf_type_text(const mf_counts *counts, mf_dtype dtype, const mf_shape *shape)
{
    mf_short_text out = {""};
    append(&out, mf_type_of(dtype)->name);
    append(&out, "[");
    for (int at = 0; at < shape->rank; at++) {
        append(&out, at ? ", " : "");
        append(&out, mf_axis_text(counts, shape->axes[at]).text);
    }
    append(&out, "]");
    return out;
}
