/* The fixed parts are in runtime/export/, and docs/export.md describes the result. */
#include "model/export/export.h"

#include <glob.h>
#include <inttypes.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>

#include "backend/toolchain/home.h"
#include "model/export/interface.h"
#include "moonfuse/exported.h"
#include "moonfuse/notes.h"

static const char *const runtime_sources[] = {"runtime/*.[ch]",
                                              "runtime/export/*.[ch]",
                                              "runtime/core/*.[ch]",
                                              "runtime/cpu/*.[ch]",

                                              "runtime/include/moonfuse/*.h",
                                              "runtime/include/moonfuse/kernel/*.h",
                                              "runtime/include/moonfuse/routines/*.h"};
static const char *const lua_library[] = {"graphs/moonfuse/*.lua", "graphs/moonfuse/*/*.lua",
                                          "graphs/moonfuse/*/*/*.lua", "graphs/moonfuse/*/*/*/*.lua"};

/* Copies one of Moonfuse's own files to `name` under moonfuse/. */
static bool add_own_file(mf_generation *export, const char *path, const char *name, mf_error *error)
{
    mf_generated_file file = {.name = mf_format(export->pool, "moonfuse/%s", name)};
    file.text = mf_read_into_pool(export->pool, path, &file.size_bytes, error);
    MF_PUSH(export->pool, export->files, file);
    return file.text != NULL;
}

static bool add_sources(mf_generation *export, const char *const *patterns, int count, mf_error *error)
{
    const char *home = "";
    for (const char *letter = mf_home(); *letter; letter++)
        home = mf_format(export->pool, "%s%s%c", home, strchr("*?[\\", *letter) ? "\\" : "", *letter);
    bool ok = true;
    for (int at = 0; ok && at < count; at++) {
        glob_t found = {0};
        ok = glob(mf_format(export->pool, "%s/%s", home, patterns[at]), 0, NULL, &found) == 0 ||
             mf_fail(error, "%s lacks %s; set MOONFUSE_HOME to Moonfuse's source folder", mf_home(),
                     patterns[at]);
        for (size_t file = 0; ok && file < found.gl_pathc; file++)
            ok = add_own_file(export, found.gl_pathv[file], found.gl_pathv[file] + strlen(mf_home()) + 1,
                              error);
        globfree(&found);
    }
    return ok;
}

/* Of the model's files, those that its task needs and that do not quote the training data. */
static bool add_task(mf_generation *export, const mf_model *model, mf_error *error)
{
    json_t *state = mf_read_json(model->request->graph.name, MF_TASK_FILE, error);
    if (!state)
        return false;
    mf_named_texts files = mf_fixed_files(export->script, state, export->pool);
    if (strcmp(files.items[files.count - 1].name, MF_PRIVATE_FILE) == 0)
        files.count--;
    json_t *run = json_pack("{s:I}", "batch", (json_int_t)model->batch_size);
    json_t *manifest = mf_describe_model(export->script, files, run);
    MF_PUSH(export->pool, files,
            (mf_named_text){MF_MANIFEST_FILE, mf_json_text(manifest, JSON_INDENT(2), export->pool)});
    mf_add_copies(export, files);
    json_decref(manifest);
    json_decref(run);
    json_decref(state);
    return true;
}

/* Ties the weights to the code, so that a library that was built from other code refuses them. */
static const char *layout_of(const mf_generation *export)
{
    return mf_format(export->pool, "%0*" PRIx64, MF_HASH_DIGITS, mf_hash_text(export->files.items[0].text));
}

/* The first release's exports did not record their weights, which are known by their layout instead. */
static bool is_exported_weights(const char *path)
{
    mf_path copy = mf_join_path("", path);
    mf_tensors header = {0};
    mf_error unread;
    const char *layout =
        mf_read_metadata(&header, path, &unread) ? mf_get_metadata(&header, MF_LAYOUT_KEY) : NULL;
    const bool is_hash = layout && strspn(layout, "0123456789abcdef") == MF_HASH_DIGITS;
    mf_free_tensors(&header);
    return is_hash && mf_was_generated(dirname(copy.text), "Makefile");
}

/* A quantised program's weights are stored as its load-time part leaves them, so that part must run here. */
static bool quantise_weights(mf_model *model, mf_plan *plan, const mf_settings *settings, mf_error *error)
{
    if (!mf_isa_runs_here(settings->isa))
        return mf_fail(error,
                       "an export in %s is quantised as it is written, which needs a processor with %s",
                       mf_type_of(settings->precision)->name, mf_isa_name(settings->isa));
    return mf_load_plans(&plan, 1, settings, &model->program, error) &&
           mf_prepare_weights(&model->weights, model->program, model->request->execution.threads, error);
}

/* Only the weights that the program reads. The caller frees the text. */
static bool add_weights(mf_generation *export, mf_model *model, mf_plan *plan, mf_text *text, mf_error *error)
{
    const mf_program needs = {.buffers = plan->buffers.items, .buffer_count = plan->buffers.count};
    mf_tensors chosen = {0};
    bool ok = (!mf_is_quantised_program(&needs) || quantise_weights(model, plan, export->settings, error)) &&
              mf_copy_metadata(&chosen, &model->weights, error) &&
              mf_set_metadata(&chosen, MF_LAYOUT_KEY, layout_of(export), error) &&
              mf_share_exported_weights(&chosen, &needs, &model->weights, error);
    FILE *out = mf_start_text(text);
    ok = ok && mf_print_tensors(&chosen, out, error);
    const bool is_whole = !ferror(out);
    ok = ((fclose(out) == 0 && is_whole) || mf_fail(error, "out of memory")) && ok;
    mf_free_tensors(&chosen);
    MF_PUSH(export->pool, export->files,
            (mf_generated_file){MF_WEIGHTS_FILE, text->bytes, text->size_bytes, .is_copy = true,
                                .is_stamped = is_exported_weights});
    return ok;
}

/* The task runs in the library, on the Lua modules that go with that library. */
static bool add_library(mf_generation *export, mf_error *error)
{
    const mf_path header = mf_join_path(mf_home(), "compiler/include/moonfuse.h");
    return add_own_file(export, mf_library_file(), "lib/" MF_SONAME, error) &&
           add_own_file(export, header.text, "include/moonfuse.h", error) &&
           add_sources(export, lua_library, MF_LENGTH(lua_library), error);
}

typedef struct {
    const mf_model_request *request;
    const char *out;
    bool overwrite;
    mf_model model;
    mf_text weights;
} export_job;

static bool write_export(export_job *job, mf_error *error)
{
    mf_model *model = &job->model;
    mf_settings settings = job->request->execution.settings;
    settings.blas = MF_BLAS_NEVER;
    settings.for_any_machine = true;
    settings.fixes_weights = true;
    mf_plan *plan = mf_plan_program(model->script.graph, MF_INFER, &settings, error);
    if (!plan)
        return false;
    MF_EACH (mf_buffer, buffer, plan->buffers)
        buffer->init.values = NULL; /* it has all its weights, so this would only swell its source */
    mf_generation export = mf_start_generation(&model->script, &settings, job->out);
    export.inputs.operands[0] = job->request->graph.name;
    export.overwrite = job->overwrite;
    mf_add_c_program(&export, plan, &settings); /* first, for layout_of */
    const bool has_task = mf_has_task(&model->script);
    /* The model's files go last and together, to leave the least time in which the folder mixes two models.
     */
    const bool ok = mf_add_interface(&export, plan, layout_of(&export), has_task, error) &&
                    add_sources(&export, runtime_sources, MF_LENGTH(runtime_sources), error) &&
                    add_own_file(&export, mf_join_path(mf_home(), "LICENSE").text, "LICENSE", error) &&
                    (!has_task || add_library(&export, error)) &&
                    add_weights(&export, model, plan, &job->weights, error) &&
                    (!has_task || add_task(&export, model, error)) && mf_make_folders(export.folder, error) &&
                    mf_write_generation(&export, error);
    if (ok)
        mf_send_note("wrote %s for %s; `make` there builds it", export.folder, mf_isa_name(settings.isa));
    return ok;
}

/* An export with a task is a model folder too, and another export may replace it. */
static bool check_destination(const char *out, const char *model, mf_error *error)
{
    if (mf_is_same_file(out, model))
        return mf_fail(error, "%s is the model that is exported: choose another --out", out);
    return mf_was_generated(out, MF_MANIFEST_FILE) || mf_check_not_model(out, error);
}

static mf_outcome read_and_export(void *context, mf_error *error)
{
    export_job *job = context;
    const mf_settings *settings = &job->request->execution.settings;
    if (settings->device != MF_CPU || settings->blas == MF_BLAS_ALWAYS)
        return MF_MISUSE(
            error, "an export needs only a C compiler, so it has neither CUDA nor OpenBLAS; `gen` has both");
    if (!check_destination(job->out, job->request->graph.name, error))
        return MF_FAILED;
    const mf_outcome read = mf_read_model(&job->model, job->request, error);
    return read == MF_DONE ? mf_outcome_of(write_export(job, error)) : read;
}

mf_outcome mf_export_model(const mf_model_request *request, const char *out, bool overwrite, mf_error *error)
{
    export_job job = {request, out, .overwrite = overwrite};
    const mf_outcome outcome = mf_attempt(read_and_export, &job, error);
    free(job.weights.bytes);
    mf_close_model(&job.model);
    return outcome;
}
