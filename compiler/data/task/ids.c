/* The ids are the keys of a Lua table. Each has its line's number until it is found, and then `true`. */
#include "data/task/ids.h"

#include <ctype.h>
#include <lauxlib.h>
#include <string.h>
#include <strings.h>

#include "data/task/calls.h"

/* Its last word is "id", as in "ID" or "Sentence_id". */
static bool looks_like_heading(const char *text, size_t size_bytes)
{
    return size_bytes >= 2 && strcasecmp(text + size_bytes - 2, "id") == 0 &&
           (size_bytes == 2 || !isalnum((unsigned char)text[size_bytes - 3]));
}

/* A spreadsheet adds quotes, separators and a heading. What looks like a heading counts as found, so it
 * still chooses a record that has that id. */
static void add_id(lua_State *lua, const mf_lines *lines, bool *is_first)
{
    static const char padding[] = " \t\",;";
    const char *id = lines->text;
    size_t size_bytes = lines->size_bytes;
    for (; size_bytes > 0 && strchr(padding, *id); id++)
        size_bytes--;
    while (size_bytes > 0 && strchr(padding, id[size_bytes - 1]))
        size_bytes--;
    if (size_bytes == 0)
        return;
    const char *kept = lua_pushlstring(lua, id, size_bytes);
    const bool is_heading = *is_first && looks_like_heading(kept, size_bytes);
    if (is_heading)
        lua_pushboolean(lua, true);
    else
        lua_pushinteger(lua, lines->number);
    lua_rawset(lua, -3);
    *is_first = false;
}

bool mf_choose_ids(mf_task *task, const char *path, mf_error *error)
{
    lua_State *lua = task->script->lua;
    task->ids = 0;
    task->ids_path = path;
    task->ids_are_left_out = false;
    mf_lines lines;
    if (!path || !mf_open_lines(&lines, path, error))
        return !path;
    lua_newtable(lua);
    bool ok = true, is_first = true;
    while ((ok = mf_read_line(&lines, error)) && lines.text)
        add_id(lua, &lines, &is_first);
    mf_close_lines(&lines);
    task->ids = luaL_ref(lua, LUA_REGISTRYINDEX);
    return ok && (!is_first || mf_fail(error, "%s lists no ids", path));
}

bool mf_leave_out_ids(mf_task *task, const char *path, mf_error *error)
{
    const bool ok = mf_choose_ids(task, path, error);
    task->ids_are_left_out = true;
    return ok;
}

int64_t mf_count_shared_ids(const mf_task *task, int earlier)
{
    lua_State *lua = task->script->lua;
    int64_t shared = 0;
    lua_rawgeti(lua, LUA_REGISTRYINDEX, task->ids);
    for (lua_pushnil(lua); lua_next(lua, -2); lua_pop(lua, 2))
        shared += mf_push_field(lua, earlier, lua_tostring(lua, -2)) != LUA_TNIL && lua_isinteger(lua, -2);
    lua_pop(lua, 1);
    return shared;
}

bool mf_is_chosen(const mf_task *task, lua_State *lua)
{
    if (!task->ids)
        return true;
    const int top = lua_gettop(lua);
    const char *id =
        lua_istable(lua, top) && lua_getfield(lua, top, "id") != LUA_TNIL ? lua_tostring(lua, -1) : NULL;
    const bool is_listed = id && mf_push_field(lua, task->ids, id) != LUA_TNIL;
    if (is_listed) {
        lua_rawgeti(lua, LUA_REGISTRYINDEX, task->ids);
        lua_pushboolean(lua, true);
        lua_setfield(lua, -2, id);
    }
    lua_settop(lua, top);
    return is_listed != task->ids_are_left_out;
}

bool mf_check_all_found(const mf_task *task, const char *corpus, mf_error *error)
{
    if (!task->ids)
        return true;
    lua_State *lua = task->script->lua;
    lua_Integer missing = 0, first_line = 0;
    const char *first = NULL;
    lua_rawgeti(lua, LUA_REGISTRYINDEX, task->ids);
    for (lua_pushnil(lua); lua_next(lua, -2); lua_pop(lua, 1))
        if (lua_isinteger(lua, -1) && (missing++ == 0 || lua_tointeger(lua, -1) < first_line)) {
            first_line = lua_tointeger(lua, -1);
            first = lua_tostring(lua, -2);
        }
    lua_pop(lua, 1);
    return missing == 0 ||
           mf_fail(error, "%s:%lld: %s has nothing with the id \"%.100s\"; %lld of the ids are missing",
                   task->ids_path, first_line, corpus, first, missing);
}
