#include "model/corpus/tensor_data.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/terminal.h"
#include "model/corpus/split_masks.h"
#include "model/corpus/split_names.h"
#include "moonfuse/notes.h"
#include "moonfuse/runner.h"

enum { MOST_NAMES_LISTED = 20 };

typedef struct {
    const char *input, *in_file;
} renaming;

typedef struct {
    const mf_tensor_request *request;
    mf_splits_found *found;
    mf_tensors file;
    mf_tensors inputs;           /* the file's tensors, with the split's versions under their plain names */
    MF_LIST(renaming) renamings; /* of those versions */
    bool reads_split_mask;
    bool has_versions; /* of some other input, so that the masks are not what divides the file */
    bool lacks_input;
    int64_t *rows, row_count; /* that a mask chooses; NULL for all */
    mf_pool pool;
} reading;

static bool is_declared(const mf_graph *graph, const char *name)
{
    MF_EACH (mf_node *, node, graph->declared)
        if (strcmp((*node)->with.declared->name, name) == 0)
            return true;
    return false;
}

static bool use_version(reading *read, const char *name, const mf_tensor *version, mf_error *error)
{
    read->found->is_split = true;
    read->found->has_dev |= mf_find_version(&read->file, name, "dev") != NULL;
    read->reads_split_mask |= strcmp(name, MF_SPLIT_MASK) == 0;
    MF_PUSH(&read->pool, read->renamings, (renaming){name, mf_format(&read->pool, "%s", version->name)});
    mf_tensor renamed = *version;
    renamed.name = (char *)name;
    return mf_share_tensor(&read->inputs, &renamed, error);
}

/* A plain name wins over the split's version, unless the user asked for that split. */
static bool choose_version(reading *read, const char *name, mf_error *error)
{
    const mf_tensor_request *request = read->request;
    const mf_tensor *plain = mf_find_tensor(&read->file, name),
                    *any = mf_find_version(&read->file, name, NULL);
    const mf_tensor *own = mf_find_version(&read->file, name, request->split);
    const bool is_mask = strcmp(name, MF_SPLIT_MASK) == 0;
    read->has_versions |= any && !is_mask && (!plain || is_declared(request->script->graph, MF_SPLIT_MASK));
    read->lacks_input |= !plain && !any;
    if (plain && own && is_declared(request->script->graph, own->name))
        return true;
    if (own && (!plain || request->sets_split))
        return use_version(read, name, own, error);
    if (own && (!is_mask || read->has_versions))
        mf_send_note("note: %s: \"%s\" is ignored, since the file also has \"%s\"", request->path, own->name,
                     name);
    return plain || !any || mf_fail_for_version(&read->file, name, request->split, error);
}

static bool is_read(const mf_tensor_request *request, const mf_buffer *input)
{
    for (int at = 0; at < request->program_count; at++)
        for (int place = 0; place < request->programs[at]->buffer_count; place++) {
            const mf_buffer *buffer = &request->programs[at]->buffers[place];
            if (buffer->role == MF_INPUT && strcmp(buffer->name, input->name) == 0)
                return true;
        }
    return false;
}

/* Of the inputs that the programs read, and of the lengths of ragged counts. */
static bool choose_inputs(reading *read, mf_error *error)
{
    const mf_graph *graph = read->request->script->graph;
    bool ok = true;
    for (int at = 0; ok && at < graph->declared.count; at++) {
        const mf_buffer *input = mf_declared_as(graph->declared.items[at], MF_INPUT);
        ok = !input || !is_read(read->request, input) || choose_version(read, input->name, error);
    }
    for (int at = 0; ok && at < graph->counts.count; at++)
        ok = !graph->counts.items[at].parent || choose_version(read, graph->counts.items[at].name, error);
    for (int at = 0; ok && at < read->file.count; at++)
        ok = mf_find_tensor(&read->inputs, read->file.items[at]->name) ||
             mf_share_tensor(&read->inputs, read->file.items[at], error);
    return ok;
}

/* A graph that declares a mask under the file's own name divides the file itself. */
static bool is_divided_by_masks(const reading *read)
{
    const mf_tensor *any = mf_find_version(&read->file, MF_SPLIT_MASK, NULL);
    return any && !read->has_versions && !is_declared(read->request->script->graph, any->name);
}

/* Masks that the graph does not read choose examples. An answer cannot leak, so where masks are for the loss
 * or the file is whole, every row is answered. */
static bool obey_masks(reading *read, const mf_dataset *dataset, mf_error *error)
{
    const mf_tensor_request *request = read->request;
    const bool are_for_loss =
        is_declared(request->script->graph, MF_SPLIT_MASK) && !mf_find_tensor(&read->file, MF_SPLIT_MASK);
    if (!is_divided_by_masks(read) || (request->only_answers && (are_for_loss || dataset->is_whole)))
        return true;
    const mf_tensor *own = mf_find_version(&read->file, MF_SPLIT_MASK, request->split);
    if (!own)
        return mf_fail_for_version(&read->file, MF_SPLIT_MASK, request->split, error);
    if (!read->reads_split_mask &&
        !(read->rows = mf_list_masked_examples(own, dataset, &read->row_count, error)))
        return false;
    read->found->is_split = true;
    read->found->has_dev = mf_find_version(&read->file, MF_SPLIT_MASK, "dev") != NULL;
    return request->only_answers || mf_check_split_masks(&read->file, request->split, error);
}

static bool add_contents(reading *read, mf_error *error)
{
    const char *names = "";
    for (int at = 0; at < read->file.count && at < MOST_NAMES_LISTED; at++)
        names = mf_format(&read->pool, "%s%s%s", names, at ? ", " : "", read->file.items[at]->name);
    char *masked = mf_format(&read->pool, "%s", *names ? names : "no tensors");
    mf_mask_controls(masked);
    return mf_fail(error, "%s; the file holds %s%s", error->message, masked,
                   read->file.count > MOST_NAMES_LISTED ? " and more" : "");
}

/* The runtime's messages quote an input's name, but the user must find it in the file. */
static void use_file_names(const reading *read, mf_error *error)
{
    mf_pool pool = {0};
    MF_EACH (const renaming, each, read->renamings) {
        const char *quoted = mf_format(&pool, "\"%s\"", each->input), *place = strstr(error->message, quoted);
        if (place)
            mf_fail(error, "%.*s\"%s\"%s", (int)(place - error->message), error->message, each->in_file,
                    place + strlen(quoted));
    }
    mf_free_pool(&pool);
}

/* It refuses only NaN, since a mask may hold infinities. */
static bool check_numbers(const mf_batch *batch, mf_error *error)
{
    for (int at = 0; at < batch->columns.count; at++) {
        const mf_tensor *column = batch->columns.items[at];
        int64_t element = mf_find_nan(column), row = 0;
        if (element < 0)
            continue;
        while ((element -= mf_block_size(batch->counts, &batch->sizes, &column->shape, row)) >= 0)
            row++;
        return mf_fail(error, "\"%s\" has a NaN in row %" PRId64 ", counting from 0", column->name,
                       mf_has_count(&column->shape) ? mf_example_number(batch->source, row) : row);
    }
    return true;
}

static bool check_values(const mf_batch *batch, const mf_tensor_request *request, mf_error *error)
{
    for (int at = 0; at < request->program_count; at++)
        if (!mf_check_batch(request->programs[at], batch, error))
            return false;
    return check_numbers(batch, error);
}

/* The other rows are not checked, since they may have no labels. */
static bool keep_chosen_rows(reading *read, mf_dataset *dataset, mf_error *error)
{
    mf_batch chosen = {0};
    bool ok =
        mf_gather_examples(&chosen, (mf_selection){dataset, read->rows, .count = read->row_count}, error) &&
        check_values(&chosen, read->request, error);
    mf_free_dataset(dataset);
    chosen.source = (mf_selection){0};
    dataset->file_rows = read->rows;
    read->rows = NULL;
    ok = ok && mf_split_rows(dataset, &chosen, error);
    mf_free_batch(&chosen);
    return ok;
}

static bool check_is_tensors(const char *path, mf_error *error)
{
    mf_tensors header = {0};
    const bool is_tensors = mf_read_metadata(&header, path, error);
    mf_free_tensors(&header);
    return is_tensors ||
           mf_fail(error,
                   "%s\nThe graph has no task, so its data must be a safetensors file. To read text, give "
                   "mf.model a `task`",
                   error->message);
}

static bool check_batch_size(const mf_dataset *dataset, const mf_tensor_request *request, mf_error *error)
{
    return !dataset->is_whole || !(request->sets_batch || request->script->batch) ||
           mf_fail(error, "%s, so each step takes the whole file, and %s cannot be obeyed",
                   request->script->takes_whole_file ? "the graph's batch is \"all\""
                                                     : "its rows refer to each other",
                   request->sets_batch ? "--batch" : "the `batch` of mf.model");
}

static bool pack_split(reading *read, mf_dataset *dataset, mf_error *error)
{
    const mf_tensor_request *request = read->request;
    const mf_division division = request->script->takes_whole_file ? MF_WHOLE : MF_WHOLE_IF_LINKED;
    if (!choose_inputs(read, error))
        return false;
    if (!mf_pack_dataset(dataset, &read->inputs, division, request->programs, request->program_count, error))
        return read->lacks_input && add_contents(read, error);
    return obey_masks(read, dataset, error);
}

bool mf_read_tensor_data(mf_dataset *dataset, const mf_tensor_request *request, mf_splits_found *found,
                         mf_error *error)
{
    reading read = {request, .found = found};
    *found = (mf_splits_found){0};
    const bool opened =
        check_is_tensors(request->path, error) && mf_read_tensors(&read.file, request->path, error);
    bool ok = opened && pack_split(&read, dataset, error);
    mf_free_tensors(&read.inputs);
    mf_free_tensors(&read.file); /* before the chosen rows are copied */
    ok = ok &&
         (read.rows ? keep_chosen_rows(&read, dataset, error) : check_values(&dataset->all, request, error));
    if (!ok)
        use_file_names(&read, error);
    free(read.rows);
    mf_free_pool(&read.pool);
    return (ok && check_batch_size(dataset, request, error)) ||
           (opened && mf_fail_in(error, "%s", request->path));
}

const char *mf_describe_counts(const mf_dataset *dataset, mf_pool *pool)
{
    const mf_counts *counts = dataset->all.counts;
    const char *text = "";
    for (int at = 0; at < counts->count; at++)
        if (!counts->items[at].parent)
            text = mf_format(pool, "%s%s%" PRId64 " %s", text, *text ? ", " : "", dataset->all.sizes.rows[at],
                             counts->items[at].name);
    char *masked = mf_format(pool, "%s", text);
    mf_mask_controls(masked);
    return masked;
}
