/* Errors raised in Lua. Most are blamed on a line of the user's script. A *refusal* is the fault of the
 * user's data instead, and names no line of Lua. */
#ifndef MF_SCRIPT_ERRORS_H
#define MF_SCRIPT_ERRORS_H

#include <lua.h>

#include "moonfuse/error.h"

/* Raises the message as it is, with no position before it. */
_Noreturn int mf_raise(lua_State *lua, const char *message);

/* A message handler, which words an error as a diagnostic about the user's line. */
int mf_word_error(lua_State *lua);

/* Raises a refusal. */
_Noreturn int mf_lua_refuse(lua_State *lua, const char *message);

/* After a failed call: if it ended in a refusal, puts that in `error`, in place of Lua's account. */
void mf_take_refusal(lua_State *lua, mf_error *error);

/* For code that has caught a refusal, so that a later failure is not mistaken for it. */
void mf_forget_refusal(lua_State *lua);

#endif
