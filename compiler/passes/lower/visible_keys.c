/* Finds the keys that a row of attention cannot see, from comparisons of their positions.
 *
 * A causal window of 128 is written as where(key <= row, where(row - key < 128, score, -inf), -inf). Each of
 * these conditions becomes a margin, an index that is negative where the condition fails: row - key, and
 * 127 - row + key. Where any margin is negative the score is -inf, so its weight is 0, and so is every
 * product of that weight in the gradients. Solved for the key, the margins bound the keys that a tile of rows
 * needs. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "passes/lower/lower.h"

enum {
    LARGEST_CONSTANT = 1 << 24, /* far past any window, and too small to make a sum of positions wrap round */
    MOST_VISITS = 1024, /* a round figure. Shared expressions are visited once for each path to them */
};

static const unsigned pair_loops = 1U << MF_ROW_VARIABLE | 1U << MF_COLUMN_VARIABLE;

typedef struct {
    mf_exprs *exprs;
    mf_expr_list margins;
    int visits;
} search;

static bool applies(const mf_expr *expr, const char *map)
{
    return expr->kind == MF_MAPPED && strcmp(expr->op->name, map) == 0;
}

static bool is_number(const mf_expr *expr, double value)
{
    return expr->kind == MF_NUMBER && expr->value == value;
}

/* An integer as an index, if it is a sum of positions and constants; otherwise NULL. */
static mf_expr *as_positions(search *s, const mf_expr *value)
{
    if (value->dtype != MF_INT || s->visits++ > MOST_VISITS)
        return NULL;
    if (value->kind == MF_INTEGER)
        return value->args[0];
    if (value->kind == MF_NUMBER)
        return fabs(value->value) <= LARGEST_CONSTANT ? mf_index(s->exprs, (int64_t)value->value) : NULL;
    if (!applies(value, "add") && !applies(value, "subtract"))
        return NULL;
    mf_expr *a = as_positions(s, value->args[0]), *b = as_positions(s, value->args[1]);
    return a && b ? (applies(value, "add") ? mf_plus : mf_minus)(s->exprs, a, b) : NULL;
}

/* One side of a comparison may also be any integer that all pairs share, such as an example's real length. */
static mf_expr *as_side(search *s, mf_expr *value)
{
    mf_expr *index = as_positions(s, value);
    const bool is_shared = value->dtype == MF_INT && !(value->loops & pair_loops);
    return !index && is_shared ? mf_unary(s->exprs, MF_TRUSTED, 0, value) : index;
}

/* Notes that low + gap <= high. */
static void require_order(search *s, mf_expr *low, mf_expr *high, int gap)
{
    const bool is_distance = applies(low, "abs") && low->loops & pair_loops;
    mf_expr *a = is_distance ? as_positions(s, low->args[0]) : as_side(s, low), *b = as_side(s, high);
    if (!a || !b)
        return;
    b = mf_minus(s->exprs, b, mf_index(s->exprs, gap));
    MF_PUSH(s->exprs->pool, s->margins, mf_minus(s->exprs, b, a));
    if (is_distance)
        MF_PUSH(s->exprs->pool, s->margins, mf_plus(s->exprs, b, a));
}

/* The branch of a `where` that cannot be chosen if the result has that truth, as with `tril`; or 0. */
static int ruled_out_branch(const mf_expr *where, bool truth)
{
    for (int k = 1; applies(where, "where") && k <= 2; k++)
        if (where->args[k]->kind == MF_NUMBER && (where->args[k]->value != 0) != truth)
            return k;
    return 0;
}

/* Notes what follows if a value is true, or else if it is 0. */
static void require(search *s, mf_expr *condition, bool truth)
{
    if (condition->kind != MF_MAPPED || s->visits++ > MOST_VISITS)
        return;
    mf_expr **args = condition->args;
    const bool is_strict = applies(condition, "less"), is_equal = applies(condition, "equal");
    if (is_strict || applies(condition, "less_equal")) {
        require_order(s, args[!truth], args[truth], is_strict == truth);
    } else if ((is_equal || applies(condition, "not_equal")) && is_number(args[1], 0)) {
        require(s, args[0], truth != is_equal);
    } else if (truth ? applies(condition, "bitwise_and") || applies(condition, "multiply")
                     : applies(condition, "bitwise_or")) {
        require(s, args[0], truth);
        require(s, args[1], truth);
    } else if (ruled_out_branch(condition, truth)) {
        const bool holds = ruled_out_branch(condition, truth) == 2;
        require(s, args[0], holds);
        require(s, args[holds ? 1 : 2], truth);
    } else if (applies(condition, "to_float")) {
        require(s, args[0], truth);
    }
}

/* Notes what must hold for a value to differ from `hidden`, which is -inf for a score and 0 for a weight. */
static void require_visible(search *s, mf_expr *value, double hidden)
{
    if (value->kind != MF_MAPPED || s->visits++ > MOST_VISITS)
        return;
    mf_expr **args = value->args;
    const bool is_weight = hidden == 0;
    if (applies(value, "where") && (is_number(args[1], hidden) || is_number(args[2], hidden))) {
        const bool shows_if = is_number(args[2], hidden);
        require(s, args[0], shows_if);
        require_visible(s, args[shows_if ? 1 : 2], hidden);
    } else if (applies(value, is_weight ? "multiply" : "add")) {
        require_visible(s, args[0], hidden);
        require_visible(s, args[1], hidden);
    } else if (applies(value, is_weight ? "divide" : "subtract")) {
        require_visible(s, args[0], hidden);
    } else if (is_weight && applies(value, "exp")) {
        require_visible(s, args[0], -INFINITY);
    }
}

static mf_expr_list margins_of(mf_exprs *exprs, mf_expr *value, double hidden)
{
    search s = {.exprs = exprs};
    require_visible(&s, value, hidden);
    return s.margins;
}

static bool has(mf_expr_list list, const mf_expr *wanted)
{
    MF_EACH (mf_expr *, each, list)
        if (*each == wanted)
            return true;
    return false;
}

/* The margins that hide a key from all the kernel's results, each once. */
static mf_expr_list common_margins(const mf_kernel *kernel)
{
    const mf_attention *attention = &kernel->attention;
    mf_exprs *exprs = kernel->exprs;
    const mf_expr_list first = attention->score ? margins_of(exprs, attention->score, -INFINITY)
                                                : margins_of(exprs, attention->mixtures.items[0].weight, 0);
    mf_expr_list common = {0};
    MF_EACH (mf_expr *, margin, first) {
        bool is_kept = !has(common, *margin);
        for (int at = 1; at < attention->mixtures.count; at++)
            is_kept &= has(margins_of(exprs, attention->mixtures.items[at].weight, 0), *margin);
        if (is_kept)
            MF_PUSH(exprs->pool, common, *margin);
    }
    return common;
}

/* A hidden pair's fault, such as an index out of range, must still be raised. */
static bool checks_keys(const mf_kernel *kernel)
{
    const mf_expr_list exprs = mf_reachable(kernel->exprs, mf_kernel_roots(kernel));
    MF_EACH (mf_expr *, expr, exprs)
        if ((*expr)->loops & pair_loops &&
            ((*expr)->kind == MF_CHECKED || ((*expr)->op && (*expr)->op->fault)))
            return true;
    return false;
}

static void add_bound(mf_kernel *kernel, mf_expr *margin)
{
    mf_exprs *exprs = kernel->exprs;
    mf_expr *by_row = mf_stride(exprs, margin, MF_ROW_VARIABLE),
            *by_key = mf_stride(exprs, margin, MF_COLUMN_VARIABLE);
    const bool is_upper = mf_index_is(by_key, -1);
    if (!by_row || !mf_is_constant_index(by_row) || !(is_upper || mf_index_is(by_key, 1)))
        return;
    const mf_matrix parts = mf_matrix_at(exprs, 0, margin, MF_ROW_VARIABLE, MF_COLUMN_VARIABLE);
    const int sign = is_upper ? 1 : -1;
    MF_PUSH(
        exprs->pool, kernel->attention.bounds,
        (mf_key_bound){is_upper, sign * by_row->number, mf_times(exprs, parts.start, mf_index(exprs, sign))});
}

void mf_bound_visible_keys(mf_kernel *kernel)
{
    const mf_expr_list margins = checks_keys(kernel) ? (mf_expr_list){0} : common_margins(kernel);
    MF_EACH (mf_expr *, margin, margins)
        add_bound(kernel, *margin);
}
