/* The weights file of an export. It has just what the program reads, in a known order, so its header need not
 * be parsed: the plain weights by name, and then any results of the load-time program, as bytes. */
#include "moonfuse/exported.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "backend.h"

bool mf_is_quantised_program(const mf_program *program)
{
    for (int at = 0; at < program->buffer_count; at++)
        if (mf_is_quantised(program->buffers[at].dtype))
            return true;
    return false;
}

static bool is_stored_plain(const mf_buffer *buffer, bool is_prepared)
{
    return mf_is_model_weight(buffer) && !(is_prepared && buffer->freed_after);
}

static bool is_stored_derived(const mf_buffer *buffer, bool is_prepared)
{
    return is_prepared && buffer->role == MF_DERIVED && !buffer->freed_after;
}

/* Writing */

/* Their names sort as their buffers do. */
static bool share_bytes(mf_tensors *file, const mf_tensor *derived, int buffer, mf_error *error)
{
    mf_short_text name;
    snprintf(name.text, sizeof name.text, "moonfuse.packed.%09d", buffer);
    const int64_t bytes = (int64_t)mf_tensor_bytes(derived);
    const mf_tensor view = {name.text, MF_INT8, {1, {bytes}}, .count = bytes, .data = derived->data};
    return mf_share_tensor(file, &view, error);
}

bool mf_share_exported_weights(mf_tensors *file, const mf_program *program, const mf_tensors *weights,
                               mf_error *error)
{
    const bool is_prepared = mf_is_quantised_program(program);
    bool ok = mf_check_weights(program, weights, error) &&
              (!is_prepared || mf_set_metadata(file, MF_QUANTISED_KEY, mf_type_of(MF_INT8)->name, error));
    for (int at = 0; ok && at < program->buffer_count; at++) {
        const mf_buffer *buffer = &program->buffers[at];
        if (is_stored_plain(buffer, is_prepared))
            ok = mf_share_tensor(file, mf_find_tensor(weights, buffer->name), error);
        else if (is_stored_derived(buffer, is_prepared))
            ok = share_bytes(file,
                             mf_find_tensor(&weights->derived->tensors, mf_derived_name(program, at).text),
                             at, error);
    }
    return ok;
}

/* Reading */

static bool fail_to_fit(mf_error *error)
{
    return mf_fail(error, "it is damaged, or belongs to another export; after exporting again, run make");
}

static bool header_has(FILE *file, const char *text)
{
    enum { MOST_BYTES = 16 << 20 };
    uint64_t bytes = 0;
    char *header =
        fread(&bytes, sizeof bytes, 1, file) == 1 && bytes <= MOST_BYTES ? malloc(bytes + 1) : NULL;
    const bool found =
        header && fread(header, 1, bytes, file) == bytes && memmem(header, bytes, text, strlen(text));
    free(header);
    return found;
}

static mf_tensor *read_tensor(mf_tensors *set, const char *name, const mf_buffer *buffer, FILE *file,
                              mf_error *error)
{
    mf_tensor *tensor = mf_add_tensor(set, name, buffer->dtype, buffer->shape, error);
    const bool ok =
        tensor && (fread(tensor->data, 1, mf_tensor_bytes(tensor), file) == mf_tensor_bytes(tensor) ||
                   fail_to_fit(error));
    return ok ? tensor : NULL;
}

static bool read_weight(mf_tensors *weights, const mf_buffer *buffer, bool is_prepared, FILE *file,
                        mf_error *error)
{
    if (is_stored_plain(buffer, is_prepared)) {
        const mf_tensor *weight = read_tensor(weights, buffer->name, buffer, file, error);
        return weight && (mf_find_nan(weight) < 0 || mf_fail(error, "\"%s\" holds a NaN", buffer->name));
    }
    mf_tensor *replaced = mf_add_empty_tensor(weights, buffer->name, buffer->dtype, buffer->shape, error);
    if (replaced)
        replaced->is_replaced = true;
    return replaced != NULL;
}

static int by_name(const void *a, const void *b)
{
    return strcmp(((const mf_buffer *)a)->name, ((const mf_buffer *)b)->name);
}

static bool read_plain(mf_tensors *weights, const mf_program *program, bool is_prepared, FILE *file,
                       mf_error *error)
{
    mf_buffer *sorted = mf_allocate_aligned(program->buffer_count, sizeof *sorted, error);
    if (!sorted)
        return false;
    memcpy(sorted, program->buffers, (size_t)program->buffer_count * sizeof *sorted);
    qsort(sorted, (size_t)program->buffer_count, sizeof *sorted, by_name);
    bool ok = true;
    for (int at = 0; ok && at < program->buffer_count; at++)
        ok = !mf_is_model_weight(&sorted[at]) || read_weight(weights, &sorted[at], is_prepared, file, error);
    free(sorted);
    return ok;
}

static bool read_derived(mf_tensors *weights, const mf_program *program, FILE *file, mf_error *error)
{
    mf_derived *derived = weights->derived = mf_allocate_zeros(1, sizeof *derived, error);
    if (!derived)
        return false;
    derived->program = program;
    for (int at = 0; at < program->buffer_count; at++)
        if (is_stored_derived(&program->buffers[at], true) &&
            !read_tensor(&derived->tensors, mf_derived_name(program, at).text, &program->buffers[at], file,
                         error))
            return false;
    return true;
}

bool mf_read_exported_weights(mf_tensors *weights, const mf_program *program, const char *layout,
                              const char *path, mf_error *error)
{
    FILE *file = fopen(path, "rbe");
    if (!file)
        return mf_fail(error, "%s: %s", path, strerror(errno));
    const bool is_prepared = mf_is_quantised_program(program);
    const bool ok = (header_has(file, layout) || fail_to_fit(error)) &&
                    read_plain(weights, program, is_prepared, file, error) &&
                    (!is_prepared || read_derived(weights, program, file, error)) &&
                    (getc(file) == EOF || fail_to_fit(error));
    fclose(file);
    return ok || mf_fail_in(error, "%s", path);
}
