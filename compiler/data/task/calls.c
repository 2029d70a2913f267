/* Calls into a task. */
#include "data/task/calls.h"

#include <lauxlib.h>
#include <string.h>

#include "base/reserve.h"
#include "data/text/text.h"
#include "script/errors.h"

int mf_push_field(lua_State *lua, int reference, const char *name)
{
    lua_rawgeti(lua, LUA_REGISTRYINDEX, reference);
    lua_pushstring(lua, name);
    const int type = lua_rawget(lua, -2);
    lua_remove(lua, -2);
    return type;
}

void mf_push_records(lua_State *lua, const mf_records *records)
{
    if (records->list)
        lua_rawgeti(lua, LUA_REGISTRYINDEX, records->list);
    else
        lua_newtable(lua);
}

void mf_push_record(lua_State *lua, const mf_records *records, int64_t number)
{
    mf_push_records(lua, records);
    lua_rawgeti(lua, -1, number + 1);
    lua_remove(lua, -2);
}

void mf_add_record(lua_State *lua, mf_records *records)
{
    if (!records->list) {
        lua_newtable(lua);
        records->list = luaL_ref(lua, LUA_REGISTRYINDEX);
    }
    mf_push_records(lua, records);
    lua_insert(lua, -2);
    lua_rawseti(lua, -2, ++records->count);
    lua_pop(lua, 1);
}

bool mf_push_text_file(lua_State *lua, const char *path, mf_error *error)
{
    mf_lines lines;
    if (!mf_open_lines(&lines, path, error))
        return false;
    mf_put_off_refusals(lua, true);
    lua_newtable(lua);
    luaL_Buffer text;
    luaL_buffinit(lua, &text);
    bool ok = true;
    while ((ok = mf_read_line(&lines, error)) && lines.text) {
        luaL_addlstring(&text, lines.text, lines.size_bytes);
        luaL_addchar(&text, '\n');
    }
    mf_close_lines(&lines);
    mf_credit_file(lua, luaL_bufflen(&text));
    luaL_pushresult(&text);
    mf_put_off_refusals(lua, false);
    lua_setfield(lua, -2, "text");
    lua_pushstring(lua, path);
    lua_setfield(lua, -2, "name");
    return ok;
}

bool mf_task_offers(const mf_task *task, const char *name)
{
    lua_State *lua = task->script->lua;
    mf_push_field(lua, task->table, name);
    const bool offers = lua_toboolean(lua, -1);
    lua_pop(lua, 1);
    return offers;
}

/* What a function's limit is in proportion to. */
static mf_call_kind kind_of(const char *name)
{
    static const char *const on_record[] = {"describe", "encode", "decode", "format", "show"};
    for (int at = 0; at < MF_LENGTH(on_record); at++)
        if (strcmp(name, on_record[at]) == 0)
            return MF_ON_RECORD;
    return strcmp(name, "read") == 0 ? MF_READING : MF_ON_CORPUS;
}

/* The function lies under its arguments. */
static bool call_within(mf_script *script, mf_call_kind kind, int arg_count, int result_count,
                        mf_error *error)
{
    if (!mf_check_reserve(error)) {
        lua_pop(script->lua, arg_count + 1);
        return false;
    }
    if (mf_call_within(script, kind, arg_count, result_count, error))
        return true;
    mf_take_refusal(script->lua, error);
    return false;
}

bool mf_call_field(mf_script *script, int table, const char *name, int arg_count, int result_count,
                   mf_error *error)
{
    mf_push_field(script->lua, table, name);
    lua_insert(script->lua, -1 - arg_count);
    return call_within(script, kind_of(name), arg_count, result_count, error);
}

bool mf_call_on_record(mf_script *script, int arg_count, int result_count, mf_error *error)
{
    return call_within(script, MF_ON_RECORD, arg_count, result_count, error);
}

bool mf_call_task(const mf_task *task, const char *method, int arg_count, int result_count, mf_error *error)
{
    return mf_call_field(task->script, task->table, method, arg_count, result_count, error);
}

bool mf_check_result(lua_State *lua, int type, const char *method, mf_error *error)
{
    return lua_type(lua, -1) == type || mf_fail(error, "the task's `%s` must return a %s, not %s", method,
                                                lua_typename(lua, type), luaL_typename(lua, -1));
}
