#include "ir/graph/scans.h"

#include <stdlib.h>
#include <string.h>

#include "ir/ops/ops.h"

mf_node **mf_follow_back_edges(const mf_graph *graph)
{
    mf_node **next = MF_NEW(graph->node_pool, mf_node *, graph->nodes.count);
    MF_EACH (mf_back_edge, back_edge, graph->back_edges)
        next[back_edge->previous->id] = back_edge->next;
    return next;
}

/* A node's arguments and then its back edge, and NULL after those. */
static mf_node *source_of(const mf_node *node, int which, mf_node *const *next)
{
    return which < node->arg_count ? node->args[which] : which == node->arg_count ? next[node->id] : NULL;
}

void mf_mark_sources(const mf_graph *graph, bool *marks, mf_node_test *passes)
{
    mf_node **next = mf_follow_back_edges(graph);
    MF_LIST(const mf_node *) pending = {0};
    MF_EACH (mf_node *, node, graph->nodes)
        if (marks[(*node)->id])
            MF_PUSH(graph->node_pool, pending, *node);
    while (pending.count > 0) {
        const mf_node *node = pending.items[--pending.count];
        const mf_node *source = NULL;
        for (int k = 0; (!passes || passes(node)) && (source = source_of(node, k, next)); k++)
            if (!marks[source->id]) {
                marks[source->id] = true;
                MF_PUSH(graph->node_pool, pending, source);
            }
    }
}

void mf_mark_dependents(const mf_graph *graph, bool *marks, mf_node_test *passes)
{
    for (bool again = true; again;) {
        MF_EACH (mf_node *, each, graph->nodes)
            for (int k = 0; (!passes || passes(*each)) && k < (*each)->arg_count; k++)
                marks[(*each)->id] |= marks[(*each)->args[k]->id];
        again = false;
        MF_EACH (mf_back_edge, back_edge, graph->back_edges) {
            again |= marks[back_edge->next->id] && !marks[back_edge->previous->id];
            marks[back_edge->previous->id] |= marks[back_edge->next->id];
        }
    }
}

/* Tarjan's search for strongly connected components, with a stack of its own, since a graph may be deep. */

typedef struct {
    mf_node *node;
    int edge;   /* the next to follow */
    int place;  /* in `open` */
    int lowest; /* the earliest place in `open` that it leads to */
} frame;

enum { UNSEEN = 0, CLOSED = INT32_MAX };

typedef struct {
    mf_pool *pool;
    mf_scans scans;
    int ordered;
    MF_LIST(mf_node *) open; /* seen, and not yet in the order */
    MF_LIST(frame) path;
    int *places; /* by id: UNSEEN, CLOSED, or its place in `open`, from 1 */
} search;

static int previous_first(const void *left, const void *right)
{
    const mf_node *a = *(mf_node *const *)left;
    const mf_node *b = *(mf_node *const *)right;
    const int kinds = mf_is_recurrent(b) - mf_is_recurrent(a);
    return kinds ? kinds : a->id - b->id;
}

/* A `previous` that is on no cycle is a scan by itself. */
static void close_component(search *s, int place)
{
    mf_node **members = s->scans.order + s->ordered;
    const int count = s->open.count - (place - 1);
    memcpy((void *)members, (const void *)&s->open.items[place - 1], (size_t)count * sizeof(mf_node *));
    qsort((void *)members, (size_t)count, sizeof(mf_node *), previous_first);
    for (int at = 0; at < count; at++) {
        s->places[members[at]->id] = CLOSED;
        s->scans.scan[members[at]->id] = mf_is_recurrent(members[0]) ? members[0] : NULL;
    }
    s->open.count -= count;
    s->ordered += count;
}

static void enter(search *s, mf_node *node)
{
    MF_PUSH(s->pool, s->open, node);
    s->places[node->id] = s->open.count;
    MF_PUSH(s->pool, s->path, (frame){node, 0, s->open.count, s->open.count});
}

static void search_from(search *s, mf_node *root)
{
    for (enter(s, root); s->path.count > 0;) {
        frame *top = &s->path.items[s->path.count - 1];
        mf_node *source = source_of(top->node, top->edge++, s->scans.next);
        if (source && s->places[source->id] == UNSEEN) {
            enter(s, source);
        } else if (source) {
            top->lowest = s->places[source->id] < top->lowest ? s->places[source->id] : top->lowest;
        } else {
            s->path.count--;
            if (top->lowest == top->place)
                close_component(s, top->place);
            else if (top->lowest < top[-1].lowest)
                top[-1].lowest = top->lowest;
        }
    }
}

mf_scans mf_find_scans(const mf_graph *graph)
{
    mf_pool *pool = graph->node_pool;
    const int count = graph->nodes.count;
    search s = {pool,
                {MF_NEW(pool, mf_node *, count), MF_NEW(pool, mf_node *, count), mf_follow_back_edges(graph)},
                .places = MF_NEW(pool, int, count)};
    /* The first sweep starts from no `previous`. One may be made long before its scan, and a search from it
     * would reorder all the nodes that lie between. */
    for (int sweep = 0; sweep < 2; sweep++)
        MF_EACH (mf_node *, node, graph->nodes)
            if (s.places[(*node)->id] == UNSEEN && (sweep > 0 || !mf_is_recurrent(*node)))
                search_from(&s, *node);
    return s.scans;
}

static bool contraction_keeps_steps(const mf_counts *counts, const mf_scans *scans, const mf_node *node,
                                    int step_axes)
{
    const mf_labels *labels = node->with.labels;
    for (int k = 0; k < node->arg_count; k++) {
        const int same = scans->scan[node->args[k]->id] == scans->scan[node->id]
                             ? step_axes
                             : mf_has_ragged(counts, &node->args[k]->shape);
        if (strncmp(labels->operands[k], labels->result, (size_t)same) != 0)
            return false;
    }
    return true;
}

static bool keeps_steps(const mf_counts *counts, const mf_scans *scans, const mf_node *node)
{
    const mf_node *first = scans->scan[node->id];
    const int step_axes = mf_step_axes(first);
    if (mf_common_axes(&node->shape, &first->shape) < step_axes)
        return false;
    if (mf_is_product(node))
        return contraction_keeps_steps(counts, scans, node, step_axes);
    for (int k = 0; node->op->fusion != MF_MARKER && k < node->arg_count; k++)
        if (scans->scan[node->args[k]->id] == first &&
            (!node->op->shared_axes || node->op->shared_axes(node, k) < step_axes))
            return false;
    return true;
}

bool mf_check_scans(const mf_graph *graph, mf_error *error)
{
    const mf_scans scans = graph->back_edges.count > 0 ? mf_find_scans(graph) : (mf_scans){0};
    for (int id = 0; scans.scan && id < graph->nodes.count; id++) {
        const mf_node *node = graph->nodes.items[id];
        const mf_node *first = scans.scan[id];
        if (!first)
            continue;
        if (mf_is_recurrent(node) &&
            (node->with.axis != first->with.axis || node->with.value != first->with.value))
            return mf_fail_at(
                error, &node->origin,
                "this scan or cumsum takes a state of the scan of line %d, and goes another way",
                first->origin.line);
        if (node->op->fusion == MF_ATTENTION)
            return mf_fail_at(error, &node->origin,
                              "scan: attention cannot feed a state; write it with einsum and softmax");
        if (!keeps_steps(&graph->counts, &scans, node))
            return mf_fail_at(error, &node->origin,
                              "scan: this %s mixes the steps, or the sequences, of a state of %s; a step may "
                              "use only its own part of axes 0 to %d",
                              node->op->name, mf_type_text(&graph->counts, first->dtype, &first->shape).text,
                              first->with.axis);
    }
    return true;
}
