/* Memory that is freed all at once. Everything made while compiling one script lives in one pool.
 *
 * Allocation never returns NULL. When memory runs out it spends the thread's reserve (see reserve.h), and
 * after that it jumps to the nearest mf_catch_exhaustion. */
#ifndef MF_BASE_POOL_H
#define MF_BASE_POOL_H

#include <stdarg.h>
#include <stddef.h>
#include <stdio.h>

#include "moonfuse/error.h"

typedef struct mf_pool {
    struct mf_pool_block *blocks;
    struct mf_pool *first_child, *next_sibling;
} mf_pool; /* starts as {0} */

void *mf_allocate(mf_pool *pool, size_t size_bytes); /* zeroed */
void *mf_duplicate(mf_pool *pool, const void *data, size_t size_bytes);
char *mf_format(mf_pool *pool, const char *format, ...) MF_PRINTF(2);
char *mf_format_list(mf_pool *pool, const char *format, va_list arguments);
void mf_free_pool(mf_pool *pool); /* which leaves it empty, and fit to use again */

/* A pool that may be freed early, and is otherwise freed with its parent. */
mf_pool *mf_new_child_pool(mf_pool *parent);

/* Makes the call, or fails if memory runs out in it on this thread. The call is then abandoned where it
 * stood: its open texts are dropped, all else that it held is not released, and what it was changing must not
 * be used again. */
bool mf_catch_exhaustion(mf_call *call, void *context, mf_error *error);
_Noreturn void mf_run_out_of_memory(void);

/* For an allocation that has failed and must not: after this, try it again. It spends the reserve, and leaves
 * as above if there is none. */
void mf_find_more_memory(void);

/* Makes the call and then `release`, even if the call is abandoned on the way to an outer catch. No Lua
 * error may leave the call. */
bool mf_call_and_release(mf_call *call, void (*release)(void *context), void *context, mf_error *error);

/* A stream whose text ends up in a pool. */
typedef struct mf_text {
    FILE *stream;
    char *bytes; /* complete once the stream is closed. Closing fails if any were lost */
    size_t size_bytes, capacity_bytes;
    bool has_gap;

    /* Private. */
    const void *catcher;     /* the one that it was started under */
    struct mf_text *earlier; /* that is still open on this thread */
} mf_text;
FILE *mf_start_text(mf_text *text);
char *mf_finish_text(mf_pool *pool, mf_text *text);

#define MF_NEW(pool, type, count) ((type *)mf_allocate(pool, sizeof(type) * (size_t)(count)))
#define MF_LENGTH(array) ((int)(sizeof(array) / sizeof *(array)))

/* A list that grows inside a pool. Pushing may move its items. */
#define MF_LIST(type) \
    struct {          \
        type *items;  \
        int count;    \
    }
#define MF_PUSH(pool, list, ...)                                                          \
    ((list).items = mf_make_room(pool, (list).items, (list).count, sizeof *(list).items), \
     (list).items[(list).count] = (__VA_ARGS__), (void)(list).count++)
#define MF_EACH(type, item, list) \
    for (type *item = (list).items; item && item < (list).items + (list).count; item++)

void *mf_make_room(mf_pool *pool, void *items, int count, size_t item_bytes);

#endif
