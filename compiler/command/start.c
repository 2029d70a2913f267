/* Random weights, pretrained word vectors, and weights from an earlier model. */
#include "command/start.h"

#include "command/folder.h"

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
        const mf_buffer *parameter = mf_declared_as(graph->declared.items[at], MF_PARAMETER);
        mf_tensor *weight = parameter ? mf_find_tensor(weights, parameter->name) : NULL;
        const mf_tensor *from = weight ? mf_find_tensor(saved, weight->name) : NULL;
        if (weight && !from && !may_lack)
            return mf_fail(error, "it has no \"%s\", so it is not this graph's encoder", weight->name);
        if (weight && !from)
            fprintf(stderr, "--init has no \"%s\", which starts afresh\n", weight->name);
        if (!from)
            continue;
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

bool mf_take_weights(mf_tensors *weights, const mf_graph *graph, const mf_corpus *corpus, bool may_lack,
                     mf_error *error)
{
    const char *init = corpus->start;
    const bool is_folder = mf_is_folder(init);
    const mf_path in_folder = mf_join_path(init, MF_WEIGHTS_FILE);
    const char *path = is_folder ? in_folder.text : init;
    json_t *sizes = is_folder ? json_object_get(corpus->preparation.result, "options") : NULL;
    mf_tensors saved = {0};
    const bool ok =
        mf_read_tensors(&saved, path, error) &&
        (copy_parameters(weights, &saved, graph, sizes, may_lack, error) || mf_fail_in(error, "%s", path));
    mf_free_tensors(&saved);
    return ok;
}

bool mf_start_weights(mf_tensors *weights, const mf_program *program, const mf_corpus *corpus,
                      const mf_arguments *arguments, mf_error *error)
{
    return mf_init_weights(weights, program, (uint64_t)arguments->seed, error) &&
           (!corpus->pretrained.name ||
            mf_fill_from_pretrained(&corpus->pretrained, corpus->script.graph, weights, error)) &&
           (!arguments->vectors || copy_vectors(weights, &corpus->preparation, error)) &&
           (!arguments->init || mf_take_weights(weights, corpus->script.graph, corpus, true, error)) &&
           mf_record_options(weights, &corpus->script, error);
}
