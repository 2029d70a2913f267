#include "ir/graph/dependencies.h"

#include <stdlib.h>

#include "ir/ops/ops.h"

typedef struct {
    mf_pool *pool;
    mf_set seen;
    mf_dependencies found;
} search;

static bool same_address(const void *a, const void *b)
{
    return a == b;
}

static void visit(search *s, mf_node *node)
{
    const uint64_t hash = mf_hash(0, (uint64_t)node->id);
    if (mf_set_find(&s->seen, hash, node, same_address))
        return;
    mf_set_add(s->pool, &s->seen, hash, node);
    MF_PUSH(s->pool, s->found, node);
}

static int earlier_first(const void *left, const void *right)
{
    return (*(const mf_node *const *)left)->id - (*(const mf_node *const *)right)->id;
}

mf_node *mf_follow_back_edge(const mf_graph *graph, const mf_node *previous)
{
    for (int at = graph->back_edges.count - 1; at >= 0; at--)
        if (graph->back_edges.items[at].previous == previous)
            return graph->back_edges.items[at].next;
    return NULL;
}

mf_dependencies mf_find_dependencies(mf_pool *pool, const mf_graph *graph, mf_node *value)
{
    search s = {.pool = pool};
    visit(&s, value);
    for (int at = 0; at < s.found.count; at++) {
        const mf_node *node = s.found.items[at];
        for (int k = 0; k < node->arg_count; k++)
            visit(&s, node->args[k]);
        mf_node *next = mf_is_recurrent(node) ? mf_follow_back_edge(graph, node) : NULL;
        if (next)
            visit(&s, next);
    }
    if (s.found.count > 1)
        qsort((void *)s.found.items, (size_t)s.found.count, sizeof(mf_node *), earlier_first);
    return s.found;
}

int mf_position_among(const mf_dependencies *all, const mf_node *node)
{
    mf_node *const *place = (mf_node *const *)bsearch((const void *)&node, (const void *)all->items,
                                                      (size_t)all->count, sizeof(mf_node *), earlier_first);
    return (int)(place - all->items);
}
