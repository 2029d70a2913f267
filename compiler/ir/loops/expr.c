/* Makes expressions, each distinct one once. polynomial.c has the index arithmetic. */
#include "ir/loops/expr.h"

static bool same_expr(const void *left, const void *right)
{
    const mf_expr *a = left;
    const mf_expr *b = right;
    if (a->kind != b->kind || a->dtype != b->dtype || a->loops != b->loops || a->number != b->number ||
        a->op != b->op || a->arg_count != b->arg_count || mf_bits_of(a->value) != mf_bits_of(b->value))
        return false;
    for (int k = 0; k < a->arg_count; k++)
        if (a->args[k] != b->args[k] || (a->factors && a->factors[k] != b->factors[k]))
            return false;
    return true;
}

mf_expr *mf_intern(mf_exprs *exprs, mf_expr draft)
{
    uint64_t hash = mf_hash(mf_hash(draft.kind, (uint64_t)draft.number), mf_bits_of(draft.value));
    for (int k = 0; k < draft.arg_count; k++) {
        hash = mf_hash(hash, (uint64_t)draft.args[k]->id);
        /* A reduction uses up its loops, so its draft says where it stands. */
        draft.loops |= draft.kind == MF_REDUCED ? 0 : draft.args[k]->loops;
    }
    mf_expr *expr = mf_set_find(&exprs->distinct, hash, &draft, same_expr);
    if (expr)
        return expr;
    draft.id = exprs->count++;
    draft.args = mf_duplicate(exprs->pool, draft.args, (size_t)draft.arg_count * sizeof(mf_expr *));
    expr = mf_duplicate(exprs->pool, &draft, sizeof draft);
    mf_set_add(exprs->pool, &exprs->distinct, hash, expr);
    return expr;
}

mf_expr *mf_leaf(mf_exprs *exprs, mf_expr_kind kind, int64_t number)
{
    return mf_intern(exprs, (mf_expr){.kind = kind, .number = number});
}

static mf_dtype dtype_of(mf_expr_kind kind)
{
    return kind == MF_INTEGER || kind == MF_INSIDE ? MF_INT : MF_FLOAT;
}

mf_expr *mf_unary(mf_exprs *exprs, mf_expr_kind kind, int64_t number, mf_expr *arg)
{
    return mf_intern(
        exprs,
        (mf_expr){.kind = kind, .dtype = dtype_of(kind), .number = number, .arg_count = 1, .args = &arg});
}

mf_expr *mf_binary(mf_exprs *exprs, mf_expr_kind kind, mf_expr *a, mf_expr *b)
{
    mf_expr *args[] = {a, b};
    return mf_intern(exprs, (mf_expr){.kind = kind, .dtype = dtype_of(kind), .arg_count = 2, .args = args});
}

mf_expr *mf_loop_variable(mf_exprs *exprs, int loop)
{
    return mf_intern(exprs, (mf_expr){.kind = MF_POSITION, .number = loop, .loops = 1U << loop});
}

mf_expr *mf_number(mf_exprs *exprs, mf_dtype dtype, double value)
{
    return mf_intern(exprs, (mf_expr){.kind = MF_NUMBER, .dtype = dtype, .value = value});
}

mf_expr *mf_load_expr(mf_exprs *exprs, mf_dtype dtype, int buffer, mf_expr *address, unsigned inside_loops)
{
    const mf_expr draft = {.kind = MF_LOAD,
                           .dtype = dtype,
                           .loops = inside_loops,
                           .number = buffer,
                           .arg_count = 1,
                           .args = &address};
    return mf_intern(exprs, draft);
}

mf_expr *mf_apply_expr(mf_exprs *exprs, const mf_op *op, mf_dtype dtype, mf_expr **args, int arg_count)
{
    return mf_intern(
        exprs, (mf_expr){.kind = MF_MAPPED, .dtype = dtype, .op = op, .arg_count = arg_count, .args = args});
}

static void reach(mf_pool *pool, mf_expr *expr, bool *seen, mf_expr_list *found)
{
    if (seen[expr->id])
        return;
    seen[expr->id] = true;
    for (int k = 0; k < expr->arg_count; k++)
        reach(pool, expr->args[k], seen, found);
    MF_PUSH(pool, *found, expr);
}

mf_expr_list mf_reachable(const mf_exprs *exprs, mf_expr_list roots)
{
    bool *seen = MF_NEW(exprs->pool, bool, exprs->count);
    mf_expr_list found = {0};
    MF_EACH (mf_expr *, root, roots)
        reach(exprs->pool, *root, seen, &found);
    return found;
}

mf_expr_list mf_reachable_from(const mf_exprs *exprs, mf_expr *root)
{
    return mf_reachable(exprs, (mf_expr_list){&root, 1});
}
