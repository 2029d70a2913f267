/* Takes the softmax of a huge product a piece of its columns at a time, as a language model's loss needs.
 *
 * A cross-entropy reads its logits z in three ways: max(z), sum(exp(z - m)) and z[label]. Each piece gives
 * its own maximum m_k and its own s_k = sum(exp(z_k - m_k)). Then the first is the largest m_k, and the
 * second is the sum of s_k exp(m_k - m). The third is a dot product with one gathered row of the weight.
 *
 * Each piece is a checkpointed block, so the backward pass multiplies it again. That makes four products of
 * three, and only one piece is in memory at a time. */
#include <float.h>
#include <math.h>
#include <string.h>

#include "ir/ops/contraction.h"
#include "passes/costs.h"
#include "passes/graph/rebuild.h"

/* These are all round figures. */
enum {
    PIECE = 1 << 22,    /* elements, which a processor's last cache may hold */
    MOST_PIECES = 16,   /* since each has its own kernels */
    NARROWEST = 512,    /* columns of a piece, to pay for adding up the gradients of the product's rows */
    GRAIN = 64,         /* columns, which fill whole panels */
    ROWS_PER_DEPTH = 4, /* with fewer, the pieces of the weight's gradient would take what the logits did */
    MOST_MAPS = 8,      /* after the product. They are followed by recursion, along every path */
};

typedef struct {
    mf_node *peak, *total;
} piece;

typedef struct {
    const mf_node *product; /* the huge one that maps lead from to this node, or NULL */
    int maps;               /* on the longest such path */
    bool whole;             /* something needs all its elements */
    MF_LIST(piece) pieces;  /* once they are made */
} facts;

typedef struct {
    mf_compilation *compilation;
    mf_rebuild rebuild;
    facts *facts;
} cutter;

static int last_of(const mf_node *node)
{
    return node->shape.rank - 1;
}

/* The operand that has the product's columns and none of its rows, or -1. */
static int weight_of(const mf_node *product)
{
    const char *result = product->with.labels->result;
    for (int k = 0; k < 2; k++)
        if (strcmp(mf_letters_in(result, product->with.labels->operands[k]).text,
                   result + last_of(product)) == 0 &&
            mf_letter_at(product->with.labels->operands[1 - k], result[last_of(product)]) < 0 &&
            !mf_has_count(&product->args[k]->shape))
            return k;
    return -1;
}

/* Below a round 128 MB, or eight times that on a GPU, the memory is not worth the fourth product. */
static bool is_huge_product(const mf_compilation *compilation, const mf_node *node)
{
    if (!mf_is_product(node) || node->arg_count != 2 || node->shape.rank < 2 || weight_of(node) < 0)
        return false;
    const mf_counts *counts = &compilation->graph->counts;
    const double elements = mf_typical_elements(counts, &node->shape);
    return elements >= (compilation->target->device == MF_CPU ? 0x1p25 : 0x1p28) &&
           node->shape.axes[last_of(node)] >= 2 * (int64_t)NARROWEST && node->dtype == MF_FLOAT &&
           elements >= ROWS_PER_DEPTH * mf_typical_elements(counts, &node->args[weight_of(node)]->shape);
}

static bool is_pointwise(const mf_node *node)
{
    return node->op->fusion == MF_MAP || node->op == &mf_stop_gradient_op;
}

static bool reduces_rows(const mf_node *node, const mf_op *op)
{
    return node->op == op && node->with.axes == 1U << last_of(node->args[0]);
}

/* The three readers. Each of these gives z if the node is that reader, and otherwise NULL. */

static const mf_node *under_peak(const mf_node *node)
{
    return reduces_rows(node, &mf_max_op) && node->args[0]->op == &mf_stop_gradient_op
               ? node->args[0]->args[0]
               : NULL;
}

static const mf_node *under_total(const mf_node *node)
{
    if (!reduces_rows(node, &mf_sum_op) || !mf_is_map(node->args[0], "exp"))
        return NULL;
    const mf_node *lowered = node->args[0]->args[0];
    if (!mf_is_map(lowered, "subtract") || lowered->args[1]->op != &mf_broadcast_op)
        return NULL;
    const mf_node *row = lowered->args[1]->args[0];
    return row->shape.rank > 0 && row->shape.axes[last_of(row)] == 1 ? lowered->args[0] : NULL;
}

static const mf_node *under_pick(const mf_node *node)
{
    const bool picks = node->op == &mf_gather_op && node->with.axis == last_of(node->args[0]) &&
                       node->args[1]->shape.rank == node->with.axis;
    return picks ? node->args[0] : NULL;
}

static const mf_node *logits_of(const cutter *c, const mf_node *node)
{
    const mf_node *z = under_peak(node)    ? under_peak(node)
                       : under_total(node) ? under_total(node)
                                           : under_pick(node);
    return z && c->facts[z->id].product ? z : NULL;
}

static bool follow_huge_products(const cutter *c)
{
    const mf_scans scans = mf_find_scans(c->rebuild.old);
    bool any = false;
    MF_EACH (mf_node *, each, c->rebuild.old->nodes) {
        const mf_node *node = *each;
        facts *own = &c->facts[node->id];
        own->product = is_huge_product(c->compilation, node) ? node : NULL;
        for (int k = 0; is_pointwise(node) && k < node->arg_count; k++) {
            const facts *arg = &c->facts[node->args[k]->id];
            own->product = own->product ? own->product : arg->product;
            own->maps = arg->product && arg->maps >= own->maps ? arg->maps + 1 : own->maps;
        }
        own->product = scans.scan[node->id] || own->maps > MOST_MAPS ? NULL : own->product;
        any |= own->product != NULL;
    }
    return any;
}

static void find_wholes(const cutter *c)
{
    const mf_graph *graph = c->rebuild.old;
    MF_EACH (mf_named, output, graph->outputs)
        c->facts[output->node->id].whole = true;
    MF_EACH (mf_update, update, graph->updates)
        c->facts[update->value->id].whole = true;
    for (int id = graph->nodes.count - 1; id >= 0; id--) {
        const mf_node *node = graph->nodes.items[id];
        const mf_node *product = c->facts[id].product;
        for (int k = 0; c->rebuild.live[id] && !logits_of(c, node) && k < node->arg_count; k++) {
            facts *arg = &c->facts[node->args[k]->id];
            arg->whole |= c->facts[id].whole || !product || arg->product != product;
        }
    }
}

/* A part of the logits: some of their columns, or else one element of each row. */
typedef struct {
    const mf_node *product;
    mf_labelled rows; /* the product's other operand */
    int64_t first, width;
    mf_node *indices;
} part;

static mf_node *multiply_part(const cutter *c, const part *wanted)
{
    mf_graph *graph = c->rebuild.graph;
    const mf_node *old = wanted->product;
    const mf_letters result = mf_join_letters(old->with.labels->result, "");
    const mf_letters column = mf_letters_between(result, last_of(old), old->shape.rank);
    mf_labelled weight = mf_operand(old, weight_of(old));
    weight.node = c->rebuild.copies[weight.node->id];
    if (!wanted->indices) {
        const int axis = mf_letter_at(weight.letters.text, column.text[0]);
        weight.node = mf_slice(graph, weight.node, axis, wanted->first, wanted->width);
        return mf_contract(graph, (mf_labelled[]){wanted->rows, weight}, 2, result.text);
    }
    const mf_letters rows = mf_letters_not_in(result.text, column.text);
    const mf_letters depth = mf_letters_not_in(weight.letters.text, column.text);
    mf_node *table = mf_arrange(graph, weight, mf_join_letters(column.text, depth.text).text);
    const mf_labelled picked = {mf_gather(graph, table, 0, wanted->indices),
                                mf_join_letters(rows.text, depth.text)};
    return mf_contract(graph, (mf_labelled[]){wanted->rows, picked}, 2, rows.text);
}

static mf_node *as_column(mf_graph *graph, mf_node *of_row, const mf_node *logits)
{
    mf_shape column = logits->shape;
    column.axes[last_of(logits)] = 1;
    return mf_reshape(graph, of_row, column);
}

/* Of something that is added to the logits, or scales them. The part is taken before any broadcast, or its
 * gradient would be as large as they are. */
static mf_node *take_part(mf_graph *graph, mf_node *all, const part *wanted)
{
    const int last = last_of(all);
    mf_shape shape = all->shape;
    shape.axes[last] = wanted->indices ? 1 : wanted->width;
    mf_node *x = all->op == &mf_broadcast_op ? all->args[0] : all;
    if (x->shape.rank == 0 || x->shape.axes[last_of(x)] == 1) {
        x = mf_broadcast(graph, x, shape);
        return wanted->indices ? mf_reshape(graph, x, wanted->indices->shape) : x;
    }
    if (!wanted->indices)
        return mf_broadcast(graph, mf_slice(graph, x, last_of(x), wanted->first, wanted->width), shape);
    return x->shape.rank == 1 ? mf_gather(graph, x, 0, wanted->indices)
                              : mf_gather(graph, all, last, wanted->indices);
}

static mf_node *make_part(const cutter *c, const mf_node *old, const part *wanted)
{
    mf_graph *graph = c->rebuild.graph;
    if (old == wanted->product)
        return multiply_part(c, wanted);
    if (c->facts[old->id].product != wanted->product)
        return take_part(graph, c->rebuild.copies[old->id], wanted);
    mf_node *args[MF_MAX_ARITY] = {0};
    for (int k = 0; k < old->arg_count; k++)
        args[k] = make_part(c, old->args[k], wanted);
    return old->op == &mf_stop_gradient_op ? mf_stop_gradient(graph, args[0]) : mf_map(graph, old->op, args);
}

static part start_part(const cutter *c, const mf_node *logits)
{
    const mf_node *product = c->facts[logits->id].product;
    part wanted = {product, .rows = mf_operand(product, 1 - weight_of(product))};
    wanted.rows.node = c->rebuild.copies[wanted.rows.node->id];
    return wanted;
}

/* Finite, so that a piece whose logits are all -inf adds 0 to the total. */
static mf_node *origin_of(mf_graph *graph, mf_node *peak)
{
    return MF_APPLY(graph, "minimum", MF_APPLY(graph, "maximum", peak, mf_scalar(graph, -FLT_MAX)),
                    mf_scalar(graph, FLT_MAX));
}

static piece make_piece(const cutter *c, const mf_node *logits, part wanted)
{
    mf_graph *graph = c->rebuild.graph;
    const int64_t block = graph->next_block++;
    const unsigned last = 1U << last_of(logits);
    wanted.rows.node = mf_pin(graph, wanted.rows.node, block);
    mf_node *z = make_part(c, logits, &wanted);
    mf_node *peak = mf_reduce(graph, &mf_max_op, mf_stop_gradient(graph, z), last);
    mf_node *lowered = MF_APPLY(graph, "subtract", z, as_column(graph, origin_of(graph, peak), logits));
    return (piece){peak, mf_end_block(graph, mf_sum(graph, MF_APPLY(graph, "exp", lowered), last), block)};
}

static void make_pieces(const cutter *c, const mf_node *logits)
{
    facts *own = &c->facts[logits->id];
    const int64_t columns = logits->shape.axes[last_of(logits)];
    const double elements = mf_typical_elements(&c->rebuild.old->counts, &logits->shape);
    const double count = floor(fmin(fmin(MOST_PIECES, elements / PIECE), (double)columns / NARROWEST));
    const int64_t width = (int64_t)ceil((double)columns / count / GRAIN) * GRAIN;
    part wanted = start_part(c, logits);
    for (; wanted.first < columns; wanted.first += width) {
        wanted.width = columns - wanted.first < width ? columns - wanted.first : width;
        MF_PUSH(c->compilation->pool, own->pieces, make_piece(c, logits, wanted));
    }
    const double flops = mf_flops_since(c->rebuild.old, own->product, own->product->id);
    MF_PUSH(
        c->compilation->pool, c->compilation->plan->rewrites,
        (mf_fired_rewrite){"take a softmax of a huge product in pieces", own->product->origin, flops, flops});
}

static mf_node *join_peaks(const cutter *c, const facts *logits)
{
    mf_node *peak = logits->pieces.items[0].peak;
    for (int at = 1; at < logits->pieces.count; at++)
        peak = MF_APPLY(c->rebuild.graph, "maximum", peak, logits->pieces.items[at].peak);
    return peak;
}

static mf_node *join_totals(const cutter *c, const mf_node *old, const mf_node *logits)
{
    mf_graph *graph = c->rebuild.graph;
    mf_node *subtracted = c->rebuild.copies[old->args[0]->args[0]->args[1]->args[0]->id], *total = NULL;
    MF_EACH (piece, each, c->facts[logits->id].pieces) {
        mf_node *gap =
            MF_APPLY(graph, "subtract", as_column(graph, origin_of(graph, each->peak), logits), subtracted);
        mf_node *term = MF_APPLY(graph, "multiply", each->total,
                                 mf_reshape(graph, MF_APPLY(graph, "exp", gap), old->shape));
        total = each == c->facts[logits->id].pieces.items ? term : MF_APPLY(graph, "add", total, term);
    }
    return total;
}

static mf_node *read_in_parts(const cutter *c, const mf_node *old, const mf_node *logits)
{
    if (under_pick(old)) {
        part wanted = start_part(c, logits);
        wanted.indices = c->rebuild.copies[old->args[1]->id];
        return make_part(c, logits, &wanted);
    }
    if (c->facts[logits->id].pieces.count == 0)
        make_pieces(c, logits);
    return under_peak(old) ? join_peaks(c, &c->facts[logits->id]) : join_totals(c, old, logits);
}

bool mf_cut_huge_softmaxes(mf_compilation *compilation)
{
    cutter c = {compilation,
                {.old = compilation->graph},
                MF_NEW(compilation->pool, facts, compilation->graph->nodes.count)};
    if (!follow_huge_products(&c))
        return true;
    c.rebuild = mf_start_rebuild(compilation->graph, compilation->error);
    find_wholes(&c);
    MF_EACH (mf_node *, old, c.rebuild.old->nodes) {
        const mf_node *logits = c.rebuild.live[(*old)->id] ? logits_of(&c, *old) : NULL;
        if (mf_copy_node(&c.rebuild, *old) && logits && !c.facts[c.facts[logits->id].product->id].whole)
            mf_replace_node(&c.rebuild, *old, read_in_parts(&c, *old, logits));
        if (!c.rebuild.copies[(*old)->id])
            return false;
    }
    compilation->graph = mf_finish_rebuild(&c.rebuild);
    return true;
}
