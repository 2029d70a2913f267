/* moonfuse export: a trained model as source, weights and a Makefile that need nothing of Moonfuse's. The
 * fixed parts are in runtime/export/, and docs/export.md describes the result. */
#include <glob.h>
#include <inttypes.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>

#include "backend/common/names.h"
#include "backend/toolchain/toolchain.h"
#include "base/writer.h"
#include "model/gen/gen.h"
#include "model/prediction/model.h"

static const char layout_key[] = "layout"; /* in the weights' metadata */

static const char *const runtime_sources[] = {"runtime/*.[ch]",
                                              "runtime/export/*.[ch]",
                                              "runtime/core/*.[ch]",
                                              "runtime/cpu/*.[ch]",
                                              "runtime/data/*.c",
                                              "runtime/include/moonfuse/*.h",
                                              "runtime/include/moonfuse/kernel/*.h"};
static const char *const task_sources[] = {"compiler/model/folder/folder.[ch]",
                                           "compiler/base/*.[ch]",
                                           "compiler/script/*.[ch]",
                                           "compiler/data/t*/*.[ch]",
                                           "compiler/data/pretrained/*.h",
                                           "compiler/ir/*/*.[ch]",
                                           "graphs/moonfuse/*.lua",
                                           "graphs/moonfuse/*/*.lua",
                                           "graphs/moonfuse/tasks/*/*.lua",
                                           "graphs/moonfuse/tasks/common/forms/*.lua"};

static const char *read_text(mf_pool *pool, const char *folder, const char *name, mf_error *error)
{
    char *text = mf_read_file(mf_join_path(folder, name).text, NULL, error);
    const char *kept = text ? mf_format(pool, "%s", text) : NULL;
    free(text);
    return kept;
}

static bool add_copy(mf_generation *export, const char *folder, const char *name, const char *under,
                     mf_error *error)
{
    const mf_generated_file file = {mf_format(export->pool, "%s%s", under, name),
                                    .text = read_text(export->pool, folder, name, error)};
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
            ok =
                add_copy(export, mf_home(), found.gl_pathv[file] + strlen(mf_home()) + 1, "moonfuse/", error);
        globfree(&found);
    }
    return ok;
}

/* Of the model's files, those that its task needs and that do not quote the training data. */
static bool add_task(mf_generation *export, const mf_model *model, mf_error *error)
{
    json_t *state = mf_read_json(export->arguments->operands.items[0], MF_TASK_FILE, error);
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

/* What the templates say of the program's inputs and outputs. */
typedef struct {
    const char *shapes, *inputs;
    int64_t largest; /* of the example's inputs */
} signature;

/* In the example, every count is 1. */
static void describe_input(mf_pool *pool, const mf_counts *counts, const mf_buffer *input, const char *data,
                           signature *all)
{
    const char *sizes = "";
    int64_t elements = 1;
    for (int at = 0; at < input->shape.rank; at++) {
        const int64_t size = mf_is_count(input->shape.axes[at]) ? 1 : input->shape.axes[at];
        sizes = mf_listed(pool, sizes, mf_format(pool, "%" PRId64, size));
        elements *= size;
    }
    all->largest = elements > all->largest ? elements : all->largest;
    all->inputs = mf_format(pool, "%s        {%s, %s, {%d, {%s}}, %s},\n", all->inputs,
                            mf_quoted(pool, input->name), input->dtype == MF_FLOAT ? "MF_FLOAT" : "MF_INT",
                            input->shape.rank, *sizes ? sizes : "0", data);
    all->shapes = mf_format(pool, "%s *   in   %-20s %s\n", all->shapes, mf_commented(pool, input->name),
                            mf_commented(pool, mf_type_text(counts, input->dtype, &input->shape).text));
}

static bool is_an_axis_of_an_input(const mf_plan *plan, mf_axis count)
{
    MF_EACH (const mf_buffer, buffer, plan->buffers)
        for (int at = 0; buffer->role == MF_INPUT && at < buffer->shape.rank; at++)
            if (buffer->shape.axes[at] == count)
                return true;
    return false;
}

static signature signature_of(const mf_plan *plan)
{
    mf_pool *pool = plan->pool;
    const mf_counts *counts = &plan->graph->counts;
    signature all = {"", "", 1};
    MF_EACH (const mf_buffer, buffer, plan->buffers)
        if (buffer->role == MF_INPUT)
            describe_input(pool, counts, buffer, "zeros", &all);
    for (int at = 0; at < counts->count; at++) {
        const mf_count *count = &counts->items[at];
        const mf_buffer size = {
            .name = count->name, .dtype = MF_INT, .shape = {count->parent != 0, {count->parent}}};
        if (count->parent || !is_an_axis_of_an_input(plan, MF_COUNT(at)))
            describe_input(pool, counts, &size, "(const int32_t[]){1}", &all);
    }
    MF_EACH (const mf_buffer, buffer, plan->buffers)
        if (buffer->role == MF_OUTPUT)
            all.shapes =
                mf_format(pool, "%s *   out  %-20s %s\n", all.shapes, mf_commented(pool, buffer->name),
                          mf_commented(pool, mf_type_text(counts, buffer->dtype, &buffer->shape).text));
    return all;
}

/* Ties the weights to the code, so that a library that was built from other code refuses them. */
static const char *layout_of(const mf_generation *export)
{
    return mf_format(export->pool, "%0*" PRIx64, MF_HASH_DIGITS, mf_hash_text(export->files.items[0].text));
}

/* In one pass, so that a value is never taken for a key. The list ends with a NULL key. */
static const char *fill_in(mf_pool *pool, const char *template, const mf_definition *values)
{
    mf_text text;
    FILE *out = mf_start_text(&text);
    while (*template) {
        const mf_definition *value = values;
        while (value->key && strncmp(template, value->key, strlen(value->key)) != 0)
            value++;
        fprintf(out, "%.*s", value->key ? (int)strlen(value->value) : 1,
                value->key ? value->value : template);
        template += value->key ? strlen(value->key) : 1;
    }
    return mf_finish_text(pool, &text);
}

static bool add_templates(mf_generation *export, const mf_plan *plan, bool has_task, mf_error *error)
{
    static const char *const names[] = {"Makefile",       "NAME.h",      "NAME.c",     "NAME.py",
                                        "call-tensors.c", "NAME_json.c", "call-json.c"};
    enum { FOR_A_TASK = 2 }; /* the last of them */
    mf_pool *pool = export->pool;
    const signature all = signature_of(plan);
    const mf_definition values[] = {{"@NAME@", export->name},
                                    {"@GUARD@", mf_upper_case(pool, export->name)},
                                    {"@PROGRAM@", mf_program_symbol(plan)},
                                    {"@LAYOUT@", layout_of(export)},
                                    {"@KERNEL_FLAGS@", MF_KERNEL_FLAGS},
                                    {"@ISA_FLAGS@", export->isa_flags},
                                    {"@INTERFACES@", has_task ? "tensors json" : "tensors"},
                                    {"@SHAPES@", all.shapes},
                                    {"@INPUTS@", all.inputs},
                                    {"@LARGEST@", mf_format(pool, "%" PRId64, all.largest)},
                                    {0}};
    for (int at = 0; at < MF_LENGTH(names) - (has_task ? 0 : FOR_A_TASK); at++) {
        const char *template =
            read_text(pool, mf_home(), mf_format(pool, "runtime/export/templates/%s.in", names[at]), error);
        if (!template)
            return false;
        const char *name = fill_in(pool, names[at], (mf_definition[]){{"NAME", export->name}, {0}});
        MF_PUSH(pool, export->files, (mf_generated_file){name, .text = fill_in(pool, template, values)});
    }
    return true;
}

/* The first exports left their weights out of the record. */
static bool is_exported_weights(const char *path)
{
    mf_path copy = mf_join_path("", path);
    mf_tensors header = {0};
    mf_error unread;
    const char *layout =
        mf_read_metadata(&header, path, &unread) ? mf_get_metadata(&header, layout_key) : NULL;
    const bool is_hash = layout && strspn(layout, "0123456789abcdef") == MF_HASH_DIGITS;
    mf_free_tensors(&header);
    return is_hash && mf_was_generated(dirname(copy.text), "Makefile");
}

/* Just the program's own: see runtime/export/tensors.c. The caller frees the text. */
static bool add_weights(mf_generation *export, const mf_tensors *saved, const mf_plan *plan, mf_text *text,
                        mf_error *error)
{
    const mf_program needs = {.buffers = plan->buffers.items, .buffer_count = plan->buffers.count};
    mf_tensors chosen = {0};
    bool ok = mf_copy_metadata(&chosen, saved, error) && mf_check_weights(&needs, saved, error) &&
              mf_set_metadata(&chosen, layout_key, layout_of(export), error);
    MF_EACH (const mf_buffer, buffer, plan->buffers)
        if (ok && mf_is_model_weight(buffer))
            ok = mf_share_tensor(&chosen, mf_find_tensor(saved, buffer->name), error);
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

static bool write_export(mf_model *model, const mf_arguments *arguments, mf_error *error)
{
    mf_script *script = &model->script;
    mf_settings settings = arguments->settings;
    settings.blas = MF_BLAS_NEVER;
    const mf_plan *plan = mf_plan_program(script->graph, MF_INFER, &settings, error);
    if (!plan)
        return false;
    mf_generation export = mf_start_generation(script, arguments, arguments->out);
    mf_add_c_program(&export, plan, &settings); /* first, for layout_of */
    mf_text weights = {0};
    const bool has_task = mf_has_task(script);
    /* The model's files go last and together, to leave the least time in which the folder mixes two models.
     */
    const bool ok = add_templates(&export, plan, has_task, error) &&
                    add_sources(&export, runtime_sources, MF_LENGTH(runtime_sources), error) &&
                    add_copy(&export, mf_home(), "LICENSE", "moonfuse/", error) &&
                    (!has_task || add_sources(&export, task_sources, MF_LENGTH(task_sources), error)) &&
                    add_weights(&export, &model->weights, plan, &weights, error) &&
                    (!has_task || add_task(&export, model, error)) && mf_make_folders(export.folder, error) &&
                    mf_write_generation(&export, error);
    free(weights.bytes);
    if (ok)
        fprintf(stderr, "wrote %s for %s; `make` there builds it\n", export.folder,
                mf_isa_name(settings.isa));
    return ok;
}

/* An export with a task is a model folder too, and another export may replace it. */
static bool check_destination(const char *out, const char *model, mf_error *error)
{
    if (mf_is_same_file(out, model))
        return mf_fail(error, "%s is the model that is exported: choose another --out", out);
    return mf_was_generated(out, MF_MANIFEST_FILE) || mf_check_not_model(out, error);
}

static mf_status run(const mf_arguments *arguments, mf_error *error)
{
    if (arguments->settings.device != MF_CPU || arguments->settings.blas == MF_BLAS_ALWAYS) {
        mf_fail(error,
                "an export needs only a C compiler, so it has neither CUDA nor OpenBLAS; `gen` has both");
        return MF_WRONG_USAGE;
    }
    if (!check_destination(arguments->out, arguments->operands.items[0], error))
        return MF_FAILURE;
    mf_model model;
    mf_status status = mf_read_model(&model, arguments, error);
    if (status == MF_SUCCESS)
        status = mf_status_of(write_export(&model, arguments, error));
    mf_close_model(&model);
    return status;
}

const mf_verb mf_export_verb = {
    .name = "export",
    .operands = "DIR",
    .summary = "Write a trained model as C source, weights and a Makefile",
    .required = "out",
    .optional = "overwrite",
    .run = run,
};
