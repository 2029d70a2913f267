/* Chooses the order of a nest's loops on a CPU, how its reductions walk, and what is unrolled. */
#include <math.h>

#include "ir/ops/ops.h"
#include "moonfuse/kernel/sizes.h"
#include "passes/schedule/cpu/cpu.h"

typedef struct {
    const mf_cpu_core *core;
    const mf_kernel *kernel;
    const mf_nest *nest;
    mf_expr_list exprs;
    mf_cpu_nest chosen; /* so far */
} chooser;

static const mf_loop *loop_at(const chooser *c, int place)
{
    return &c->nest->loops.items[c->chosen.order[place]];
}

static bool is_vector_value(const chooser *c, const mf_expr *expr)
{
    return !mf_is_index(expr) && (expr->loops >> c->chosen.vector & 1);
}

static void append_loops(chooser *c, bool reduced, int *count)
{
    for (int by_vectors = 0; by_vectors <= 1; by_vectors++)
        for (int at = 0; at < c->nest->loops.count; at++) {
            const mf_loop *loop = &c->nest->loops.items[at];
            if ((loop->kind == MF_REDUCED_LOOP) == reduced &&
                (loop->variable == c->chosen.vector) == by_vectors)
                c->chosen.order[(*count)++] = at;
        }
}

/* The reduced loops go inside the others. Within each of these two groups the vector loop goes innermost, and
 * the rest keep their order. */
static void order_loops(chooser *c)
{
    int count = 0;
    append_loops(c, false, &count);
    c->chosen.first_reduced = count;
    append_loops(c, true, &count);
}

/* The vector loop, if it runs along the results of a reduction; otherwise NULL. */
static const mf_loop *reduced_columns(const chooser *c)
{
    const int first_reduced = c->chosen.first_reduced;
    if (first_reduced == 0 || first_reduced == c->nest->loops.count)
        return NULL;
    const mf_loop *last_free = loop_at(c, first_reduced - 1);
    return last_free->variable == c->chosen.vector ? last_free : NULL;
}

/* A strip has no room for a value that is the same all down a column, so it computes that again for each
 * term. This gives their cost, in additions. */
static int repeated_cost(const chooser *c)
{
    unsigned later = MF_AFTER_SUMS;
    for (int place = c->chosen.first_reduced; place < c->nest->loops.count; place++)
        later |= 1U << loop_at(c, place)->variable;
    int cost = 0;
    MF_EACH (mf_expr *, each, c->exprs) {
        const mf_expr *expr = *each;
        if (!is_vector_value(c, expr) || expr->loops & later)
            continue;
        const bool by_lanes = mf_is_irregular(c->kernel->exprs, expr, c->chosen.vector);
        cost += expr->op ? expr->op->cost : by_lanes ? c->core->lanes : 1;
    }
    return cost;
}

static bool has_only_float_sums(const chooser *c)
{
    MF_EACH (mf_expr *, expr, c->exprs)
        if ((*expr)->kind == MF_REDUCED && (!(*expr)->op->is_additive || (*expr)->dtype != MF_FLOAT))
            return false;
    return true;
}

static bool threads_share_columns(const chooser *c)
{
    return c->chosen.is_shared && c->chosen.first_reduced == 1;
}

/* Strips use whole cache lines, and no addition waits for the last. These are all round figures. */
static bool goes_by_strips(const chooser *c, const mf_loop *columns)
{
    enum {
        MANY_TERMS = 1 << 17, /* fewer stay in the cache whichever way they are walked */
        FEWEST_ROWS = 4,      /* to pay for clearing a strip and reading it out */
        BEARABLE_COST = 4,    /* additions for each term: see repeated_cost */
        STRIPS_TO_SHARE = 4,  /* since threads take whole strips */
        FEWEST_VECTORS = 2,   /* with one, a strip is the plain walk */
    };
    const int narrowest =
        threads_share_columns(c) ? STRIPS_TO_SHARE * MF_STRIP : FEWEST_VECTORS * c->core->lanes;
    return has_only_float_sums(c) && columns->typical >= narrowest &&
           loop_at(c, c->nest->loops.count - 1)->typical >= FEWEST_ROWS &&
           mf_typical_iterations(c->kernel, c->nest) >= MANY_TERMS && repeated_cost(c) <= BEARABLE_COST;
}

static mf_walk_kind choose_walk(const chooser *c)
{
    /* Cache lines in a row. mf_load_ahead looks two ahead, so in a shorter row it would mostly look past the
     * end. */
    enum { WIDE = 4 };
    const mf_loop *columns = reduced_columns(c);
    if (!columns)
        return MF_PLAIN_WALK;
    if (goes_by_strips(c, columns)) {
        const bool fits = mf_is_constant_index(columns->extent) && columns->extent->number <= MF_STRIP;
        const bool fills = mf_is_constant_index(columns->extent) && columns->extent->number % MF_STRIP == 0;
        return fits && !threads_share_columns(c) ? MF_ONE_STRIP_WALK
               : fills                           ? MF_FULL_STRIP_WALK
                                                 : MF_STRIP_WALK;
    }
    return columns->typical * sizeof(float) >= WIDE * (double)c->core->cache_line_bytes ? MF_PREFETCHING_WALK
                                                                                        : MF_PLAIN_WALK;
}

/* Unrolled, a loop over a width needs a mask only for its last vector. Compiling takes longer, so this is for
 * inner loops that are short and light, and that run very often. All three are round figures. */
static int unroll_if_hot(const chooser *c)
{
    enum { MOST_ITERATIONS = 24, MOST_OPERATIONS = 240, MANY_RUNS = 4096 };
    const int last = c->nest->loops.count - 1;
    const mf_loop *loop = last > 0 ? loop_at(c, last) : NULL;
    if (!loop || loop->variable != c->chosen.vector || !mf_is_constant_index(loop->extent))
        return 0;
    double runs = c->kernel->outer.typical;
    for (int place = 0; place < last; place++)
        runs *= loop_at(c, place)->typical;
    int64_t operations = 0;
    MF_EACH (mf_expr *, expr, c->exprs)
        if (is_vector_value(c, *expr))
            operations += (*expr)->op ? (*expr)->op->cost : 1;
    const int64_t iterations = (loop->extent->number + c->core->lanes - 1) / c->core->lanes;
    const bool is_small = iterations <= MOST_ITERATIONS && iterations * operations <= MOST_OPERATIONS;
    return runs >= MANY_RUNS && iterations > 1 && is_small ? MOST_ITERATIONS : 0;
}

/* With a few terms for each vector of results, as in a depthwise convolution, the loops over the terms would
 * cost more than their bodies. All three are round figures. */
static bool unrolls_terms(const chooser *c)
{
    enum { MOST_TERMS = 16, MOST_EXPRESSIONS = 400, MANY_TERMS = 1 << 18 };
    double terms = 1;
    for (int place = c->chosen.first_reduced; place < c->nest->loops.count; place++)
        terms *= mf_is_constant_index(loop_at(c, place)->extent) ? loop_at(c, place)->typical : INFINITY;
    return reduced_columns(c) && terms <= MOST_TERMS && terms * c->exprs.count <= MOST_EXPRESSIONS &&
           mf_typical_iterations(c->kernel, c->nest) >= MANY_TERMS;
}

mf_cpu_nest mf_schedule_cpu_nest(const mf_cpu_core *core, const mf_kernel *kernel, const mf_nest *nest,
                                 bool is_shared)
{
    enum { MOST_VECTORS_IN_STRIP = MF_STRIP / 4 }; /* no instruction set has fewer than four lanes */
    chooser c = {
        core, kernel, nest, mf_nest_exprs(kernel, nest),
        .chosen = {.vector = mf_choose_vector_loop(kernel, nest, core->lanes), .is_shared = is_shared}};
    order_loops(&c);
    c.chosen.unrolls_terms = unrolls_terms(&c);
    c.chosen.walk = c.chosen.unrolls_terms ? MF_PLAIN_WALK : choose_walk(&c);
    /* Unrolling a strip of known width keeps its sums in registers. */
    c.chosen.unroll_limit = c.chosen.walk > MF_STRIP_WALK ? MOST_VECTORS_IN_STRIP : unroll_if_hot(&c);
    return c.chosen;
}
