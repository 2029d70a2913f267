/* Tells a model's own files, its holdings, from those that its user keeps beside them.
 *
 * The manifest has a hash of each file that is written once. Those that training keeps rewriting bear a
 * stamp. Format 1 had fewer of both, and there a file is the model's by its name. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "model/folder/output.h"
#include "model/folder/ownership.h"
#include "model/folder/report.h"
#include "moonfuse/train.h"

static bool is_checkpoint(const char *path)
{
    return mf_file_has_metadata(path, "checkpoint.step");
}

static bool is_weights(const char *path)
{
    return mf_file_has_metadata(path, MF_WRITER_KEY);
}

static bool is_failed_batch(const char *path)
{
    return mf_file_has_metadata(path, "step.number");
}

/* It asks for several keys, since other programs' logs have an "epoch" too. */
static bool is_metrics(const char *path)
{
    json_t *first = json_load_file(path, JSON_DISABLE_EOF_CHECK, NULL);
    const bool is_ours = json_unpack_ex(first, NULL, JSON_VALIDATE_ONLY, "{s:I, s:o, s:b, s:F, s:o}", "epoch",
                                        "score", "best", "seconds", "dev") == 0;
    json_decref(first);
    return is_ours;
}

/* Whether it is a regular file, with no link on its path. */
static bool is_plain_file(const char *folder, const char *name)
{
    mf_error ignored;
    return mf_check_below(folder, name, &ignored) &&
           mf_check_inside(folder, mf_join_path(folder, name).text, &ignored);
}

char *mf_read_plain_file(const char *folder, const char *name)
{
    mf_error ignored;
    return is_plain_file(folder, name) ? mf_read_file(mf_join_path(folder, name).text, NULL, &ignored) : NULL;
}

static bool has_hash(const char *folder, const char *name, const json_t *recorded)
{
    char *text = mf_read_plain_file(folder, name);
    json_t *hash = text ? mf_describe_hash(mf_hash_text(text)) : NULL;
    const bool is_same = json_equal(hash, recorded);
    json_decref(hash);
    free(text);
    return is_same;
}

static bool lists_stages(const json_t *manifest)
{
    const char *first = json_string_value(json_array_get(json_object_get(manifest, "files"), 0));
    return first && strcmp(first, MF_STAGES_FOLDER) == 0;
}

/* A listing of one model, which lies at `prefix` in the folder that is listed. */
typedef struct {
    json_t *names;
    const char *folder, *prefix;
    const mf_pipeline *successor; /* of the model that takes its place */
} listing;

static void add(const listing *list, const char *name, mf_stamp *is_stamped)
{
    if (is_plain_file(list->folder, name) &&
        (!is_stamped || is_stamped(mf_join_path(list->folder, name).text)))
        json_object_set_new(list->names, mf_join_path(list->prefix, name).text, json_true());
}

static void add_fixed_files(const listing *list, json_t *manifest)
{
    json_t *file = NULL;
    size_t at = 0;
    if (mf_peek_format(list->folder) == 1) { /* which recorded no hashes */
        add(list, mf_join_path(MF_GRAPH_FOLDER, json_string_value(json_object_get(manifest, "graph"))).text,
            NULL);
        add(list, MF_TASK_FILE, NULL);
        json_array_foreach (json_object_get(manifest, "files"), at, file)
            if (json_is_string(file) && !strchr(json_string_value(file), '/'))
                add(list, json_string_value(file), NULL);
    }
    const char *name = NULL;
    json_t *hash = NULL;
    json_object_foreach (json_object_get(manifest, "written"), name, hash)
        if (has_hash(list->folder, name, hash))
            add(list, name, NULL);
}

static void add_model(const listing *list);

static void add_stage(const listing *list, const char *name)
{
    const mf_path prefix = mf_join_path(MF_STAGES_FOLDER, name),
                  folder = mf_join_path(list->folder, prefix.text);
    mf_error ignored;
    if (name[0] != '.' && mf_check_below(list->folder, prefix.text, &ignored))
        add_model(&(listing){list->names, folder.text, prefix.text, list->successor});
}

/* Format 1 did not name them. A stage is taken for the model's when the new script has it too. */
static void add_stages(const listing *list, const json_t *names)
{
    for (size_t at = 0; json_is_string(json_array_get(names, at)); at++)
        add_stage(list, json_string_value(json_array_get(names, at)));
    if (!names)
        MF_EACH (const mf_stage, stage, list->successor->stages)
            add_stage(list, stage->name);
}

static void add_model(const listing *list)
{
    json_t *manifest = mf_peek_json(list->folder, MF_MANIFEST_FILE);
    const bool began_in_format_1 = json_integer_value(json_object_get(manifest, "edition")) <= 1;
    if (json_is_string(json_object_get(manifest, "graph"))) {
        add_fixed_files(list, manifest);
        if (lists_stages(manifest) && !*list->prefix)
            add_stages(list, json_object_get(manifest, "stages"));
        add(list, MF_CHECKPOINT_FILE, is_checkpoint);
        add(list, MF_WEIGHTS_FILE, began_in_format_1 ? NULL : is_weights);
        add(list, MF_METRICS_FILE, is_metrics);
        add(list, MF_REPORT_FILE, mf_is_report);
        add(list, MF_FAILURE_FILE, is_failed_batch);
        add(list, MF_MANIFEST_FILE, NULL);
    }
    json_decref(manifest);
}

json_t *mf_list_holdings(const char *folder, const mf_script *script)
{
    json_t *names = json_object();
    add_model(&(listing){names, folder, "", &script->pipeline});
    return names;
}

bool mf_has_stages(const char *folder)
{
    json_t *manifest = mf_peek_json(folder, MF_MANIFEST_FILE);
    const bool is_listed = lists_stages(manifest);
    json_decref(manifest);
    return is_listed && mf_holds(folder, MF_STAGES_FOLDER);
}

/* Format 1 did not list a script's modules. One is taken for the model's when the new script has it too. */
static bool is_module_of_format_1(const char *folder, const char *name)
{
    const char *graph = strstr(name, MF_GRAPH_FOLDER "/");
    if (!graph)
        return false;
    mf_path prefix = mf_join_path("", name);
    prefix.text[graph - name] = '\0';
    return mf_peek_format(mf_join_path(folder, prefix.text).text) == 1 && is_plain_file(folder, name);
}

static bool loses_nothing(const char *folder, const char *name, const json_t *wanted)
{
    char *text = json_is_string(wanted) ? mf_read_plain_file(folder, name) : NULL;
    const bool is_same = text && strcmp(text, json_string_value(wanted)) == 0;
    free(text);
    return is_same;
}

bool mf_check_replaceable(const char *folder, json_t *names, const mf_inputs *inputs, const mf_script *script,
                          mf_error *error)
{
    json_t *holdings = mf_list_holdings(folder, script), *touched = json_copy(holdings), *wanted = NULL;
    json_object_update(touched, names);
    const char *name = NULL;
    bool ok = true;
    json_object_foreach (touched, name, wanted) {
        const mf_path path = mf_join_path(folder, name);
        ok = ok && mf_check_below(folder, name, error);
        if (ok && mf_exists(path.text) && !loses_nothing(folder, name, wanted))
            ok = mf_check_not_input(path.text, inputs, script, error) &&
                 (json_object_get(holdings, name) || is_module_of_format_1(folder, name) ||
                  mf_fail(error,
                          "%s was edited, or is not a model's, and this model would replace it: move it, or "
                          "choose another --out",
                          path.text));
    }
    json_decref(holdings);
    json_decref(touched);
    return ok;
}

bool mf_remove_holding(const char *folder, const char *name, mf_error *error)
{
    mf_path path = mf_join_path(folder, name);
    if (unlink(path.text) != 0 && errno != ENOENT)
        return mf_fail(error, "cannot remove %s: %s", path.text, strerror(errno));
    for (const char *slash = name; (slash = strchr(slash + 1, '/'));) {
        *strrchr(path.text, '/') = '\0';
        rmdir(path.text); /* which fails while anything is left */
    }
    return true;
}
