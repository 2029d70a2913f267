/* Elementwise primitives. A map's arguments all have its shape: mf_map makes broadcasts and conversions nodes
 * of their own, so that no later rule has to think of them. */
#include "ir/ops/maps.h"

#include <assert.h>
#include <string.h>

#include "ir/graph/walk.h"

int mf_arity(const mf_op *op)
{
    return op->arity;
}

bool mf_is_map(const mf_node *node, const char *name)
{
    return node->op->fusion == MF_MAP && strcmp(node->op->name, name) == 0;
}

/* The type that argument `which` must have. */
static mf_dtype wanted_dtype(const mf_op *op, mf_node *const *args, int which)
{
    const int first_number = op->typing == MF_SELECTS ? 1 : 0;
    if (op->typing == MF_INT_AND_FLOAT)
        return which == 0 ? MF_INT : MF_FLOAT;
    if (op->typing == MF_INT_TO_FLOAT || op->typing == MF_ON_INTEGERS || which < first_number)
        return MF_INT;
    if (op->typing == MF_ON_FLOATS || op->typing == MF_FLOAT_TO_INT)
        return MF_FLOAT;
    for (int k = first_number; k < op->arity; k++)
        if (args[k]->dtype == MF_FLOAT)
            return MF_FLOAT;
    return MF_INT;
}

bool mf_infer_map(mf_graph *graph, mf_node *node)
{
    const mf_op *op = node->op;
    node->shape = node->args[0]->shape;
    node->dtype = op->typing == MF_INT_TO_FLOAT ? MF_FLOAT : node->args[op->arity - 1]->dtype;
    if (op->typing == MF_COMPARES || op->typing == MF_FLOAT_TO_INT || op->typing == MF_INT_AND_FLOAT)
        node->dtype = MF_INT;
    for (int k = 0; k < op->arity; k++)
        if (node->args[k]->dtype != wanted_dtype(op, node->args, k) ||
            !mf_same_shape(&node->args[k]->shape, &node->shape))
            return MF_REFUSE(graph, node, "%s: the operands do not match", op->name);
    return true;
}

double mf_wrapped(double value)
{
    return (int32_t)(int64_t)value;
}

/* Integers wrap round, as they do in generated code. A double cannot hold the whole product of two. */
double mf_map_value(const mf_node *node, const double *args)
{
    if (node->dtype == MF_FLOAT)
        return node->op->meaning(args);
    return mf_is_map(node, "multiply") ? (int32_t)((int64_t)args[0] * (int64_t)args[1])
                                       : mf_wrapped(node->op->meaning(args));
}

void mf_interpret_map(mf_interpreter *interpreter, const mf_node *node, double *out)
{
    const int64_t count = mf_elements_of(interpreter, node);
    for (int64_t at = 0; at < count; at++) {
        double args[MF_MAX_ARITY] = {0};
        for (int k = 0; k < node->arg_count; k++)
            args[k] = interpreter->values[node->args[k]->id][at];
        out[at] = mf_map_value(node, args);
        if (node->op->fault && !node->op->holds(args))
            mf_note_faults(interpreter, node, node->op->fault);
    }
}

mf_expr *mf_map_element(mf_reader *reader, const mf_node *node, const mf_point *point)
{
    mf_expr *args[MF_MAX_ARITY] = {0};
    for (int k = 0; k < node->arg_count; k++)
        args[k] = reader->read(reader, node->args[k], point);
    if (mf_is_map(node, "copy"))
        return args[0];
    return mf_intern(reader->exprs,
                     (mf_expr){.kind = MF_MAPPED,
                               .dtype = node->dtype,
                               .loops = node->op->fault ? mf_loops_of_counts(&node->shape, point) : 0,
                               .op = node->op,
                               .arg_count = node->arg_count,
                               .args = args});
}

/* Shapes line up from their ends, and an axis stretches only from width 1. */
static bool common_shape(mf_graph *graph, const mf_op *op, mf_node *const *args, mf_shape *common)
{
    *common = (mf_shape){0};
    for (int k = 0; k < op->arity; k++)
        while (common->rank < args[k]->shape.rank)
            common->axes[common->rank++] = 1;
    for (int k = 0; k < op->arity; k++)
        for (int at = 0; at < args[k]->shape.rank; at++) {
            mf_axis *found = &common->axes[common->rank - args[k]->shape.rank + at];
            const mf_axis axis = args[k]->shape.axes[at];
            if (*found != 1 && axis != 1 && *found != axis)
                return mf_refuse(graph, args, op->arity, "%s: the shapes do not broadcast (%s against %s)",
                                 op->name, mf_axis_text(&graph->counts, *found).text,
                                 mf_axis_text(&graph->counts, axis).text);
            *found = axis == 1 ? *found : axis;
        }
    const char *fault = mf_shape_fault(&graph->counts, common);
    return !fault ||
           mf_refuse(graph, args, op->arity, "%s: the shapes do not broadcast: %s", op->name, fault);
}

static mf_node *as_condition(mf_graph *graph, mf_node *x)
{
    if (x->dtype == MF_INT)
        return x;
    mf_node *args[] = {x, mf_constant(graph, MF_FLOAT, x->shape, 0)};
    return mf_make(graph, (mf_node){.op = mf_find_map("not_equal"), .arg_count = 2, .args = args});
}

mf_node *mf_map(mf_graph *graph, const mf_op *op, mf_node *const *args)
{
    assert(op->arity <= MF_MAX_ARITY);
    bool by_integer_rule = op->of_integers != NULL;
    for (int k = 0; k < op->arity; k++) {
        if (!args[k])
            return NULL;
        by_integer_rule &= args[k]->dtype == MF_INT;
    }
    if (op->typing == MF_INT_TO_FLOAT)
        return mf_as_float(graph, args[0]);
    if (op->typing == MF_FLOAT_TO_INT && args[0]->dtype == MF_INT)
        return args[0];
    mf_shape shape;
    if (!common_shape(graph, op, args, &shape))
        return NULL;
    mf_node *matched[MF_MAX_ARITY] = {0};
    for (int k = 0; k < op->arity; k++) {
        const bool floats = !by_integer_rule && wanted_dtype(op, args, k) == MF_FLOAT;
        matched[k] =
            mf_broadcast(graph, floats ? mf_as_float(graph, args[k]) : as_condition(graph, args[k]), shape);
        if (!matched[k])
            return NULL;
    }
    if (by_integer_rule)
        return op->of_integers(graph, matched);
    return mf_make(graph, (mf_node){.op = op, .arg_count = op->arity, .args = matched});
}

mf_node *mf_zero_unless(mf_graph *graph, mf_node *condition, mf_node *x)
{
    return MF_APPLY(graph, "where", condition, x, mf_scalar(graph, 0));
}

mf_expr *mf_or_zero(mf_exprs *exprs, mf_expr *condition, mf_expr *value)
{
    mf_expr *args[] = {condition, value, mf_number(exprs, value->dtype, 0)};
    return mf_apply_expr(exprs, mf_find_map("where"), value->dtype, args, MF_LENGTH(args));
}
