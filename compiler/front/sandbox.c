/* A Lua state without files, processes, native code or binary chunks, since a model folder carries its script
 * and gets passed around. */
#include "front/sandbox.h"

#include <lualib.h>
#include <stdlib.h>
#include <string.h>

#include "front/task/text.h"

static bool may_grow(const mf_sandbox *sandbox, size_t extra_bytes)
{
    return !sandbox->request || sandbox->used_bytes + extra_bytes <= (size_t)MF_MAX_SCRIPT_MIB << 20;
}

static void *allocate(void *context, void *block, size_t old_bytes, size_t new_bytes)
{
    mf_sandbox *sandbox = context;
    if (!block)
        old_bytes = 0; /* Lua passes a type tag instead */
    if (new_bytes == 0) {
        free(block);
        sandbox->used_bytes -= old_bytes;
        return NULL;
    }
    if (new_bytes > old_bytes && !may_grow(sandbox, new_bytes - old_bytes))
        return NULL;
    void *moved = realloc(block, new_bytes);
    if (moved)
        sandbox->used_bytes += new_bytes - old_bytes;
    return moved;
}

lua_State *mf_new_lua(mf_sandbox *sandbox)
{
    lua_State *lua = lua_newstate(allocate, sandbox);
    if (lua)
        *(mf_sandbox **)lua_getextraspace(lua) = sandbox;
    return lua;
}

int mf_raise(lua_State *lua, const char *message)
{
    lua_pushstring(lua, message);
    lua_error(lua);
    __builtin_unreachable();
}

mf_sandbox *mf_while_building(lua_State *lua)
{
    mf_sandbox *sandbox = mf_sandbox_of(lua);
    if (!sandbox->request)
        mf_raise(lua, "the graph is finished: tensors and options exist only while the script first runs");
    return sandbox;
}

void mf_charge_memory(lua_State *lua, size_t bytes)
{
    mf_sandbox *sandbox = mf_sandbox_of(lua);
    if (!may_grow(sandbox, bytes))
        luaL_error(lua, "the script needs more than %d MiB to build its graph", MF_MAX_SCRIPT_MIB);
    sandbox->used_bytes += bytes;
}

/* Standard output is for results. */
static int print_to_standard_error(lua_State *lua)
{
    for (int at = 1, count = lua_gettop(lua); at <= count; at++) {
        fprintf(stderr, "%s%s", at > 1 ? "\t" : "", luaL_tolstring(lua, at, NULL));
        lua_pop(lua, 1);
    }
    fputc('\n', stderr);
    return 0;
}

/* For a wrapper, whose upvalue is the function that it stands for. */
static int call_original(lua_State *lua)
{
    lua_pushvalue(lua, lua_upvalueindex(1));
    lua_insert(lua, 1);
    lua_call(lua, lua_gettop(lua) - 1, LUA_MULTRET);
    return lua_gettop(lua);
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
    return call_original(lua);
}

/* Lua runs finalizers with hooks off, where nothing would count their steps. */
static int set_metatable_without_finalizer(lua_State *lua)
{
    lua_settop(lua, 2);
    lua_pushliteral(lua, "__gc");
    luaL_argcheck(lua, !lua_istable(lua, 2) || lua_rawget(lua, 2) == LUA_TNIL, 2, "scripts cannot use __gc");
    lua_settop(lua, 2);
    return call_original(lua);
}

/* Likewise the handler of an error that a hook has raised. */
static int handle_unless_overrun(lua_State *lua)
{
    const mf_sandbox *sandbox = mf_sandbox_of(lua);
    return sandbox->request && sandbox->steps > MF_MAX_SCRIPT_STEPS ? 1 : call_original(lua);
}

static int xpcall_within_limits(lua_State *lua)
{
    luaL_checktype(lua, 2, LUA_TFUNCTION);
    lua_pushvalue(lua, 2);
    lua_pushcclosure(lua, handle_unless_overrun, 1);
    lua_replace(lua, 2);
    return call_original(lua);
}

static void wrap_global(lua_State *lua, const char *name, lua_CFunction wrapper)
{
    lua_getglobal(lua, name);
    lua_pushcclosure(lua, wrapper, 1);
    lua_setglobal(lua, name);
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
    static const luaL_Reg modules[] = {
        {"moonfuse.ir", mf_open_ir},
        {"moonfuse.host", mf_open_host},
        {"moonfuse.text", mf_open_text},
    };
    const int top = lua_gettop(lua);
    for (int at = 0; at < MF_LENGTH(globals); at++)
        luaL_requiref(lua, globals[at].name, globals[at].func, true);
    lua_settop(lua, top);
    for (int at = 0; at < MF_LENGTH(modules); at++)
        luaL_requiref(lua, modules[at].name, modules[at].func, false);
    lua_settop(lua, top);
    open_require(lua);

    lua_pushglobaltable(lua);
    remove_field(lua, "dofile");
    remove_field(lua, "loadfile");
    lua_getglobal(lua, LUA_STRLIBNAME);
    remove_field(lua, "dump");
    lua_register(lua, "print", print_to_standard_error);
    wrap_global(lua, "load", load_text_only);
    wrap_global(lua, "setmetatable", set_metatable_without_finalizer);
    wrap_global(lua, "xpcall", xpcall_within_limits);

    lua_getglobal(lua, LUA_MATHLIBNAME);
    lua_getfield(lua, -1, "randomseed");
    lua_pushinteger(lua, 0);
    lua_call(lua, 1, 0);
    lua_settop(lua, top);
}
