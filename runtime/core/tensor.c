/* Sets of named tensors. Exports build this without Jansson. */
#include "moonfuse/tensor.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "internal.h"

void mf_free_tensors(mf_tensors *tensors)
{
    for (int at = 0; at < tensors->count; at++) {
        mf_tensor *tensor = tensors->items[at];
        mf_abandon_gpu_copy(tensor);
        if (!tensor->shared)
            free(tensor->data);
        free(tensor->wide);
        free(tensor);
    }
    free((void *)tensors->items);
    free(tensors->places);
    mf_free_metadata(tensors);
    *tensors = (mf_tensors){0};
}

/* Both lists double when the count reaches a power of two. */
static size_t room_for(int count)
{
    return count > 1 ? (size_t)1 << (32 - __builtin_clz((unsigned)count - 1)) : 1;
}

/* The name's entry, or the empty one where it would go. The table is at most half full. */
static int *entry_of(const mf_tensors *tensors, const char *name)
{
    const size_t mask = 2 * room_for(tensors->count) - 1;
    size_t at = mf_key_of(name, 0) & mask;
    while (tensors->places[at] && strcmp(tensors->items[tensors->places[at] - 1]->name, name) != 0)
        at = (at + 1) & mask;
    return &tensors->places[at];
}

mf_tensor *mf_find_tensor(const mf_tensors *tensors, const char *name)
{
    const int place = tensors->count > 0 ? *entry_of(tensors, name) : 0;
    return place ? tensors->items[place - 1] : NULL;
}

static bool append(mf_tensors *tensors, mf_tensor *tensor)
{
    const bool grows = (tensors->count & (tensors->count - 1)) == 0;
    if (grows) {
        const size_t room = room_for(tensors->count + 1);
        void *items = realloc((void *)tensors->items, room * sizeof(mf_tensor *));
        tensors->items = items ? (mf_tensor **)items : tensors->items;
        int *places = items ? calloc(2 * room, sizeof *places) : NULL;
        if (!places)
            return false;
        free(tensors->places);
        tensors->places = places;
    }
    tensors->items[tensors->count++] = tensor;
    for (int at = grows ? 0 : tensors->count - 1; at < tensors->count; at++)
        *entry_of(tensors, tensors->items[at]->name) = at + 1;
    return true;
}

mf_tensor *mf_add_empty_tensor(mf_tensors *tensors, const char *name, mf_dtype dtype, mf_shape shape,
                               mf_error *error)
{
    if (mf_find_tensor(tensors, name)) {
        mf_fail(error, "two tensors are named \"%s\"", name);
        return NULL;
    }
    const size_t name_bytes = strlen(name) + 1;
    mf_tensor *tensor = malloc(sizeof *tensor + name_bytes);
    if (tensor)
        *tensor = (mf_tensor){.name = memcpy(tensor + 1, name, name_bytes), .dtype = dtype, .shape = shape};
    if (tensor && append(tensors, tensor))
        return tensor;
    free(tensor);
    mf_fail(error, "no memory is left for tensor \"%s\"", name);
    return NULL;
}

mf_tensor *mf_add_tensor(mf_tensors *tensors, const char *name, mf_dtype dtype, mf_shape shape,
                         mf_error *error)
{
    mf_tensor *tensor = mf_add_empty_tensor(tensors, name, dtype, shape, error);
    if (!tensor || !mf_resize_tensor(tensor, mf_element_count(NULL, NULL, &shape), error))
        return NULL;
    memset(tensor->data, 0, (size_t)tensor->count * MF_ELEMENT_BYTES);
    return tensor;
}

bool mf_fetch_tensors(const mf_tensors *tensors, mf_error *error)
{
    for (int at = 0; at < tensors->count; at++)
        if (!mf_fetch_tensor(tensors->items[at], error))
            return false;
    return true;
}

bool mf_share_tensor(mf_tensors *tensors, const mf_tensor *other, mf_error *error)
{
    if (!mf_fetch_tensor(other, error))
        return false;
    mf_tensor *tensor = mf_add_empty_tensor(tensors, other->name, other->dtype, other->shape, error);
    if (!tensor)
        return false;
    tensor->into = other->into;
    tensor->count = other->count;
    tensor->data = other->data;
    tensor->shared = true;
    memcpy(tensor->foreign_type, other->foreign_type, sizeof tensor->foreign_type);
    return true;
}

bool mf_check_readable(const mf_tensor *tensor, mf_error *error)
{
    return !tensor->foreign_type[0] ||
           mf_fail(error, "its type %s is not supported; save it as F32 or I64", tensor->foreign_type);
}

int64_t mf_find_nan(const mf_tensor *tensor)
{
    for (int64_t at = 0; tensor->dtype == MF_FLOAT && at < tensor->count; at++)
        if (isnan(((const float *)tensor->data)[at]))
            return at;
    return -1;
}

bool mf_share_tensors(mf_tensors *tensors, const mf_tensors *others, mf_error *error)
{
    for (int at = 0; at < others->count; at++)
        if (!mf_share_tensor(tensors, others->items[at], error))
            return false;
    return true;
}

bool mf_resize_tensor(mf_tensor *tensor, int64_t count, mf_error *error)
{
    if (tensor->gpu_copy)
        return mf_fail(error, "tensor \"%s\" cannot be resized while a runner has it on the GPU",
                       tensor->name);
    if (!tensor->data || count > tensor->capacity) {
        const int64_t grown =
            tensor->capacity + tensor->capacity / 2; /* so that appending takes linear time */
        const int64_t capacity = count > grown ? count : grown;
        void *data = mf_allocate_aligned(capacity, MF_ELEMENT_BYTES, error);
        if (!data)
            return mf_fail_in(error, "tensor \"%s\"", tensor->name);
        if (tensor->data)
            memcpy(data, tensor->data,
                   (size_t)(count < tensor->count ? count : tensor->count) * MF_ELEMENT_BYTES);
        if (!tensor->shared)
            free(tensor->data);
        tensor->data = data;
        tensor->capacity = capacity;
        tensor->shared = false;
    }
    tensor->count = count;
    return true;
}

double mf_element(const mf_tensor *tensor, int64_t at)
{
    mf_error ignored;
    if (!tensor->data)
        mf_fetch_tensor(tensor, &ignored);
    if (!tensor->data)
        return NAN;
    if (tensor->dtype == MF_FLOAT)
        return ((const float *)tensor->data)[at];
    return tensor->wide ? (double)tensor->wide[at] : ((const int32_t *)tensor->data)[at];
}
