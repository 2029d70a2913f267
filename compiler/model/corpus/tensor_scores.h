/* The scores of a graph with no task: its loss, and its own metrics. */
#ifndef MF_MODEL_CORPUS_TENSOR_SCORES_H
#define MF_MODEL_CORPUS_TENSOR_SCORES_H

#include <jansson.h>

#include "ir/graph/graph.h"
#include "moonfuse/runner.h"

/* The metric that chooses the best epoch, or NULL if the loss does. */
const mf_metric *mf_followed_metric(const mf_graph *graph);

/* The runner has the graph's program for mf_loss_purpose. The caller releases the scores. */
json_t *mf_score_tensors(const mf_graph *graph, mf_runner *runner, mf_selection examples, int64_t batch_size,
                         mf_error *error);

/* One of the scores, or NaN if it has no value. */
double mf_figure_of(const json_t *scores, const char *key);

void mf_print_tensor_scores(const mf_graph *graph, const mf_dataset *dataset, const json_t *scores,
                            FILE *out);

#endif
