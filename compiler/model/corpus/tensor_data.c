#include "model/corpus/tensor_data.h"

#include <inttypes.h>
#include <string.h>

#include "base/terminal.h"
#include "moonfuse/notes.h"

/* It refuses only NaN, since a mask may hold infinities. */
static bool check_numbers(const mf_dataset *dataset, const char *path, mf_error *error)
{
    const mf_batch *all = &dataset->all;
    for (int at = 0; at < all->columns.count; at++) {
        const mf_tensor *column = all->columns.items[at];
        int64_t element = mf_find_nan(column), row = 0;
        if (element < 0)
            continue;
        while ((element -= mf_block_size(all->counts, &all->sizes, &column->shape, row)) >= 0)
            row++;
        return mf_fail(error, "%s: \"%s\" has a NaN in row %" PRId64 ", counting from 0", path, column->name,
                       row);
    }
    return true;
}

/* The names that PyTorch Geometric, DGL and OGB give to their splits are among these. */
static const struct {
    const char *split, *prefix;
} prefixes[] = {{"train", "train_"}, {"dev", "dev_"}, {"dev", "val_"}, {"dev", "valid_"}, {"test", "test_"}};

/* A split's version of an input, or NULL. With no split, that of any. */
static mf_tensor *find_version(const mf_tensors *file, const char *input, const char *split)
{
    for (int at = 0; at < MF_LENGTH(prefixes); at++) {
        mf_short_text name;
        snprintf(name.text, sizeof name.text, "%s%s", prefixes[at].prefix, input);
        mf_tensor *found = mf_find_tensor(file, name.text);
        if (found && (!split || strcmp(split, prefixes[at].split) == 0))
            return found;
    }
    return NULL;
}

static bool is_declared(const mf_graph *graph, const char *name)
{
    MF_EACH (mf_node *, node, graph->declared)
        if (strcmp((*node)->with.declared->name, name) == 0)
            return true;
    return false;
}

/* Gives the split's version of a tensor its plain name, unless the file has one of that name already. */
static bool choose_version(mf_tensors *file, const char *name, const mf_tensor_request *request,
                           mf_splits_found *found, mf_error *error)
{
    const mf_tensor *own = find_version(file, name, request->split), *any = find_version(file, name, NULL);
    if (mf_find_tensor(file, name)) {
        if (own && !is_declared(request->script->graph, own->name))
            mf_send_note("note: %s: \"%s\" is ignored, since the file also has \"%s\"", request->path,
                         own->name, name);
        return true;
    }
    if (!own)
        return !any || mf_fail(error, "it has \"%s\", but neither \"%s_%s\" nor \"%s\"%s", any->name,
                               request->split, name, name,
                               strcmp(request->split, "test") == 0 ? "; --split chooses another split" : "");
    found->is_split = true;
    found->has_dev |= find_version(file, name, "dev") != NULL;
    mf_tensor renamed = *own;
    renamed.name = (char *)name;
    return mf_share_tensor(file, &renamed, error);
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
static bool choose_split(mf_tensors *file, const mf_tensor_request *request, mf_splits_found *found,
                         mf_error *error)
{
    const mf_graph *graph = request->script->graph;
    bool ok = true;
    for (int at = 0; ok && at < graph->declared.count; at++) {
        const mf_buffer *input = mf_declared_as(graph->declared.items[at], MF_INPUT);
        ok = !input || !is_read(request, input) || choose_version(file, input->name, request, found, error);
    }
    for (int at = 0; ok && at < graph->counts.count; at++)
        ok = !graph->counts.items[at].parent ||
             choose_version(file, graph->counts.items[at].name, request, found, error);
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

bool mf_read_tensor_data(mf_dataset *dataset, const mf_tensor_request *request, mf_splits_found *found,
                         mf_error *error)
{
    const mf_division division = request->script->takes_whole_file ? MF_WHOLE : MF_WHOLE_IF_LINKED;
    mf_tensors file = {0};
    *found = (mf_splits_found){0};
    const bool read = check_is_tensors(request->path, error) && mf_read_tensors(&file, request->path, error);
    const bool ok =
        read && choose_split(&file, request, found, error) &&
        mf_pack_dataset(dataset, &file, division, request->programs, request->program_count, error) &&
        check_batch_size(dataset, request, error);
    mf_free_tensors(&file);
    return ok ? check_numbers(dataset, request->path, error) : read && mf_fail_in(error, "%s", request->path);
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
