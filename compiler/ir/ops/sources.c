/* Primitives with no arguments. */
#include <string.h>

#include "ir/graph/walk.h"
#include "ir/ops/ops.h"
#include "moonfuse/random.h"

const mf_op mf_declared_op = {.name = "declared", .fusion = MF_SOURCE};

static void fill(const mf_interpreter *interpreter, const mf_node *node, double *out, double value)
{
    for (int64_t left = mf_elements_of(interpreter, node); left > 0; left--)
        *out++ = value;
}

static bool can_store(mf_graph *graph, mf_dtype dtype, double value)
{
    return dtype == MF_FLOAT || (value >= INT32_MIN && value <= INT32_MAX) ||
           mf_refuse(graph, NULL, 0, "%.0f is not a 32-bit integer; a number with a decimal point is a float",
                     value);
}

/* What a tensor of that type makes of a number. The interpreter sees the same constants as generated code. */
static double stored_as(mf_dtype dtype, double value)
{
    return dtype == MF_INT ? (double)(int32_t)value : (float)value;
}

/* constant */

static void interpret_constant(mf_interpreter *interpreter, const mf_node *node, double *out)
{
    fill(interpreter, node, out, node->with.value);
}

static mf_expr *constant_element(mf_reader *reader, const mf_node *node, const mf_point *point)
{
    (void)point;
    return mf_number(reader->exprs, node->dtype, node->with.value);
}

static mf_bounds constant_bounds(const mf_node *node)
{
    return mf_between(node->with.value, node->with.value);
}

const mf_op mf_constant_op = {.name = "constant",
                              .fusion = MF_GENERATOR,
                              .interpret = interpret_constant,
                              .element = constant_element,
                              .bounds = constant_bounds,
                              .is_anonymous = true};

mf_node *mf_constant(mf_graph *graph, mf_dtype dtype, mf_shape shape, double value)
{
    if (!can_store(graph, dtype, value))
        return NULL;
    return mf_make(graph, (mf_node){.op = &mf_constant_op,
                                    .dtype = dtype,
                                    .shape = shape,
                                    .with.value = stored_as(dtype, value)});
}

mf_node *mf_scalar(mf_graph *graph, double value)
{
    return mf_constant(graph, MF_FLOAT, (mf_shape){0}, value);
}

bool mf_is_constant(const mf_node *node, double value)
{
    return node->op == &mf_constant_op && mf_bits_of(node->with.value) == mf_bits_of(value);
}

/* literal */

static void interpret_literal(mf_interpreter *interpreter, const mf_node *node, double *out)
{
    memcpy(out, node->with.data, (size_t)mf_elements_of(interpreter, node) * sizeof *out);
}

static mf_bounds literal_bounds(const mf_node *node)
{
    int64_t count = 1;
    for (int at = 0; at < node->shape.rank; at++)
        count *= node->shape.axes[at];
    const double *data = node->with.data;
    mf_bounds bounds = count > 0 ? mf_between(data[0], data[0]) : MF_ANY_INTEGER;
    for (int64_t at = 1; at < count; at++)
        bounds = mf_either_bounds(bounds, mf_between(data[at], data[at]));
    return bounds;
}

const mf_op mf_literal_op = {
    .name = "literal", .fusion = MF_SOURCE, .interpret = interpret_literal, .bounds = literal_bounds};

mf_node *mf_literal(mf_graph *graph, mf_dtype dtype, mf_shape widths, const double *data)
{
    if (mf_has_count(&widths)) {
        mf_refuse(graph, NULL, 0, "a tensor that is written out can have no count in its shape");
        return NULL;
    }
    const size_t count = (size_t)mf_typical_elements(&graph->counts, &widths);
    double *copy = MF_NEW(graph->pool, double, count);
    for (size_t at = 0; at < count; at++) {
        if (!can_store(graph, dtype, data[at]))
            return NULL;
        copy[at] = stored_as(dtype, data[at]);
    }
    return mf_make(graph,
                   (mf_node){.op = &mf_literal_op, .dtype = dtype, .shape = widths, .with.data = copy});
}

/* iota */

static bool check_positions(mf_graph *graph, const mf_node *node)
{
    return node->shape.axes[node->with.axis] <= INT32_MAX ||
           mf_refuse(graph, NULL, 0, "iota: positions are 32-bit integers, so the width may be %d at most",
                     INT32_MAX);
}

static bool infer_iota(mf_graph *graph, mf_node *node)
{
    return mf_check_axis(graph, node, node) && check_positions(graph, node);
}

static void interpret_iota(mf_interpreter *interpreter, const mf_node *node, double *out)
{
    MF_WALK (walk, interpreter, mf_space_of(&node->shape))
        out[walk.count] = (double)walk.place.at[node->with.axis];
}

static mf_expr *iota_element(mf_reader *reader, const mf_node *node, const mf_point *point)
{
    return mf_unary(reader->exprs, MF_INTEGER, 0, point->at[node->with.axis]);
}

static mf_bounds iota_bounds(const mf_node *node)
{
    return mf_bounds_of_positions(node->shape.axes[node->with.axis]);
}

const mf_op mf_iota_op = {.name = "iota",
                          .fusion = MF_GENERATOR,
                          .infer = infer_iota,
                          .interpret = interpret_iota,
                          .element = iota_element,
                          .bounds = iota_bounds,
                          .is_positional = true};

mf_node *mf_iota(mf_graph *graph, mf_shape shape, int axis)
{
    return mf_make(graph, (mf_node){.op = &mf_iota_op, .dtype = MF_INT, .shape = shape, .with.axis = axis});
}

/* random: an element's value depends on its packed position alone */

static void interpret_random(mf_interpreter *interpreter, const mf_node *node, double *out)
{
    const uint64_t key = mf_random_key(interpreter->seed, interpreter->step_number, node->with.offset);
    MF_WALK (walk, interpreter, mf_space_of(&node->shape))
        out[walk.count] = mf_random_at(key, (uint32_t)walk.count);
}

static mf_expr *random_element(mf_reader *reader, const mf_node *node, const mf_point *point)
{
    mf_expr *position =
        mf_unary(reader->exprs, MF_INTEGER, 0, mf_address(reader->exprs, &node->shape, point));
    return mf_unary(reader->exprs, MF_UNIFORM_AT, reader->stream(reader, node->with.offset), position);
}

const mf_op mf_random_op = {.name = "random",
                            .fusion = MF_GENERATOR,
                            .interpret = interpret_random,
                            .element = random_element,
                            .varies_by_step = true,
                            .cost = 12};

mf_node *mf_random(mf_graph *graph, mf_shape shape)
{
    return mf_make(graph, (mf_node){.op = &mf_random_op, .shape = shape, .with.offset = graph->next_salt++});
}

/* size */

static void interpret_size(mf_interpreter *interpreter, const mf_node *node, double *out)
{
    MF_WALK (walk, interpreter, mf_space_of(&node->shape))
        out[walk.count] = (double)mf_size_at(interpreter, node->with.offset, &walk.place);
}

static mf_expr *size_element(mf_reader *reader, const mf_node *node, const mf_point *point)
{
    return mf_unary(reader->exprs, MF_INTEGER, 0,
                    mf_size_expr(reader->exprs, node->with.offset, point->at[0]));
}

static mf_bounds size_bounds(const mf_node *node)
{
    (void)node;
    return mf_between(0, INT32_MAX);
}

const mf_op mf_size_op = {.name = "size",
                          .fusion = MF_GENERATOR,
                          .interpret = interpret_size,
                          .element = size_element,
                          .varies_by_step = true,
                          .bounds = size_bounds,
                          .is_additive = true};

mf_node *mf_size_of(mf_graph *graph, mf_axis axis)
{
    mf_shape shape = {0};
    if (!mf_is_count(axis))
        return mf_constant(graph, MF_INT, shape, (double)axis);
    if (mf_is_ragged(&graph->counts, axis))
        shape = (mf_shape){1, {graph->counts.items[mf_count_index(axis)].parent}};
    return mf_make(graph, (mf_node){.op = &mf_size_op, .dtype = MF_INT, .shape = shape, .with.offset = axis});
}

/* step_number and total_steps */

static void interpret_clock(mf_interpreter *interpreter, const mf_node *node, double *out)
{
    *out = (double)(node->op == &mf_step_number_op ? interpreter->step_number : interpreter->total_steps);
}

static mf_expr *clock_element(mf_reader *reader, const mf_node *node, const mf_point *point)
{
    (void)point;
    return mf_leaf(reader->exprs, node->op == &mf_step_number_op ? MF_STEP_NUMBER : MF_TOTAL_STEPS, 0);
}

const mf_op mf_step_number_op = {.name = "step_number",
                                 .fusion = MF_GENERATOR,
                                 .interpret = interpret_clock,
                                 .element = clock_element,
                                 .varies_by_step = true};
const mf_op mf_total_steps_op = {.name = "total_steps",
                                 .fusion = MF_GENERATOR,
                                 .interpret = interpret_clock,
                                 .element = clock_element,
                                 .varies_by_step = true};

mf_node *mf_step_number(mf_graph *graph)
{
    return mf_make(graph, (mf_node){.op = &mf_step_number_op});
}

mf_node *mf_total_steps(mf_graph *graph)
{
    return mf_make(graph, (mf_node){.op = &mf_total_steps_op});
}
