/* Opens the module, and has its ways to complain about data. functions.h lists its other parts. */
#include "data/text/text.h"

#include <lauxlib.h>
#include <string.h>

#include "base/terminal.h"
#include "data/text/functions.h"
#include "moonfuse/notes.h"
#include "script/metering.h"

enum { NOTES_SHOWN = 3 }; /* of each kind: enough to show the pattern, before a total stands for the rest */
static const char notes_key[] = "moonfuse.notes";
static const char fault_key[] =
    "moonfuse.fault"; /* the last message of text.fail, which text.catch may catch */

static int fail(lua_State *lua)
{
    const char *where = luaL_checkstring(lua, 1), *cause = luaL_optstring(lua, 2, NULL);
    const char *message = cause ? lua_pushfstring(lua, "%s: %s", where, cause) : where;
    lua_pushstring(lua, message);
    lua_setfield(lua, LUA_REGISTRYINDEX, fault_key);
    return mf_lua_refuse(lua, message);
}

static int catch_fault(lua_State *lua)
{
    luaL_checktype(lua, 1, LUA_TFUNCTION);
    if (lua_pcall(lua, lua_gettop(lua) - 1, 0, 0) == LUA_OK)
        return 0;
    const bool is_fault =
        lua_getfield(lua, LUA_REGISTRYINDEX, fault_key) == LUA_TSTRING && lua_rawequal(lua, -1, -2);
    lua_pop(lua, 1);
    if (!is_fault)
        return lua_error(lua);
    mf_forget_refusal(lua);
    return 1;
}

static void print_note(mf_error *note)
{
    mf_mask_controls(note->message);
    mf_send_note("%s", note->message);
}

static int note(lua_State *lua)
{
    const char *where = luaL_checkstring(lua, 1), *kind = luaL_checkstring(lua, 2);
    const char *detail = luaL_optstring(lua, 3, NULL);
    luaL_getsubtable(lua, LUA_REGISTRYINDEX, notes_key);
    lua_getfield(lua, -1, kind);
    const lua_Integer count = lua_tointeger(lua, -1) + 1;
    lua_pushinteger(lua, count);
    lua_setfield(lua, -3, kind);
    mf_spend(lua, (int64_t)lua_rawlen(lua, 2));
    if (count <= NOTES_SHOWN) {
        mf_error line;
        mf_fail(&line, "%s: %s%s%.200s", where, kind, detail ? ": " : "", detail ? detail : "");
        mf_spend_for_printing(lua, strlen(line.message));
        print_note(&line);
    }
    return 0;
}

void mf_report_notes(lua_State *lua)
{
    luaL_getsubtable(lua, LUA_REGISTRYINDEX, notes_key);
    for (lua_pushnil(lua); lua_next(lua, -2); lua_pop(lua, 1))
        if (lua_tointeger(lua, -1) > NOTES_SHOWN) {
            mf_error line;
            mf_fail(&line, "%lld in all: %s", lua_tointeger(lua, -1), lua_tostring(lua, -2));
            print_note(&line);
        }
    lua_pushnil(lua);
    lua_setfield(lua, LUA_REGISTRYINDEX, notes_key);
    lua_pop(lua, 1);
}

static int open_text(lua_State *lua)
{
    static const luaL_Reg functions[] = {
        {"fail", fail}, {"catch", catch_fault}, {"note", note}, {NULL, NULL}};
    luaL_newlib(lua, functions);
    luaL_setfuncs(lua, mf_json_functions, 0);
    luaL_setfuncs(lua, mf_csv_functions, 0);
    luaL_setfuncs(lua, mf_unicode_functions, 0);
    luaL_setfuncs(lua, mf_segment_functions, 0);
    return 1;
}

const luaL_Reg mf_text_modules[] = {{"moonfuse.text", open_text}, {NULL, NULL}};
