/* A pool is a chain of blocks, filled from the front. */
#include "base/pool.h"

#include <setjmp.h>
#include <stdalign.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/reserve.h"
#include "moonfuse/memory.h"

/* A small pool stays small. Once one has 4 MiB it takes large blocks, which get huge pages: faulting in small
 * pages was a quarter of the time to plan a large graph. */
enum {
    SMALL_BLOCK_BYTES = 1 << 16,
    SMALL_BLOCKS = 64,
    LARGE_BLOCK_BYTES = (4 << 20) - 256, /* two huge pages, less room for the headers */
    UNMEASURED_BLOCKS =
        4,             /* large ones between looks at the free memory, each of which reads several files */
    FIRST_CAPACITY = 4 /* of a list. It must be a power of two */
};

struct mf_pool_block {
    struct mf_pool_block *next;
    size_t number, used_bytes, size_bytes;
    alignas(max_align_t) char data[];
};

static _Thread_local jmp_buf *catcher;
static _Thread_local mf_text *open_texts; /* the latest first */

bool mf_catch_exhaustion(mf_call *call, void *context, mf_error *error)
{
    jmp_buf here, *const outer = catcher;
    if (setjmp(here)) {
        catcher = outer;
        return mf_fail(error, "out of memory: the graph or its data need more than this process may use");
    }
    catcher = &here;
    const bool ok = call(context, error);
    catcher = outer;
    return ok;
}

void mf_run_out_of_memory(void)
{
    if (!catcher)
        abort();
    /* A stream that stayed open would be flushed at exit, into a frame that is gone. */
    for (mf_text *text = open_texts; text && text->catcher == catcher; text = text->earlier) {
        fclose(text->stream);
        free(text->bytes);
    }
    longjmp(*catcher, 1);
}

void mf_find_more_memory(void)
{
    if (!mf_spend_reserve())
        mf_run_out_of_memory();
}

typedef struct {
    mf_call *call;
    void *context;
    bool succeeded;
} guarded_call;

static bool call_to_the_end(void *context, mf_error *error)
{
    guarded_call *guarded = context;
    guarded->succeeded = guarded->call(guarded->context, error);
    return true;
}

bool mf_call_and_release(mf_call *call, void (*release)(void *context), void *context, mf_error *error)
{
    guarded_call guarded = {call, context, false};
    const bool has_returned = mf_catch_exhaustion(call_to_the_end, &guarded, error);
    release(context);
    if (!has_returned)
        mf_run_out_of_memory();
    return guarded.succeeded;
}

/* Past a control group's limit malloc still succeeds, and the kernel kills the process later. So a large pool
 * asks how much is free. */
static bool has_room_to_grow(size_t block_number)
{
    return block_number <= SMALL_BLOCKS || block_number % UNMEASURED_BLOCKS != 0 ||
           mf_measure_memory().free_bytes > UNMEASURED_BLOCKS * LARGE_BLOCK_BYTES;
}

static void *allocate_block(size_t size_bytes)
{
    mf_error ignored;
    void *block = mf_allocate_zeros(1, size_bytes, &ignored);
    return block || !mf_spend_reserve() ? block : mf_allocate_zeros(1, size_bytes, &ignored);
}

void *mf_allocate(mf_pool *pool, size_t size_bytes)
{
    size_bytes = (size_bytes + alignof(max_align_t) - 1) / alignof(max_align_t) * alignof(max_align_t);
    struct mf_pool_block *block = pool->blocks;
    if (!block || block->size_bytes - block->used_bytes < size_bytes) {
        const size_t number = block ? block->number + 1 : 0;
        const size_t usual = number < SMALL_BLOCKS ? SMALL_BLOCK_BYTES : LARGE_BLOCK_BYTES;
        const size_t capacity = size_bytes > usual ? size_bytes : usual;
        block = has_room_to_grow(number) ? allocate_block(sizeof *block + capacity) : NULL;
        if (!block)
            mf_run_out_of_memory();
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

mf_pool *mf_new_child_pool(mf_pool *parent)
{
    mf_pool *child = MF_NEW(parent, mf_pool, 1);
    child->next_sibling = parent->first_child;
    parent->first_child = child;
    return child;
}

void mf_free_pool(mf_pool *pool)
{
    for (; pool->first_child; pool->first_child = pool->first_child->next_sibling)
        mf_free_pool(pool->first_child);
    while (pool->blocks) {
        struct mf_pool_block *next = pool->blocks->next;
        free(pool->blocks);
        pool->blocks = next;
    }
}

static ssize_t add_to_text(void *context, const char *bytes, size_t count)
{
    mf_text *text = context;
    const size_t needed_bytes = text->size_bytes + count + 1;
    if (needed_bytes > text->capacity_bytes) {
        char *larger = realloc(text->bytes, 2 * needed_bytes);
        if (!larger && mf_spend_reserve())
            larger = realloc(text->bytes, 2 * needed_bytes);
        text->has_gap |= !larger;
        if (!larger)
            return 0;
        text->bytes = larger;
        text->capacity_bytes = 2 * needed_bytes;
    }
    memcpy(text->bytes + text->size_bytes, bytes, count);
    text->size_bytes += count;
    text->bytes[text->size_bytes] = '\0';
    return (ssize_t)count;
}

static int close_text(void *context)
{
    mf_text *text = context;
    add_to_text(text, "", 0);
    mf_text **link = &open_texts;
    while (*link != text)
        link = &(*link)->earlier;
    *link = text->earlier;
    return text->has_gap ? EOF : 0;
}

/* Not open_memstream, which drops what it has no room for and then closes as if all were well. */
FILE *mf_start_text(mf_text *text)
{
    const cookie_io_functions_t functions = {.write = add_to_text, .close = close_text};
    *text = (mf_text){.catcher = catcher, .earlier = open_texts};
    while (!(text->stream = fopencookie(text, "w", functions)))
        mf_find_more_memory();
    open_texts = text;
    return text->stream;
}

char *mf_finish_text(mf_pool *pool, mf_text *text)
{
    if (fclose(text->stream) != 0) {
        free(text->bytes);
        mf_run_out_of_memory();
    }
    char *copy = mf_duplicate(pool, text->bytes, text->size_bytes + 1);
    free(text->bytes);
    return copy;
}
