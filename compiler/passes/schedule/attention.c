/* Finds the nodes that attention never stores, which are called streamed.
 *
 * Attention's scores come from a product [B..., Q, D] x [B..., K, D] through maps, and their gradient is made
 * from such products likewise. These nodes have an element for each pair of a query and a key, a shape that
 * is here called the square. If all that reads them is attention itself, or a product that sums over Q or K,
 * then each of those readers computes them again, a tile at a time. Otherwise, as when a bias of the scores'
 * shape learns, they are placed like any other node. */
#include <string.h>

#include "ir/ops/contraction.h"
#include "passes/passes.h"

/* The most maps between a product and its reader. Lowering recurses over them, so there must be a bound. This
 * one is a round figure, far above what scaling, masks and dropout need. */
enum { LONGEST_CHAIN = 48 };
enum { CHEAP = 2 }; /* additions: what a comparison, a select or a maximum costs */

typedef struct {
    bool leads_to_scores; /* through maps, it goes into attention's scores or into something made from them */
    bool escapes;         /* something needs it in memory */
    int height;           /* the maps between it and its farthest reader */
} facts;

static bool is_map(const mf_node *node)
{
    return node->op->fusion == MF_MAP;
}

static bool is_short_width(mf_axis axis)
{
    return !mf_is_count(axis) && axis <= MF_MAX_ATTENTION_WIDTH;
}

/* Whether a tensor's labels are, in any order, the square's batch, the `given` one of its last two, and one
 * more that the square lacks. That last axis must be a short width. */
static bool is_matrix(const char *letters, const mf_shape *shape, const char *square, char given)
{
    const mf_letters extra = mf_letters_not_in(letters, square);
    const size_t batch = strlen(square) - 2;
    const char missing = square[square[batch] == given ? batch + 1 : batch];
    return strlen(letters) == strlen(square) && strlen(extra.text) == 1 &&
           mf_letter_at(letters, missing) < 0 &&
           is_short_width(shape->axes[mf_letter_at(letters, extra.text[0])]);
}

static bool is_operand_matrix(const mf_node *node, int which, const char *square, char given)
{
    return is_matrix(node->with.labels->operands[which], &node->args[which]->shape, square, given);
}

static bool gives_scores(const mf_node *node)
{
    if (!mf_is_product(node) || node->shape.rank < 2)
        return false;
    const char *square = node->with.labels->result;
    const char *pair = square + node->shape.rank - 2;
    return (is_operand_matrix(node, 0, square, pair[0]) && is_operand_matrix(node, 1, square, pair[1])) ||
           (is_operand_matrix(node, 0, square, pair[1]) && is_operand_matrix(node, 1, square, pair[0]));
}

/* Suppose that a product multiplies its operand `which` by a matrix, and sums over one of that operand's last
 * two axes. This gives the position of the other one, or -1 for any other product. */
static int kept_axis(const mf_node *node, int which)
{
    const char *square = node->with.labels->operands[which];
    const int rank = node->args[which]->shape.rank;
    for (int kept = rank - 2; kept >= 0 && kept < rank; kept++)
        if (is_matrix(node->with.labels->result, &node->shape, square, square[kept]) &&
            is_operand_matrix(node, 1 - which, square, square[2 * rank - 3 - kept]))
            return kept;
    return -1;
}

static void find_leads(const mf_graph *graph, facts *known)
{
    bool *marks = MF_NEW(graph->pool, bool, graph->nodes.count);
    MF_EACH (mf_node *, node, graph->nodes)
        for (int k = 0; (*node)->op->fusion == MF_ATTENTION && k < (*node)->arg_count; k += 2)
            marks[(*node)->args[k]->id] = !(*node)->args[k]->op->is_anonymous;
    mf_mark_dependents(graph, marks, is_map);
    mf_mark_sources(graph, marks, is_map);
    for (int id = 0; id < graph->nodes.count; id++)
        known[id].leads_to_scores = marks[id];
}

static bool takes_by_tiles(const mf_compilation *compilation, const facts *known, const mf_node *reader,
                           int which)
{
    const mf_decision *decision = &compilation->decisions[reader->id];
    if (decision->scan)
        return false;
    if (reader->op->fusion == MF_ATTENTION)
        return which != 1;
    if (is_map(reader))
        return !known[reader->id].escapes;
    return mf_is_product(reader) && !known[reader->id].leads_to_scores &&
           !known[reader->args[1 - which]->id].leads_to_scores && kept_axis(reader, which) >= 0;
}

static void find_escapes(const mf_compilation *compilation, facts *known)
{
    for (int id = compilation->graph->nodes.count - 1; id >= 0; id--) {
        const mf_node *node = compilation->graph->nodes.items[id];
        const mf_decision *decision = &compilation->decisions[id];
        known[id].escapes |= !known[id].leads_to_scores || decision->placement == MF_STORED ||
                             node->op == &mf_convert_op || decision->scan || known[id].height > LONGEST_CHAIN;
        for (int k = 0; k < node->arg_count; k++) {
            facts *arg = &known[node->args[k]->id];
            arg->escapes |= !takes_by_tiles(compilation, known, node, k);
            if (is_map(node) && known[id].height >= arg->height)
                arg->height = known[id].height + 1;
        }
    }
}

/* The first streamed product that a node's element needs, or NULL. */
static const mf_node *source_of(const mf_decision *decisions, const mf_node *node)
{
    const mf_node *source = NULL;
    for (int k = 0; k < node->arg_count; k++) {
        const mf_decision *arg = &decisions[node->args[k]->id];
        if (arg->streamed && arg->attention.source && (!source || arg->attention.source->id < source->id))
            source = arg->attention.source;
    }
    return source;
}

static void decide(mf_decision *decisions, const mf_node *node, bool escapes)
{
    mf_decision *own = &decisions[node->id];
    const mf_node *source = source_of(decisions, node);
    if (!escapes && (is_map(node) || node->op->fusion == MF_GENERATOR || gives_scores(node))) {
        own->streamed = true;
        own->attention.source = mf_is_product(node) ? node : source;
    } else if (node->op->fusion == MF_ATTENTION) {
        own->attention = (mf_attention_part){source, node->args[0], node->args[0]->shape.rank - 2};
    } else if (source) {
        const int which = decisions[node->args[0]->id].streamed ? 0 : 1;
        own->attention = (mf_attention_part){source, node->args[which], kept_axis(node, which)};
    }
}

/* Whether it gives all the queries, or all the keys, the same integers, such as the number of each token's
 * document where several share a row. Those take little room, however they are made. */
static bool repeats_labels(const mf_node *node)
{
    if (node->op != &mf_broadcast_op || node->dtype != MF_INT)
        return false;
    const mf_shape *labels = &node->args[0]->shape;
    return labels->rank < 2 || labels->axes[labels->rank - 1] == 1 || labels->axes[labels->rank - 2] == 1;
}

/* By id: the operations that make a value from positions, labels and constants alone, or more than any mask
 * takes. */
static const int *count_steps_from_positions(const mf_graph *graph)
{
    int *steps = MF_NEW(graph->pool, int, graph->nodes.count);
    MF_EACH (mf_node *, each, graph->nodes) {
        const mf_node *node = *each;
        const bool is_plain = node->op->fusion <= MF_VIEW && node->op->cost <= CHEAP && !node->op->fault &&
                              node->op != &mf_random_op;
        steps[node->id] = is_plain ? 1 : LONGEST_CHAIN + 1;
        for (int k = 0; k < node->arg_count && steps[node->id] <= LONGEST_CHAIN; k++)
            steps[node->id] += repeats_labels(node->args[k]) ? 1 : steps[node->args[k]->id];
    }
    return steps;
}

/* A mask that compares positions or labels is not stored even if many heads share it. So it takes no room for
 * each pair, and lowering can see which keys it hides. */
static void stream_masks(const mf_graph *graph, mf_decision *decisions)
{
    const int *steps = count_steps_from_positions(graph);
    for (int id = graph->nodes.count - 1; id >= 0; id--) {
        const mf_node *node = graph->nodes.items[id];
        for (int k = 0; decisions[id].streamed && mf_is_elementwise(node) && k < node->arg_count; k++)
            decisions[node->args[k]->id].streamed |= steps[node->args[k]->id] <= LONGEST_CHAIN;
    }
}

void mf_find_streamed_nodes(const mf_compilation *compilation)
{
    const mf_graph *graph = compilation->graph;
    facts *known = MF_NEW(compilation->pool, facts, graph->nodes.count);
    find_leads(graph, known);
    find_escapes(compilation, known);
    MF_EACH (mf_node *, node, graph->nodes)
        decide(compilation->decisions, *node, known[(*node)->id].escapes);
    stream_masks(graph, compilation->decisions);
}
