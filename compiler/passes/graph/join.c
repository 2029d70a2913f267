/* Joins a chain of products, such as (x A) B, into one contraction if another order is cheaper. The rewriting
 * pass then chooses that order. Scans are left as written, since their steps depend on it. */
#include <string.h>

#include "ir/graph/scans.h"
#include "passes/graph/rewrite/rules.h"

/* A contraction of nodes of the old graph. */
typedef struct {
    mf_labelled operands[MF_MAX_OPERANDS];
    int count;
    mf_letters used;
    double cost_as_written;
} chain;

/* By id: whether it is a contraction, in no scan, whose result only one node needs. */
static bool *find_links(const mf_rebuild *rebuild, const mf_scans *scans)
{
    const mf_graph *graph = rebuild->old;
    int *readers = MF_NEW(graph->pool, int, graph->nodes.count);
    MF_EACH (mf_node *, node, graph->nodes)
        for (int k = 0; rebuild->live[(*node)->id] && k < (*node)->arg_count; k++)
            readers[(*node)->args[k]->id]++;
    MF_EACH (mf_named, output, graph->outputs)
        readers[output->node->id]++;
    MF_EACH (mf_update, update, graph->updates)
        readers[update->value->id]++;
    bool *links = MF_NEW(graph->pool, bool, graph->nodes.count);
    for (int id = 0; id < graph->nodes.count; id++)
        links[id] = mf_is_product(graph->nodes.items[id]) && readers[id] == 1 && !scans->scan[id];
    return links;
}

static double cost_of(const mf_graph *graph, const mf_node *contraction)
{
    const mf_chain labels = mf_chain_of(graph, contraction);
    return mf_chain_cost(&labels);
}

/* Ragged operands must all start with the same label. */
static bool has_one_parent(const mf_counts *counts, const chain *whole)
{
    char parent = '\0';
    for (int k = 0; k < whole->count; k++) {
        if (!mf_has_ragged(counts, &whole->operands[k].node->shape))
            continue;
        if (parent && parent != whole->operands[k].letters.text[0])
            return false;
        parent = whole->operands[k].letters.text[0];
    }
    return true;
}

/* Replaces a link with its own operands. They go first, as they were multiplied first, and the labels that it
 * sums over get new letters. A chain may have MF_MAX_RANK labels, so that any partial result can be a tensor.
 */
static bool inline_link(const mf_graph *graph, chain *whole, int which)
{
    const mf_labelled link = whole->operands[which];
    const char *result = link.node->with.labels->result;
    const mf_letters summed =
        mf_letters_not_in(mf_label_space_of(&graph->counts, link.node).letters.text, result);
    if (link.node->arg_count < 2 || whole->count - 1 + link.node->arg_count > MF_MAX_OPERANDS ||
        strlen(whole->used.text) + strlen(summed.text) > MF_MAX_RANK)
        return false;
    chain longer = {.used = whole->used,
                    .cost_as_written = whole->cost_as_written + cost_of(graph, link.node)};
    const mf_letters theirs = mf_join_letters(result, summed.text);
    mf_letters ours = link.letters;
    while (strlen(ours.text) < strlen(theirs.text)) {
        const char fresh[] = {mf_unused_letter(longer.used.text), '\0'};
        ours = mf_join_letters(ours.text, fresh);
        longer.used = mf_join_letters(longer.used.text, fresh);
    }
    for (int k = 0; k < link.node->arg_count; k++) {
        mf_labelled operand = mf_operand(link.node, k);
        for (char *letter = operand.letters.text; *letter; letter++)
            *letter = ours.text[mf_letter_at(theirs.text, *letter)];
        longer.operands[longer.count++] = operand;
    }
    for (int k = 0; k < whole->count; k++)
        if (k != which)
            longer.operands[longer.count++] = whole->operands[k];
    if (!has_one_parent(&graph->counts, &longer))
        return false;
    *whole = longer;
    return true;
}

static bool inline_any_link(const mf_graph *graph, const bool *links, chain *whole)
{
    for (int k = 0; k < whole->count; k++)
        if (links[whole->operands[k].node->id] && inline_link(graph, whole, k))
            return true;
    return false;
}

static mf_node *contract_copies(const mf_rebuild *rebuild, chain whole, const char *result)
{
    for (int k = 0; k < whole.count; k++)
        whole.operands[k].node = rebuild->copies[whole.operands[k].node->id];
    return mf_contract(rebuild->graph, whole.operands, whole.count, result);
}

/* Of the chains that end in this contraction, the one that saves most. It must save a clear share, since
 * typical sizes are only estimates. */
static void join_chain(mf_rebuild *rebuild, const bool *links, const mf_node *last)
{
    const double worthwhile = 0.25; /* a round figure */
    const mf_graph *old = rebuild->old;
    chain whole = {.count = last->arg_count,
                   .used = mf_label_space_of(&old->counts, last).letters,
                   .cost_as_written = cost_of(old, last)};
    for (int k = 0; k < last->arg_count; k++)
        whole.operands[k] = mf_operand(last, k);
    for (double best = 0; inline_any_link(old, links, &whole);) {
        mf_node *joined = contract_copies(rebuild, whole, last->with.labels->result);
        const double saving = joined ? whole.cost_as_written - cost_of(rebuild->graph, joined) : 0;
        if (saving > best && saving > worthwhile * whole.cost_as_written) {
            best = saving;
            mf_replace_node(rebuild, last, joined);
        }
    }
}

bool mf_join_products(mf_compilation *compilation)
{
    const mf_scans scans = mf_find_scans(compilation->graph);
    mf_rebuild rebuild = mf_start_rebuild(compilation->graph, compilation->error);
    const bool *links = find_links(&rebuild, &scans);
    MF_EACH (mf_node *, old, rebuild.old->nodes) {
        if (!mf_copy_node(&rebuild, *old))
            return false;
        if (mf_is_product(*old) && (*old)->arg_count > 1 && !scans.scan[(*old)->id])
            join_chain(&rebuild, links, *old);
    }
    compilation->graph = mf_finish_rebuild(&rebuild);
    return true;
}
