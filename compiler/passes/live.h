/* Which nodes a program needs. */
#ifndef MF_PASSES_LIVE_H
#define MF_PASSES_LIVE_H

#include "ir/graph/graph.h"

/* By id: whether an output, the loss, an update or a watched value depends on the node. */
bool *mf_find_live(const mf_graph *graph);

#endif
