/* Lua values to JSON values and back. Tables are read raw, so no script runs while a json_t is held. */
#include "data/text/json.h"

#include <lauxlib.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "script/budget.h"

enum {
    MAX_DEPTH = 100,      /* deeper than any real value, and shallow enough for the C stack */
    STACK_SLOTS = 6,      /* of Lua's, for one level */
    STEPS_PER_VALUE = 32, /* round figures for Jansson's allocations, and for sorting and hashing a key */
    STEPS_PER_KEY = 64,
};

void mf_push_json(lua_State *lua, json_t *value)
{
    luaL_checkstack(lua, STACK_SLOTS, "JSON is nested too deeply");
    const char *key = NULL;
    size_t index = 0;
    json_t *item = NULL;
    if (json_is_object(value)) {
        lua_newtable(lua);
        json_object_foreach (value, key, item) {
            if (json_is_null(item))
                continue;
            mf_push_json(lua, item);
            lua_setfield(lua, -2, key);
        }
    } else if (json_is_array(value)) {
        lua_newtable(lua);
        json_array_foreach (value, index, item) {
            mf_push_json(lua, item);
            lua_rawseti(lua, -2, (lua_Integer)index + 1);
        }
    } else if (json_is_string(value)) {
        lua_pushlstring(lua, json_string_value(value), json_string_length(value));
    } else if (json_is_integer(value)) {
        lua_pushinteger(lua, json_integer_value(value));
    } else if (json_is_real(value)) {
        lua_pushnumber(lua, json_real_value(value));
    } else {
        lua_pushboolean(lua, json_is_true(value));
    }
}

static json_t *convert(lua_State *lua, int index, int depth, mf_error *error);

static bool fill_array(lua_State *lua, int table, json_t *array, int depth, mf_error *error)
{
    for (lua_Integer i = 1; i <= (lua_Integer)lua_rawlen(lua, table); i++) {
        lua_rawgeti(lua, table, i);
        if (json_array_append_new(array, convert(lua, lua_gettop(lua), depth, error)) != 0)
            return false;
        lua_pop(lua, 1);
    }
    return true;
}

static bool add_member(lua_State *lua, int table, const char *key, json_t *object, int depth, mf_error *error)
{
    if (!mf_afford(lua, STEPS_PER_KEY + (int64_t)strlen(key), error))
        return false;
    lua_pushstring(lua, key);
    const bool skip = lua_rawget(lua, table) == LUA_TNIL || json_object_get(object, key);
    json_t *value = skip ? NULL : convert(lua, lua_gettop(lua), depth, error);
    lua_pop(lua, 1);
    return skip || (value && (json_object_set_new(object, key, value) == 0 ||
                              mf_fail(error, "a JSON key must be UTF-8")));
}

static int compare_keys(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static bool fill_object(lua_State *lua, int table, json_t *object, int depth, mf_error *error)
{
    if (luaL_getmetafield(lua, table, "keys") == LUA_TTABLE)
        for (lua_Integer i = 1; lua_rawgeti(lua, -1, i) == LUA_TSTRING; i++, lua_pop(lua, 1))
            if (!add_member(lua, table, lua_tostring(lua, -1), object, depth, error))
                return false;

    size_t count = 0;
    for (lua_pushnil(lua); lua_next(lua, table); lua_pop(lua, 1), count++)
        if (lua_type(lua, -2) != LUA_TSTRING)
            return mf_fail(error, "a JSON key must be a string, not a %s", luaL_typename(lua, -2));
    const char **keys = (const char **)lua_newuserdatauv(lua, count * sizeof *keys, 0);
    count = 0;
    for (lua_pushnil(lua); lua_next(lua, table); lua_pop(lua, 1))
        keys[count++] = lua_tostring(lua, -2);
    qsort((void *)keys, count, sizeof *keys, compare_keys);
    for (size_t i = 0; i < count; i++)
        if (!add_member(lua, table, keys[i], object, depth, error))
            return false;
    return true;
}

/* A sealed table is empty, and shows another's contents through `__index` and `__pairs`. This gives
 * the index of those contents, and may leave values on the stack. */
static int contents_of(lua_State *lua, int table)
{
    lua_pushnil(lua);
    const bool is_proxy = !lua_next(lua, table) && luaL_getmetafield(lua, table, "__pairs") != LUA_TNIL &&
                          luaL_getmetafield(lua, table, "__index") == LUA_TTABLE;
    return is_proxy ? lua_gettop(lua) : table;
}

static json_t *convert_table(lua_State *lua, int table, int depth, mf_error *error)
{
    if (depth > MAX_DEPTH || !lua_checkstack(lua, 2 * STACK_SLOTS)) {
        mf_fail(error, "a table for JSON holds itself, or is nested over %d deep", MAX_DEPTH);
        return NULL;
    }
    const int top = lua_gettop(lua);
    table = contents_of(lua, table);
    lua_pushnil(lua);
    const bool is_array = !lua_next(lua, table) || lua_rawlen(lua, table) > 0;
    json_t *result = is_array ? json_array() : json_object();
    const bool filled = (is_array ? fill_array : fill_object)(lua, table, result, depth + 1, error);
    lua_settop(lua, top);
    if (filled)
        return result;
    json_decref(result);
    return NULL;
}

static json_t *convert(lua_State *lua, int index, int depth, mf_error *error)
{
    const size_t size_bytes = lua_type(lua, index) == LUA_TSTRING ? lua_rawlen(lua, index) : 0;
    if (!mf_afford(lua, STEPS_PER_VALUE + (int64_t)size_bytes, error))
        return NULL;
    switch (lua_type(lua, index)) {
    case LUA_TNIL:
        return json_null();
    case LUA_TBOOLEAN:
        return json_boolean(lua_toboolean(lua, index));
    case LUA_TNUMBER:
        if (lua_isinteger(lua, index))
            return json_integer(lua_tointeger(lua, index));
        return isfinite(lua_tonumber(lua, index)) ? json_real(lua_tonumber(lua, index)) : json_null();
    case LUA_TSTRING: {
        json_t *string = json_stringn(lua_tostring(lua, index), lua_rawlen(lua, index));
        if (!string)
            mf_fail(error, "a JSON string must be UTF-8");
        return string;
    }
    case LUA_TTABLE:
        return convert_table(lua, index, depth, error);
    default:
        mf_fail(error, "JSON cannot hold a %s", luaL_typename(lua, index));
        return NULL;
    }
}

json_t *mf_to_json(lua_State *lua, int index, mf_error *error)
{
    return convert(lua, lua_absindex(lua, index), 0, error);
}
