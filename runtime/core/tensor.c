/* Sets of named tensors. */
#include "moonfuse/tensor.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "internal.h"
#include "named.h"

void mf_free_derived(mf_derived *derived)
{
    if (derived)
        mf_free_tensors(&derived->tensors);
    free(derived);
}

void mf_free_tensors(mf_tensors *tensors)
{
    mf_free_derived(tensors->derived);
    mf_free_index(tensors->index);
    for (int at = 0; at < tensors->count; at++) {
        mf_tensor *tensor = tensors->items[at];
        if (tensor->device_copy)
            tensor->device_copy->abandon(tensor);
        if (!tensor->shared) {
            free(tensor->data);
            free(tensor->wide);
        }
        free(tensor);
    }
    free((void *)tensors->items);
    mf_free_metadata(&tensors->metadata);
    *tensors = (mf_tensors){0};
}

mf_tensor *mf_find_tensor(const mf_tensors *tensors, const char *name)
{
    return mf_find_in_index(&tensors->index, name);
}

static bool append(mf_tensors *tensors, mf_tensor *tensor)
{
    mf_tensor **items = (mf_tensor **)mf_make_room_in_list((void *)tensors->items, tensors->count);
    tensors->items = items ? items : tensors->items;
    if (!items || !mf_add_to_index(&tensors->index, tensor))
        return false;
    items[tensors->count++] = tensor;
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
    memset(tensor->data, 0, mf_tensor_bytes(tensor));
    return tensor;
}

bool mf_fetch_tensor(const mf_tensor *tensor, mf_error *error)
{
    if (tensor->data || tensor->count == 0)
        return true;
    if (tensor->is_replaced)
        return mf_fail(error, "tensor \"%s\" was replaced by its packed form: load the weights again",
                       tensor->name);
    if (tensor->device_copy)
        return tensor->device_copy->fetch(tensor, error);
    return mf_fail(error, "tensor \"%s\" was lost when its device failed: load the weights again",
                   tensor->name);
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
    tensor->wide = other->wide;
    tensor->file_type = other->file_type;
    tensor->shared = true;
    memcpy(tensor->foreign_type, other->foreign_type, sizeof tensor->foreign_type);
    return true;
}

mf_short_text mf_tensor_type_text(const mf_tensor *tensor)
{
    const mf_short_text held = mf_type_text(NULL, tensor->dtype, &tensor->shape);
    if (!tensor->file_type)
        return held;
    mf_short_text stored;
    snprintf(stored.text, sizeof stored.text, "%s%s", tensor->file_type, held.text + strcspn(held.text, "["));
    for (char *letter = stored.text; *letter; letter++)
        *letter = (char)tolower(*letter);
    return stored;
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
    if (tensor->device_copy)
        return mf_fail(error, "tensor \"%s\" cannot be resized while a runner has it on a GPU", tensor->name);
    if (!tensor->data || count > tensor->capacity) {
        const int64_t grown =
            tensor->capacity + tensor->capacity / 2; /* so that appending takes linear time */
        const int64_t capacity = count > grown ? count : grown;
        void *data = mf_allocate_aligned(capacity, (size_t)mf_type_of(tensor->dtype)->size_bytes, error);
        if (!data)
            return mf_fail_in(error, "tensor \"%s\"", tensor->name);
        if (tensor->data)
            memcpy(data, tensor->data,
                   (size_t)mf_bytes_of(tensor->dtype, count < tensor->count ? count : tensor->count));
        if (!tensor->shared)
            free(tensor->data);
        tensor->data = data;
        tensor->capacity = capacity;
        tensor->wide = tensor->shared ? NULL : tensor->wide;
        tensor->shared = false;
    }
    tensor->count = count;
    return true;
}

void mf_discard_elements(mf_tensor *tensor)
{
    if (tensor->device_copy)
        tensor->device_copy->abandon(tensor);
    if (!tensor->shared)
        mf_free_at_once(tensor->data, mf_tensor_bytes(tensor));
    tensor->data = NULL;
    tensor->capacity = 0;
    tensor->is_replaced = true;
}

double mf_element(const mf_tensor *tensor, int64_t at)
{
    mf_error ignored;
    if (!tensor->data)
        mf_fetch_tensor(tensor, &ignored);
    if (!tensor->data)
        return NAN;
    return tensor->wide ? (double)tensor->wide[at] : mf_type_of(tensor->dtype)->read(tensor->data, at);
}
