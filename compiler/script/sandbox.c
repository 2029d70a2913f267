/* A Lua state without files, processes, native code or binary chunks, since a model folder carries its script
 * and gets passed around. */
#include "script/sandbox.h"

#include <lualib.h>
#include <string.h>

#include "base/terminal.h"
#include "moonfuse/notes.h"
#include "script/metering.h"

/* Standard output is for results. A user's own script may colour what it prints. */
static int print_as_note(lua_State *lua)
{
    mf_spend_for_printing(lua, 1);
    const int count = lua_gettop(lua);
    luaL_Buffer line;
    luaL_buffinit(lua, &line);
    for (int at = 1; at <= count; at++) {
        luaL_addstring(&line, at > 1 ? "\t" : "");
        size_t size_bytes = 0;
        luaL_tolstring(lua, at, &size_bytes);
        mf_spend_for_printing(lua, size_bytes);
        luaL_addvalue(&line);
    }
    char *end = luaL_prepbuffsize(&line, 1), *text = luaL_buffaddr(&line);
    *end = '\0';
    for (char *nul = text; (nul = memchr(nul, '\0', (size_t)(end - nul)));)
        *nul = '?';
    if (mf_sandbox_of(lua)->script->is_stored)
        mf_mask_controls(text);
    mf_send_note("%s", text);
    return 0;
}

static void spend_for_compiling(lua_State *lua, int text)
{
    enum { STEPS_PER_PIECE = 16, STEPS_PER_BYTE = 4 }; /* round figures for the work of Lua's compiler */
    const size_t size_bytes = lua_type(lua, text) == LUA_TSTRING ? lua_rawlen(lua, text) : 0;
    mf_spend(lua, STEPS_PER_PIECE + STEPS_PER_BYTE * (int64_t)size_bytes);
}

/* Its upvalue is the function that gives `load` a chunk's pieces. */
static int read_piece(lua_State *lua)
{
    lua_pushvalue(lua, lua_upvalueindex(1));
    lua_call(lua, 0, 1);
    spend_for_compiling(lua, -1);
    return 1;
}

static void wrap_argument(lua_State *lua, int index, lua_CFunction wrapper)
{
    luaL_checktype(lua, index, LUA_TFUNCTION);
    lua_pushvalue(lua, index);
    lua_pushcclosure(lua, wrapper, 1);
    lua_replace(lua, index);
}

/* Lua's `load`, with its mode fixed. No chunk may pass for a file of the library. */
static int load_text_only(lua_State *lua)
{
    enum { NAME_AT = 2, MODE_AT };
    if (lua_gettop(lua) < MODE_AT)
        lua_settop(lua, MODE_AT);
    const char *name = luaL_optstring(lua, NAME_AT, "=(load)");
    if (name[0] == '=') {
        lua_pushfstring(lua, "@%s", name + 1);
        lua_replace(lua, NAME_AT);
    }
    lua_pushliteral(lua, "t");
    lua_replace(lua, MODE_AT);
    spend_for_compiling(lua, 1);
    if (lua_isfunction(lua, 1))
        wrap_argument(lua, 1, read_piece);
    return mf_call_original(lua);
}

static int set_metatable_without_finalizer(lua_State *lua)
{
    lua_settop(lua, 2);
    mf_refuse_finalizer(lua, 2);
    return mf_call_original(lua);
}

/* Hooks are off in the handler of an error that a hook has raised, so the script's handler must not run then.
 * That handler is the upvalue. */
static int handle_unless_overrun(lua_State *lua)
{
    if (!mf_is_overrun(&mf_budget_of(lua)->call)) {
        lua_pushvalue(lua, lua_upvalueindex(1));
        lua_insert(lua, 1);
        lua_call(lua, 1, 1);
    }
    return 1;
}

static int xpcall_within_limits(lua_State *lua)
{
    wrap_argument(lua, 2, handle_unless_overrun);
    return mf_call_original(lua);
}

static int collect_garbage(lua_State *lua)
{
    const char *option = luaL_optstring(lua, 1, "collect");
    const bool is_step = strcmp(option, "step") == 0, is_whole = strcmp(option, "collect") == 0;
    const int64_t heap_bytes = mf_budget_of(lua)->used_bytes;
    const int result_count = mf_call_original(lua);
    const bool has_ended_cycle = is_whole || (is_step && lua_toboolean(lua, -1));
    mf_spend(lua, has_ended_cycle ? heap_bytes / MF_BYTES_PER_STEP : MF_STEPS_PER_HOOK);
    return result_count;
}

static int finish_body(lua_State *lua, int status, lua_KContext unused)
{
    (void)unused;
    return status == LUA_OK || status == LUA_YIELD ? lua_gettop(lua) : lua_error(lua);
}

/* When a hook's error ends a coroutine, hooks stay off while its variables are closed. A protected call turns
 * them on again first. The upvalue is the coroutine's body. */
static int run_body(lua_State *lua)
{
    lua_pushvalue(lua, lua_upvalueindex(1));
    lua_insert(lua, 1);
    return finish_body(lua, lua_pcallk(lua, lua_gettop(lua) - 1, LUA_MULTRET, 0, 0, finish_body), 0);
}

/* A coroutine has a count of its own, and may end before the hook has seen any of it. */
static int make_coroutine(lua_State *lua)
{
    mf_spend(lua, MF_STEPS_PER_HOOK);
    wrap_argument(lua, 1, run_body);
    return mf_call_original(lua);
}

static void meter_libraries(lua_State *lua)
{
    static const luaL_Reg globals[] = {
        {"print", print_as_note},
        {"load", load_text_only},
        {"setmetatable", set_metatable_without_finalizer},
        {"xpcall", xpcall_within_limits},
        {"collectgarbage", collect_garbage},
        {"tonumber", mf_spend_for_arguments},
        {NULL, NULL},
    };
    static const luaL_Reg coroutines[] = {{"create", make_coroutine}, {"wrap", make_coroutine}, {NULL, NULL}};
    mf_replace_functions(lua, LUA_GNAME, globals);
    mf_replace_functions(lua, LUA_COLIBNAME, coroutines);
    mf_meter_strings(lua);
    mf_meter_tables(lua);
}

static void remove_field(lua_State *lua, const char *name)
{
    lua_pushnil(lua);
    lua_setfield(lua, -2, name);
}

/* `require` keeps the package table as its upvalue, where scripts cannot reach it. */
static void open_require(lua_State *lua)
{
    luaopen_package(lua);
    lua_createtable(lua, 1, 0);
    lua_pushcfunction(lua, mf_search_module);
    lua_rawseti(lua, -2, 1);
    lua_setfield(lua, -2, "searchers");
}

void mf_open_libraries(lua_State *lua)
{
    static const luaL_Reg globals[] = {
        {LUA_GNAME, luaopen_base},        {LUA_COLIBNAME, luaopen_coroutine}, {LUA_TABLIBNAME, luaopen_table},
        {LUA_STRLIBNAME, luaopen_string}, {LUA_MATHLIBNAME, luaopen_math},    {LUA_UTF8LIBNAME, luaopen_utf8},
    };
    const int top = lua_gettop(lua);
    for (int at = 0; at < MF_LENGTH(globals); at++)
        luaL_requiref(lua, globals[at].name, globals[at].func, true);
    lua_settop(lua, top);
    luaL_requiref(lua, "moonfuse.ir", mf_open_ir, false);
    luaL_requiref(lua, "moonfuse.host", mf_open_host, false);
    for (const luaL_Reg *module = mf_sandbox_of(lua)->modules; module && module->name; module++)
        luaL_requiref(lua, module->name, module->func, false);
    lua_settop(lua, top);
    open_require(lua);

    lua_pushglobaltable(lua);
    remove_field(lua, "dofile");
    remove_field(lua, "loadfile");
    lua_getglobal(lua, LUA_STRLIBNAME);
    remove_field(lua, "dump");
    meter_libraries(lua);

    lua_getglobal(lua, LUA_MATHLIBNAME);
    lua_getfield(lua, -1, "randomseed");
    lua_pushinteger(lua, 0);
    lua_call(lua, 1, 0);
    lua_settop(lua, top);
}
