/* Sets of named tensors, and their safetensors files. */
#ifndef MOONFUSE_TENSOR_H
#define MOONFUSE_TENSOR_H

#include <stdio.h>

#include "moonfuse/error.h"
#include "moonfuse/shape.h"

/* Tensor data starts on this boundary, and this many bytes after its end may be read. */
enum { MF_ALIGNMENT = 64 };

typedef struct {
    char *name;
    mf_dtype dtype;
    mf_shape shape;   /* has counts only in a batch */
    mf_axis into;     /* in a batch: as in mf_buffer */
    int64_t count;    /* of elements */
    void *data;       /* NULL while the elements are on a device */
    int64_t capacity; /* elements that `data` has room for */
    int64_t *wide;    /* if a file held integers past 32 bits, all as they were; `data` has them clamped */
    bool shared;      /* `data` and `wide` belong to another */
    bool is_replaced; /* by what a load-time program made of it, so that it has no data */
    char foreign_type[16]; /* if a file held it in a type that cannot be read: that type, and it has no
                              elements */
    struct mf_device_copy *device_copy; /* private */
    const char *file_type; /* as its file has it, such as "BOOL"; NULL if it was not read from one */
} mf_tensor;

typedef struct {
    char *key, *value;
} mf_metadatum;

/* Text that is stored with a set of tensors. */
typedef struct {
    mf_metadatum **items;
    int count;
    void *index; /* private */
} mf_metadata;

/* Starts as {0}. Tensors do not move when the set grows. */
typedef struct {
    mf_tensor **items;
    int count;
    void *index; /* private */
    mf_metadata metadata;
    struct mf_derived *derived; /* private: see mf_prepare_weights */
} mf_tensors;

static inline size_t mf_tensor_bytes(const mf_tensor *tensor)
{
    return (size_t)mf_bytes_of(tensor->dtype, tensor->count);
}

static inline void *mf_element_address(const mf_tensor *tensor, int64_t at)
{
    return (char *)tensor->data + mf_bytes_of(tensor->dtype, at);
}

void mf_free_tensors(mf_tensors *tensors);

/* NULL if there is none. */
mf_tensor *mf_find_tensor(const mf_tensors *tensors, const char *name);

/* Adds a tensor of zeros, whose shape has widths alone. The name must be new, and is copied. */
mf_tensor *mf_add_tensor(mf_tensors *tensors, const char *name, mf_dtype dtype, mf_shape shape,
                         mf_error *error);

/* A weight's elements are in one place at a time, so that no stale copy can be read. A step on a GPU takes
 * them there; this brings them back to `data`, to be read or written. The functions here do so themselves. */
bool mf_fetch_tensor(const mf_tensor *tensor, mf_error *error);
bool mf_fetch_tensors(const mf_tensors *tensors, mf_error *error);

/* Adds one that uses another's data, under the same name. It sees no later update that a GPU makes. */
bool mf_share_tensor(mf_tensors *tensors, const mf_tensor *other, mf_error *error);

/* Sets `count`, keeping the elements. New ones are undefined, and `data` may move. */
bool mf_resize_tensor(mf_tensor *tensor, int64_t count, mf_error *error);

/* An element of any type, or NaN if it cannot be fetched. */
double mf_element(const mf_tensor *tensor, int64_t at);

/* Fails if it has a `foreign_type`. Such a tensor is an error only when something wants it. */
bool mf_check_readable(const mf_tensor *tensor, mf_error *error);

/* Such as "bool[300]", in the type that its file has. Its shape must have widths alone. */
mf_short_text mf_tensor_type_text(const mf_tensor *tensor);

/* The place of its first NaN, or -1. Its elements must be on the host. */
int64_t mf_find_nan(const mf_tensor *tensor);

/* Getting gives NULL if the key is absent. Setting copies both texts. */
const char *mf_get_metadata(const mf_tensors *tensors, const char *key);
bool mf_set_metadata(mf_tensors *tensors, const char *key, const char *value, mf_error *error);
void mf_remove_metadata(mf_tensors *tensors, const char *key);
bool mf_copy_metadata(mf_tensors *tensors, const mf_tensors *others, mf_error *error);

/* Adds a file's tensors and metadata to the set. F64, F32, F16 and BF16 become floats; I8 to I64, U8 to U64
 * and BOOL become integers. Free the set even if this fails. */
bool mf_read_tensors(mf_tensors *tensors, const char *path, mf_error *error);

/* Adds the metadata alone. */
bool mf_read_metadata(mf_tensors *tensors, const char *path, mf_error *error);

/* Writes F32, I64 and I8, atomically. Equal sets give equal bytes. */
bool mf_write_tensors(const mf_tensors *tensors, const char *path, mf_error *error);

/* The same bytes, into a stream. */
bool mf_print_tensors(const mf_tensors *tensors, FILE *stream, mf_error *error);

#endif
