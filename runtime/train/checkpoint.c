/* The files that a run leaves: its parameters, its checkpoint, and a step that failed.
 *
 * Each is one safetensors file, with its numbers in the metadata, so that one rename replaces all of it. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "../core/internal.h"
#include "moonfuse/train.h"

/* A number in the metadata. Lists of them end with a NULL key. */
typedef struct {
    const char *key;
    enum { WHOLE, REAL } kind;
    void *value; /* a 64-bit integer that is not negative, or a double */
} field;

static bool set_fields(mf_tensors *file, const field *fields, mf_error *error)
{
    for (; fields->key; fields++) {
        char text[32];
        if (fields->kind == WHOLE)
            snprintf(text, sizeof text, "%" PRIu64, *(uint64_t *)fields->value);
        else
            snprintf(text, sizeof text, "%.17g", *(double *)fields->value);
        if (!mf_set_metadata(file, fields->key, text, error))
            return false;
    }
    return true;
}

static bool get_fields(const mf_tensors *file, const field *fields, mf_error *error)
{
    for (; fields->key; fields++) {
        const char *text = mf_get_metadata(file, fields->key);
        char *end = NULL;
        if (!text)
            return mf_fail(error, "its metadata lacks \"%s\"", fields->key);
        if (fields->kind == WHOLE)
            *(uint64_t *)fields->value = strtoull(text, &end, 10);
        else
            *(double *)fields->value = strtod(text, &end);
        if (end == text || *end || (fields->kind == WHOLE && *text == '-'))
            return mf_fail(error, "its metadata has \"%s\" for \"%s\", which is not a number of that kind",
                           text, fields->key);
    }
    return true;
}

static bool is_only_for_training(const mf_program *program, const char *name)
{
    for (int at = 0; at < program->buffer_count; at++)
        if (program->buffers[at].role == MF_STATE && strcmp(program->buffers[at].name, name) == 0)
            return !mf_is_model_weight(&program->buffers[at]);
    return false;
}

bool mf_save_parameters(const mf_training *training, const char *path, mf_error *error)
{
    const mf_tensors *weights = training->weights;
    mf_tensors file = {0};
    bool ok =
        mf_copy_metadata(&file, weights, error) && mf_set_metadata(&file, MF_WRITER_KEY, "moonfuse", error);
    for (int at = 0; ok && at < weights->count; at++)
        ok = is_only_for_training(training->program, weights->items[at]->name) ||
             mf_share_tensor(&file, weights->items[at], error);
    ok = ok && mf_write_tensors(&file, path, error);
    mf_free_tensors(&file);
    return ok;
}

/* Writes the weights, some numbers, and a batch unless it is NULL. */
static bool save(const mf_tensors *weights, const field *fields, const mf_batch *batch, const char *path,
                 mf_error *error)
{
    mf_tensors file = {0};
    const bool ok = mf_copy_metadata(&file, weights, error) && mf_share_tensors(&file, weights, error) &&
                    set_fields(&file, fields, error) && (!batch || mf_pad_inputs(&file, batch, error)) &&
                    mf_write_tensors(&file, path, error);
    mf_free_tensors(&file);
    return ok;
}

typedef struct {
    field items[9];
} field_list;

static field_list checkpoint_fields(mf_training *run)
{
    return (field_list){{
        {"checkpoint.seed", WHOLE, &run->seed},
        {"checkpoint.batch_size", WHOLE, &run->batch_size},
        {"checkpoint.examples", WHOLE, &run->examples.count},
        {"checkpoint.step", WHOLE, &run->position.step},
        {"checkpoint.loss_sum", REAL, &run->position.loss_sum},
        {"checkpoint.best_epoch", WHOLE, &run->position.best_epoch},
        {"checkpoint.best_score", REAL, &run->position.best_score},
        {"checkpoint.improved_epoch", WHOLE, &run->position.improved_epoch},
    }};
}

bool mf_save_checkpoint(const mf_training *training, const char *path, mf_error *error)
{
    mf_training copy = *training;
    return save(training->weights, checkpoint_fields(&copy).items, NULL, path, error);
}

static bool check_same(const char *what, uint64_t saved, uint64_t wanted, mf_error *error)
{
    return saved == wanted || mf_fail(error, "its run's %s was %" PRIu64 ", so it cannot go on with %" PRIu64,
                                      what, saved, wanted);
}

/* Format 1 has no `improved_epoch`. Its best epoch was the first of a tie, which is the same thing. */
static bool complete_format_1(mf_tensors *file, mf_error *error)
{
    const char *best = mf_get_metadata(file, "checkpoint.best_epoch");
    return !best || mf_get_metadata(file, "checkpoint.improved_epoch") ||
           mf_set_metadata(file, "checkpoint.improved_epoch", best, error);
}

bool mf_load_checkpoint(mf_training *training, const char *path, mf_error *error)
{
    mf_tensors file = {0};
    mf_training saved = {0};
    const field_list fields = checkpoint_fields(&saved);
    const bool read = mf_read_tensors(&file, path, error);
    if (!read || !complete_format_1(&file, error) || !get_fields(&file, fields.items, error) ||
        !check_same("seed", saved.seed, training->seed, error) ||
        !check_same("batch size", (uint64_t)saved.batch_size, (uint64_t)training->batch_size, error) ||
        !check_same("number of examples", (uint64_t)saved.examples.count, (uint64_t)training->examples.count,
                    error) ||
        !(saved.position.step >= 0 || mf_fail(error, "its step is out of range")) ||
        !mf_check_weights(training->program, &file, error)) {
        mf_free_tensors(&file);
        return read && mf_fail_in(error, "%s", path);
    }
    for (const field *next = fields.items; next->key; next++)
        mf_remove_metadata(&file, next->key);
    mf_free_tensors(training->weights);
    *training->weights = file;
    training->position = saved.position;
    return true;
}

static field_list step_fields(mf_step *step)
{
    return (field_list){{
        {"step.seed", WHOLE, &step->seed},
        {"step.number", WHOLE, &step->number},
        {"step.total", WHOLE, &step->total_steps},
    }};
}

bool mf_save_step(const mf_tensors *weights, const mf_batch *batch, const mf_step *step, const char *path,
                  mf_error *error)
{
    mf_step copy = *step;
    return save(weights, step_fields(&copy).items, batch, path, error);
}

bool mf_recall_step(const mf_tensors *file, mf_step *step, mf_error *error)
{
    const field_list fields = step_fields(step);
    return !mf_get_metadata(file, fields.items[0].key) || get_fields(file, fields.items, error);
}
