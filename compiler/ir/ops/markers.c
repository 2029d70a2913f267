/* Primitives that compute nothing, and only instruct a pass. */
#include <string.h>

#include "ir/graph/walk.h"
#include "ir/ops/ops.h"

static bool infer_like_args(mf_graph *graph, mf_node *node)
{
    node->dtype = node->args[0]->dtype;
    node->shape = node->args[0]->shape;
    const mf_node *last = node->args[node->arg_count - 1];
    if (last->dtype != node->dtype || !mf_same_shape(&last->shape, &node->shape))
        return MF_REFUSE(graph, node, "%s: the two values must have one type", node->op->name);
    return true;
}

static void interpret_copy(mf_interpreter *interpreter, const mf_node *node, double *out)
{
    memcpy(out, interpreter->values[node->args[0]->id],
           (size_t)mf_elements_of(interpreter, node) * sizeof *out);
}

const mf_op mf_stop_gradient_op = {.name = "stop_gradient",
                                   .fusion = MF_MARKER,
                                   .infer = infer_like_args,
                                   .interpret = interpret_copy,
                                   .shared_axes = mf_shares_all_axes,
                                   .bounds = mf_bounds_of_arguments};

mf_node *mf_stop_gradient(mf_graph *graph, mf_node *x)
{
    return mf_make_unary(graph, &mf_stop_gradient_op, x, (mf_attributes){0});
}

static mf_node *pass_gradient(mf_graph *graph, mf_node *node, mf_node *gradient, int which)
{
    (void)graph, (void)node, (void)which;
    return gradient;
}

const mf_op mf_if_training_op = {.name = "if_training",
                                 .fusion = MF_MARKER,
                                 .infer = infer_like_args,
                                 .gradient = pass_gradient,
                                 .bounds = mf_bounds_of_arguments};

mf_node *mf_if_training(mf_graph *graph, mf_node *training, mf_node *inferring)
{
    const bool mixed = training && inferring && training->dtype != inferring->dtype;
    mf_node *args[] = {mixed ? mf_as_float(graph, training) : training,
                       mixed ? mf_as_float(graph, inferring) : inferring};
    return mf_make(graph, (mf_node){.op = &mf_if_training_op, .arg_count = 2, .args = args});
}

/* with.offset keeps it from being merged with another. */
static const mf_op clone_op = {.name = "clone",
                               .fusion = MF_MARKER,
                               .infer = infer_like_args,
                               .gradient = pass_gradient,
                               .interpret = interpret_copy,
                               .shared_axes = mf_shares_all_axes,
                               .bounds = mf_bounds_of_arguments,
                               .linearity = MF_LINEAR};

mf_node *mf_clone(mf_graph *graph, mf_node *x)
{
    return mf_make_unary(graph, &clone_op, x, (mf_attributes){.offset = graph->nodes.count});
}

static mf_expr *same_element(mf_reader *reader, const mf_node *node, const mf_point *point)
{
    return reader->read(reader, node->args[0], point);
}

/* The two ends of a checkpointed block, whose number is with.offset: see recompute.h. */
const mf_op mf_pinned_op = {.name = "pinned",
                            .fusion = MF_LOOKUP,
                            .infer = infer_like_args,
                            .gradient = pass_gradient,
                            .interpret = interpret_copy,
                            .element = same_element,
                            .shared_axes = mf_shares_all_axes,
                            .bounds = mf_bounds_of_arguments,
                            .noun = "kept",
                            .linearity = MF_LINEAR,
                            .is_pinned = true};

const mf_op mf_checkpoint_op = {.name = "checkpoint",
                                .fusion = MF_MARKER,
                                .infer = infer_like_args,
                                .gradient = pass_gradient,
                                .interpret = interpret_copy,
                                .shared_axes = mf_shares_all_axes,
                                .bounds = mf_bounds_of_arguments,
                                .linearity = MF_LINEAR};

mf_node *mf_pin(mf_graph *graph, mf_node *x, int64_t block)
{
    return mf_make_unary(graph, &mf_pinned_op, x, (mf_attributes){.offset = block});
}

mf_node *mf_end_block(mf_graph *graph, mf_node *result, int64_t block)
{
    return mf_make_unary(graph, &mf_checkpoint_op, result, (mf_attributes){.offset = block});
}

static const mf_op recalled_op = {.name = "recalled",
                                  .fusion = MF_MAP,
                                  .infer = infer_like_args,
                                  .interpret = interpret_copy,
                                  .element = same_element,
                                  .shared_axes = mf_shares_all_axes,
                                  .bounds = mf_bounds_of_arguments,
                                  .noun = "recalled",
                                  .comes_late = true,
                                  .arity = 1};

mf_node *mf_recall(mf_graph *graph, mf_node *x)
{
    return mf_make_unary(graph, &recalled_op, x, (mf_attributes){0});
}

static bool infer_gradient_of(mf_graph *graph, mf_node *node)
{
    if (!mf_declared_as(node->args[0], MF_PARAMETER))
        return MF_REFUSE(graph, node, "gradient: only a parameter has one");
    return infer_like_args(graph, node);
}

const mf_op mf_gradient_of_op = {.name = "gradient_of", .fusion = MF_MARKER, .infer = infer_gradient_of};

mf_node *mf_gradient_of(mf_graph *graph, mf_node *parameter)
{
    return mf_make_unary(graph, &mf_gradient_of_op, parameter, (mf_attributes){0});
}
