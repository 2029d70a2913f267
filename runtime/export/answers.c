/* The export is a model folder too. Its script runs again here, for the task. */
#include "answers.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "data/task/predictions.h"
#include "data/text/text.h"
#include "data/text/tokenize.h"
#include "forks.h"
#include "model/folder/folder.h"
#include "moonfuse/memory.h"

struct mf_answerer {
    pthread_mutex_t turn; /* a Lua state serves one thread at a time */
    bool is_abandoned;    /* memory ran out in the middle of a call */
    mf_pool pool;
    mf_manifest manifest;
    mf_script script;
    mf_task task;
    mf_tensors weights;
    mf_runner runner;
};

static bool open_task(mf_answerer *model, const char *folder, mf_error *error)
{
    if (!mf_read_manifest(&model->manifest, folder, &model->pool, error))
        return false;
    const mf_script_request request = {.path = model->manifest.script,
                                       .library = mf_format(&model->pool, "%s/moonfuse/graphs", folder),
                                       .definitions = model->manifest.options.items,
                                       .definition_count = model->manifest.options.count,
                                       .edition = model->manifest.edition,
                                       .is_stored = true,
                                       .modules = mf_text_modules};
    json_t *state =
        mf_load_script(&model->script, &request, error) ? mf_read_task_state(folder, error) : NULL;
    const bool ok = state && mf_open_task(&model->task, &model->script, state, NULL, NULL, error);
    json_decref(state);
    return ok;
}

/* One call of the interface. */
typedef struct {
    mf_answerer *model;
    mf_call *work;
    const mf_program *program;
    const char *layout, *folder, *text;
    int threads;
    char *answers;
} request;

static bool work_to_the_end(void *context, mf_error *error)
{
    request *asked = context;
    asked->model->is_abandoned = true;
    const bool ok = asked->work(asked, error);
    asked->model->is_abandoned = false;
    return ok;
}

static bool work_in_turn(void *context, mf_error *error)
{
    mf_answerer *model = ((request *)context)->model;
    pthread_mutex_lock(&model->turn);
    const bool ok = model->is_abandoned ? mf_fail(error, "the model ran out of memory earlier: open it again")
                                        : mf_catch_exhaustion(work_to_the_end, context, error);
    pthread_mutex_unlock(&model->turn);
    return ok;
}

static bool check_layout(const mf_tensors *weights, const char *layout, const char *path, mf_error *error)
{
    const char *own = mf_get_metadata(weights, "layout");
    return (own && strcmp(own, layout) == 0) ||
           mf_fail(error, "%s belongs to another export; after exporting again, run make", path);
}

static bool open_model(void *context, mf_error *error)
{
    const request *asked = context;
    mf_answerer *model = asked->model;
    mf_path weights;
    return mf_check_processor(asked->program, error) && open_task(model, asked->folder, error) &&
           mf_find_entry(&weights, asked->folder, MF_WEIGHTS_FILE, error) &&
           mf_read_tensors(&model->weights, weights.text, error) &&
           check_layout(&model->weights, asked->layout, weights.text, error) &&
           mf_recall_tuning(&model->task, &model->weights, error) &&
           mf_open_runner(&model->runner, asked->program, &model->weights, asked->threads, error);
}

mf_answerer *mf_open_answerer(const mf_program *program, const char *layout, const char *folder, int threads,
                              mf_error *error)
{
    mf_answerer *model = mf_allocate_zeros(1, sizeof *model, error);
    if (!model)
        return NULL;
    pthread_mutex_init(&model->turn, NULL);
    request asked = {model, open_model, program, layout, folder, .threads = threads};
    if (mf_call_between_forks(work_in_turn, &asked, error))
        return model;
    mf_close_answerer(model);
    return NULL;
}

void mf_close_answerer(mf_answerer *model)
{
    if (!model)
        return;
    mf_close_runner(&model->runner);
    mf_free_tensors(&model->weights);
    if (!model->is_abandoned)
        mf_close_script(&model->script);
    mf_free_pool(&model->pool);
    pthread_mutex_destroy(&model->turn);
    free(model);
}

typedef struct {
    mf_answerer *model;
    mf_answers answers;
    mf_records pending;
    bool has_answers;
    mf_error faults; /* a line for each entry that could not be read, while there is room */
} stream;

static bool answer_pending(stream *input, mf_error *error)
{
    mf_answerer *model = input->model;
    input->has_answers |= input->pending.count > 0;
    const bool ok = mf_encode_records(&model->task, &input->pending, model->runner.program, false, error) &&
                    mf_answer_records(&model->task, &input->pending, &model->runner, model->manifest.batch,
                                      &input->answers, error);
    mf_clear_records(&model->task, &input->pending);
    return ok;
}

/* It gets a line in its place, so that a caller who pairs answers with entries is not misled. */
static bool answer_bad_entry(void *context, const mf_error *fault, mf_error *error)
{
    stream *input = context;
    if (!answer_pending(input, error))
        return false;
    const char *earlier = input->faults.message;
    mf_fail(&input->faults, "%s%s%s", earlier, *earlier ? "\n" : "", fault->message);
    json_t *line = json_pack("{s:s#}", "error", fault->message,
                             (int)mf_valid_utf8_bytes(fault->message, strlen(fault->message)));
    json_dumpf(line, input->answers.out, 0);
    fputc('\n', input->answers.out);
    json_decref(line);
    return true;
}

static bool answer(mf_answerer *model, const char *text, FILE *out, mf_error *error)
{
    stream input = {.model = model, .answers = {"json", .out = out}};
    mf_lines lines;
    if (!mf_open_text_lines(&lines, text, error))
        return false;
    lines.after_bad_entry = answer_bad_entry;
    lines.context = &input;
    const bool ok = mf_read_records(&model->task, &lines, false, &input.pending, NULL, error) &&
                    answer_pending(&input, error);
    mf_report_notes(model->script.lua);
    mf_clear_records(&model->task, &input.pending);
    mf_close_lines(&lines);
    if (ok)
        *error = input.faults;
    return ok && (input.has_answers || !input.faults.message[0]);
}

static bool write_answers(void *context, mf_error *error)
{
    request *asked = context;
    mf_text answers;
    const bool answered = answer(asked->model, asked->text, mf_start_text(&answers), error);
    if ((fclose(answers.stream) == 0 || mf_fail(error, "out of memory")) && answered)
        asked->answers = answers.bytes;
    else
        free(answers.bytes);
    return asked->answers != NULL;
}

char *mf_answer_text(mf_answerer *model, const char *text, mf_error *error)
{
    request asked = {model, write_answers, .text = text};
    mf_call_between_forks(work_in_turn, &asked, error);
    return asked.answers;
}
