#include "model/folder/folder.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

bool mf_holds(const char *folder, const char *name)
{
    const mf_path path = mf_join_path(folder, name);
    return mf_exists(path.text) || mf_is_link(path.text);
}

static json_t *load_json(const char *folder, const char *path, mf_error *error)
{
    size_t size_bytes = 0;
    char *text = mf_check_inside(folder, path, error) ? mf_read_file(path, &size_bytes, error) : NULL;
    if (!text)
        return NULL;
    json_error_t problem;
    json_t *value = json_loadb(text, size_bytes, JSON_DECODE_ANY, &problem);
    free(text);
    if (!value)
        mf_fail(error, "%s:%d: bad JSON: %s", path, problem.line, problem.text);
    return value;
}

static json_int_t format_of(const json_t *manifest)
{
    return json_integer_value(json_object_get(manifest, "format"));
}

/* Callers take NULL to mean that there is no such file, so a lack of memory must not give it. */
static json_t *peek_json(const char *folder, const char *path)
{
    for (;;) {
        mf_error unread;
        errno = 0;
        json_t *value = load_json(folder, path, &unread);
        if (value || errno != ENOMEM)
            return value;
        mf_find_more_memory();
    }
}

json_t *mf_peek_json(const char *folder, const char *name)
{
    return peek_json(folder, mf_join_path(folder, name).text);
}

int64_t mf_peek_format(const char *folder)
{
    json_t *manifest = mf_peek_json(folder, MF_MANIFEST_FILE);
    const int64_t format = json_object_get(manifest, "graph") ? format_of(manifest) : 0;
    json_decref(manifest);
    return format;
}

/* Format 1 moved a new model up from finished/, its checkpoint and weights first. Until those had gone, the
 * old model was whole. */
static bool was_moving_in_format_1(const char *folder)
{
    return mf_peek_format(mf_join_path(folder, "finished").text) == 1 &&
           !mf_holds(folder, "finished/" MF_WEIGHTS_FILE) &&
           !mf_holds(folder, "finished/" MF_CHECKPOINT_FILE);
}

const char *mf_pending_subfolder(const char *folder)
{
    if (mf_holds(folder, MF_UNFINISHED_FOLDER "/" MF_PLAN_FILE))
        return MF_UNFINISHED_FOLDER;
    return was_moving_in_format_1(folder) ? "finished" : NULL;
}

mf_path mf_entry_path(const char *folder, const char *name)
{
    const char *pending = mf_pending_subfolder(folder);
    const mf_path place = mf_join_path(folder, pending ? pending : "");
    return mf_join_path(mf_holds(place.text, name) ? place.text : folder, name);
}

bool mf_find_entry(mf_path *path, const char *folder, const char *name, mf_error *error)
{
    *path = mf_entry_path(folder, name);
    return mf_check_inside(folder, path->text, error);
}

json_t *mf_read_json(const char *folder, const char *name, mf_error *error)
{
    return load_json(folder, mf_entry_path(folder, name).text, error);
}

static bool has_private_state(const char *folder)
{
    json_t *manifest = peek_json(folder, mf_entry_path(folder, MF_MANIFEST_FILE).text);
    const bool was_written = json_object_get(json_object_get(manifest, "written"), MF_PRIVATE_FILE);
    json_decref(manifest);
    return was_written && mf_exists(mf_entry_path(folder, MF_PRIVATE_FILE).text);
}

json_t *mf_read_task_state(const char *folder, mf_error *error)
{
    json_t *state = mf_read_json(folder, MF_TASK_FILE, error);
    if (!state || !has_private_state(folder))
        return state;
    json_t *private = mf_read_json(folder, MF_PRIVATE_FILE, error);
    if (private && json_object_update_new(state, private) == 0)
        return state;
    if (private)
        mf_fail(error, "%s: " MF_TASK_FILE " and " MF_PRIVATE_FILE " must both be JSON objects", folder);
    json_decref(state);
    return NULL;
}

static bool unpack_manifest(mf_manifest *manifest, json_t *json, const char *folder, mf_pool *pool,
                            mf_error *error)
{
    const json_int_t format = format_of(json);
    if (format > MF_FOLDER_FORMAT)
        return mf_fail(error, "the model has format %lld, and this Moonfuse reads format %d: use a newer one",
                       format, MF_FOLDER_FORMAT);
    const char *script = NULL, *key = NULL;
    json_t *options = NULL, *value = NULL;
    json_int_t batch = 0;
    int edition = 1; /* which format 1 does not record */
    if (format < 1 ||
        json_unpack(json, "{s:s, s?i, s:o, s:{s:I}}", "graph", &script, "edition", &edition, "options",
                    &options, "run", "batch", &batch) != 0 ||
        strchr(script, '/') || batch < 1 || edition < 1 || edition > MF_EDITION)
        return mf_fail(error, "this does not describe a Moonfuse model");
    const mf_path path = mf_entry_path(folder, mf_join_path(MF_GRAPH_FOLDER, script).text);
    *manifest = (mf_manifest){mf_format(pool, "%s", path.text), .batch = batch, .format = (int)format,
                              .edition = edition};
    json_object_foreach (options, key, value) {
        if (!json_is_string(value))
            return mf_fail(error, "option \"%s\" must be a string", key);
        MF_PUSH(pool, manifest->options,
                (mf_definition){mf_format(pool, "%s", key), mf_format(pool, "%s", json_string_value(value))});
    }
    return true;
}

bool mf_read_manifest(mf_manifest *manifest, const char *folder, mf_pool *pool, mf_error *error)
{
    if (!mf_holds(folder, MF_MANIFEST_FILE))
        return mf_fail(error, "%s is not a model folder: %s", folder,
                       mf_exists(folder) ? "it has no " MF_MANIFEST_FILE : "it does not exist");
    json_t *json = mf_read_json(folder, MF_MANIFEST_FILE, error);
    const bool ok = json && (unpack_manifest(manifest, json, folder, pool, error) ||
                             mf_fail_in(error, "%s", mf_join_path(folder, MF_MANIFEST_FILE).text));
    json_decref(json);
    return ok;
}
