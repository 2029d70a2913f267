/* Chooses who does what in a map or row kernel, from its loops' typical sizes and the way that its loads run.
 */
#include <math.h>
#include <string.h>

#include "backend/cuda/cuda.h"

enum {
    USUAL_THREADS = 256,
    FEW_TERMS = 8, /* of a reduction, which are not worth sharing */
};

/* Who computes one result, or takes one row of a scatter. */
typedef enum { A_THREAD, A_WARP, A_BLOCK, A_COLUMN, A_ROW_OWNER } worker;

static const mf_sharing in_grid[] = {
    [A_THREAD] = {"mf_threads_of_grid", "mf_every_iteration", NULL, NULL, 1, 0, NULL},
    [A_WARP] = {"mf_warps_of_grid", "mf_lanes_of_warp", "mf_join_lanes", "mf_lane() == 0", MF_WARP, 0, NULL},
    [A_BLOCK] = {"mf_blocks_of_grid", "mf_threads_of_block", "mf_join_threads", "threadIdx.x == 0", 0, 0,
                 NULL},
    [A_COLUMN] = {"mf_columns_of_grid", "mf_warps_of_block", "mf_join_warps", "mf_warp() == 0",
                  MF_MOST_THREADS / MF_WARP, MF_MOST_THREADS, NULL},
    [A_ROW_OWNER] = {"mf_warps_by_block", "mf_lanes_of_strip", NULL, "mf_lane() == 0", MF_WARP, 0,
                     "mf_blocks_of_grid"},
};

static const char *const in_block[] = {[A_THREAD] = "mf_threads_of_block",
                                       [A_WARP] = "mf_warps_of_block",
                                       [A_BLOCK] = "mf_every_iteration",
                                       [A_ROW_OWNER] = "mf_warps_of_block"};

double mf_iterations_of(const mf_nest *nest, mf_loop_kind kind)
{
    const mf_loop *loop = mf_find_loop(nest, kind);
    return loop ? loop->typical : 1;
}

mf_expr_list mf_exprs_of(const mf_kernel *kernel, const mf_nest *nest)
{
    mf_expr_list roots = {0};
    mf_add_nest_roots(kernel->exprs->pool, nest, &roots);
    return mf_reachable(kernel->exprs, roots);
}

/* Whether neighbouring terms of its reduction are, on the whole, neighbours in memory. */
static bool terms_are_adjacent(const mf_kernel *kernel, const mf_nest *nest)
{
    const int variable = mf_find_loop(nest, MF_REDUCED_LOOP)->variable;
    const mf_expr_list exprs = mf_exprs_of(kernel, nest);
    int votes = 0;
    MF_EACH (mf_expr *, expr, exprs)
        if ((*expr)->kind == MF_LOAD && ((*expr)->loops >> variable & 1)) {
            const mf_expr *stride = mf_stride(kernel->exprs, (*expr)->args[0], variable);
            votes += !stride || mf_index_is(stride, 1) ? 1 : -1;
        }
    return votes > 0;
}

/* Neighbouring threads should load neighbouring elements, and there should be work for many. */
static worker choose_worker(const mf_kernel *kernel, const mf_nest *nest, bool whole_grid)
{
    enum { LONG_ROW = 1024, MANY_RESULTS = MF_MANY_BLOCKS * 256 };
    const double results = mf_iterations_of(nest, MF_FREE_LOOP);
    const double terms = mf_iterations_of(nest, MF_REDUCED_LOOP);
    if (nest->row)
        return A_ROW_OWNER;
    if (!mf_find_loop(nest, MF_FREE_LOOP))
        return A_BLOCK;
    if (terms <= FEW_TERMS)
        return A_THREAD;
    if (results < MF_WARP || terms_are_adjacent(kernel, nest))
        return whole_grid && terms > LONG_ROW && results < LONG_ROW ? A_BLOCK : A_WARP;
    return whole_grid && terms > MF_WARP && results < MANY_RESULTS ? A_COLUMN : A_THREAD;
}

mf_sharing mf_share_in_team(const mf_kernel *kernel, const mf_nest *nest)
{
    const worker chosen = choose_worker(kernel, nest, false);
    mf_sharing sharing = in_grid[chosen == A_BLOCK ? A_WARP : chosen];
    sharing.results = chosen == A_THREAD ? "scan.threads_of_team" : "mf_every_iteration";
    sharing.owners = NULL;
    return sharing;
}

/* Who has stored to an argument since the last barrier. */
typedef enum { NOBODY, ROW_OWNERS, ANY_THREAD } writer;

/* A scalar local is in every thread's registers, and the owner of a scatter's row sees its own stores. */
static bool must_wait(const mf_kernel *kernel, const mf_nest *nest, const writer *writers)
{
    const mf_expr_list exprs = mf_exprs_of(kernel, nest);
    MF_EACH (mf_expr *, expr, exprs) {
        const int64_t argument = (*expr)->number;
        if ((*expr)->kind != MF_LOAD || writers[argument] == NOBODY ||
            mf_is_scalar_local(kernel, (int)argument))
            continue;
        if (writers[argument] == ANY_THREAD || !nest->row || nest->stores.items[0].argument != argument)
            return true;
    }
    return false;
}

static bool *find_waits(mf_pool *pool, const mf_kernel *kernel)
{
    bool *waits = MF_NEW(pool, bool, kernel->nests.count);
    writer *writers = MF_NEW(pool, writer, kernel->arguments.count);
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

/* Blocks cannot wait for each other, so they share only nests that need nothing of each other's. */
static bool suits_whole_grid(const mf_kernel *kernel, const bool *waits)
{
    bool suits = kernel->outer.axis_count == 0;
    for (int at = 0; at < kernel->nests.count; at++)
        suits &= !waits[at];
    MF_EACH (mf_argument, argument, kernel->arguments)
        suits &= argument->buffer != MF_LOCAL;
    return suits;
}

/* The threads that a nest could keep busy. */
static double useful_threads(const mf_nest *nest, const mf_sharing *sharing)
{
    if (nest->row)
        return fmin(mf_iterations_of(nest, MF_ORDERED_LOOP) * MF_WARP, MF_MOST_THREADS);
    return mf_iterations_of(nest, MF_FREE_LOOP) * (sharing->threads_per_iteration
                                                       ? sharing->threads_per_iteration
                                                       : mf_iterations_of(nest, MF_REDUCED_LOOP));
}

static int choose_threads(const mf_kernel *kernel, const mf_schedule *schedule)
{
    enum { ITERATIONS_WHEN_CROWDED = 4 }; /* with many blocks, fewer threads wait at each barrier */
    double useful = 0;
    int most = USUAL_THREADS; /* which is all that a scatter can use */
    for (int at = 0; at < kernel->nests.count; at++) {
        const mf_sharing *sharing = &schedule->sharings[at];
        if (sharing->block_threads)
            return sharing->block_threads;
        useful = fmax(useful, useful_threads(&kernel->nests.items[at], sharing));
        if (sharing->threads_per_iteration == 0 || (!schedule->whole_grid && !kernel->nests.items[at].row))
            most = MF_MOST_THREADS;
    }
    useful /= kernel->outer.typical >= MF_MANY_BLOCKS ? ITERATIONS_WHEN_CROWDED : 1;
    int threads = MF_WARP;
    while (threads < useful && threads < most)
        threads *= 2;
    return threads;
}

static int iterations_per_block(const mf_schedule *schedule, const mf_sharing *sharing)
{
    return sharing->threads_per_iteration ? schedule->threads / sharing->threads_per_iteration : 1;
}

/* Every block of a scatter reads all its indices, so it has few: at most one for each row of the result. */
static double typical_blocks(const mf_kernel *kernel, const mf_schedule *schedule, int index)
{
    enum { FEW_ITERATIONS = 8 };
    const mf_nest *nest = &kernel->nests.items[index];
    if (!nest->row)
        return ceil(mf_iterations_of(nest, MF_FREE_LOOP) /
                    iterations_per_block(schedule, &schedule->sharings[index]));
    const mf_node *result = kernel->arguments.items[nest->stores.items[0].argument].node;
    const mf_shape rows = {1, {result->shape.axes[result->with.axis]}};
    return fmin(fmin(ceil(mf_iterations_of(nest, MF_ORDERED_LOOP) / FEW_ITERATIONS), MF_MANY_BLOCKS / 2.0),
                ceil(mf_typical_elements(kernel->exprs->counts, &rows)));
}

/* The iterations that land in one row go one after another, so wide rows are cut into strips along the grid's
 * y. Every strip would repeat any other kind of nest, and could not wait for the others. */
static int count_strips(const mf_kernel *kernel, const mf_schedule *schedule, double blocks)
{
    double strips = floor(8 * MF_MANY_BLOCKS / blocks);
    for (int at = 0; at < kernel->nests.count; at++) {
        const mf_nest *nest = &kernel->nests.items[at];
        strips = fmin(strips, nest->row && !schedule->waits[at]
                                  ? ceil(mf_iterations_of(nest, MF_FREE_LOOP) / MF_WARP)
                                  : 1);
    }
    return (int)fmax(1, strips);
}

/* One loop's grid follows its extent. Several nests may have different counts, so theirs is fixed. */
static void size_whole_grid(const mf_kernel *kernel, mf_schedule *schedule)
{
    const mf_loop *only = kernel->nests.count == 1 ? mf_find_loop(kernel->nests.items, MF_FREE_LOOP) : NULL;
    if (only) {
        schedule->work = only->extent;
        schedule->work_per_block = iterations_per_block(schedule, schedule->sharings);
        return;
    }
    double largest = 1, next_block = 0;
    for (int at = 0; at < kernel->nests.count; at++) {
        const double wanted = fmin(typical_blocks(kernel, schedule, at), 8 * MF_MANY_BLOCKS);
        largest = fmax(largest, wanted);
        if (schedule->sharings[at].threads_per_iteration != 1)
            continue;
        if (next_block > 0)
            schedule->sharings[at].results =
                mf_format(kernel->exprs->pool, "mf_threads_from_block<%.0f>", next_block);
        next_block += wanted;
    }
    const double blocks = fmax(largest, fmin(next_block, 8 * MF_MANY_BLOCKS));
    schedule->work = mf_index(kernel->exprs, (int64_t)blocks);
    schedule->grid_y = count_strips(kernel, schedule, blocks);
}

void mf_schedule_nests(mf_pool *pool, const mf_kernel *kernel, mf_schedule *schedule)
{
    schedule->waits = find_waits(pool, kernel);
    schedule->whole_grid = suits_whole_grid(kernel, schedule->waits);
    schedule->sharings = MF_NEW(pool, mf_sharing, kernel->nests.count);
    for (int at = 0; at < kernel->nests.count; at++) {
        const worker chosen = choose_worker(kernel, &kernel->nests.items[at], schedule->whole_grid);
        schedule->sharings[at] = in_grid[chosen];
        if (schedule->whole_grid)
            continue;
        schedule->sharings[at].results = in_block[chosen];
        schedule->sharings[at].owners = "mf_every_iteration";
    }
    schedule->threads = choose_threads(kernel, schedule);
    if (schedule->whole_grid)
        size_whole_grid(kernel, schedule);
    else
        schedule->grid_y = count_strips(kernel, schedule, kernel->outer.typical);
}
