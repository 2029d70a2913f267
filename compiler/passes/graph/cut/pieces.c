/* Makes the pieces of huge logits, and joins what their readers take from each. */
#include <float.h>
#include <math.h>

#include "ir/ops/contraction.h"
#include "passes/costs.h"
#include "passes/graph/cut/cut.h"

/* These are all round figures. */
enum {
    PIECE = 1 << 22,  /* elements, which a processor's last cache may hold */
    MOST_PIECES = 16, /* since each has its own kernels */
    GRAIN = 64,       /* columns, which fill whole panels */
};

/* What is wanted of some logits that are not shifted. */
typedef struct {
    mf_reading_kind kind;
    const mf_node *logits, *indices;
    mf_node *peaks[MOST_PIECES], *parts[MOST_PIECES]; /* of each piece */
} request;

typedef struct {
    mf_cut cut;
    mf_rebuild rebuild;
    MF_LIST(request) requests;
    int count; /* of the pieces */
} cutter;

typedef struct {
    int64_t first, width, block;
} piece;

static mf_node *copy_of(const cutter *c, const mf_node *old)
{
    return c->rebuild.copies[old->id];
}

static request *request_for(cutter *c, mf_logits_reading reading)
{
    const mf_node *indices = reading.kind == MF_READS_PICK ? reading.operand : NULL;
    MF_EACH (request, made, c->requests)
        if (made->kind == reading.kind && made->logits == reading.of && made->indices == indices)
            return made;
    MF_PUSH(c->rebuild.old->pool, c->requests, (request){reading.kind, reading.of, .indices = indices});
    return &c->requests.items[c->requests.count - 1];
}

static void add_requests(cutter *c, mf_logits_reading reading)
{
    const mf_node *node = reading.of;
    if (c->cut.kinds[node->id] == MF_LOGITS)
        request_for(c, reading);
    for (int k = 0; c->cut.kinds[node->id] == MF_SHIFTED_LOGITS && k < node->arg_count; k++)
        add_requests(c, (mf_logits_reading){reading.kind, node->args[k], reading.operand});
}

/* Making the pieces */

static mf_node *map_again(mf_graph *graph, const mf_node *old, mf_node *const *args)
{
    return old->op == &mf_stop_gradient_op ? mf_stop_gradient(graph, args[0]) : mf_map(graph, old->op, args);
}

static mf_node *multiply_piece(const cutter *c, const mf_node *old, piece own)
{
    mf_graph *graph = c->rebuild.graph;
    const char *result = old->with.labels->result;
    mf_labelled rows = mf_operand(old, 1 - mf_weight_of(old)), weight = mf_operand(old, mf_weight_of(old));
    const int axis = mf_letter_at(weight.letters.text, result[mf_last_axis(old)]);
    rows.node = copy_of(c, rows.node);
    weight.node =
        mf_pin(graph, mf_slice(graph, copy_of(c, weight.node), axis, own.first, own.width), own.block);
    return mf_contract(graph, (mf_labelled[]){rows, weight}, 2, result);
}

/* Of a broadcast or a constant. It is sliced before it is repeated, or its gradient would be as large as the
 * logits. */
static mf_node *repeat_piece(mf_graph *graph, mf_node *all, piece own)
{
    mf_shape shape = all->shape;
    shape.axes[mf_last_axis(all)] = own.width;
    if (all->op == &mf_constant_op)
        return mf_constant(graph, all->dtype, shape, all->with.value);
    mf_node *x = all->args[0];
    const bool has_columns = x->shape.rank > 0 && x->shape.axes[mf_last_axis(x)] != 1;
    return mf_broadcast(graph, has_columns ? mf_slice(graph, x, mf_last_axis(x), own.first, own.width) : x,
                        shape);
}

static mf_node *make_piece(const cutter *c, const mf_node *old, piece own)
{
    if (!c->cut.kinds[old->id])
        return repeat_piece(c->rebuild.graph, copy_of(c, old), own);
    if (mf_is_product(old))
        return multiply_piece(c, old, own);
    mf_node *args[MF_MAX_ARITY] = {0};
    for (int k = 0; k < old->arg_count; k++)
        args[k] = make_piece(c, old->args[k], own);
    return map_again(c->rebuild.graph, old, args);
}

static mf_node *as_column(mf_graph *graph, mf_node *of_row, const mf_node *logits)
{
    mf_shape column = logits->shape;
    column.axes[mf_last_axis(logits)] = 1;
    return mf_reshape(graph, of_row, column);
}

/* So that a piece whose logits are all -inf adds 0 to the exponentials. */
static mf_node *made_finite(mf_graph *graph, mf_node *peak)
{
    return MF_APPLY(graph, "minimum", MF_APPLY(graph, "maximum", peak, mf_scalar(graph, -FLT_MAX)),
                    mf_scalar(graph, FLT_MAX));
}

static mf_node *integer(mf_graph *graph, int64_t value)
{
    return mf_constant(graph, MF_INT, (mf_shape){0}, (double)value);
}

/* It is a sum, which is taken along with the piece's others, where a gather would keep the piece until it was
 * read. A gather of the positions checks the indices. */
static mf_node *pick_from_piece(const cutter *c, const request *wanted, mf_node *z, piece own)
{
    mf_graph *graph = c->rebuild.graph;
    const int last = mf_last_axis(wanted->logits);
    mf_node *positions = mf_iota(graph, (mf_shape){1, {wanted->logits->shape.axes[last]}}, 0);
    mf_node *checked = mf_gather(graph, positions, 0, copy_of(c, wanted->indices));
    mf_node *place =
        as_column(graph, MF_APPLY(graph, "subtract", checked, integer(graph, own.first)), wanted->logits);
    mf_node *is_picked = MF_APPLY(graph, "equal", mf_slice(graph, positions, 0, 0, own.width), place);
    return mf_partial_sum(graph, MF_APPLY(graph, "where", is_picked, z, integer(graph, 0)), 1U << last);
}

static mf_node *part_of(const cutter *c, const request *wanted, mf_node *z, mf_node *peak, piece own)
{
    mf_graph *graph = c->rebuild.graph;
    const unsigned last = 1U << mf_last_axis(wanted->logits);
    switch (wanted->kind) {
    case MF_READS_ARGMAX:
        return MF_APPLY(graph, "add", mf_reduce(graph, &mf_argmax_op, z, last), integer(graph, own.first));
    case MF_READS_EXPONENTIALS:
        z = MF_APPLY(graph, "subtract", z, as_column(graph, made_finite(graph, peak), wanted->logits));
        return mf_sum(graph, MF_APPLY(graph, "exp", z), last);
    case MF_READS_SUM:
        return mf_sum(graph, z, last);
    case MF_READS_PICK:
        return pick_from_piece(c, wanted, z, own);
    default:
        return peak;
    }
}

static void add_piece(cutter *c, piece own)
{
    mf_graph *graph = c->rebuild.graph;
    MF_EACH (request, wanted, c->requests) {
        mf_node *z = make_piece(c, wanted->logits, own);
        mf_node *peak =
            mf_reduce(graph, &mf_max_op, mf_stop_gradient(graph, z), 1U << mf_last_axis(wanted->logits));
        wanted->peaks[c->count] = peak;
        wanted->parts[c->count] = part_of(c, wanted, z, peak, own);
    }
    MF_EACH (request, wanted, c->requests)
        wanted->parts[c->count] = mf_end_block(graph, wanted->parts[c->count], own.block);
    c->count++;
}

static void add_pieces(cutter *c)
{
    const mf_node *product = c->cut.product;
    const int64_t columns = product->shape.axes[mf_last_axis(product)];
    const double elements = mf_typical_elements(&c->rebuild.old->counts, &product->shape);
    const double count =
        floor(fmin(fmin(MOST_PIECES, elements / PIECE), (double)columns / MF_NARROWEST_PIECE));
    const int64_t width = (int64_t)ceil((double)columns / count / GRAIN) * GRAIN;
    c->rebuild.graph->origin = product->origin;
    for (int64_t first = 0; first < columns; first += width)
        add_piece(c, (piece){first, columns - first < width ? columns - first : width,
                             c->rebuild.graph->next_block++});
}

/* Joining the parts */

static mf_node *combine(const cutter *c, const char *map, mf_node *const *parts)
{
    mf_node *all = parts[0];
    for (int at = 1; at < c->count; at++)
        all = MF_APPLY(c->rebuild.graph, map, all, parts[at]);
    return all;
}

/* The first piece with the highest peak wins, and a NaN is higher than any number. */
static mf_node *join_winners(const cutter *c, const request *wanted)
{
    mf_graph *graph = c->rebuild.graph;
    mf_node *highest = combine(c, "maximum", wanted->peaks), *winner = wanted->parts[c->count - 1];
    for (int at = c->count - 2; at >= 0; at--) {
        mf_node *peak = wanted->peaks[at];
        mf_node *wins = MF_APPLY(graph, "bitwise_or", MF_APPLY(graph, "equal", peak, highest),
                                 MF_APPLY(graph, "not_equal", peak, peak));
        winner = MF_APPLY(graph, "where", wins, wanted->parts[at], winner);
    }
    return winner;
}

static mf_node *as_row(mf_graph *graph, mf_node *column, const mf_node *logits)
{
    mf_shape shape = logits->shape;
    shape.axes[mf_last_axis(logits)] = 1;
    mf_node *repeated = mf_broadcast(graph, column, shape);
    shape.rank--;
    return mf_reshape(graph, repeated, shape);
}

static mf_node *join_exponentials(const cutter *c, const request *wanted, const mf_node *subtracted)
{
    mf_graph *graph = c->rebuild.graph;
    mf_node *terms[MOST_PIECES] = {0}, *origin = as_row(graph, copy_of(c, subtracted), wanted->logits);
    for (int at = 0; at < c->count; at++) {
        mf_node *gap = MF_APPLY(graph, "subtract", made_finite(graph, wanted->peaks[at]), origin);
        terms[at] = MF_APPLY(graph, "multiply", wanted->parts[at], MF_APPLY(graph, "exp", gap));
    }
    return combine(c, "add", terms);
}

/* Of a broadcast or a constant, as in repeat_piece. */
static mf_node *pick_repeated(mf_graph *graph, mf_node *all, mf_node *indices)
{
    if (all->op == &mf_constant_op)
        return mf_constant(graph, all->dtype, indices->shape, all->with.value);
    mf_node *x = all->args[0];
    if (x->shape.rank == 0 || x->shape.axes[mf_last_axis(x)] == 1)
        return as_row(graph, x, all);
    return x->shape.rank == 1 ? mf_gather(graph, x, 0, indices)
                              : mf_gather(graph, all, mf_last_axis(all), indices);
}

static mf_node *join(cutter *c, mf_logits_reading reading);

static mf_node *pick_shifted(cutter *c, const mf_node *old, const mf_node *indices)
{
    mf_node *args[MF_MAX_ARITY] = {0};
    for (int k = 0; k < old->arg_count; k++)
        args[k] = c->cut.kinds[old->args[k]->id]
                      ? join(c, (mf_logits_reading){MF_READS_PICK, old->args[k], indices})
                      : pick_repeated(c->rebuild.graph, copy_of(c, old->args[k]), copy_of(c, indices));
    return map_again(c->rebuild.graph, old, args);
}

static mf_node *sum_shifted(cutter *c, const mf_node *difference)
{
    mf_graph *graph = c->rebuild.graph;
    mf_node *sum = join(c, (mf_logits_reading){MF_READS_SUM, difference->args[0], NULL});
    mf_node *columns = mf_scalar(graph, (double)difference->shape.axes[mf_last_axis(difference)]);
    mf_node *each = as_row(graph, copy_of(c, difference->args[1]->args[0]), difference);
    return MF_APPLY(graph, "subtract", sum, MF_APPLY(graph, "multiply", each, columns));
}

static mf_node *join(cutter *c, mf_logits_reading reading)
{
    if (c->cut.kinds[reading.of->id] == MF_SHIFTED_LOGITS)
        return reading.kind == MF_READS_SUM ? sum_shifted(c, reading.of)
                                            : pick_shifted(c, reading.of, reading.operand);
    const request *wanted = request_for(c, reading);
    if (reading.kind == MF_READS_ARGMAX)
        return join_winners(c, wanted);
    if (reading.kind == MF_READS_EXPONENTIALS)
        return join_exponentials(c, wanted, reading.operand);
    return reading.kind == MF_READS_MAX ? combine(c, "maximum", wanted->peaks)
                                        : combine(c, "add", wanted->parts);
}

/* The pass */

static bool copy_nodes(cutter *c, bool late)
{
    MF_EACH (mf_node *, old, c->rebuild.old->nodes) {
        if (c->cut.is_late[(*old)->id] != late)
            continue;
        const mf_logits_reading reading = mf_reading_of(&c->cut, *old);
        if (mf_copy_node(&c->rebuild, *old) && reading.kind && c->rebuild.live[(*old)->id])
            mf_replace_node(&c->rebuild, *old, join(c, reading));
        if (!copy_of(c, *old))
            return false;
    }
    return true;
}

static bool cut_logits(mf_compilation *compilation, cutter *c)
{
    c->rebuild = mf_start_rebuild(compilation->graph, compilation->error);
    MF_EACH (mf_node *, old, c->rebuild.old->nodes)
        if (c->rebuild.live[(*old)->id] && mf_reading_of(&c->cut, *old).kind)
            add_requests(c, mf_reading_of(&c->cut, *old));
    if (!copy_nodes(c, false))
        return false;
    add_pieces(c);
    if (!copy_nodes(c, true))
        return false;
    const mf_node *product = c->cut.product;
    const double flops = mf_flops_since(c->rebuild.old, product, product->id);
    MF_PUSH(compilation->pool, compilation->plan->rewrites,
            (mf_fired_rewrite){"take a softmax of a huge product in pieces", product->origin, flops, flops});
    compilation->graph = mf_finish_rebuild(&c->rebuild);
    return true;
}

/* The softmaxes are listed first, so that no piece is cut again. */
bool mf_cut_huge_softmaxes(mf_compilation *compilation)
{
    mf_node_list softmaxes = {0};
    MF_EACH (mf_node *, node, compilation->graph->nodes)
        if (mf_under_exponentials(*node))
            MF_PUSH(compilation->pool, softmaxes, *node);
    MF_EACH (const mf_node *, softmax, softmaxes) {
        cutter c = {0};
        const mf_node *z = mf_under_exponentials(*softmax);
        if (!z || !mf_find_cut(compilation, z, &c.cut))
            continue;
        if (!cut_logits(compilation, &c))
            return false;
        MF_EACH (const mf_node *, other, softmaxes)
            *other = copy_of(&c, *other);
    }
    return true;
}
