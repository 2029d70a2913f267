/* Random weights, pretrained word vectors, and weights from an earlier model. */
#include "model/training/start.h"

#include "ir/graph/model_states.h"
#include "model/corpus/hashes.h"
#include "model/folder/records.h"
#include "model/folder/weights.h"
#include "moonfuse/notes.h"

static bool copy_vectors(mf_tensors *weights, const mf_preparation *preparation, mf_error *error)
{
    const json_t *target = json_object_get(preparation->result, "vectors");
    const char *name = json_string_value(json_object_get(target, "parameter"));
    if (!name || !preparation->vectors.width)
        return mf_fail(error, "--vectors: the graph's task takes no word vectors");
    mf_tensor *table = mf_find_tensor(weights, name);
    if (!table)
        return mf_fail(error, "--vectors: the graph has no parameter \"%s\" to put them in", name);
    return mf_copy_vectors(&preparation->vectors, json_object_get(target, "words"), table, error);
}

static bool is_one_of(json_t *sizes, int64_t size)
{
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach (sizes, key, value)
        if (json_integer_value(value) == size)
            return true;
    return false;
}

/* An axis may have grown to one of `sizes`: the task adds new words and labels after a model's own. */
static bool fits(const mf_tensor *saved, const mf_tensor *weight, json_t *sizes)
{
    bool ok = saved->dtype == weight->dtype && saved->shape.rank == weight->shape.rank;
    for (int at = 0; ok && at < saved->shape.rank; at++) {
        const int64_t was = saved->shape.axes[at], is = weight->shape.axes[at];
        ok = was == is || (was < is && is_one_of(sizes, is));
    }
    return ok;
}

static void copy_corner(const mf_tensor *saved, mf_tensor *weight)
{
    for (int64_t element = 0; element < saved->count; element++) {
        int64_t place = 0, rest = element, stride = 1;
        for (int axis = saved->shape.rank - 1; axis >= 0; axis--) {
            place += rest % saved->shape.axes[axis] * stride;
            rest /= saved->shape.axes[axis];
            stride *= weight->shape.axes[axis];
        }
        ((float *)weight->data)[place] = ((const float *)saved->data)[element];
    }
}

static bool copy_parameters(mf_tensors *weights, const mf_tensors *saved, const mf_graph *graph,
                            json_t *sizes, bool may_lack, mf_error *error)
{
    int copied = 0;
    for (int at = 0; at < graph->declared.count; at++) {
        const mf_buffer *parameter = mf_model_weight_of(graph->declared.items[at]);
        mf_tensor *weight = parameter ? mf_find_tensor(weights, parameter->name) : NULL;
        const mf_tensor *from = weight ? mf_find_tensor(saved, weight->name) : NULL;
        if (weight && !from && !may_lack)
            return mf_fail(error, "it has no \"%s\", so it is not this graph's encoder", weight->name);
        if (weight && !from)
            mf_send_note("--init has no \"%s\", which starts afresh", weight->name);
        if (!from)
            continue;
        if (!mf_check_readable(from, error))
            return mf_fail_in(error, "\"%s\"", from->name);
        if (!fits(from, weight, sizes))
            return mf_fail(error,
                           "\"%s\" is %s, and the graph needs %s; repeat the -D options that set its sizes",
                           from->name, mf_type_text(&graph->counts, from->dtype, &from->shape).text,
                           mf_type_text(&graph->counts, weight->dtype, &weight->shape).text);
        copy_corner(from, weight);
        copied++;
    }
    return copied > 0 || mf_fail(error, "it has none of the graph's parameters");
}

/* A weight goes unused when, for example, the graph now ties two that were trained apart. */
static void report_unused(const mf_tensors *saved, const mf_tensors *weights)
{
    for (int at = 0; at < saved->count; at++)
        if (!mf_find_tensor(weights, saved->items[at]->name))
            mf_send_note("--init has \"%s\", which the graph does not use", saved->items[at]->name);
}

static bool take_weights(mf_tensors *weights, const mf_graph *graph, const mf_corpus *corpus, bool may_lack,
                         uint64_t *hash, mf_error *error)
{
    const char *start = corpus->start;
    json_t *sizes = mf_is_folder(start) ? json_object_get(corpus->preparation.result, "options") : NULL;
    mf_tensors saved = {0};
    const mf_program *outline = mf_outline_of(graph);
    const bool is_read = mf_is_folder(start) ? mf_read_best_weights(&saved, start, outline, error)
                                             : mf_read_tensors(&saved, start, error);
    const bool ok = is_read && ((copy_parameters(weights, &saved, graph, sizes, may_lack, error) &&
                                 mf_check_weights_are_numbers(&saved, outline, error)) ||
                                mf_fail_in(error, "%s", start));
    if (ok && may_lack)
        report_unused(&saved, weights);
    *hash = mf_hash_tensors(0, &saved);
    mf_free_tensors(&saved);
    return ok;
}

bool mf_take_weights(mf_tensors *weights, const mf_graph *graph, const mf_corpus *corpus, bool may_lack,
                     mf_error *error)
{
    return take_weights(weights, graph, corpus, may_lack, &(uint64_t){0}, error);
}

static uint64_t hash_vectors(const mf_vectors *vectors)
{
    uint64_t hash = 0;
    for (int64_t row = 0; row < vectors->count; row++)
        hash = mf_hash(
            hash, mf_hash_tensor(&(mf_tensor){.count = vectors->width, .data = vectors->items[row].values}));
    return hash;
}

static double first_element(const mf_tensor *tensor)
{
    return tensor->count > 0 ? mf_element(tensor, 0) : 0;
}

/* The hash leaves out the weights that stay as they were drawn, whose last bits depend on the machine's libm.
 */
static bool fill_from_pretrained(mf_tensors *weights, const mf_corpus *corpus, uint64_t *hash,
                                 mf_error *error)
{
    const mf_graph *graph = corpus->script.graph;
    double *drawn = MF_NEW(graph->pool, double, weights->count);
    for (int at = 0; at < weights->count; at++)
        drawn[at] = first_element(weights->items[at]);
    if (!mf_fill_from_pretrained(&corpus->pretrained, graph, weights, error))
        return false;
    for (int at = 0; at < weights->count; at++)
        if (first_element(weights->items[at]) != drawn[at])
            *hash += mf_hash_tensor(weights->items[at]);
    return true;
}

static json_t *describe_source(const char *given, uint64_t hash)
{
    return given ? mf_describe_hash(hash) : json_null();
}

json_t *mf_start_weights(mf_tensors *weights, const mf_corpus *corpus, mf_error *error)
{
    const mf_corpus_request *request = corpus->request;
    const mf_graph *graph = corpus->script.graph;
    const mf_program *outline = mf_outline_of(graph);
    uint64_t pretrained = 0, init = 0;
    const bool ok = mf_init_weights(weights, outline, (uint64_t)corpus->seed, error) &&
                    (!corpus->pretrained.name || fill_from_pretrained(weights, corpus, &pretrained, error)) &&
                    (!request->vectors || copy_vectors(weights, &corpus->preparation, error)) &&
                    (!request->init || take_weights(weights, graph, corpus, true, &init, error)) &&
                    (mf_check_weights_are_numbers(weights, outline, error) ||
                     mf_fail_in(error, "the starting weights")) &&
                    mf_record_options(weights, &corpus->script, error);
    return ok ? json_pack("{s:o, s:o, s:o}", "pretrained",
                          describe_source(corpus->pretrained.name, pretrained), "vectors",
                          describe_source(request->vectors, hash_vectors(&corpus->preparation.vectors)),
                          "init", describe_source(request->init, init))
              : NULL;
}
