/* The functions of `table` that loop. They behave as Lua's do, but spend steps as they go: a length may be
 * far more than the table holds, through `__len` or a few scattered keys. */
#include <limits.h>

#include "script/metering.h"
#include "script/sandbox.h"

enum { STEPS_PER_ITEM = 2, STEPS_PER_COMPARISON = 8 }; /* about what the same loop would count in Lua */

/* Any other value may stand for a list if it has the metamethod. */
static void check_list(lua_State *lua, int index, const char *metamethod)
{
    if (lua_istable(lua, index))
        return;
    if (luaL_getmetafield(lua, index, metamethod) == LUA_TNIL)
        luaL_checktype(lua, index, LUA_TTABLE);
    lua_pop(lua, 1);
}

static lua_Integer length_of_list(lua_State *lua)
{
    check_list(lua, 1, "__len");
    return luaL_len(lua, 1);
}

static lua_Integer plus(lua_Integer place, lua_Unsigned offset) /* wraps round, as Lua's integers do */
{
    return (lua_Integer)((lua_Unsigned)place + offset);
}

typedef struct {
    lua_Integer from, to;
    lua_Unsigned count;
    bool last_first;
} movement;

/* Moves items from the first argument to the list at `target`. */
static void move_items(lua_State *lua, int target, movement moved)
{
    for (lua_Unsigned done = 0; done < moved.count; done++) {
        const lua_Unsigned offset = moved.last_first ? moved.count - 1 - done : done;
        mf_spend(lua, STEPS_PER_ITEM);
        lua_geti(lua, 1, plus(moved.from, offset));
        lua_seti(lua, target, plus(moved.to, offset));
    }
}

static int move(lua_State *lua)
{
    const lua_Integer first = luaL_checkinteger(lua, 2), last = luaL_checkinteger(lua, 3);
    const lua_Integer to = luaL_checkinteger(lua, 4);
    const int target = lua_isnoneornil(lua, 5) ? 1 : 5;
    check_list(lua, 1, "__index");
    check_list(lua, target, "__newindex");
    if (last >= first) {
        luaL_argcheck(lua, first > 0 || last < LUA_MAXINTEGER + first, 3, "too many elements to move");
        luaL_argcheck(lua, to <= LUA_MAXINTEGER - (last - first), 4, "destination wrap around");
        const bool overlaps = to > first && to <= last && lua_compare(lua, 1, target, LUA_OPEQ);
        move_items(lua, target, (movement){first, to, (lua_Unsigned)(last - first) + 1, overlaps});
    }
    lua_pushvalue(lua, target);
    return 1;
}

static int insert(lua_State *lua)
{
    const lua_Integer end = plus(length_of_list(lua), 1);
    if (lua_gettop(lua) != 2 && lua_gettop(lua) != 3)
        return luaL_error(lua, "wrong number of arguments to 'insert'");
    const lua_Integer place = lua_gettop(lua) == 3 ? luaL_checkinteger(lua, 2) : end;
    luaL_argcheck(lua, lua_gettop(lua) == 2 || (lua_Unsigned)place - 1 < (lua_Unsigned)end, 2,
                  "position out of bounds");
    if (place < end)
        move_items(lua, 1, (movement){place, place + 1, (lua_Unsigned)end - (lua_Unsigned)place, true});
    lua_seti(lua, 1, place);
    return 0;
}

static int remove_item(lua_State *lua)
{
    const lua_Integer last = length_of_list(lua), place = luaL_optinteger(lua, 2, last);
    luaL_argcheck(lua, place == last || (lua_Unsigned)place - 1 <= (lua_Unsigned)last, 2,
                  "position out of bounds");
    lua_geti(lua, 1, place);
    if (place < last)
        move_items(lua, 1, (movement){place + 1, place, (lua_Unsigned)last - (lua_Unsigned)place, false});
    lua_pushnil(lua);
    lua_seti(lua, 1, place < last ? last : place);
    return 1;
}

static int concatenate(lua_State *lua)
{
    const lua_Integer length = length_of_list(lua);
    size_t separator_bytes = 0;
    const char *separator = luaL_optlstring(lua, 2, "", &separator_bytes);
    const lua_Integer first = luaL_optinteger(lua, 3, 1), last = luaL_optinteger(lua, 4, length);
    luaL_Buffer text;
    luaL_buffinit(lua, &text);
    for (lua_Integer at = first; at <= last; at++) {
        mf_spend(lua, STEPS_PER_ITEM);
        lua_geti(lua, 1, at);
        if (!lua_isstring(lua, -1))
            return luaL_error(lua, "invalid value (%s) at index %I in table for 'concat'",
                              luaL_typename(lua, -1), at);
        luaL_addvalue(&text);
        if (at == last)
            break;
        luaL_addlstring(&text, separator, separator_bytes);
    }
    luaL_pushresult(&text);
    return 1;
}

static int unpack(lua_State *lua)
{
    const lua_Integer first = luaL_optinteger(lua, 2, 1);
    const lua_Integer last = lua_isnoneornil(lua, 3) ? luaL_len(lua, 1) : luaL_checkinteger(lua, 3);
    if (first > last)
        return 0;
    const lua_Unsigned span = (lua_Unsigned)last - (lua_Unsigned)first;
    if (span >= INT_MAX || !lua_checkstack(lua, (int)span + 1))
        return luaL_error(lua, "too many results to unpack");
    for (lua_Unsigned offset = 0; offset <= span; offset++) {
        mf_spend(lua, STEPS_PER_ITEM);
        lua_geti(lua, 1, plus(first, offset));
    }
    return (int)span + 1;
}

/* Its upvalue is a C function to compare with, or nil. */
static int compare(lua_State *lua)
{
    const size_t size_bytes = lua_type(lua, 1) == LUA_TSTRING ? lua_rawlen(lua, 1) : 0;
    mf_spend(lua, STEPS_PER_COMPARISON + (int64_t)size_bytes / MF_BYTES_PER_STEP);
    if (lua_isnil(lua, lua_upvalueindex(1))) {
        lua_pushboolean(lua, lua_compare(lua, 1, 2, LUA_OPLT));
        return 1;
    }
    lua_pushvalue(lua, lua_upvalueindex(1));
    lua_insert(lua, 1);
    lua_call(lua, 2, 1);
    return 1;
}

/* Every iteration of Lua's sort makes a comparison, so it is enough to count those. The hook already counts
 * one that is written in Lua. */
static int sort(lua_State *lua)
{
    if (lua_gettop(lua) > 0 && (lua_isnoneornil(lua, 2) || lua_iscfunction(lua, 2))) {
        lua_settop(lua, 2);
        lua_pushcclosure(lua, compare, 1);
    }
    return mf_call_original(lua);
}

void mf_meter_tables(lua_State *lua)
{
    static const luaL_Reg functions[] = {
        {"move", move},
        {"insert", insert},
        {"remove", remove_item},
        {"concat", concatenate},
        {"unpack", unpack},
        {"sort", sort},
        {NULL, NULL},
    };
    mf_replace_functions(lua, "table", functions);
}
