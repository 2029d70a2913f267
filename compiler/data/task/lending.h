/* C functions are lent to Lua with a box that points at their context. Empty it after the call, in case the
 * script keeps them. */
#ifndef MF_DATA_TASK_LENDING_H
#define MF_DATA_TASK_LENDING_H

#include <lua.h>

#include "moonfuse/error.h"

void **mf_push_box(lua_State *lua, void *context);
void mf_push_lent(lua_State *lua, int box, lua_CFunction function);

/* In a lent function. */
void *mf_lent_context(lua_State *lua);

/* Between these two a lent function works for Moonfuse, at no cost to the script. That work may call the
 * task's other functions, so the box is empty meanwhile. The first gives the context. */
void *mf_begin_errand(lua_State *lua);
void mf_end_errand(lua_State *lua, void *context, bool succeeded, const mf_error *error);

#endif
