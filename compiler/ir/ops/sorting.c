/* argsort, from which scripts make sort and topk with a gather. So it needs no gradient.
 *
 * It gives the positions along the last axis that put each row in order, or the first few of them.
 * with.axis is that axis, with.offset is the result's last axis, and with.value is set if the order descends.
 * Equal elements keep their order, and NaN counts as greater than every number. */
#include <math.h>

#include "ir/graph/walk.h"
#include "ir/ops/ops.h"

static mf_axis sorted_axis(const mf_node *node)
{
    return node->args[0]->shape.axes[node->with.axis];
}

static bool infer_argsort(mf_graph *graph, mf_node *node)
{
    const mf_node *keys = node->args[0];
    if (!mf_check_axis(graph, node, keys))
        return false;
    const mf_axis whole = sorted_axis(node), kept = node->with.offset;
    const bool fits = !mf_is_count(kept) && (mf_is_count(whole) || kept <= whole);
    if (node->with.axis != keys->shape.rank - 1 || (kept != whole && !fits))
        return MF_REFUSE(graph, node, "argsort: it gives the last axis, or a part of it");
    if (whole > INT32_MAX || kept > INT32_MAX)
        return MF_REFUSE(graph, node, "argsort: the positions would need more than 32 bits");
    node->dtype = MF_INT;
    node->shape = keys->shape;
    node->shape.axes[node->with.axis] = kept;
    return true;
}

static bool is_less(double a, double b)
{
    return a < b || (isnan(b) && !isnan(a));
}

typedef struct {
    const double *keys;
    bool descends;
} ordering;

/* A merge sort of the positions from `first` to `end`, which are left at those places of `order`. */
static void sort_positions(ordering by, int64_t *order, int64_t *spare, int64_t first, int64_t end)
{
    const int64_t middle = (first + end) / 2;
    order[first] = first;
    if (end - first < 2)
        return;
    sort_positions(by, order, spare, first, middle);
    sort_positions(by, order, spare, middle, end);
    for (int64_t at = first, left = first, right = middle; at < end; at++) {
        bool overtakes = left == middle;
        if (left < middle && right < end) {
            const double early = by.keys[order[left]], late = by.keys[order[right]];
            overtakes = by.descends ? is_less(early, late) : is_less(late, early);
        }
        spare[at] = order[overtakes ? right++ : left++];
    }
    for (int64_t at = first; at < end; at++)
        order[at] = spare[at];
}

static void interpret_argsort(mf_interpreter *interpreter, const mf_node *node, double *out)
{
    mf_space rows = mf_space_of(&node->shape);
    rows.rank--;
    MF_WALK (walk, interpreter, rows) {
        const int64_t length = mf_size_at(interpreter, sorted_axis(node), &walk.place);
        const int64_t kept = mf_size_at(interpreter, node->shape.axes[rows.rank], &walk.place);
        const ordering by = {mf_value_at(interpreter, node->args[0], &walk.place), node->with.value != 0};
        mf_pool scratch = {0};
        int64_t *order = MF_NEW(&scratch, int64_t, 2 * length + 1);
        sort_positions(by, order, order + length, 0, length);
        if (kept > length)
            mf_note_faults(interpreter, node, MF_BAD_INDEX);
        for (int64_t at = 0; at < kept; at++)
            *out++ = at < length ? (double)order[at] : 0;
        mf_free_pool(&scratch);
    }
}

static mf_bounds argsort_bounds(const mf_node *node)
{
    return mf_bounds_of_positions(sorted_axis(node));
}

/* The whole row that starts at `point`. Its keys are stored, so the first of them is a load. */
static mf_expr *sorted_row(mf_reader *reader, const mf_node *node, const mf_point *point)
{
    mf_exprs *exprs = reader->exprs;
    const mf_expr *first_key = reader->read(reader, node->args[0], point);
    mf_expr *args[] = {mf_size_expr(exprs, node->with.offset, point->at[0]), first_key->args[0],
                       mf_size_expr(exprs, sorted_axis(node), point->at[0]),
                       mf_index(exprs, node->with.value != 0)};
    return mf_intern(exprs, (mf_expr){.kind = MF_SORTED,
                                      .dtype = MF_INT,
                                      .loops = first_key->loops,
                                      .number = first_key->number,
                                      .arg_count = MF_LENGTH(args),
                                      .args = args});
}

static const mf_op argsort_op = {.name = "argsort",
                                 .fusion = MF_SORT,
                                 .infer = infer_argsort,
                                 .interpret = interpret_argsort,
                                 .element = sorted_row,
                                 .shared_axes = mf_shares_up_to_axis,
                                 .bounds = argsort_bounds,
                                 .noun = "order",
                                 .complaint = "k is greater than the size of its axis",
                                 .is_positional = true};

mf_node *mf_argsort(mf_graph *graph, mf_node *x, mf_axis kept, bool descends)
{
    if (!x)
        return NULL;
    const mf_attributes with = {.axis = x->shape.rank - 1, .offset = kept, .value = descends};
    mf_node *order = mf_make_unary(graph, &argsort_op, x, with);
    return order && sorted_axis(order) == 1 ? mf_constant(graph, MF_INT, order->shape, 0) : order;
}
