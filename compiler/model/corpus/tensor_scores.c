#include "model/corpus/tensor_scores.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>

#include "model/corpus/tensor_data.h"
#include "model/graph/faults.h"

typedef struct {
    const char *output; /* that has each batch's part */
    double total, weight;
} tally;

typedef struct {
    const mf_graph *graph;
    mf_pool pool;
    double loss; /* the mean over the examples */
    tally *metrics;
} scoring;

const mf_metric *mf_followed_metric(const mf_graph *graph)
{
    MF_EACH (const mf_metric, metric, graph->metrics)
        if (metric->direction)
            return metric;
    return NULL;
}

/* Code that was edited by hand may have lost an output. */
static bool add_metrics(scoring *sums, const mf_tensors *outputs, mf_error *error)
{
    for (tally *metric = sums->metrics; metric < sums->metrics + sums->graph->metrics.count; metric++) {
        const mf_tensor *part = mf_find_tensor(outputs, metric->output);
        if (!part || part->count != 2)
            return mf_fail(error, "the program lacks the output \"%s\", of two floats", metric->output);
        metric->total += mf_element(part, 0);
        metric->weight += mf_element(part, 1);
    }
    return true;
}

static void explain_fault(const mf_graph *graph, const mf_runner *runner, const mf_batch *batch,
                          mf_error *error)
{
    const mf_dataset *dataset = batch->source.dataset;
    if (!dataset->is_whole)
        mf_fail_in(error, "in the batch that starts with example %" PRId64,
                   mf_file_row(dataset, mf_example_number(batch->source, 0)));
    mf_locate_fault(&(mf_faulty_step){graph, MF_SCORE, runner->all_weights, batch, &runner->step}, error);
}

static bool add_batches(scoring *sums, mf_runner *runner, mf_selection examples, int64_t batch_size,
                        mf_error *error)
{
    mf_batch room = {0};
    bool ok = examples.count > 0 || mf_fail(error, "there are no examples to score");
    for (int64_t first = 0; ok && first < examples.count; first += batch_size) {
        const mf_selection some = mf_select_examples(examples, first, batch_size);
        const mf_batch *batch = mf_batch_of(some, &room, error);
        ok = batch && mf_run_step(runner, batch, error) && add_metrics(sums, &runner->outputs.columns, error);
        sums->loss += ok ? mf_last_loss(runner) * (double)some.count / (double)examples.count : 0;
        if (!ok && batch && runner->step.faults)
            explain_fault(sums->graph, runner, batch, error);
    }
    mf_free_batch(&room);
    return ok && (!isnan(sums->loss) || mf_fail(error, "the loss on the examples that are scored is NaN"));
}

static double mean_of(tally metric)
{
    return metric.weight > 0 ? metric.total / metric.weight : NAN;
}

/* It falls as the loss rises, and unlike an exponential still tells large losses apart. */
static json_t *score_by_loss(double loss)
{
    const double score = !isfinite(loss) ? 0 : loss >= 0 ? 100 / (1 + loss) : 100 * (1 - loss);
    return json_pack("{s:f, s:s}", "score", score, "metric", "100 / (1 + loss)");
}

/* A higher score is always better, and JSON has no infinity. */
static json_t *score_by_metric(const scoring *sums, const mf_metric *metric)
{
    const double mean = mean_of(sums->metrics[metric - sums->graph->metrics.items]);
    json_t *score =
        isnan(mean) ? json_null() : json_real(fmin(fmax(metric->direction * mean, -FLT_MAX), FLT_MAX));
    return json_pack("{s:o, s:s+}", "score", score, "metric", metric->direction < 0 ? "-" : "", metric->name);
}

static void set_figure(json_t *scores, const char *key, double value)
{
    json_object_set_new(scores, key, isfinite(value) ? json_real(value) : json_null());
}

static json_t *list_counts(const mf_batch *batch)
{
    json_t *counts = json_object();
    for (int at = 0; at < batch->counts->count; at++)
        if (!batch->counts->items[at].parent)
            json_object_set_new(counts, batch->counts->items[at].name, json_integer(batch->sizes.rows[at]));
    return counts;
}

static json_t *list_scores(scoring *sums, mf_selection examples)
{
    const mf_graph *graph = sums->graph;
    const mf_metric *followed = mf_followed_metric(graph);
    json_t *scores = followed ? score_by_metric(sums, followed) : score_by_loss(sums->loss);
    set_figure(scores, "loss", sums->loss);
    for (int at = 0; at < graph->metrics.count; at++)
        set_figure(scores, graph->metrics.items[at].name, mean_of(sums->metrics[at]));
    if (examples.dataset->is_whole)
        json_object_set_new(scores, "counts", list_counts(&examples.dataset->all));
    else
        json_object_set_new(scores, "examples", json_integer(examples.count));
    return scores;
}

json_t *mf_score_tensors(const mf_graph *graph, mf_runner *runner, mf_selection examples, int64_t batch_size,
                         mf_error *error)
{
    scoring sums = {.graph = graph};
    sums.metrics = MF_NEW(&sums.pool, tally, graph->metrics.count);
    for (int at = 0; at < graph->metrics.count; at++)
        sums.metrics[at].output = mf_format(&sums.pool, MF_METRIC_PREFIX "%s", graph->metrics.items[at].name);
    json_t *scores =
        add_batches(&sums, runner, examples, batch_size, error) ? list_scores(&sums, examples) : NULL;
    mf_free_pool(&sums.pool);
    return scores;
}

double mf_figure_of(const json_t *scores, const char *key)
{
    const json_t *figure = json_object_get(scores, key);
    return json_is_real(figure) ? json_real_value(figure) : NAN;
}

static void print_extent(const mf_dataset *dataset, const char *split, FILE *out)
{
    mf_pool pool = {0};
    if (dataset->is_whole)
        fputs(mf_describe_counts(dataset, &pool), out);
    else
        fprintf(out, "%" PRId64 " examples", dataset->example_count);
    if (split)
        fprintf(out, "; the %s split", split);
    fputc('\n', out);
    mf_free_pool(&pool);
}

void mf_print_tensor_scores(const mf_graph *graph, const mf_dataset *dataset, const json_t *scores, FILE *out)
{
    print_extent(dataset, json_string_value(json_object_get(scores, "split")), out);
    const double loss = mf_figure_of(scores, "loss");
    fprintf(out, "loss %.6g\n", isnan(loss) ? INFINITY : loss);
    MF_EACH (const mf_metric, metric, graph->metrics) {
        const double value = mf_figure_of(scores, metric->name);
        if (isnan(value))
            fprintf(out, "%s has no finite value\n", metric->name);
        else
            fprintf(out, "%s %.6g\n", metric->name, value);
    }
    const double score = mf_figure_of(scores, "score");
    const char *name = json_string_value(json_object_get(scores, "metric"));
    if (isnan(score))
        fprintf(out, "score has no value (%s)\n", name);
    else
        fprintf(out, mf_followed_metric(graph) ? "score %.6g (%s)\n" : "score %.2f (%s)\n", score, name);
}
