/* `moonfuse predict`: answers unlabelled input, a line an example.
 *
 * Records gather until there is a batch of them or the input would make us wait, so a file is read at full
 * speed and a typed line is answered at once. */
#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "data/task/examples.h"
#include "data/text/json.h"
#include "data/text/text.h"
#include "model/prediction/model.h"

typedef struct {
    mf_model *model;
    mf_answers answers;
    mf_records pending;
    int64_t bad_count; /* of entries that were reported and passed over */
} stream;

static bool answer_pending(void *context, mf_error *error)
{
    stream *input = context;
    mf_model *model = input->model;
    const bool ok = mf_encode_records(&model->task, &input->pending, model->runner.program, false, error) &&
                    mf_answer_records(&model->task, &input->pending, &model->runner, model->batch_size,
                                      &input->answers, error);
    mf_clear_records(&model->task, &input->pending);
    return ok && (fflush(stdout) == 0 || mf_fail(error, "standard output: %s", strerror(errno)));
}

static bool answer_if_full(void *context, mf_error *error)
{
    const stream *input = context;
    return input->pending.count < input->model->batch_size || answer_pending(context, error);
}

static bool report_bad_entry(void *context, const mf_error *fault, mf_error *error)
{
    (void)error;
    ((stream *)context)->bad_count++;
    fprintf(stderr, "%s\n", fault->message);
    return true;
}

/* Even if the task stops at a bad line, those before it are answered. */
static bool answer_lines(stream *input, mf_lines *lines, mf_error *error)
{
    const bool read =
        mf_read_records(&input->model->task, lines, false, &input->pending, answer_if_full, error);
    return answer_pending(input, error) && read;
}

static bool answer_text(mf_model *model, const char *path, const char *style, mf_error *error)
{
    stream input = {.model = model, .answers = {style, .out = stdout}};
    mf_lines lines;
    if (!mf_open_lines(&lines, path, error))
        return false;
    lines.before_waiting = answer_pending;
    lines.after_bad_entry = report_bad_entry;
    lines.context = &input;
    if (lines.typed)
        fputs("Type an example a line. Ctrl-D ends.\n", stderr);
    bool ok = mf_begin_answers(&model->task, &input.answers, error) && answer_lines(&input, &lines, error);
    for (int64_t last = 0; !ok && lines.typed && lines.number > last;
         ok = answer_lines(&input, &lines, error)) {
        fprintf(stderr, "%s\n", error->message); /* a slip of the hand does not end the session */
        last = lines.number;
    }
    if (ok)
        mf_end_answers(&model->task, &input.answers);
    mf_report_notes(model->script.lua);
    mf_close_lines(&lines);
    return ok && (input.bad_count == 0 || lines.typed ||
                  mf_fail(error, "%s: %" PRId64 " of its entries could not be read; the others are answered",
                          lines.name, input.bad_count));
}

static bool print_row(lua_State *lua, mf_output_cursor *cursor, mf_error *error)
{
    const json_int_t row = mf_example_number(cursor->outputs->source, cursor->next);
    json_t *line = json_pack("{s:I}", "id", row);
    const bool ok = mf_push_outputs(lua, cursor, error) &&
                    (mf_check_outputs(lua, error) || mf_fail_in(error, "row %lld", row));
    if (ok) {
        json_object_update_new(line, mf_to_json(lua, -1, error));
        lua_pop(lua, 1);
        json_dumpf(line, stdout, JSON_REAL_PRECISION(7));
        putchar('\n');
    }
    json_decref(line);
    return ok;
}

static bool answer_tensors(mf_model *model, const char *path, mf_error *error)
{
    mf_dataset dataset = {0};
    bool ok = mf_read_tensor_data(&dataset, path, &model->runner.program, 1, error);
    for (int64_t first = 0; ok && first < dataset.example_count; first += model->batch_size) {
        const mf_selection rows = mf_select_examples(mf_all_examples(&dataset), first, model->batch_size);
        mf_batch outputs = {0};
        mf_output_cursor cursor = {.outputs = &outputs};
        ok = mf_run_examples(&model->runner, rows, model->batch_size, &outputs, error);
        while (ok && cursor.next < rows.count)
            ok = print_row(model->script.lua, &cursor, error);
        mf_close_cursor(&cursor);
        mf_free_batch(&outputs);
    }
    mf_free_dataset(&dataset);
    return ok;
}

static mf_status answer(mf_model *model, const mf_arguments *arguments, mf_error *error)
{
    const char *style = arguments->format ? arguments->format : "json";
    const char *path = arguments->operands.count > 1 ? arguments->operands.items[1] : "-";
    path = strcmp(path, "-") == 0 ? NULL : path;
    if (model->task.script)
        return mf_check_style(&model->task, style, error)
                   ? mf_status_of(answer_text(model, path, style, error))
                   : MF_WRONG_USAGE;
    if (path && strcmp(style, "json") == 0)
        return mf_status_of(answer_tensors(model, path, error));
    mf_fail(error, "this graph has no task, so it needs a safetensors FILE and answers only in JSON");
    return MF_WRONG_USAGE;
}

static mf_status run(const mf_arguments *arguments, mf_error *error)
{
    mf_model model;
    mf_status status = mf_open_model(&model, arguments, MF_INFER, error);
    if (status == MF_SUCCESS)
        status = answer(&model, arguments, error);
    mf_close_model(&model);
    return status;
}

const mf_verb mf_predict_verb = {
    .name = "predict",
    .operands = "DIR [FILE]",
    .summary = "Answer unlabelled input with a trained model, a line an example",
    .optional = "format threshold ids columns batch library",
    .run = run,
};
