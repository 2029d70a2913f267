/* One nest in C. Its loops run in their own order, except that the vector loop goes inside the others of its
 * sort, and reduced loops go inside all. */
#include <string.h>

#include "backend/cpu/cpu.h"
#include "ir/ops/ops.h"

/* A nest's loops, in the order that they are written. */
typedef struct {
    const mf_nest *nest;
    const mf_loop *loops[MF_MAX_LABELS];
    int count, first_reduced;
    int lanes;
    bool is_shared; /* threads share the first */
} loop_order;

static int rank_of(const mf_printer *printer, const mf_loop *loop)
{
    return (loop->kind == MF_REDUCED_LOOP ? 2 : 0) + (loop->variable == printer->vector);
}

static loop_order order_loops(const mf_printer *printer, const mf_nest *nest, int lanes)
{
    loop_order order = {.nest = nest, .lanes = lanes};
    for (int rank = 0; rank < 4; rank++) {
        order.first_reduced = rank == 2 ? order.count : order.first_reduced;
        MF_EACH (mf_loop, loop, nest->loops)
            if (rank_of(printer, loop) == rank)
                order.loops[order.count++] = loop;
    }
    return order;
}

/* Unrolled, a loop over a width knows which of its vectors are whole. Compiling takes longer, so this is for
 * short, light loops that run very often. */
static void unroll_if_hot(mf_printer *printer, const loop_order *order, int at)
{
    enum { MOST_ITERATIONS = 24, MOST_OPERATIONS = 240, MANY_RUNS = 4096 };
    const mf_loop *loop = order->loops[at];
    if (at == 0 || at < order->count - 1 || loop->variable != printer->vector ||
        !mf_is_constant_index(loop->extent))
        return;
    double runs = printer->kernel->outer.typical;
    for (int outer = 0; outer < at; outer++)
        runs *= order->loops[outer]->typical;
    int64_t operations = 0;
    MF_EACH (mf_expr *, expr, printer->exprs)
        if (!mf_is_index(*expr) && mf_varies(printer, *expr))
            operations += (*expr)->op ? (*expr)->op->cost : 1;
    const int64_t iterations = (loop->extent->number + order->lanes - 1) / order->lanes;
    if (runs >= MANY_RUNS && iterations > 1 && iterations <= MOST_ITERATIONS &&
        iterations * operations <= MOST_OPERATIONS)
        mf_verbatim(printer->writer, "#pragma GCC unroll 24");
}

static void open_loops(mf_printer *printer, const loop_order *order, int first, int end, mf_scope *scopes)
{
    for (int at = first; at < end; at++) {
        const mf_loop *loop = order->loops[at];
        const bool is_last = loop == &order->nest->loops.items[order->count - 1];
        const char *name_hint = mf_loop_name_hint(printer, loop, is_last),
                   *extent = mf_spell(printer, loop->extent);
        if (at == 0 && order->is_shared) {
            scopes[at] = mf_open_shared_loop(printer, loop, name_hint, extent);
        } else {
            unroll_if_hot(printer, order, at);
            scopes[at] = mf_open_c_loop(printer, loop, name_hint, "0", extent);
        }
        mf_write_ready(printer);
    }
}

static void close_loops(mf_printer *printer, int first, int end, const mf_scope *scopes)
{
    for (int at = end - 1; at >= first; at--)
        mf_close_c_loop(printer, scopes[at]);
}

/* An argmax knows its max, so that needs no running value of its own. */
static bool finds_max(const mf_expr *argmax, const mf_expr *max)
{
    return argmax->op->position_of == max->op && argmax->args[0] == max->args[0];
}

static mf_expr_list without_known_maxima(mf_pool *pool, mf_expr_list reductions)
{
    mf_expr_list rest = {0};
    MF_EACH (mf_expr *, each, reductions) {
        bool known = false;
        MF_EACH (mf_expr *, other, reductions)
            known |= finds_max(*other, *each);
        if (!known)
            MF_PUSH(pool, rest, *each);
    }
    return rest;
}

static unsigned reduced_variables(const loop_order *order)
{
    unsigned variables = 0;
    for (int at = order->first_reduced; at < order->count; at++)
        variables |= 1U << order->loops[at]->variable;
    return variables;
}

static unsigned loops_down_columns(const mf_printer *printer, const loop_order *order)
{
    enum { WIDE = 64 };
    const mf_loop *columns = order->first_reduced > 0 ? order->loops[order->first_reduced - 1] : NULL;
    return columns && columns->variable == printer->vector && columns->typical >= WIDE
               ? reduced_variables(order)
               : 0;
}

/* Lanes are either shares of one result, or results of their own. With no vector loop, one lane does. */
static void write_reductions(mf_printer *printer, const loop_order *order)
{
    const mf_expr_list reductions = mf_current_reductions(printer);
    if (reductions.count == 0)
        return;
    const mf_accumulators all =
        mf_start_accumulators(printer, without_known_maxima(printer->pool, reductions));
    const bool each = mf_varies(printer, reductions.items[0]);
    mf_scope scopes[MF_MAX_LABELS] = {0};
    printer->down_columns = loops_down_columns(printer, order);
    open_loops(printer, order, order->first_reduced, order->count, scopes);
    MF_EACH (mf_binding, sum, all) {
        const char *operands = "";
        for (int k = 0; k < sum->expr->arg_count; k++)
            operands = mf_listed(printer->pool, operands, mf_spell_as_vector(printer, sum->expr->args[k]));
        mf_line(printer->writer, "mf_%s_add(&%s, %s, %s);", mf_accumulator_kind(printer, sum->expr),
                sum->text, operands,
                each                               ? "MF_LANES"
                : printer->vector == MF_NO_VECTORS ? "1"
                                                   : "lanes");
    }
    close_loops(printer, order->first_reduced, order->count, scopes);
    printer->down_columns = 0;
    MF_EACH (mf_binding, sum, all)
        MF_EACH (mf_expr *, result, reductions)
            if (*result == sum->expr || finds_max(sum->expr, *result))
                mf_bind(printer, *result,
                        mf_format(printer->pool, "mf_%s_%s(%s%s)", mf_accumulator_kind(printer, *result),
                                  each ? "each" : "across", sum->text,
                                  *result == sum->expr
                                      ? ""
                                      : mf_format(printer->pool, ".%s", (*result)->op->name)));
    printer->open |= MF_AFTER_SUMS;
    mf_write_ready(printer);
}

/* Strips: see mf_strip_sums. The vector loop goes inside the reduced ones. */

enum { STRIP = 64 }; /* MF_STRIP */

/* Of what would be computed once for a column, and by strips is computed for each term. */
static int cost_of_columns(const mf_printer *printer, const loop_order *order)
{
    const unsigned later = MF_AFTER_SUMS | reduced_variables(order);
    int cost = 0;
    MF_EACH (mf_expr *, expr, printer->exprs)
        if (!mf_is_index(*expr) && mf_varies(printer, *expr) && !((*expr)->loops & later))
            cost += (*expr)->op ? (*expr)->op->cost : mf_needs_lanes(printer, *expr) ? order->lanes : 1;
    return cost;
}

static bool shares_columns(const loop_order *order)
{
    return order->is_shared && order->first_reduced == 1;
}

static bool goes_by_strips(const mf_printer *printer, const loop_order *order)
{
    enum { MANY_TERMS = 1 << 17, FEWEST_ROWS = 4, BEARABLE_COST = 4, STRIPS_TO_SHARE = 4 };
    const mf_loop *columns = order->first_reduced > 0 ? order->loops[order->first_reduced - 1] : NULL;
    if (!columns || columns->variable != printer->vector || order->first_reduced == order->count)
        return false;
    MF_EACH (mf_expr *, expr, printer->exprs)
        if ((*expr)->kind == MF_REDUCED && (!(*expr)->op->is_additive || (*expr)->dtype != MF_FLOAT))
            return false;
    const int narrowest = shares_columns(order) ? STRIPS_TO_SHARE * STRIP : 2 * order->lanes;
    return columns->typical >= narrowest && order->loops[order->count - 1]->typical >= FEWEST_ROWS &&
           mf_typical_iterations(printer->kernel, order->nest) >= MANY_TERMS &&
           cost_of_columns(printer, order) <= BEARABLE_COST;
}

typedef struct {
    const mf_loop *columns;
    const char *first, *end;
} strip;

/* If there is only one strip, unrolling keeps its sums in registers. */
static mf_scope open_columns(mf_printer *printer, strip across)
{
    if (strcmp(across.first, "0") == 0)
        mf_verbatim(printer->writer, "#pragma GCC unroll 16");
    return mf_open_c_loop(printer, across.columns, "col", across.first, across.end);
}

static void write_strip(mf_printer *printer, const loop_order *order, strip across)
{
    const mf_expr_list reductions = mf_current_reductions(printer);
    mf_accumulators all = {0};
    MF_EACH (mf_expr *, sum, reductions) {
        MF_PUSH(printer->pool, all, (mf_binding){*sum, mf_name_accumulator(printer, *sum)});
        mf_line(printer->writer, "mf_strip_sums %s = {0};", all.items[all.count - 1].text);
    }
    mf_scope scopes[MF_MAX_LABELS] = {0};
    open_loops(printer, order, order->first_reduced, order->count, scopes);
    mf_scope columns = open_columns(printer, across);
    mf_write_ready(printer);
    MF_EACH (mf_binding, sum, all)
        mf_line(printer->writer, "mf_strip_add(&%s, %s, %s);", sum->text,
                mf_variable_name(printer, printer->vector), mf_spell_as_vector(printer, sum->expr->args[0]));
    mf_close_c_loop(printer, columns);
    MF_EACH (mf_binding, sum, all)
        mf_line(printer->writer, "mf_strip_end_row(&%s);", sum->text);
    close_loops(printer, order->first_reduced, order->count, scopes);

    columns = open_columns(printer, across);
    MF_EACH (mf_binding, sum, all)
        mf_bind(printer, sum->expr,
                mf_format(printer->pool, "mf_strip_each(&%s, %s)", sum->text,
                          mf_variable_name(printer, printer->vector)));
    printer->open |= MF_AFTER_SUMS;
    mf_write_ready(printer);
    mf_write_stores(printer, order->nest->stores.items, order->nest->stores.count);
    mf_close_c_loop(printer, columns);
}

static void write_strips(mf_printer *printer, const loop_order *order)
{
    const mf_loop *columns = order->loops[order->first_reduced - 1];
    const char *width = mf_spell(printer, columns->extent);
    const char *part = shares_columns(order) ? mf_write_share(printer, width, "MF_STRIP") : NULL;
    const mf_scope scope = mf_enter_scope(printer);
    if (!part && mf_is_constant_index(columns->extent) && columns->extent->number <= STRIP) {
        write_strip(printer, order, (strip){columns, "0", width});
        return;
    }
    const char *first = mf_new_name(printer->pool, &printer->names, "strip");
    const char *end = mf_new_name(printer->pool, &printer->names, "strip_end");
    mf_open_block(printer->writer, "for (int64_t %s = %s; %s < %s; %s += MF_STRIP)", first,
                  part ? mf_format(printer->pool, "%s.first", part) : "0", first,
                  part ? mf_format(printer->pool, "%s.end", part) : width, first);
    mf_line(printer->writer, "const int64_t %s = mf_least(%s + MF_STRIP, %s);", end, first, width);
    write_strip(printer, order, (strip){columns, first, end});
    mf_close_c_loop(printer, scope);
}

void mf_write_c_nest(mf_printer *printer, const mf_nest *nest, const mf_settings *settings, bool shared)
{
    mf_take_nest(printer, nest);
    printer->vector = mf_choose_vector_loop(printer->kernel, nest, mf_isa_lanes(settings->isa));
    loop_order order = order_loops(printer, nest, mf_isa_lanes(settings->isa));
    order.is_shared = shared;
    const bool by_strips = goes_by_strips(printer, &order);
    mf_write_ready(printer);
    mf_scope scopes[MF_MAX_LABELS] = {0};
    open_loops(printer, &order, 0, order.first_reduced - by_strips, scopes);
    if (by_strips) {
        write_strips(printer, &order);
    } else {
        write_reductions(printer, &order);
        mf_write_stores(printer, nest->stores.items, nest->stores.count);
    }
    close_loops(printer, 0, order.first_reduced - by_strips, scopes);
    printer->open &= ~MF_AFTER_SUMS;
}

void mf_write_c_nests(mf_printer *printer, mf_nest_range nests, const mf_settings *settings)
{
    for (const mf_nest *nest = nests.first; nest < nests.end; nest++) {
        mf_blank_line(printer->writer);
        mf_write_nest_comment(printer, nest);
        mf_write_c_nest(printer, nest, settings, false);
    }
    printer->vector = MF_NO_VECTORS;
}
