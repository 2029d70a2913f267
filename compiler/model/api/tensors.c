#include "model/api/tensors.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

static_assert((int)MOONFUSE_MAX_RANK == (int)MF_MAX_RANK, "shapes are copied whole");

struct moonfuse_tensors {
    mf_tensors set;
    moonfuse_tensor views[]; /* one of each */
};

static bool read_shape(const moonfuse_tensor *given, mf_shape *shape, mf_error *error)
{
    if (given->rank < 0 || given->rank > MF_MAX_RANK)
        return mf_fail(error, "its rank is %d, and must be from 0 to %d", given->rank, MF_MAX_RANK);
    *shape = (mf_shape){.rank = given->rank};
    for (int axis = 0; axis < given->rank; axis++) {
        shape->axes[axis] = given->shape[axis];
        if (given->shape[axis] < 0 || given->shape[axis] > INT32_MAX)
            return mf_fail(error, "its axis %d has %lld rows, and must have from 0 to %d", axis,
                           (long long)given->shape[axis], INT32_MAX);
    }
    return true;
}

static bool borrow(mf_tensors *set, const moonfuse_tensor *given, mf_error *error)
{
    mf_tensor tensor = {.name = (char *)given->name,
                        .dtype = given->type == MOONFUSE_FLOAT32 ? MF_FLOAT : MF_INT,
                        .data = (void *)given->data};
    if (given->type != MOONFUSE_FLOAT32 && given->type != MOONFUSE_INT32)
        return mf_fail(error, "its type, %d, is no moonfuse_type", (int)given->type);
    if (!read_shape(given, &tensor.shape, error))
        return false;
    tensor.count = mf_element_count(NULL, NULL, &tensor.shape);
    if (tensor.count > 0 && (!tensor.data || (uintptr_t)tensor.data % sizeof(float) != 0))
        return mf_fail(error, "its data is %s", tensor.data ? "not aligned for its type" : "NULL");
    return mf_share_tensor(set, &tensor, error);
}

bool mf_borrow_tensors(mf_tensors *set, const moonfuse_tensor *tensors, int count, mf_error *error)
{
    if (count < 0 || (count > 0 && !tensors))
        return mf_fail(error, "there cannot be %d tensors%s", count, count < 0 ? "" : " at NULL");
    for (int at = 0; at < count; at++) {
        if (!tensors[at].name)
            return mf_fail(error, "the name of tensor %d is NULL", at);
        if (!borrow(set, &tensors[at], error))
            return mf_fail_in(error, "tensor \"%.200s\"", tensors[at].name);
    }
    return true;
}

moonfuse_tensors *mf_give_tensors(mf_tensors *set, mf_error *error)
{
    moonfuse_tensors *given = calloc(1, sizeof *given + (size_t)set->count * sizeof *given->views);
    if (!given) {
        mf_fail(error, "out of memory");
        return NULL;
    }
    for (int at = 0; at < set->count; at++) {
        const mf_tensor *tensor = set->items[at];
        moonfuse_tensor *view = &given->views[at];
        *view = (moonfuse_tensor){tensor->name, tensor->dtype == MF_INT ? MOONFUSE_INT32 : MOONFUSE_FLOAT32,
                                  tensor->shape.rank, .data = tensor->data};
        memcpy(view->shape, tensor->shape.axes, (size_t)view->rank * sizeof *view->shape);
    }
    given->set = *set;
    *set = (mf_tensors){0};
    return given;
}

int moonfuse_count_tensors(const moonfuse_tensors *tensors)
{
    return tensors ? tensors->set.count : 0;
}

const moonfuse_tensor *moonfuse_list_tensors(const moonfuse_tensors *tensors)
{
    return tensors ? tensors->views : NULL;
}

const moonfuse_tensor *moonfuse_find_tensor(const moonfuse_tensors *tensors, const char *name)
{
    for (int at = 0; name && at < moonfuse_count_tensors(tensors); at++)
        if (strcmp(tensors->views[at].name, name) == 0)
            return &tensors->views[at];
    return NULL;
}

void moonfuse_free_tensors(moonfuse_tensors *tensors)
{
    if (tensors)
        mf_free_tensors(&tensors->set);
    free(tensors);
}
