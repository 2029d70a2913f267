/* Reads and writes JSON with Jansson. */
#include "data/text/functions.h"
#include "data/text/json.h"
#include "data/text/python_json.h"

/* Takes the reference. An error while the value is pushed would leak it. */
static void push_and_release(lua_State *lua, json_t *value)
{
    mf_put_off_refusals(lua, true);
    mf_push_json(lua, value);
    mf_put_off_refusals(lua, false);
    json_decref(value);
}

static size_t feed_text(void *out, size_t room, void *filter)
{
    return mf_filter_json(filter, out, room);
}

static int from_json(lua_State *lua)
{
    size_t size_bytes = 0;
    const char *text = mf_check_text(lua, &size_bytes);
    mf_json_filter filter = {text, .end = text + size_bytes};
    json_error_t problem;
    json_t *value = json_load_callback(feed_text, &filter, JSON_REJECT_DUPLICATES, &problem);
    if (!value) {
        lua_pushnil(lua);
        lua_pushfstring(lua, "%s (column %d)", problem.text, problem.column);
        lua_pushinteger(lua, problem.line);
        return 3;
    }
    push_and_release(lua, value);
    return 1;
}

/* read_json_object(line, first, next_line). Jansson asks for text until the object closes, and no further. */

enum { LINE = 1, FIRST, NEXT_LINE }; /* places on the stack. LINE always holds the current line */

typedef struct {
    lua_State *lua;
    mf_json_filter filter; /* over the current line */
    bool has_given_ending; /* of that line */
    bool has_raised;       /* the error is on top of the stack */
} line_feed;

static void start_line(line_feed *feed, size_t skipped_bytes)
{
    size_t size_bytes = 0;
    const char *line = lua_tolstring(feed->lua, LINE, &size_bytes);
    feed->filter = (mf_json_filter){line + skipped_bytes, .end = line + size_bytes};
    feed->has_given_ending = false;
}

/* Takes `next_line`, and gives the line or nil. */
static int fetch_line(lua_State *lua)
{
    mf_check_budget(lua);
    lua_call(lua, 0, 1);
    if (!lua_isnil(lua, -1) && lua_type(lua, -1) != LUA_TSTRING)
        return luaL_error(lua, "read_json_object: a line must be a string");
    return 1;
}

/* No error may pass through Jansson, which holds memory. */
static bool move_to_next_line(line_feed *feed)
{
    lua_State *lua = feed->lua;
    lua_pushcfunction(lua, fetch_line);
    lua_pushvalue(lua, NEXT_LINE);
    feed->has_raised = lua_pcall(lua, 1, 1, 0) != LUA_OK;
    if (feed->has_raised || lua_isnil(lua, -1))
        return false;
    lua_replace(lua, LINE);
    start_line(feed, 0);
    return true;
}

/* A line's ending comes by itself, so that a fault in the line is found before the next one is waited for. */
static size_t feed_lines(void *out, size_t room, void *context)
{
    line_feed *feed = context;
    if (feed->has_raised || (feed->has_given_ending && !move_to_next_line(feed)))
        return 0;
    const size_t size_bytes = mf_filter_json(&feed->filter, out, room);
    feed->has_given_ending = size_bytes == 0;
    if (feed->has_given_ending)
        *(char *)out = '\n';
    if (!mf_spend_quietly(feed->lua, MF_STEPS_PER_PARSED_BYTE * (int64_t)(size_bytes + 1)))
        return 0;
    return size_bytes + feed->has_given_ending;
}

static void push_keys(lua_State *lua, json_t *object)
{
    const char *key = NULL;
    json_t *member = NULL;
    lua_createtable(lua, (int)json_object_size(object), 0);
    json_object_foreach (object, key, member) {
        lua_pushstring(lua, key);
        mf_append_to_list(lua, lua_gettop(lua) - 1);
    }
}

static int read_json_object(lua_State *lua)
{
    size_t size_bytes = 0;
    const char *line = luaL_checklstring(lua, LINE, &size_bytes);
    const lua_Integer first = luaL_checkinteger(lua, FIRST);
    luaL_argcheck(lua, first >= 1 && (size_t)first <= size_bytes && line[first - 1] == '{', FIRST,
                  "no object starts there");
    luaL_checktype(lua, NEXT_LINE, LUA_TFUNCTION);
    lua_settop(lua, NEXT_LINE);
    line_feed feed = {.lua = lua};
    start_line(&feed, (size_t)first - 1);
    json_error_t problem;
    json_t *object =
        json_load_callback(feed_lines, &feed, JSON_REJECT_DUPLICATES | JSON_DISABLE_EOF_CHECK, &problem);
    if (feed.has_raised)
        return lua_error(lua);
    lua_pushinteger(lua, feed.filter.at - lua_tostring(lua, LINE) + 1);
    if (object) {
        mf_put_off_refusals(lua, true);
        push_keys(lua, object);
        push_and_release(lua, object);
        lua_insert(lua, -2);
        return 3;
    }
    mf_check_budget(lua);
    lua_pushnil(lua);
    if (json_error_code(&problem) == json_error_premature_end_of_input)
        return 2;
    lua_pushstring(lua, problem.text);
    lua_pushinteger(lua, problem.column);
    return 4;
}

/* A parser cannot say where a value that it refuses would have ended, so this follows its brackets. */
static int skip_bad_json(lua_State *lua)
{
    size_t size_bytes = 0;
    const char *line = luaL_checklstring(lua, 1, &size_bytes);
    const lua_Integer first = luaL_checkinteger(lua, 2);
    lua_Integer depth = luaL_checkinteger(lua, 3);
    luaL_argcheck(lua, first >= 1, 2, "positions count from 1");
    bool in_string = false;
    size_t at = (size_t)first - 1;
    for (bool closed = false; at < size_bytes && !closed; at++) {
        const char byte = line[at];
        if (byte == '"')
            in_string = !in_string;
        else if (in_string)
            at += byte == '\\' && at + 1 < size_bytes;
        else if (byte == '{' || byte == '[')
            depth++;
        else if (byte == '}' || byte == ']')
            closed = --depth <= 0;
    }
    mf_spend(lua, (int64_t)at - (first - 1));
    lua_pushinteger(lua, (lua_Integer)at);
    lua_pushinteger(lua, in_string ? 0 : depth);
    return 2;
}

static int append_json(const char *text, size_t size_bytes, void *buffer)
{
    luaL_addlstring(buffer, text, size_bytes);
    return 0;
}

static int to_json(lua_State *lua)
{
    luaL_checkany(lua, 1);
    mf_error error;
    mf_put_off_refusals(lua, true);
    json_t *value = mf_to_json(lua, 1, &error);
    luaL_Buffer buffer;
    luaL_buffinit(lua, &buffer);
    const bool ok =
        value && json_dump_callback(value, append_json, &buffer, MF_JSON_TIDY | JSON_ENCODE_ANY) == 0;
    json_decref(value);
    mf_put_off_refusals(lua, false);
    mf_spend(lua, 1); /* so that an overrun is blamed on this line */
    if (!ok)
        return luaL_error(lua, "%s", value ? "out of memory" : error.message);
    luaL_pushresult(&buffer);
    return 1;
}

static int ordered(lua_State *lua)
{
    luaL_checktype(lua, 1, LUA_TTABLE);
    luaL_checktype(lua, 2, LUA_TTABLE);
    lua_settop(lua, 2);
    lua_createtable(lua, 0, 1);
    lua_insert(lua, 2);
    lua_setfield(lua, 2, "keys");
    lua_setmetatable(lua, 1);
    return 1;
}

const luaL_Reg mf_json_functions[] = {
    {"from_json", from_json},
    {"read_json_object", read_json_object},
    {"skip_bad_json", skip_bad_json},
    {"to_json", to_json},
    {"ordered", ordered},
    {NULL, NULL},
};
