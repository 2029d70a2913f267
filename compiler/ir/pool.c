/* A pool is a chain of blocks, filled from the front. */
#include "ir/pool.h"

#include <stdalign.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "moonfuse/memory.h"

/* Later blocks take huge pages: faulting in small ones was a quarter of the time to plan a large graph. */
enum {
    SMALL_BLOCK_BYTES = 1 << 16,
    LARGE_BLOCK_BYTES = (4 << 20) - 256,
    SMALL_BLOCKS = 64,
    FIRST_CAPACITY = 4
};

struct mf_pool_block {
    struct mf_pool_block *next;
    size_t number, used_bytes, size_bytes;
    alignas(max_align_t) char data[];
};

void *mf_allocate(mf_pool *pool, size_t size_bytes)
{
    size_bytes = (size_bytes + alignof(max_align_t) - 1) / alignof(max_align_t) * alignof(max_align_t);
    struct mf_pool_block *block = pool->blocks;
    if (!block || block->size_bytes - block->used_bytes < size_bytes) {
        const size_t number = block ? block->number + 1 : 0;
        const size_t usual = number < SMALL_BLOCKS ? SMALL_BLOCK_BYTES : LARGE_BLOCK_BYTES;
        const size_t capacity = size_bytes > usual ? size_bytes : usual;
        mf_error ignored;
        block = mf_allocate_zeros(1, sizeof *block + capacity, &ignored);
        if (!block)
            abort();
        block->number = number;
        block->next = pool->blocks;
        block->size_bytes = capacity;
        pool->blocks = block;
    }
    block->used_bytes += size_bytes;
    return block->data + block->used_bytes - size_bytes;
}

void *mf_duplicate(mf_pool *pool, const void *data, size_t size_bytes)
{
    void *copy = mf_allocate(pool, size_bytes);
    return size_bytes ? memcpy(copy, data, size_bytes) : copy;
}

char *mf_format_list(mf_pool *pool, const char *format, va_list arguments)
{
    va_list again;
    va_copy(again, arguments);
    const size_t size_bytes = (size_t)vsnprintf(NULL, 0, format, again) + 1;
    va_end(again);
    char *text = mf_allocate(pool, size_bytes);
    vsnprintf(text, size_bytes, format, arguments);
    return text;
}

char *mf_format(mf_pool *pool, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = mf_format_list(pool, format, arguments);
    va_end(arguments);
    return text;
}

/* A list's capacity is its count rounded up to a power of two, so it need not be stored. */
void *mf_make_room(mf_pool *pool, void *items, int count, size_t item_bytes)
{
    if (count == 0)
        return mf_allocate(pool, FIRST_CAPACITY * item_bytes);
    if (count < FIRST_CAPACITY || (count & (count - 1)) != 0)
        return items;
    return memcpy(mf_allocate(pool, 2 * (size_t)count * item_bytes), items, (size_t)count * item_bytes);
}

void mf_free_pool(mf_pool *pool)
{
    while (pool->blocks) {
        struct mf_pool_block *next = pool->blocks->next;
        free(pool->blocks);
        pool->blocks = next;
    }
}

FILE *mf_start_text(mf_text *text)
{
    text->stream = open_memstream(&text->bytes, &text->size_bytes);
    if (!text->stream)
        abort();
    return text->stream;
}

char *mf_finish_text(mf_pool *pool, mf_text *text)
{
    if (fclose(text->stream) != 0)
        abort();
    char *copy = mf_duplicate(pool, text->bytes, text->size_bytes + 1);
    free(text->bytes);
    return copy;
}
