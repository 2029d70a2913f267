#include "data/task/drive.h"

#include "base/listener.h"
#include "base/terminal.h"
#include "data/task/calls.h"
#include "data/task/examples.h"
#include "data/text/json.h"

static const char request_key[] = "generation"; /* in the task's settings */

bool mf_task_drives(const mf_task *task)
{
    return task->script && mf_task_offers(task, "drive");
}

void mf_ask_for_decoding(const mf_task *task, mf_decoding_request request, int64_t seed)
{
    lua_State *lua = task->script->lua;
    json_t *fields = json_pack("{s:I, s:I, s:f, s:f, s:I}", "max_tokens", (json_int_t)request.max_tokens,
                               "top_k", (json_int_t)request.top_k, "temperature", request.temperature,
                               "top_p", request.top_p, "seed", (json_int_t)seed);
    lua_rawgeti(lua, LUA_REGISTRYINDEX, task->settings);
    lua_pushstring(lua, request_key);
    mf_push_json(lua, fields);
    lua_rawset(lua, -3);
    lua_pop(lua, 1);
    json_decref(fields);
}

static bool pack_examples(lua_State *lua, const mf_program *program, mf_dataset *examples, mf_error *error)
{
    for (lua_Integer at = 1; lua_rawgeti(lua, -1, at) != LUA_TNIL; at++, lua_pop(lua, 1))
        if (!mf_pack_example(lua, program, examples, error))
            return false;
    lua_pop(lua, 1);
    return examples->example_count > 0 || mf_fail(error, "the task's `drive` gave a batch of no examples");
}

/* Replaces the list of examples on top of the stack with a list of their outputs. */
static bool run_batch(lua_State *lua, mf_runner *runner, mf_error *error)
{
    mf_dataset examples = {0};
    mf_batch outputs = {0};
    mf_output_cursor cursor = {.outputs = &outputs};
    bool ok = pack_examples(lua, runner->program, &examples, error) &&
              mf_run_examples(runner, mf_all_examples(&examples), examples.example_count, &outputs, error);
    lua_pop(lua, 1);
    lua_newtable(lua);
    for (lua_Integer at = 1; ok && at <= examples.example_count; at++) {
        ok = mf_push_outputs(lua, &cursor, error) && mf_check_outputs(lua, error);
        if (ok)
            lua_rawseti(lua, -2, at);
    }
    mf_close_cursor(&cursor);
    mf_free_batch(&outputs);
    mf_free_dataset(&examples);
    return ok;
}

/* Pops the next piece of the line, if there is one. */
static void show_piece(lua_State *lua, mf_draft *draft)
{
    if (draft && lua_type(lua, -1) == LUA_TSTRING) {
        mf_print_masked(draft->out, lua_tostring(lua, -1), lua_rawlen(lua, -1));
        fflush(draft->out);
        draft->shown_bytes += lua_rawlen(lua, -1);
    }
    lua_pop(lua, 1);
}

/* Pushes the function that `drive` gives. */
static bool start_driving(const mf_task *task, const mf_records *records, int64_t first, int64_t count,
                          mf_error *error)
{
    lua_State *lua = task->script->lua;
    lua_newtable(lua);
    for (int64_t at = 0; at < count; at++) {
        mf_push_record(lua, records, first + at);
        lua_rawseti(lua, -2, at + 1);
    }
    mf_push_field(lua, task->settings, "state");
    mf_push_field(lua, task->settings, request_key);
    return mf_call_task(task, "drive", 3, 1, error) && mf_check_result(lua, LUA_TFUNCTION, "drive", error);
}

bool mf_drive_records(const mf_task *task, const mf_records *records, int64_t first, int64_t count,
                      mf_runner *runner, mf_draft *draft, mf_error *error)
{
    lua_State *lua = task->script->lua;
    if (!start_driving(task, records, first, count, error))
        return false;
    const int64_t most_batches = (count + records->examples.example_count) * 2 * MF_MOST_GENERATED;
    lua_newtable(lua); /* no outputs yet */
    for (int64_t batches = 0; batches <= most_batches; batches++) {
        lua_pushvalue(lua, -2);
        lua_insert(lua, -2);
        if (!mf_call_on_record(task->script, 1, 2, error))
            return false;
        if (!lua_istable(lua, -2)) {
            lua_replace(lua, -3);
            lua_pop(lua, 1);
            return mf_check_result(lua, LUA_TTABLE, "drive", error);
        }
        show_piece(lua, draft);
        if (!run_batch(lua, runner, error))
            return false;
        if (task->may_stop && mf_is_asked_to_stop())
            return mf_fail(error, "stopped before the end of the input");
    }
    return mf_fail(error, "the task's `drive` has asked for too many batches; does a loop never end?");
}
