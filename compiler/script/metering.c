#include "script/metering.h"

void mf_refuse_finalizer(lua_State *lua, int metatable)
{
    lua_pushliteral(lua, "__gc");
    if (lua_istable(lua, metatable) && lua_rawget(lua, metatable) != LUA_TNIL)
        luaL_error(lua, "scripts cannot use __gc");
    lua_pop(lua, 1);
}

void mf_set_type(lua_State *lua, const char *type)
{
    luaL_getmetatable(lua, type);
    mf_refuse_finalizer(lua, lua_gettop(lua));
    lua_setmetatable(lua, -2);
}

void mf_replace_functions(lua_State *lua, const char *library, const luaL_Reg *functions)
{
    lua_getglobal(lua, library);
    for (; functions->name; functions++) {
        lua_getfield(lua, -1, functions->name);
        lua_pushcclosure(lua, functions->func, 1);
        lua_setfield(lua, -2, functions->name);
    }
    lua_pop(lua, 1);
}

/* The original gets no frame of its own, so its messages name the same function and line, and it may yield.
 */
int mf_call_original(lua_State *lua)
{
    return lua_tocfunction(lua, lua_upvalueindex(1))(lua);
}

int mf_spend_for_arguments(lua_State *lua)
{
    enum { STEPS_PER_ARGUMENT = 16, BYTES_PER_STEP = 4 }; /* round figures: parsing is slower than copying */
    for (int at = lua_gettop(lua); at > 0; at--) {
        const size_t size_bytes = lua_type(lua, at) == LUA_TSTRING ? lua_rawlen(lua, at) : 0;
        mf_spend(lua, STEPS_PER_ARGUMENT + (int64_t)size_bytes / BYTES_PER_STEP);
    }
    return mf_call_original(lua);
}

/* Printing costs so many steps that a script which prints for ever stops after a few megabytes. */
void mf_spend_for_printing(lua_State *lua, size_t size_bytes)
{
    enum { STEPS_PER_WRITE = 1000, STEPS_PER_BYTE = 100 };
    mf_spend(lua, STEPS_PER_WRITE + STEPS_PER_BYTE * (int64_t)size_bytes);
}
