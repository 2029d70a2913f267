/* Tools for C functions that Lua calls, so that all their work counts against the script's budget. */
#ifndef MF_SCRIPT_METERING_H
#define MF_SCRIPT_METERING_H

#include <lauxlib.h>

#include "script/budget.h"

/* Puts functions in the place of a library's own. Each may call the one that it replaces, on its own stack.
 */
void mf_replace_functions(lua_State *lua, const char *library, const luaL_Reg *functions);
int mf_call_original(lua_State *lua);
int mf_spend_for_arguments(lua_State *lua); /* replaces a function that reads all of its strings */

void mf_spend_for_printing(lua_State *lua, size_t size_bytes);

/* Raises an error if the metatable at that index has `__gc`. Lua runs finalizers with hooks off, where
 * nothing would count their steps. */
void mf_refuse_finalizer(lua_State *lua, int metatable);

/* luaL_setmetatable, for a type whose metatable scripts can reach. */
void mf_set_type(lua_State *lua, const char *type);

#endif
