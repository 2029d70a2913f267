/* Caches: tables whose rows last from one of a runner's steps to the next. A step only reads them. It has the
 * rows to replace among its outputs, and they are put in place once it has succeeded. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "backend.h"

struct mf_caches {
    mf_tensors tensors;
    char *memory;
    int64_t size_bytes;
};

/* With the bytes that a kernel may read past its end. */
static int64_t take_room_for(int64_t *used, const mf_buffer *cache)
{
    const int64_t start = mf_take_room(
        used, mf_bytes_of(cache->dtype, mf_element_count(NULL, NULL, &cache->shape)), MF_ALIGNMENT);
    mf_take_room(used, MF_ALIGNMENT, MF_ALIGNMENT);
    return start;
}

/* Fresh small pages, so that only the rows in use take up memory. */
static bool map_zeros(struct mf_caches *caches, mf_error *error)
{
    void *memory =
        mmap(NULL, (size_t)caches->size_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED)
        return mf_fail(error, "there is no room for caches of %" PRId64 " MB", caches->size_bytes >> 20);
    madvise(memory, (size_t)caches->size_bytes, MADV_NOHUGEPAGE);
    caches->memory = memory;
    return true;
}

bool mf_open_caches(mf_runner *runner, mf_error *error)
{
    const mf_program *program = runner->program;
    int64_t size_bytes = 0, used = 0;
    for (int at = 0; at < program->buffer_count; at++)
        if (program->buffers[at].role == MF_CACHE)
            take_room_for(&size_bytes, &program->buffers[at]);
    if (size_bytes == 0)
        return true;
    struct mf_caches *caches = runner->caches = mf_allocate_zeros(1, sizeof *caches, error);
    if (!caches)
        return false;
    caches->size_bytes = size_bytes;
    bool ok = map_zeros(caches, error);
    for (int at = 0; ok && at < program->buffer_count; at++) {
        const mf_buffer *buffer = &program->buffers[at];
        if (buffer->role != MF_CACHE)
            continue;
        const mf_tensor cache = {(char *)buffer->name, buffer->dtype, buffer->shape,
                                 .count = mf_element_count(NULL, NULL, &buffer->shape),
                                 .data = caches->memory + take_room_for(&used, buffer)};
        ok = mf_share_tensor(&caches->tensors, &cache, error);
        runner->weights[at] = mf_find_tensor(&caches->tensors, buffer->name);
    }
    return ok;
}

void mf_close_caches(mf_runner *runner)
{
    struct mf_caches *caches = runner->caches;
    if (!caches)
        return;
    mf_free_tensors(&caches->tensors);
    if (caches->memory)
        munmap(caches->memory, (size_t)caches->size_bytes);
    free(caches);
}

/* `part` is "rows" or "values". NULL if the program does not write the cache. */
static const mf_tensor *find_write(const mf_runner *runner, const mf_tensor *cache, const char *part)
{
    mf_short_text name;
    snprintf(name.text, sizeof name.text, MF_CACHE_PREFIX "%.200s.%s", cache->name, part);
    return mf_find_tensor(&runner->outputs.columns, name.text);
}

static bool check_write(const mf_tensor *cache, const mf_tensor *rows, const mf_tensor *values,
                        mf_error *error)
{
    const int64_t capacity = cache->shape.rank > 0 ? cache->shape.axes[0] : 0;
    if (!values || capacity == 0 || rows->dtype != MF_INT || values->dtype != cache->dtype ||
        values->count != rows->count * (cache->count / capacity))
        return mf_fail(error, "what is written to the cache \"%s\" does not fit it", cache->name);
    for (int64_t at = 0; at < rows->count; at++) {
        const int32_t row = ((const int32_t *)rows->data)[at];
        if (row < 0 || row >= capacity)
            return mf_fail(error, "row %d is written to the cache \"%s\", which has %" PRId64 " rows", row,
                           cache->name, capacity);
    }
    return mf_fetch_tensor(cache, error);
}

static void write_rows(const mf_tensor *cache, const mf_tensor *rows, const mf_tensor *values)
{
    const int64_t width = cache->count / cache->shape.axes[0];
    for (int64_t at = 0; at < rows->count; at++)
        memcpy(mf_element_address(cache, ((const int32_t *)rows->data)[at] * width),
               mf_element_address(values, at * width), (size_t)mf_bytes_of(cache->dtype, width));
}

bool mf_write_caches(const mf_runner *runner, mf_error *error)
{
    const mf_tensors *caches = runner->caches ? &runner->caches->tensors : &(mf_tensors){0};
    for (int is_checked = 0; is_checked <= 1; is_checked++) /* so that all are written, or none */
        for (int at = 0; at < caches->count; at++) {
            const mf_tensor *cache = caches->items[at];
            const mf_tensor *rows = find_write(runner, cache, "rows"),
                            *values = find_write(runner, cache, "values");
            if (rows && is_checked)
                write_rows(cache, rows, values);
            else if (rows && !check_write(cache, rows, values, error))
                return false;
        }
    return true;
}
