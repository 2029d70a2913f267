#include "data/pretrained/shards.h"

#include <fnmatch.h>
#include <jansson.h>
#include <libgen.h>
#include <limits.h>
#include <string.h>

#define WEIGHTS "model.safetensors"
#define INDEX WEIGHTS ".index.json"

/* The name becomes part of a path, in the user's folder or in the cache. */
static bool is_shard_name(const char *name)
{
    return name && strlen(name) <= NAME_MAX && fnmatch("*.safetensors", name, FNM_PATHNAME | FNM_PERIOD) == 0;
}

static bool gather_shards(json_t *shards, json_t *map, mf_error *error)
{
    const char *tensor = NULL;
    json_t *shard = NULL;
    json_object_foreach (map, tensor, shard) {
        if (!is_shard_name(json_string_value(shard)))
            return mf_fail(error, "the shard of \"%s\" is not a .safetensors file beside the index", tensor);
        json_object_set_new(shards, json_string_value(shard), json_true());
    }
    return json_object_size(shards) > 0 ||
           mf_fail(error, "it has no weight_map, so it is not an index of shards");
}

json_t *mf_list_shards(const char *index_path, mf_error *error)
{
    json_error_t problem;
    json_t *index = json_load_file(index_path, JSON_REJECT_DUPLICATES, &problem), *shards = json_object();
    const bool ok = index ? gather_shards(shards, json_object_get(index, "weight_map"), error)
                          : mf_fail(error, "%s", problem.text);
    json_decref(index);
    if (ok)
        return shards;
    json_decref(shards);
    mf_fail_in(error, "%s", index_path);
    return NULL;
}

static bool read_shard(mf_model_source *source, const char *name, mf_tensors *tensors, mf_error *error)
{
    mf_model_file shard;
    if (!mf_find_model_file(source, name, &shard, error))
        return false;
    if (shard.path.text[0])
        return mf_read_tensors(tensors, shard.path.text, error);
    if (shard.is_unknown)
        mf_fail_as_unknown(source, name, error);
    else
        mf_fail(error, "its index lists the shard %s, which is missing", name);
    return mf_fail_in(error, "%s", source->name);
}

static bool read_shards(mf_model_source *source, const char *index_path, mf_tensors *tensors, mf_error *error)
{
    json_t *shards = mf_list_shards(index_path, error), *unused = NULL;
    const char *name = NULL;
    bool ok = shards != NULL;
    json_object_foreach (shards, name, unused)
        ok = ok && read_shard(source, name, tensors, error);
    json_decref(shards);
    return ok;
}

bool mf_read_source_weights(mf_model_source *source, mf_tensors *tensors, mf_error *error)
{
    mf_model_file whole, index;
    if (!mf_find_model_file(source, WEIGHTS, &whole, error))
        return false;
    if (whole.path.text[0])
        return mf_read_tensors(tensors, whole.path.text, error);
    if (!mf_find_model_file(source, INDEX, &index, error))
        return false;
    if (index.path.text[0])
        return read_shards(source, index.path.text, tensors, error);
    if (whole.is_unknown || index.is_unknown) {
        mf_fail_as_unknown(source, whole.is_unknown ? WEIGHTS : INDEX, error);
        return mf_fail_in(error, "%s", source->name);
    }
    return mf_fail(
        error,
        "%s has no " WEIGHTS " or " INDEX
        ". Pickled weights, such as pytorch_model.bin, can run code and are not read. If you trust "
        "them, convert them, and give the folder `converted`:\n"
        "  python -c 'import sys, transformers as t; [c.from_pretrained(sys.argv[1])"
        ".save_pretrained(\"converted\") for c in (t.AutoModel, t.AutoTokenizer)]' '%s'",
        source->name, source->name);
}

bool mf_read_weights_at(const char *path, mf_tensors *tensors, mf_error *error)
{
    if (mf_is_folder(path))
        return mf_read_source_weights(&(mf_model_source){.name = path}, tensors, error);
    if (fnmatch("*.index.json", path, 0) != 0)
        return mf_read_tensors(tensors, path, error);
    mf_path folder = mf_join_path("", path);
    return read_shards(&(mf_model_source){.name = dirname(folder.text)}, path, tensors, error);
}
