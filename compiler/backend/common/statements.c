/* Decides which expressions get variables, and writes their declarations and the stores. */
#include <string.h>

#include "backend/common/printer.h"
#include "ir/ops/ops.h"

/* In characters. A longer expression gets a variable, so that two of them still fit on a line. */
enum { LONGEST_INLINED = 52, LONGEST_INLINED_LOAD = 44 };

mf_scope mf_enter_scope(const mf_printer *printer)
{
    return (mf_scope){printer->names.count, printer->bindings.count, printer->open};
}

void mf_leave_scope(mf_printer *printer, mf_scope scope)
{
    printer->names.count = scope.names;
    printer->bindings.count = scope.bindings;
    printer->open = scope.open;
}

void mf_bind(mf_printer *printer, const mf_expr *expr, const char *text)
{
    MF_PUSH(printer->pool, printer->bindings, (mf_binding){expr, text});
}

const char *mf_loop_name_hint(const mf_printer *printer, const mf_loop *loop, bool is_last)
{
    const mf_counts *counts = printer->kernel->exprs->counts;
    if (loop->axis_count > 1)
        return is_last ? "at" : "row";
    if (mf_is_ragged(counts, loop->first_axis))
        return "item";
    for (int index = 0; index < counts->count; index++)
        if (mf_is_count(loop->first_axis) && counts->items[index].parent == loop->first_axis)
            return "example";
    return is_last && !mf_is_count(loop->first_axis) ? "col" : "row";
}

const char *mf_open_loop(mf_printer *printer, const mf_loop *loop, const char *name_hint)
{
    const char *name = mf_new_name(printer->pool, &printer->names, name_hint);
    mf_bind(printer, mf_loop_variable(printer->kernel->exprs, loop->variable), name);
    printer->open |= 1U << loop->variable;
    return name;
}

static const char *index_name_hint(const mf_printer *printer, const mf_expr *index)
{
    const mf_expr *arg = index->arg_count > 0 ? index->args[0] : NULL;
    if (index->kind == MF_ROWS || index->kind == MF_LENGTH_OF)
        return printer->kernel->exprs->counts->items[index->number].name;
    if ((index->kind == MF_TRUSTED || index->kind == MF_CHECKED) && arg && arg->kind == MF_LOAD)
        return printer->kernel->arguments.items[arg->number].slots
                   ? "slot"
                   : mf_format(printer->pool, "%s_index", printer->arguments[arg->number]);
    static const char *const name_hints[MF_NUMBER] = {
        [MF_TOTAL] = "row_count", [MF_START] = "start",   [MF_OWNER] = "example", [MF_QUOTIENT] = "part",
        [MF_CLAMPED] = "nearest", [MF_TRUSTED] = "index", [MF_CHECKED] = "index", [MF_CLAIMED] = "slot"};
    return name_hints[index->kind];
}

static const char *name_hint_for(const mf_printer *printer, const mf_expr *expr)
{
    if (mf_is_index(expr))
        return index_name_hint(printer, expr);
    if (expr->kind == MF_LOAD)
        return mf_format(printer->pool, "%s_at", printer->arguments[expr->number]);
    if (expr->node && expr->node->name) {
        bool has_buffer = false;
        MF_EACH (mf_argument, argument, printer->kernel->arguments)
            has_buffer |= argument->node == expr->node;
        return mf_format(printer->pool, "%s%s", has_buffer ? "new_" : "", expr->node->name);
    }
    if (expr->op)
        return expr->op->noun;
    static const char *const name_hints[] = {
        [MF_INTEGER] = "position",        [MF_INSIDE] = "inside",           [MF_UNIFORM_AT] = "draw",
        [MF_STEP_NUMBER] = "step_number", [MF_TOTAL_STEPS] = "total_steps", [MF_MULTIPLIED] = "product"};
    return name_hints[expr->kind];
}

static const char *type_of(const mf_printer *printer, const mf_expr *expr)
{
    if (mf_is_index(expr))
        return "int64_t";
    if (mf_varies(printer, expr))
        return expr->dtype == MF_FLOAT ? "mf_vec" : "mf_ivec";
    return expr->dtype == MF_FLOAT ? "float" : "int32_t";
}

/* The name of the scalar local that the current nest stores this value in, or NULL. */
static const char *home_of(const mf_printer *printer, const mf_expr *expr)
{
    for (int at = 0; printer->nest && at < printer->nest->stores.count; at++) {
        const mf_store *store = &printer->nest->stores.items[at];
        if (store->value == expr && mf_is_scalar_local(printer->kernel, store->argument))
            return printer->arguments[store->argument];
    }
    return NULL;
}

void mf_write_variable(mf_printer *printer, const mf_expr *expr, const char *text)
{
    const char *name = home_of(printer, expr);
    name = name ? name : mf_new_name(printer->pool, &printer->names, name_hint_for(printer, expr));
    mf_line(printer->writer, "const %s %s = %s;", type_of(printer, expr), name, text);
    mf_bind(printer, expr, name);
}

static bool is_arithmetic(const mf_expr *index)
{
    return index->kind == MF_POLYNOMIAL || index->kind == MF_MONOMIAL || index->kind == MF_POSITION;
}

/* Indices that differ from lane to lane are computed inside the loop over lanes. */
static void write_lane_indices(mf_printer *printer, const mf_expr *index)
{
    if (!mf_is_index(index) || mf_bound_text(printer, index))
        return;
    for (int k = 0; k < index->arg_count; k++)
        write_lane_indices(printer, index->args[k]);
    if (!is_arithmetic(index))
        mf_write_variable(printer, index, mf_spell(printer, index));
}

static mf_scope open_lanes(mf_printer *printer, mf_expr *const *indices, int count)
{
    const mf_scope scope = mf_enter_scope(printer);
    mf_open_block(printer->writer, "for (int lane = 0; lane < lanes; lane++)");
    printer->by_lanes = true;
    for (int k = 0; k < count; k++)
        write_lane_indices(printer, indices[k]);
    return scope;
}

static void close_lanes(mf_printer *printer, mf_scope scope)
{
    printer->by_lanes = false;
    mf_close_block(printer->writer, "");
    mf_leave_scope(printer, scope);
}

static void write_by_lanes(mf_printer *printer, const mf_expr *expr)
{
    const char *name = mf_new_name(printer->pool, &printer->names, name_hint_for(printer, expr));
    mf_line(printer->writer, "%s %s = {0};", type_of(printer, expr), name);
    const mf_scope scope = open_lanes(printer, expr->args, expr->arg_count);
    mf_line(printer->writer, "%s[lane] = %s;", name, mf_spell(printer, expr));
    close_lanes(printer, scope);
    mf_bind(printer, expr, name);
}

void mf_take_roots(mf_printer *printer, mf_expr_list roots)
{
    printer->nest = NULL;
    printer->roots = roots;
    printer->exprs = mf_reachable(printer->kernel->exprs, roots);
}

void mf_take_nest(mf_printer *printer, const mf_nest *nest)
{
    mf_expr_list roots = {0};
    mf_add_nest_roots(printer->pool, nest, &roots);
    mf_take_roots(printer, roots);
    printer->nest = nest;
}

static bool is_ready(const mf_printer *printer, const mf_expr *expr)
{
    return (expr->loops & ~printer->open) == 0;
}

/* By id: how much each expression is needed. 0 means that all its users have variables already. 1 means that
 * it is used once, here, and so can be written in place. More means that it needs a variable, because it is
 * used again, or inside a loop that is not open yet, or a lane at a time. */
static int *count_demand(const mf_printer *printer)
{
    int *demand = MF_NEW(printer->pool, int, printer->kernel->exprs->count);
    MF_EACH (mf_expr *, root, printer->roots)
        demand[(*root)->id]++;
    for (int at = printer->exprs.count - 1; at >= 0; at--) {
        const mf_expr *user = printer->exprs.items[at];
        if (demand[user->id] == 0 || mf_bound_text(printer, user))
            continue;
        const bool in_place = is_ready(printer, user) && !(mf_is_index(user) && mf_varies(printer, user));
        for (int k = 0; k < user->arg_count; k++)
            demand[user->args[k]->id] += in_place ? 1 : 2;
    }
    return demand;
}

/* Whether a variable would be no shorter, or cannot be had outside a loop over lanes. */
static bool stays_inline(const mf_printer *printer, const mf_expr *expr)
{
    if (mf_is_index(expr))
        return is_arithmetic(expr) || mf_varies(printer, expr);
    return expr->kind == MF_NUMBER || expr->kind == MF_SORTED ||
           (expr->kind == MF_LOAD && mf_is_scalar_local(printer->kernel, (int)expr->number));
}

static bool is_root(const mf_printer *printer, const mf_expr *expr)
{
    MF_EACH (mf_expr *, root, printer->roots)
        if (*root == expr)
            return true;
    return false;
}

static void write_if_worthy(mf_printer *printer, const mf_expr *expr, int demand)
{
    if (stays_inline(printer, expr))
        return;
    if (mf_needs_lanes(printer, expr)) {
        write_by_lanes(printer, expr);
        return;
    }
    const char *text = mf_spell(printer, expr);
    const bool named = !printer->source->is_anonymous && expr->kind == MF_MAPPED && expr->node &&
                       expr->node->name && !is_root(printer, expr);
    const bool lengthy = strlen(text) > (expr->kind == MF_LOAD ? LONGEST_INLINED_LOAD : LONGEST_INLINED);
    if (demand > 1 || named || lengthy || mf_is_index(expr))
        mf_write_variable(printer, expr, text);
}

void mf_write_ready(mf_printer *printer)
{
    const int *demand = count_demand(printer);
    MF_EACH (mf_expr *, expr, printer->exprs)
        if (demand[(*expr)->id] > 0 && is_ready(printer, *expr) && !mf_bound_text(printer, *expr))
            write_if_worthy(printer, *expr, demand[(*expr)->id]);
}

void mf_write_example_sizes(mf_printer *printer)
{
    mf_expr_list sizes = {0};
    MF_EACH (mf_expr *, expr, printer->exprs)
        if ((*expr)->kind == MF_LENGTH_OF || (*expr)->kind == MF_START)
            if ((*expr)->loops == 1U << MF_OUTER_VARIABLE)
                MF_PUSH(printer->pool, sizes, *expr);
    mf_take_roots(printer, sizes);
    mf_write_ready(printer);
}

mf_expr_list mf_current_reductions(const mf_printer *printer)
{
    mf_expr_list all = {0};
    MF_EACH (mf_expr *, expr, printer->exprs)
        if ((*expr)->kind == MF_REDUCED)
            MF_PUSH(printer->pool, all, *expr);
    return all;
}

const char *mf_accumulator_kind(const mf_printer *printer, const mf_expr *reduction)
{
    return mf_format(printer->pool, "%s%s", reduction->args[0]->dtype == MF_INT ? "int_" : "",
                     reduction->op->name);
}

const char *mf_name_accumulator(mf_printer *printer, const mf_expr *reduction)
{
    return mf_new_name(printer->pool, &printer->names,
                       mf_format(printer->pool, "running_%s", reduction->op->name));
}

mf_accumulators mf_start_accumulators(mf_printer *printer, mf_expr_list reductions)
{
    mf_accumulators all = {0};
    MF_EACH (mf_expr *, expr, reductions) {
        const char *kind = mf_accumulator_kind(printer, *expr), *name = mf_name_accumulator(printer, *expr);
        mf_line(printer->writer, "mf_%s_of %s = mf_%s_start();", kind, name, kind);
        MF_PUSH(printer->pool, all, (mf_binding){*expr, name});
    }
    return all;
}

static void give_variable(mf_printer *printer, const mf_expr *value)
{
    if (value->kind != MF_NUMBER && !mf_bound_text(printer, value))
        mf_write_variable(printer, value, mf_spell(printer, value));
}

static void write_scalar_store(mf_printer *printer, const mf_store *store)
{
    mf_line(printer->writer, "%s[%s] = %s;", printer->arguments[store->argument],
            mf_spell(printer, store->address), mf_spell(printer, store->value));
}

static void write_store(mf_printer *printer, const mf_store *store)
{
    if (mf_is_scalar_local(printer->kernel, store->argument)) {
        const char *name = printer->arguments[store->argument];
        const char *value = mf_spell(printer, store->value);
        if (strcmp(name, value) != 0)
            mf_line(printer->writer, "const %s %s = %s;", type_of(printer, store->value), name, value);
        return;
    }
    /* The one column of a narrow product is a vector, although its address stands still. */
    if (!mf_varies(printer, store->address) && !mf_varies(printer, store->value)) {
        write_scalar_store(printer, store);
        return;
    }
    const mf_expr *stride = mf_lane_stride(printer, store->address);
    const char *runs = mf_spell_runs(printer, store->value->dtype, store->address);
    if (!stride && !runs) {
        give_variable(printer, store->value);
        const mf_scope scope = open_lanes(printer, &store->address, 1);
        write_scalar_store(printer, store);
        close_lanes(printer, scope);
        return;
    }
    const char *pointer = mf_spell_pointer(printer, store->argument, store->address);
    const char *value = mf_spell_as_vector(printer, store->value);
    if (runs)
        mf_line(printer->writer, "mf_store_runs(%s, %s, %s, lanes);", pointer, runs, value);
    else if (printer->kernel->schedule.cpu.bypasses[store->argument])
        mf_line(printer->writer, "mf_publish(%s, %s, lanes, step);", pointer, value);
    else if (mf_index_is(stride, 1) || mf_index_is(stride, 0))
        mf_line(printer->writer, "mf_store(%s, %s, lanes);", pointer, value);
    else
        mf_line(printer->writer, "mf_store_strided(%s, %s, %s, lanes);", pointer, mf_spell(printer, stride),
                value);
}

void mf_write_stores(mf_printer *printer, const mf_store *stores, int count)
{
    for (const mf_store *store = stores; store < stores + count; store++) {
        if (count > 1) /* its value may load what an earlier store overwrites */
            give_variable(printer, store->value);
        if (!store->watched)
            continue;
        give_variable(printer, store->watched);
        mf_line(printer->writer,
                mf_varies(printer, store->watched) ? "mf_watch_lanes(%s, lanes, step);"
                                                   : "mf_watch(%s, step);",
                mf_spell(printer, store->watched));
    }
    for (const mf_store *store = stores; store < stores + count; store++)
        write_store(printer, store);
}

void mf_write_sort(mf_printer *printer, const mf_nest *nest, const char *routine)
{
    const mf_store *store = nest->stores.items;
    mf_expr *const *args = store->value->args;
    mf_line(printer->writer, "%s(%s, %s, %s, %s, %s);", routine,
            mf_spell_pointer(printer, store->argument, store->address), mf_spell(printer, args[0]),
            mf_spell_pointer(printer, (int)store->value->number, args[1]), mf_spell(printer, args[2]),
            mf_index_is(args[3], 1) ? "true" : "false");
}
