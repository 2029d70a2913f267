/* One nest in C, with its loops in the order that its schedule gives. */
#include "backend/cpu/cpu.h"
#include "ir/ops/ops.h"

typedef struct {
    const mf_nest *nest;
    const mf_cpu_nest *schedule;
    int count, first_reduced;
} loop_order;

static loop_order order_of(const mf_kernel *kernel, const mf_nest *nest)
{
    const mf_cpu_nest *schedule = &kernel->schedule.cpu.nests[nest - kernel->nests.items];
    return (loop_order){nest, schedule, nest->loops.count, schedule->first_reduced};
}

/* Counting from the outermost. */
static const mf_loop *loop_at(const loop_order *order, int at)
{
    return &order->nest->loops.items[order->schedule->order[at]];
}

static void write_unrolling(mf_printer *printer, const loop_order *order, const mf_loop *loop)
{
    if (loop->variable == printer->vector && order->schedule->unroll_limit > 0)
        mf_verbatim(printer->writer, "#pragma GCC unroll %d", order->schedule->unroll_limit);
    else if (loop->kind == MF_REDUCED_LOOP && order->schedule->unrolls_terms)
        mf_verbatim(printer->writer, "#pragma GCC unroll %d", (int)loop->typical);
}

static void open_loops(mf_printer *printer, const loop_order *order, int first, int end, mf_scope *scopes)
{
    for (int at = first; at < end; at++) {
        const mf_loop *loop = loop_at(order, at);
        const bool is_last = loop == &order->nest->loops.items[order->count - 1];
        const char *name_hint = mf_loop_name_hint(printer, loop, is_last),
                   *extent = loop == printer->passed_loop ? MF_PASSED_SIZE : mf_spell(printer, loop->extent);
        if (at == 0 && order->schedule->is_shared) {
            scopes[at] = mf_open_shared_loop(printer, loop, name_hint, extent);
        } else {
            write_unrolling(printer, order, loop);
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

/* An argmax keeps the maximum as it goes, so a max of the same terms needs no running value of its own. */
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
        variables |= 1U << loop_at(order, at)->variable;
    return variables;
}

/* If the vector loop is a reduced one, each lane holds a share of one result. If it is free, each lane has a
 * result of its own. With no vector loop, the first lane does all the work. */
static void write_reductions(mf_printer *printer, const loop_order *order)
{
    const mf_expr_list reductions = mf_current_reductions(printer);
    if (reductions.count == 0)
        return;
    const mf_accumulators all =
        mf_start_accumulators(printer, without_known_maxima(printer->pool, reductions));
    const bool each = mf_varies(printer, reductions.items[0]);
    mf_scope scopes[MF_MAX_LABELS] = {0};
    printer->down_columns = order->schedule->walk == MF_PREFETCHING_WALK ? reduced_variables(order) : 0;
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

typedef struct {
    const mf_loop *columns;
    const char *first, *end;
} strip;

static mf_scope open_columns(mf_printer *printer, const loop_order *order, strip across)
{
    write_unrolling(printer, order, across.columns);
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
    mf_scope columns = open_columns(printer, order, across);
    mf_write_ready(printer);
    MF_EACH (mf_binding, sum, all)
        mf_line(printer->writer, "mf_strip_add(&%s, %s, %s);", sum->text,
                mf_variable_name(printer, printer->vector), mf_spell_as_vector(printer, sum->expr->args[0]));
    mf_close_c_loop(printer, columns);
    MF_EACH (mf_binding, sum, all)
        mf_line(printer->writer, "mf_strip_end_row(&%s);", sum->text);
    close_loops(printer, order->first_reduced, order->count, scopes);

    columns = open_columns(printer, order, across);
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
    const mf_loop *columns = loop_at(order, order->first_reduced - 1);
    const char *width = mf_spell(printer, columns->extent);
    const bool is_shared = order->schedule->is_shared && columns == loop_at(order, 0);
    const char *part = is_shared ? mf_write_share(printer, width, "MF_STRIP") : NULL;
    const mf_scope scope = mf_enter_scope(printer);
    if (order->schedule->walk == MF_ONE_STRIP_WALK) {
        write_strip(printer, order, (strip){columns, "0", width});
        return;
    }
    const char *first = mf_new_name(printer->pool, &printer->names, "strip");
    const char *end = mf_new_name(printer->pool, &printer->names, "strip_end");
    mf_open_block(printer->writer, "for (int64_t %s = %s; %s < %s; %s += MF_STRIP)", first,
                  part ? mf_format(printer->pool, "%s.first", part) : "0", first,
                  part ? mf_format(printer->pool, "%s.end", part) : width, first);
    if (order->schedule->walk == MF_FULL_STRIP_WALK)
        mf_line(printer->writer, "const int64_t %s = %s + MF_STRIP;", end, first);
    else
        mf_line(printer->writer, "const int64_t %s = mf_least(%s + MF_STRIP, %s);", end, first, width);
    write_strip(printer, order, (strip){columns, first, end});
    mf_close_c_loop(printer, scope);
}

void mf_write_c_nest(mf_printer *printer, const mf_nest *nest)
{
    mf_take_nest(printer, nest);
    const loop_order order = order_of(printer->kernel, nest);
    const bool by_strips = order.schedule->walk >= MF_STRIP_WALK;
    printer->vector = order.schedule->vector;
    mf_write_ready(printer);
    mf_scope scopes[MF_MAX_LABELS] = {0};
    open_loops(printer, &order, 0, order.first_reduced - by_strips, scopes);
    if (by_strips) {
        write_strips(printer, &order);
    } else if (nest->sorted_keys > 0) {
        mf_write_sort(printer, nest, "mf_sort_row");
    } else {
        write_reductions(printer, &order);
        mf_write_stores(printer, nest->stores.items, nest->stores.count);
    }
    close_loops(printer, 0, order.first_reduced - by_strips, scopes);
    printer->open &= ~MF_AFTER_SUMS;
}

/* Lists which of some iterations land in this thread's rows: see mf_sieve. */
static void write_sifting(mf_printer *printer, const mf_nest *nest, const mf_loop *loop, const char *sieve,
                          const char *own_rows)
{
    mf_expr *row = nest->row;
    mf_take_roots(printer, (mf_expr_list){&row, 1});
    const mf_scope scope = mf_open_c_loop(printer, loop, "term", mf_format(printer->pool, "%s.first", sieve),
                                          mf_format(printer->pool, "%s.end", sieve));
    mf_write_ready(printer);
    mf_line(printer->writer, "mf_sift(&%s, %s, %s, %s);", sieve, mf_variable_name(printer, loop->variable),
            mf_spell(printer, row), own_rows);
    mf_close_c_loop(printer, scope);
    mf_take_nest(printer, nest);
}

void mf_write_c_scatter_by_rows(mf_printer *printer, const mf_nest *nest, const char *own_rows)
{
    mf_take_nest(printer, nest);
    const loop_order order = order_of(printer->kernel, nest);
    printer->vector = order.schedule->vector;
    mf_write_ready(printer);
    int last = 0; /* of the ordered loops, which come first */
    while (loop_at(&order, last + 1)->kind == MF_ORDERED_LOOP)
        last++;
    const mf_loop *loop = loop_at(&order, last);
    mf_scope scopes[MF_MAX_LABELS] = {0};
    open_loops(printer, &order, 0, last, scopes);
    scopes[last] = mf_enter_scope(printer);
    const char *sieve = mf_new_name(printer->pool, &printer->names, "sieve"),
               *kept = mf_new_name(printer->pool, &printer->names, "kept");
    mf_open_block(printer->writer, "for (mf_sieve %s = {0}; mf_refill_sieve(&%s, %s);)", sieve, sieve,
                  mf_spell(printer, loop->extent));
    write_sifting(printer, nest, loop, sieve, own_rows);
    mf_open_block(printer->writer, "for (int %s = 0; %s < %s.count; %s++)", kept, kept, sieve, kept);
    mf_line(printer->writer, "const int64_t %s = %s.kept[%s];", mf_open_loop(printer, loop, "term"), sieve,
            kept);
    mf_write_ready(printer);
    open_loops(printer, &order, last + 1, order.count, scopes);
    mf_write_stores(printer, nest->stores.items, nest->stores.count);
    close_loops(printer, last + 1, order.count, scopes);
    mf_close_block(printer->writer, "");
    close_loops(printer, 0, last + 1, scopes);
}

void mf_write_c_nests(mf_printer *printer, mf_nest_range nests)
{
    for (const mf_nest *nest = nests.first; nest < nests.end; nest++) {
        mf_blank_line(printer->writer);
        mf_write_nest_comment(printer, nest);
        mf_write_c_nest(printer, nest);
    }
    printer->vector = MF_NO_VECTORS;
}
