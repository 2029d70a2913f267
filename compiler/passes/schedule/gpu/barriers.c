/* Finds the nests of a row kernel before which a block's threads must wait for each other. */
#include <string.h>

#include "passes/schedule/gpu/gpu.h"

/* Who has stored to an argument since the last barrier. */
typedef enum { NOBODY, ROW_OWNERS, ANY_THREAD } writer;

/* A scalar local is in every thread's registers, and the owner of a scatter's row sees its own stores. */
static bool must_wait(const mf_kernel *kernel, const mf_nest *nest, const writer *writers)
{
    const mf_expr_list exprs = mf_nest_exprs(kernel, nest);
    MF_EACH (mf_expr *, expr, exprs) {
        const int64_t argument = (*expr)->number;
        if (!mf_reads_buffer(*expr) || writers[argument] == NOBODY ||
            mf_is_scalar_local(kernel, (int)argument))
            continue;
        if (writers[argument] == ANY_THREAD || !nest->row || nest->stores.items[0].argument != argument)
            return true;
    }
    return false;
}

const bool *mf_find_waits(const mf_kernel *kernel)
{
    bool *waits = MF_NEW(kernel->exprs->pool, bool, kernel->nests.count);
    writer *writers = MF_NEW(kernel->exprs->pool, writer, kernel->arguments.count);
    for (int at = 0; at < kernel->nests.count; at++) {
        const mf_nest *nest = &kernel->nests.items[at];
        waits[at] = must_wait(kernel, nest, writers);
        if (waits[at])
            memset(writers, NOBODY, (size_t)kernel->arguments.count * sizeof *writers);
        MF_EACH (mf_store, store, nest->stores)
            writers[store->argument] = nest->row ? ROW_OWNERS : ANY_THREAD;
    }
    return waits;
}
