/* How a pass makes a new graph from an old one. The old graph's nodes are freed once the pass has ended. */
#ifndef MF_PASSES_GRAPH_REBUILD_H
#define MF_PASSES_GRAPH_REBUILD_H

#include "passes/passes.h"

typedef struct {
    const mf_graph *old;
    mf_graph *graph;
    mf_node **copies; /* what stands for each old node, by id */
    bool *live;       /* whether a result depends on it */
} mf_rebuild;

mf_rebuild mf_start_rebuild(const mf_graph *old, mf_error *error);

/* Makes the node again from its arguments' copies, and records the result as its copy. NULL on failure. */
mf_node *mf_copy_node(mf_rebuild *rebuild, const mf_node *old);

/* Lets another node stand for an old one, and take its name. */
void mf_replace_node(mf_rebuild *rebuild, const mf_node *old, mf_node *replacement);

/* Ties the back edges whose ends have been copied. Finishing does so too. */
void mf_copy_back_edges(mf_rebuild *rebuild);

/* Points the new graph's results at the copies. */
mf_graph *mf_finish_rebuild(mf_rebuild *rebuild);

/* Frees the nodes of the graphs that were made on the way from `kept` to `latest`, but not of those two. */
void mf_free_graphs_between(mf_graph *latest, const mf_graph *kept);

/* A rule gives a node's replacement, or NULL if it does not apply. */
typedef struct {
    const char *name; /* for `explain`; NULL if it is too small to mention */
    mf_node *(*apply)(mf_graph *graph, mf_node *node);
} mf_rule;

/* Applies rules until none fires, and drops what no result needs. */
bool mf_apply_rules(mf_compilation *compilation, const mf_rule *rules, int rule_count);

#endif
