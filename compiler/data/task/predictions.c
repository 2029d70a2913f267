/* From outputs to predictions, and from those to scores or answers. Only one batch of outputs is ever held.
 */
#include "data/task/predictions.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/terminal.h"
#include "data/task/calls.h"
#include "data/task/drive.h"
#include "data/task/examples.h"
#include "data/text/json.h"
#include "data/text/spreadsheet.h"

static const char tuned_key[] = "tuned"; /* in the weights' metadata, and in the task's state */

typedef struct {
    mf_runner *runner;
    mf_selection examples;
    int64_t batch_size, next;
    mf_batch outputs; /* of the batch that has the last example */
    mf_output_cursor cursor;
} output_reader;

static void drop_batch(output_reader *reader)
{
    mf_close_cursor(&reader->cursor);
    mf_free_batch(&reader->outputs);
    reader->cursor = (mf_output_cursor){.outputs = &reader->outputs};
}

static bool push_next_outputs(lua_State *lua, output_reader *reader, mf_error *error)
{
    if (reader->next % reader->batch_size == 0) {
        const mf_selection batch = mf_select_examples(reader->examples, reader->next, reader->batch_size);
        drop_batch(reader);
        if (!mf_run_examples(reader->runner, batch, reader->batch_size, &reader->outputs, error))
            return false;
    }
    reader->next++;
    return mf_push_outputs(lua, &reader->cursor, error);
}

static bool fail_in_record(const mf_task *task, const mf_records *records, int64_t number, mf_error *error)
{
    lua_State *lua = task->script->lua;
    mf_push_record(lua, records, number);
    const bool has_id =
        lua_istable(lua, -1) && lua_pushliteral(lua, "id") && lua_rawget(lua, -2) && lua_isstring(lua, -1);
    return has_id ? mf_fail_in(error, "the example with id %s", lua_tostring(lua, -1)) : false;
}

/* Pushes a record's prediction. The reader is at the record's first example. */
static bool decode_record(const mf_task *task, const mf_records *records, int64_t number,
                          output_reader *reader, mf_error *error)
{
    lua_State *lua = task->script->lua;
    mf_push_record(lua, records, number);
    lua_newtable(lua);
    for (lua_Integer at = 1; reader->next < records->ends[number]; at++) {
        if (!push_next_outputs(lua, reader, error))
            return false;
        if (!mf_check_outputs(lua, error))
            return fail_in_record(task, records, number, error);
        lua_rawseti(lua, -2, at);
    }
    mf_push_field(lua, task->settings, "state");
    return mf_call_task(task, "decode", 3, 1, error);
}

/* Pushes a list with each record's prediction. */
static bool predict(const mf_task *task, const mf_records *records, mf_runner *runner, int64_t batch_size,
                    mf_error *error)
{
    if (mf_task_drives(task))
        return mf_drive_records(task, records, 0, records->count, runner, NULL, error);
    lua_State *lua = task->script->lua;
    output_reader reader = {runner, mf_all_examples(&records->examples), .batch_size = batch_size};
    bool ok = true;
    lua_newtable(lua);
    for (int64_t number = 0; ok && number < records->count; number++) {
        ok = decode_record(task, records, number, &reader, error);
        if (ok)
            lua_rawseti(lua, -2, number + 1);
    }
    drop_batch(&reader);
    return ok;
}

/* Calls a method on the records, the predictions on top of the stack, and the state. */
static bool call_on_predictions(const mf_task *task, const char *method, const mf_records *records,
                                int result_count, mf_error *error)
{
    lua_State *lua = task->script->lua;
    mf_push_records(lua, records);
    lua_pushvalue(lua, -2);
    mf_push_field(lua, task->settings, "state");
    return mf_call_task(task, method, 3, result_count, error);
}

/* Its first bytes may have been shown already. */
static void print_masked_line(lua_State *lua, size_t shown_bytes, FILE *out)
{
    if (lua_rawlen(lua, -1) > shown_bytes)
        mf_print_masked(out, lua_tostring(lua, -1) + shown_bytes, lua_rawlen(lua, -1) - shown_bytes);
    fputc('\n', out);
}

static json_t *score(const mf_task *task, const mf_records *records, FILE *report, mf_error *error)
{
    lua_State *lua = task->script->lua;
    if (!call_on_predictions(task, "score", records, 2, error))
        return NULL;
    json_t *scores = mf_to_json(lua, -2, error);
    if (!json_is_number(json_object_get(scores, "score")) || lua_type(lua, -1) != LUA_TSTRING) {
        json_decref(scores);
        mf_fail(error, "the task's `score` must return a JSON table with a number `score`, and a string");
        return NULL;
    }
    if (report)
        print_masked_line(lua, 0, report);
    return scores;
}

static bool ask_for_review(const mf_task *task, const mf_records *records, json_t **review, mf_error *error)
{
    lua_State *lua = task->script->lua;
    if (!review || !mf_task_offers(task, "review"))
        return true;
    if (!call_on_predictions(task, "review", records, 1, error) ||
        !mf_check_result(lua, LUA_TTABLE, "review", error))
        return false;
    *review = mf_to_json(lua, -1, error);
    lua_pop(lua, 1);
    return *review || mf_fail_in(error, "the result of the task's `review`");
}

json_t *mf_score_records(const mf_task *task, const mf_records *records, mf_runner *runner,
                         int64_t batch_size, FILE *report, json_t **review, mf_error *error)
{
    const int top = lua_gettop(task->script->lua);
    const bool ready =
        predict(task, records, runner, batch_size, error) && ask_for_review(task, records, review, error);
    json_t *scores = ready ? score(task, records, report, error) : NULL;
    lua_settop(task->script->lua, top);
    return scores;
}

bool mf_recall_tuning(const mf_task *task, const mf_tensors *weights, mf_error *error)
{
    if (!mf_task_offers(task, "tune"))
        return true;
    const char *text = mf_get_metadata(weights, tuned_key);
    json_t *tuned = text ? json_loads(text, 0, NULL) : NULL;
    if (!tuned)
        return mf_fail(error, "the metadata lacks \"%s\", the JSON that the task chose in training",
                       tuned_key);
    lua_State *lua = task->script->lua;
    const bool has_room = mf_push_field(lua, task->settings, "state") == LUA_TTABLE;
    if (has_room) {
        lua_pushstring(lua, tuned_key);
        mf_push_json(lua, tuned);
        lua_rawset(lua, -3);
    }
    lua_pop(lua, 1);
    json_decref(tuned);
    return has_room || mf_fail(error, "the state of a task with `tune` must be a table");
}

/* Pushes a field of the table on top of the stack, without running any of the script's code. */
static int push_member(lua_State *lua, const char *key)
{
    lua_pushstring(lua, key);
    return lua_rawget(lua, -2);
}

/* Pushes the `tuned` of the state on top of the stack, which gets an empty one if it has none. */
static void push_tuned(lua_State *lua)
{
    if (push_member(lua, tuned_key) == LUA_TTABLE)
        return;
    lua_pop(lua, 1);
    lua_pushstring(lua, tuned_key);
    lua_newtable(lua);
    lua_rawset(lua, -3);
    push_member(lua, tuned_key);
}

bool mf_set_threshold(const mf_task *task, double threshold)
{
    static const char key[] = "threshold";
    lua_State *lua = task->script->lua;
    const int top = lua_gettop(lua);
    bool obeys = mf_push_field(lua, task->settings, "state") == LUA_TTABLE;
    if (obeys) {
        push_tuned(lua);
        const bool was_chosen = push_member(lua, key) == LUA_TNUMBER && mf_task_offers(task, "tune");
        obeys = was_chosen || mf_task_offers(task, "takes_threshold");
    }
    if (obeys) {
        lua_pushstring(lua, key);
        lua_pushnumber(lua, threshold);
        lua_rawset(lua, -4);
    }
    lua_settop(lua, top);
    return obeys;
}

/* The choice goes by way of the metadata, so that training sees what a model folder will give back. */
static bool tune(const mf_task *task, const mf_records *records, mf_tensors *weights, mf_error *error)
{
    lua_State *lua = task->script->lua;
    if (!call_on_predictions(task, "tune", records, 1, error) ||
        !mf_check_result(lua, LUA_TTABLE, "tune", error))
        return false;
    json_t *tuned = mf_to_json(lua, -1, error);
    if (!tuned)
        return mf_fail_in(error, "the result of the task's `tune`");
    lua_pop(lua, 1);
    char *text = json_dumps(tuned, 0);
    const bool ok =
        mf_set_metadata(weights, tuned_key, text, error) && mf_recall_tuning(task, weights, error);
    free(text);
    json_decref(tuned);
    return ok;
}

bool mf_tune_on_nothing(const mf_task *task, mf_tensors *weights, mf_error *error)
{
    lua_State *lua = task->script->lua;
    const int top = lua_gettop(lua);
    lua_newtable(lua);
    const bool ok = !mf_task_offers(task, "tune") || tune(task, &(mf_records){0}, weights, error);
    lua_settop(lua, top);
    return ok;
}

json_t *mf_tune_and_score(const mf_task *task, const mf_records *records, mf_runner *runner,
                          int64_t batch_size, mf_tensors *weights, mf_error *error)
{
    lua_State *lua = task->script->lua;
    const int top = lua_gettop(lua);
    const bool ready = predict(task, records, runner, batch_size, error) &&
                       (!mf_task_offers(task, "tune") || tune(task, records, weights, error));
    json_t *scores = ready ? score(task, records, NULL, error) : NULL;
    lua_settop(lua, top);
    lua_gc(lua, LUA_GCCOLLECT); /* so that each epoch's scoring starts from the same heap */
    return scores;
}

static bool is_array(const mf_task *task, const mf_answers *answers)
{
    return strcmp(answers->style, "official") == 0 && mf_task_offers(task, "official_is_array");
}

static bool is_table(const char *style)
{
    return strcmp(style, "csv") == 0;
}

bool mf_check_style(const mf_task *task, const char *style, mf_error *error)
{
    return !is_table(style) || mf_task_offers(task, "csv_columns") ||
           mf_fail(error, "--format csv is for a task that has `csv_columns`, and this model's has none");
}

bool mf_begin_answers(const mf_task *task, mf_answers *answers, mf_error *error)
{
    if (!is_table(answers->style))
        return true;
    lua_State *lua = task->script->lua;
    mf_push_field(lua, task->table, "csv_columns");
    json_t *header = mf_to_json(lua, -1, error);
    lua_pop(lua, 1);
    answers->column_count = json_array_size(header);
    const bool ok = answers->column_count > 0 && mf_is_csv_row(header, answers->column_count);
    if (ok)
        mf_write_csv_header(header, answers->out);
    json_decref(header);
    return ok || mf_fail(error, "the task's `csv_columns` must be a list of names");
}

/* A record's rows are printed whole, or not at all. */
static bool print_rows(lua_State *lua, mf_answers *answers, mf_error *error)
{
    json_t *rows = mf_to_json(lua, -1, error);
    if (!rows)
        return mf_fail_in(error, "the result of the task's `format`");
    bool ok = json_is_array(rows);
    for (size_t at = 0; ok && at < json_array_size(rows); at++)
        ok = mf_is_csv_row(json_array_get(rows, at), answers->column_count);
    for (size_t at = 0; ok && at < json_array_size(rows); at++)
        mf_write_csv_row(json_array_get(rows, at), answers->out);
    json_decref(rows);
    return ok || mf_fail(error,
                         "for CSV the task's `format` must return a list of rows, each of %zu strings or "
                         "finite numbers",
                         answers->column_count);
}

static bool print_line(lua_State *lua, mf_answers *answers, mf_error *error)
{
    if (!mf_check_result(lua, LUA_TSTRING, "format", error))
        return false;
    if (isatty(fileno(answers->out)))
        print_masked_line(lua, answers->draft.shown_bytes, answers->out);
    else
        fprintf(answers->out, "%s\n", lua_tostring(lua, -1));
    return true;
}

static bool print_items(lua_State *lua, mf_answers *answers, mf_error *error)
{
    if (!mf_check_result(lua, LUA_TTABLE, "format", error))
        return false;
    for (lua_Integer at = 1; lua_rawgeti(lua, -1, at) != LUA_TNIL; at++, lua_pop(lua, 1)) {
        json_t *item = mf_to_json(lua, -1, error);
        if (!item)
            return mf_fail_in(error, "the result of the task's `format`");
        fputs(answers->item_count++ ? ",\n" : "[\n", answers->out);
        json_dumpf(item, answers->out, MF_JSON_TIDY | JSON_ENCODE_ANY);
        json_decref(item);
    }
    return true;
}

/* The record and its prediction are on top of the stack, and stay there. */
static bool keep_for_page(const mf_task *task, mf_answers *answers, mf_error *error)
{
    enum { MOST_SHOWN_BYTES = 4 << 20 }; /* a round figure, past which a browser labours */
    lua_State *lua = task->script->lua;
    if (!answers->shown || answers->shown_bytes > MOST_SHOWN_BYTES)
        return true;
    lua_pushvalue(lua, -2);
    lua_pushvalue(lua, -2);
    mf_push_field(lua, task->settings, "state");
    if (!mf_call_task(task, "show", 3, 1, error) || !mf_check_result(lua, LUA_TTABLE, "show", error))
        return false;
    json_t *shown = mf_to_json(lua, -1, error);
    lua_pop(lua, 1);
    if (!shown)
        return mf_fail_in(error, "the result of the task's `show`");
    answers->shown_bytes += json_dumpb(shown, NULL, 0, JSON_COMPACT);
    return json_array_append_new(answers->shown, shown) == 0 || mf_fail(error, "out of memory");
}

/* The record and its prediction are on top of the stack. */
static bool print_answer(const mf_task *task, mf_answers *answers, mf_error *error)
{
    lua_State *lua = task->script->lua;
    if (!keep_for_page(task, answers, error))
        return false;
    mf_push_field(lua, task->settings, "state");
    lua_pushstring(lua, answers->style);
    if (!mf_call_task(task, "format", 4, 1, error))
        return false;
    if (is_table(answers->style))
        return print_rows(lua, answers, error);
    return (is_array(task, answers) ? print_items : print_line)(lua, answers, error);
}

/* A terminal sees each answer as it grows, and so gets them one at a time. */
static bool answer_by_driving(const mf_task *task, const mf_records *records, mf_runner *runner,
                              mf_answers *answers, mf_error *error)
{
    lua_State *lua = task->script->lua;
    const int top = lua_gettop(lua);
    const bool is_watched = strcmp(answers->style, "json") == 0 && isatty(fileno(answers->out));
    const int64_t together = is_watched ? 1 : records->count;
    bool ok = true;
    for (int64_t first = 0; ok && first < records->count; first += together) {
        answers->draft = (mf_draft){answers->out, 0};
        ok = mf_drive_records(task, records, first, together, runner, is_watched ? &answers->draft : NULL,
                              error);
        if (!ok && answers->draft.shown_bytes > 0)
            fputc('\n', answers->out);
        for (int64_t at = 0; ok && at < together; at++, lua_settop(lua, top + 1)) {
            mf_push_record(lua, records, first + at);
            lua_rawgeti(lua, top + 1, at + 1);
            ok = print_answer(task, answers, error);
        }
        lua_settop(lua, top);
    }
    return ok;
}

bool mf_answer_records(const mf_task *task, const mf_records *records, mf_runner *runner, int64_t batch_size,
                       mf_answers *answers, mf_error *error)
{
    if (mf_task_drives(task))
        return answer_by_driving(task, records, runner, answers, error);
    lua_State *lua = task->script->lua;
    const int top = lua_gettop(lua);
    output_reader reader = {runner, mf_all_examples(&records->examples), .batch_size = batch_size};
    bool ok = true;
    for (int64_t number = 0; ok && number < records->count; number++) {
        mf_push_record(lua, records, number);
        ok = decode_record(task, records, number, &reader, error) && print_answer(task, answers, error);
        lua_settop(lua, top);
    }
    drop_batch(&reader);
    return ok;
}

void mf_end_answers(const mf_task *task, const mf_answers *answers)
{
    if (is_array(task, answers))
        fputs(answers->item_count ? "\n]\n" : "[]\n", answers->out);
}
