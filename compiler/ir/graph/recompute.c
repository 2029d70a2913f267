#include "ir/graph/recompute.h"

#include "ir/graph/scans.h"
#include "ir/ops/ops.h"

mf_recomputation mf_start_recomputation(mf_graph *graph)
{
    const mf_recomputation all = {graph, MF_NEW(graph->pool, mf_node *, graph->nodes.count),
                                  mf_follow_back_edges(graph), MF_NEW(graph->pool, int, graph->next_block)};
    for (int id = graph->nodes.count - 1; id >= 0; id--)
        if (graph->nodes.items[id]->op == &mf_pinned_op)
            all.starts[graph->nodes.items[id]->with.offset] = id + 1;
    return all;
}

/* The part of the graph that one block spans. */
typedef struct {
    int first, end;
    int64_t number, new_number;
    bool *is_remade; /* from `first` on */
} block;

static bool is_remade(const block *own, const mf_node *node)
{
    return node->id >= own->first && node->id < own->end && own->is_remade[node->id - own->first];
}

static bool starts_block(const block *own, const mf_node *node)
{
    return node->op == &mf_pinned_op && node->with.offset == own->number;
}

static bool belongs(const mf_recomputation *all, const block *own, const mf_node *node)
{
    bool follows = starts_block(own, node);
    for (int k = 0; k < node->arg_count; k++)
        follows |= is_remade(own, node->args[k]);
    return follows || (all->next[node->id] && all->next[node->id]->id < own->end);
}

static mf_node *remake(const mf_recomputation *all, const block *own, mf_node *node)
{
    mf_graph *graph = all->graph;
    graph->origin = node->origin;
    graph->origin.backward = true;
    if (starts_block(own, node))
        return mf_pin(graph, mf_stand_in(all, node), own->new_number);
    if (mf_is_recurrent(node))
        return mf_previous(graph, node->shape, node->with.axis, mf_runs_backward(node));
    mf_node draft = *node;
    draft.name = NULL;
    draft.args = MF_NEW(graph->pool, mf_node *, node->arg_count);
    for (int k = 0; k < node->arg_count; k++)
        draft.args[k] = mf_stand_in(all, node->args[k]);
    return mf_make(graph, draft);
}

bool mf_recompute_block(mf_recomputation *all, const mf_node *node)
{
    mf_graph *graph = all->graph;
    if (node->op != &mf_checkpoint_op || all->starts[node->with.offset] == 0)
        return true;
    block own = {all->starts[node->with.offset] - 1, node->id, node->with.offset,
                 .new_number = graph->next_block++};
    own.is_remade = MF_NEW(graph->pool, bool, own.end > own.first ? own.end - own.first : 0);
    all->starts[own.number] = 0;
    for (int id = own.first; id < own.end; id++) {
        own.is_remade[id - own.first] = belongs(all, &own, graph->nodes.items[id]);
        if (own.is_remade[id - own.first] &&
            !(all->stand_ins[id] = remake(all, &own, graph->nodes.items[id])))
            return false;
    }
    for (int id = own.first; id < own.end; id++)
        if (all->next[id] && own.is_remade[id - own.first] &&
            !mf_tie(graph, all->stand_ins[id], mf_stand_in(all, all->next[id])))
            return false;
    return true;
}
