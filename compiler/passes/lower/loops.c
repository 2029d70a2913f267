/* Chooses a nest's loops. It starts with one loop for each axis, and joins two neighbours whenever no address
 * needs them apart. It finds that out by trying: the divisions that recover the two coordinates from the
 * joined loop's variable either cancel in every address, or remain. */
#include "passes/lower/lower.h"

/* Iterations of a first loop: a round figure, which gives a dozen threads nearly even shares. */
enum { ENOUGH_TO_SHARE = 64 };

typedef struct {
    int count;
    mf_run runs[MF_MAX_LABELS];
} partition;

mf_loop mf_make_loop(mf_lowering *lowering, int variable, const mf_space *space, const mf_run *run,
                     mf_point *point)
{
    mf_exprs *exprs = lowering->exprs;
    mf_loop loop = {.variable = variable,
                    .extent = mf_run_extent(exprs, space, run, point),
                    .typical = mf_typical_extent(exprs->counts, space, run),
                    .axis_count = run->count};
    if (run->count > 0) {
        loop.first_axis = space->axes[run->positions[0]];
        loop.last_axis = space->axes[run->positions[run->count - 1]];
    }
    mf_unflatten(exprs, space, run, mf_loop_variable(exprs, variable), point);
    return loop;
}

static mf_loop_kind kind_of(const mf_nest_draft *draft, const mf_run *run)
{
    return draft->kinds[run->positions[0]];
}

static mf_nest build(mf_lowering *lowering, const mf_nest_draft *draft, const partition *loops)
{
    mf_nest nest = {0};
    mf_point point = lowering->outer;
    for (int at = lowering->outer_axes; at < draft->space.rank; at++)
        point.at[at] = mf_index(lowering->exprs, 0); /* an axis of width 1 has no loop */
    for (int k = 0; k < loops->count; k++) {
        mf_loop loop = mf_make_loop(lowering, k + 1, &draft->space, &loops->runs[k], &point);
        loop.kind = kind_of(draft, &loops->runs[k]);
        MF_PUSH(lowering->pool, nest.loops, loop);
    }
    draft->add_stores(lowering, draft, &point, &nest);
    return nest;
}

static int decodings_in(mf_lowering *lowering, const mf_nest *nest)
{
    const mf_expr_list exprs = mf_nest_exprs(lowering->kernel, nest);
    int count = 0;
    MF_EACH (mf_expr *, expr, exprs)
        count += (*expr)->kind == MF_QUOTIENT || (*expr)->kind == MF_OWNER;
    return count;
}

/* With run `k` taken into the one before it. */
static partition joined(partition loops, int k)
{
    mf_run *into = &loops.runs[k - 1];
    for (int at = 0; at < loops.runs[k].count; at++)
        into->positions[into->count++] = loops.runs[k].positions[at];
    for (loops.count--; k < loops.count; k++)
        loops.runs[k] = loops.runs[k + 1];
    return loops;
}

static partition join_for_free(mf_lowering *lowering, const mf_nest_draft *draft, partition loops)
{
    const mf_nest plain = build(lowering, draft, &loops);
    const int decodings = decodings_in(lowering, &plain);
    for (int k = loops.count - 1; k > 0; k--) {
        if (kind_of(draft, &loops.runs[k - 1]) != kind_of(draft, &loops.runs[k]))
            continue;
        const partition trial = joined(loops, k);
        const mf_nest nest = build(lowering, draft, &trial);
        if (decodings_in(lowering, &nest) <= decodings)
            loops = trial;
    }
    return loops;
}

/* Threads share a map kernel's first loop, so it should be long, and count rows rather than uneven examples.
 * The last loop is left alone, for vectors. */
static partition lengthen_first(const mf_lowering *lowering, const mf_nest_draft *draft, partition loops)
{
    const mf_counts *counts = lowering->exprs->counts;
    while (loops.count > 2 && kind_of(draft, &loops.runs[0]) == MF_FREE_LOOP &&
           kind_of(draft, &loops.runs[1]) == MF_FREE_LOOP &&
           (mf_typical_extent(counts, &draft->space, &loops.runs[0]) < ENOUGH_TO_SHARE ||
            mf_is_ragged(counts, draft->space.axes[loops.runs[1].positions[0]])))
        loops = joined(loops, 1);
    return loops;
}

/* One loop of each kind, whatever it costs to decode. */
static partition join_by_kind(const mf_nest_draft *draft, partition axes)
{
    partition loops = {0};
    for (const mf_run *axis = axes.runs; axis < axes.runs + axes.count; axis++) {
        mf_run *into = loops.runs;
        while (into->count > 0 && kind_of(draft, into) != kind_of(draft, axis))
            into++;
        loops.count += into->count == 0;
        into->positions[into->count++] = axis->positions[0];
    }
    return loops;
}

void mf_add_nest(mf_lowering *lowering, const mf_nest_draft *draft)
{
    partition loops = {0};
    for (int at = lowering->outer_axes; at < draft->space.rank; at++)
        if (draft->space.axes[at] != 1)
            loops.runs[loops.count++] = mf_run_of(at, at + 1);
    if (mf_has_thread_blocks(lowering->compilation->target))
        loops = join_by_kind(draft, loops);
    else if (lowering->kernel->skeleton == MF_MAP_KERNEL)
        loops = lengthen_first(lowering, draft, join_for_free(lowering, draft, loops));
    else
        loops = join_for_free(lowering, draft, loops);
    const mf_nest nest = build(lowering, draft, &loops);
    MF_PUSH(lowering->pool, lowering->kernel->nests, nest);
}
