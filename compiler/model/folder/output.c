/* A run's model folder, from choosing where it writes to putting the model in place. */
#include "model/folder/output.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "data/text/json.h"
#include "model/folder/ownership.h"

/* What training writes as it goes. */
static const char *const changing_files[] = {MF_CHECKPOINT_FILE, MF_WEIGHTS_FILE, MF_METRICS_FILE,
                                             MF_REPORT_FILE,     MF_FAILURE_FILE, MF_MANIFEST_FILE};

/* Two runs in one folder would mix their files. Only a lock that is held stops a run, since some file systems
 * cannot lock a folder. */
static bool lock(mf_output_folder *output, mf_error *error)
{
    if (!mf_make_folders(output->folder, error))
        return false;
    output->lock = open(output->folder, O_RDONLY | O_CLOEXEC);
    return flock(output->lock, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK ||
           mf_fail(error, "another run is training in %s: choose another --out", output->folder);
}

void mf_close_output(mf_output_folder *output)
{
    if (output->lock >= 0)
        close(output->lock);
    output->lock = -1;
}

static bool check_kind(const char *folder, mf_error *error)
{
    if (mf_exists(folder) && !mf_is_folder(folder))
        return mf_fail(error, "%s is a file, and --out must name a folder", folder);
    if (!mf_holds(folder, MF_MANIFEST_FILE))
        return !mf_holds(folder, MF_GRAPH_FOLDER) ||
               mf_fail(error, "%s is not a model folder, yet holds " MF_GRAPH_FOLDER ": choose another --out",
                       folder);
    if (mf_was_generated(folder, MF_MANIFEST_FILE))
        return mf_fail(
            error, "%s is an export, whose code would not follow a new model: choose another --out", folder);
    mf_pool pool = {0};
    const bool ok = mf_read_manifest(&(mf_manifest){0}, folder, &pool, error);
    mf_free_pool(&pool);
    return ok;
}

static bool finish_earlier_replacement(mf_output_folder *output, mf_error *error)
{
    const char *folder = output->folder, *pending = mf_pending_subfolder(folder);
    if (!pending)
        return true;
    if (strcmp(pending, MF_UNFINISHED_FOLDER) != 0)
        return mf_fail(
            error,
            "a part of the model in %s is still in %s/: move those entries up, in place of the ones there",
            folder, pending);
    const bool ok = lock(output, error) && mf_complete_replacement(folder, error);
    mf_close_output(output);
    return ok;
}

/* A run saves a checkpoint before its first step too, and that one is worth nothing. */
static bool has_trained(const char *folder)
{
    mf_tensors saved = {0};
    mf_path path;
    mf_error absent;
    const bool found = mf_find_entry(&path, folder, MF_CHECKPOINT_FILE, &absent) &&
                       mf_read_metadata(&saved, path.text, &absent);
    const char *step = found ? mf_get_metadata(&saved, "checkpoint.step") : NULL;
    const bool has_steps = step && strcmp(step, "0") != 0;
    mf_free_tensors(&saved);
    return has_steps;
}

static const char *work_in(const char *folder)
{
    return mf_holds(folder, MF_WEIGHTS_FILE) ? "a model"
           : mf_has_stages(folder)           ? "a stage of an unfinished model"
           : has_trained(folder)             ? "a checkpoint from within the first epoch"
                                             : NULL;
}

bool mf_choose_output(mf_output_folder *output, const char *folder, mf_output_request request,
                      mf_error *error)
{
    const bool resume = request.resume;
    *output = (mf_output_folder){request, folder, mf_join_path("", folder), .lock = -1};
    if (!check_kind(folder, error) || !finish_earlier_replacement(output, error))
        return false;
    if (!mf_holds(folder, MF_MANIFEST_FILE))
        return true;
    if (resume)
        output->place = mf_place_to_resume(folder);
    const bool was_replacing = strcmp(output->place.text, folder) != 0;
    output->resumes = resume && mf_can_resume(output->place.text);
    output->replaces = was_replacing || (mf_holds(folder, MF_WEIGHTS_FILE) && !output->resumes);
    const char *work = work_in(folder);
    if (work && !output->resumes && !was_replacing && !request.overwrite)
        return mf_fail(error, "%s already holds %s: add --overwrite to replace it%s", folder, work,
                       resume ? ", since it has no checkpoint to resume"
                              : ", or --resume to train it further");
    if (output->replaces)
        output->place = mf_join_path(folder, MF_UNFINISHED_FOLDER);
    return true;
}

/* Another run may have come and gone while this one read its data. */
static bool check_still_free(const mf_output_folder *output, mf_error *error)
{
    const char *folder = output->folder;
    return output->resumes || output->replaces || !mf_holds(folder, MF_MANIFEST_FILE) ||
           !mf_holds(folder, MF_WEIGHTS_FILE) ||
           mf_fail(error, "another run has just left a model in %s: choose another --out", folder);
}

static bool check_staging_is_ours(const char *folder, mf_error *error)
{
    return mf_check_below(folder, MF_UNFINISHED_FOLDER, error) &&
           (mf_is_staging(folder) || !mf_holds(folder, MF_UNFINISHED_FOLDER "/" MF_MANIFEST_FILE) ||
            mf_fail(error,
                    "%s holds another model in " MF_UNFINISHED_FOLDER
                    "/, where this one would train: move it, or choose another --out",
                    folder));
}

static bool check_pipeline_names(const mf_pipeline *pipeline, const char *folder, mf_error *error)
{
    MF_EACH (const char *const, file, pipeline->files)
        if (mf_is_entry_name(*file))
            return mf_fail(error, "a pipeline cannot write %s, a name that model folders use", *file);
    return pipeline->stages.count == 0 ||
           (mf_check_below(folder, MF_STAGES_FOLDER, error) &&
            (!mf_holds(folder, MF_STAGES_FOLDER) || mf_has_stages(folder) ||
             mf_fail(error,
                     "%s holds " MF_STAGES_FOLDER
                     ", which this model would replace: move it, or choose another --out",
                     folder)));
}

/* Before any training, so that none is done in vain. */
static bool check_room(const mf_output_folder *output, const mf_script *script, mf_named_texts fixed,
                       mf_error *error)
{
    json_t *names = json_object();
    MF_EACH (const mf_named_text, file, fixed)
        json_object_set_new(names, file->name, json_string_nocheck(file->text));
    MF_EACH (const char *const, file, script->pipeline.files)
        json_object_set_new(names, *file, json_true());
    for (int at = 0; at < MF_LENGTH(changing_files); at++)
        json_object_set_new(names, changing_files[at], json_true());
    const bool ok =
        check_pipeline_names(&script->pipeline, output->folder, error) &&
        mf_check_replaceable(output->folder, names, &output->request.inputs, script, error) &&
        (!output->replaces ||
         ((output->resumes || check_staging_is_ours(output->folder, error)) &&
          mf_check_replaceable(output->place.text, names, &output->request.inputs, script, error)));
    json_decref(names);
    return ok;
}

static bool remove_model(const char *place, const mf_script *script, mf_error *error)
{
    json_t *holdings = mf_list_holdings(place, script);
    bool ok = true;
    for (void *entry = json_object_iter(holdings); ok && entry;
         entry = json_object_iter_next(holdings, entry))
        ok = mf_remove_holding(place, json_object_iter_key(entry), error);
    json_decref(holdings);
    return ok;
}

/* The manifest is first, so that the rest are known as the model's. */
static bool write_fixed_files(const char *place, const json_t *manifest, mf_named_texts fixed,
                              mf_error *error)
{
    bool ok = mf_write_json(place, MF_MANIFEST_FILE, manifest, error);
    MF_EACH (const mf_named_text, file, fixed) {
        const mf_path path = mf_join_path(place, file->name), old = mf_predecessor(place, file->name);
        ok = ok && mf_make_parents(path.text, error) &&
             mf_write_file(path.text, file->text, strlen(file->text), error);
        mf_copy_permissions(old.text, path.text);
    }
    return ok;
}

/* A killed run may have been writing any of them, in subfolders too. */
static void remove_partial_files(const char *place, mf_named_texts fixed)
{
    mf_remove_unfinished_files(place);
    MF_EACH (const mf_named_text, file, fixed) {
        mf_path path = mf_join_path(place, file->name);
        mf_remove_unfinished_files(dirname(path.text));
    }
}

static bool copy_holding(const char *folder, const char *place, const char *name, mf_error *error)
{
    const mf_path copy = mf_join_path(place, name);
    return mf_check_below(place, name, error) &&
           (!mf_exists(copy.text) || mf_fail(error, "%s is in the way: move it", copy.text)) &&
           mf_make_parents(copy.text, error) &&
           mf_copy_file(mf_join_path(folder, name).text, copy.text, error);
}

static bool continue_in_copy(mf_output_folder *output, const mf_script *script, mf_error *error)
{
    const char *folder = output->folder;
    if (!output->resumes_in_copy || !output->resumes || output->replaces ||
        !mf_holds(folder, MF_WEIGHTS_FILE))
        return true;
    const mf_path place = mf_join_path(folder, MF_UNFINISHED_FOLDER);
    json_t *holdings = mf_list_holdings(folder, script);
    json_object_del(holdings, MF_MANIFEST_FILE);
    bool ok = check_staging_is_ours(folder, error) && mf_begin_staging(folder, error) &&
              remove_model(place.text, script, error) &&
              copy_holding(folder, place.text, MF_MANIFEST_FILE, error);
    for (void *entry = json_object_iter(holdings); ok && entry;
         entry = json_object_iter_next(holdings, entry))
        ok = copy_holding(folder, place.text, json_object_iter_key(entry), error);
    json_decref(holdings);
    output->place = place;
    output->replaces = true;
    return ok;
}

/* A pipeline runs from its start, and so writes its files again. */
static bool remove_results(const char *place, const mf_script *script, mf_error *error)
{
    bool ok = mf_remove_holding(place, MF_FAILURE_FILE, error);
    MF_EACH (const char *const, file, script->pipeline.files)
        ok = ok && mf_remove_holding(place, *file, error);
    return ok;
}

/* A resumed run writes its files again too, which brings an older format up to date. */
static bool begin(mf_output_folder *output, const mf_script *script, json_t *manifest, mf_named_texts fixed,
                  mf_error *error)
{
    const char *place = output->place.text;
    if (!check_still_free(output, error) ||
        (output->resumes && !mf_check_same_run(output, script, manifest, error)) ||
        !check_room(output, script, fixed, error) || !continue_in_copy(output, script, error) ||
        (output->replaces && !mf_begin_staging(output->folder, error)))
        return false;
    remove_partial_files(place, fixed);
    if (output->replaces)
        remove_partial_files(output->folder, fixed);
    return (output->resumes ? remove_results : remove_model)(place, script, error) &&
           write_fixed_files(place, manifest, fixed, error);
}

bool mf_begin_output(mf_output_folder *output, const mf_script *script, const json_t *state, json_t *run,
                     mf_error *error)
{
    mf_pool pool = {0};
    const mf_named_texts fixed = mf_fixed_files(script, state, &pool);
    json_t *manifest = mf_describe_model(script, fixed, run);
    const bool ok = (manifest || mf_fail(error, "the script's name must be UTF-8")) && lock(output, error) &&
                    begin(output, script, manifest, fixed, error);
    json_decref(manifest);
    mf_free_pool(&pool);
    return ok;
}

bool mf_write_metrics(const mf_output_folder *output, int64_t line, const json_t *metrics, mf_error *error)
{
    const mf_path path = mf_join_path(output->place.text, MF_METRICS_FILE);
    char *earlier = NULL;
    if (mf_exists(path.text) && !(earlier = mf_read_file(path.text, NULL, error)))
        return false;
    const char *start = earlier ? earlier : "", *end = start;
    for (int64_t kept = 1; kept < line && strchr(end, '\n'); kept++)
        end = strchr(end, '\n') + 1;
    mf_pool pool = {0};
    const char *text =
        mf_format(&pool, "%.*s%s", (int)(end - start), start, mf_json_text(metrics, MF_JSON_TIDY, &pool));
    const bool ok = mf_write_file(path.text, text, strlen(text), error);
    mf_free_pool(&pool);
    free(earlier);
    return ok;
}

bool mf_write_pipeline_file(const mf_output_folder *output, const char *name, const char *text,
                            size_t size_bytes, mf_error *error)
{
    const char *place = output->place.text;
    json_t *manifest = mf_read_json(place, MF_MANIFEST_FILE, error);
    json_object_set_new(json_object_get(manifest, "written"), name, mf_describe_hash(mf_hash_text(text)));
    const bool ok = manifest && mf_write_json(place, MF_MANIFEST_FILE, manifest, error) &&
                    mf_write_file(mf_join_path(place, name).text, text, size_bytes, error);
    json_decref(manifest);
    return ok;
}

/* The folder is checked again, since its user may have worked in it meanwhile. */
bool mf_finish_output(const mf_output_folder *output, const mf_script *script, mf_error *error)
{
    if (!output->replaces)
        return true;
    json_t *new_files = mf_list_holdings(output->place.text, script);
    MF_EACH (const mf_source_file, source, script->sources)
        json_object_set_new(new_files, mf_join_path(MF_GRAPH_FOLDER, source->path).text,
                            json_string_nocheck(source->text));
    const bool ok =
        (mf_check_replaceable(output->folder, new_files, &output->request.inputs, script, error) ||
         mf_fail(error, "%s\nThe new model is in %s, and --resume puts it in place.", error->message,
                 output->place.text)) &&
        mf_commit_replacement(output->folder, new_files, script, error);
    json_decref(new_files);
    return ok;
}
