/* The scan skeleton: a row kernel whose rows are steps, and which takes those of a sequence in order. */
#include "passes/lower/lower.h"

/* Copies the value of the step before. If that value is a local, it is still there from that step, and its
 * address has no step in it. A sequence's first step has no step before it: what it loads is replaced by
 * zero. */
static void add_previous_store(mf_lowering *lowering, const mf_nest_draft *draft, const mf_point *point,
                               mf_nest *nest)
{
    mf_exprs *exprs = lowering->exprs;
    const mf_node *node = draft->nodes.items[0];
    const int axis = node->with.axis;
    mf_expr *wanted = mf_plus(exprs, point->at[axis], mf_index(exprs, mf_runs_backward(node) ? 1 : -1));
    mf_expr *length = mf_size_expr(exprs, node->shape.axes[axis], point->at[0]);
    mf_point before = *point;
    before.at[axis] = mf_binary(exprs, MF_CLAMPED, wanted, length);
    mf_expr old = *mf_read(lowering, lowering->compilation->decisions[node->id].next, &before);
    old.value = 1 + lowering->kernel->nests.count; /* which tells it from a load of the new value */
    mf_expr *value = mf_or_zero(exprs, mf_binary(exprs, MF_INSIDE, wanted, length), mf_intern(exprs, old));
    MF_PUSH(lowering->pool, nest->stores, mf_store_at(lowering, node, point, value));
}

void mf_lower_previous(mf_lowering *lowering, mf_node_list nodes)
{
    mf_add_nest(lowering, &(mf_nest_draft){mf_space_of(&nodes.items[0]->shape),
                                           .add_stores = add_previous_store, .nodes = nodes});
    mf_note_node(lowering, nodes.items[0]);
}

void mf_lower_step_product(mf_lowering *lowering, const mf_node *node)
{
    const mf_node *packed = node->args[1];
    const mf_step_product product = {.left = mf_argument_of(lowering, mf_under_reshapes(node->args[0])),
                                     .right = mf_argument_of(lowering, mf_under_reshapes(packed)),
                                     .result = mf_argument_of(lowering, node),
                                     .columns = packed->shape.axes[0] * packed->shape.axes[2],
                                     .depth = packed->shape.axes[1]};
    MF_PUSH(lowering->pool, lowering->kernel->nests,
            (mf_nest){.product = mf_duplicate(lowering->pool, &product, sizeof product)});
    mf_note_node(lowering, node);
}

void mf_lower_sequences(mf_lowering *lowering, const mf_node *previous)
{
    mf_exprs *exprs = lowering->exprs;
    const int axis = previous->with.axis;
    const mf_space space = mf_space_of(&previous->shape);
    const mf_run sequences = mf_run_of(0, axis);
    const mf_run steps = mf_run_of(0, axis + 1);
    mf_point start = {0};
    mf_sequences *scan = &lowering->kernel->sequences;
    scan->loop = mf_make_loop(lowering, MF_SEQUENCE_VARIABLE, &space, &sequences, &start);
    start.at[axis] = mf_index(exprs, 0);
    scan->first_row = mf_flatten(exprs, &space, &steps, &start);
    scan->length = mf_size_expr(exprs, space.axes[axis], start.at[0]);
    scan->backward = mf_runs_backward(previous);
}
