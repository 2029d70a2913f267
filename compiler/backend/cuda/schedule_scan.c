/* Chooses how many sequences a block of a scan takes, and how many threads each gets. A step's time is mostly
 * waiting, so a sequence gets a thread for every column if no thread then has to wait for another. */
#include <math.h>
#include <stdlib.h>

#include "backend/cuda/cuda.h"

/* How the nests use an argument. Each address is the loop's position plus a multiple of `spacing`. */
typedef struct {
    bool stored, loaded;
    int64_t spacing; /* 0 if it is just the position */
    double widest;   /* of the loops */
} usage;

static int64_t common_divisor(int64_t a, int64_t b)
{
    return b == 0 ? llabs(a) : common_divisor(b, a % b);
}

static void note_use(const mf_kernel *kernel, const mf_loop *loop, mf_expr *address, usage *use)
{
    const mf_expr *rest = mf_minus(kernel->exprs, address, mf_loop_variable(kernel->exprs, loop->variable));
    const bool regular = rest->kind == MF_POLYNOMIAL && !(rest->loops >> loop->variable & 1);
    use->spacing = regular ? common_divisor(use->spacing, rest->number) : 1;
    for (int k = 0; regular && k < rest->arg_count; k++)
        use->spacing = common_divisor(use->spacing, rest->factors[k]);
    use->widest =
        fmax(use->widest, mf_is_constant_index(loop->extent) ? (double)loop->extent->number : INFINITY);
}

/* By argument; NULL unless every nest is a product or a map along one loop. */
static const usage *find_uses(mf_pool *pool, const mf_kernel *kernel)
{
    usage *uses = MF_NEW(pool, usage, kernel->arguments.count);
    MF_EACH (mf_nest, nest, kernel->nests) {
        const mf_loop *loop = nest->loops.items;
        if (nest->product)
            continue;
        if (nest->loops.count != 1 || loop->kind != MF_FREE_LOOP)
            return NULL;
        MF_EACH (mf_store, store, nest->stores) {
            uses[store->argument].stored = true;
            note_use(kernel, loop, store->address, &uses[store->argument]);
        }
        const mf_expr_list exprs = mf_exprs_of(kernel, nest);
        MF_EACH (mf_expr *, expr, exprs) {
            if ((*expr)->kind == MF_REDUCED) /* over an axis of width 1 */
                return NULL;
            if ((*expr)->kind == MF_LOAD) {
                uses[(*expr)->number].loaded = true;
                note_use(kernel, loop, (*expr)->args[0], &uses[(*expr)->number]);
            }
        }
    }
    return uses;
}

/* Whether each thread of such a team would read only what it stored itself, or a product did. */
static bool keep_to_themselves(const mf_kernel *kernel, const usage *uses, int team)
{
    for (int at = 0; uses && at < kernel->arguments.count; at++) {
        const usage *use = &uses[at];
        if (use->stored && use->loaded && use->spacing % team != 0 && (double)use->spacing < use->widest)
            return false;
    }
    return uses != NULL;
}

/* Sequences that share a block share its loads of the weights, but two scans should fill the GPU. */
static int count_slots(const mf_kernel *kernel)
{
    enum { MOST_SLOTS = 8, SHARED_FLOATS = 12 * 1024 - 256 };
    const int padding = 3 * kernel->arguments.count; /* since each local is aligned */
    const double room = (SHARED_FLOATS - padding) / fmax(1, (double)mf_local_elements(kernel));
    const double wanted = ceil(kernel->sequences.loop.typical / (MF_MANY_BLOCKS / 4.0));
    return (int)fmax(1, fmin(fmin(MOST_SLOTS, room), wanted));
}

void mf_schedule_scan(mf_pool *pool, const mf_kernel *kernel, mf_schedule *schedule)
{
    enum { THREADS_A_COLUMN = 8 }; /* that a product can keep busy */
    enum { FEW_SLOTS = 2, SPARE_REGISTERS = 128 };
    const usage *uses = find_uses(pool, kernel);
    schedule->slots = count_slots(kernel);
    schedule->waits = MF_NEW(pool, bool, kernel->nests.count);
    schedule->sharings = MF_NEW(pool, mf_sharing, kernel->nests.count);
    /* Few sequences have few sums, and half the threads have twice the registers. */
    const bool keeps_weights = schedule->slots <= FEW_SLOTS;
    const int most = keeps_weights ? MF_MOST_THREADS / 2 : MF_MOST_THREADS;
    int team = MF_WARP, threads = MF_WARP, products = 0;
    for (int at = 0; at < kernel->nests.count; at++) {
        const mf_nest *nest = &kernel->nests.items[at];
        products += nest->product != NULL;
        schedule->sharings[at] = mf_share_in_team(kernel, nest);
        while (team < mf_iterations_of(nest, MF_FREE_LOOP) && 2 * team * schedule->slots <= most &&
               keep_to_themselves(kernel, uses, 2 * team))
            team *= 2;
        while (nest->product && threads < most && threads < THREADS_A_COLUMN * nest->product->columns)
            threads *= 2;
    }
    schedule->spare_registers = keeps_weights && products > 0 ? SPARE_REGISTERS / products : 0;
    schedule->team = team;
    schedule->lanes_meet = !keep_to_themselves(kernel, uses, team);
    schedule->threads = (int)fmax(threads, schedule->slots * team);
    schedule->work = kernel->sequences.loop.extent;
    schedule->work_per_block = schedule->slots;
}
