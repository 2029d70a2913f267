/* The Lua module `moonfuse.text`, which graphs/moonfuse/meta/text.lua describes. */
#ifndef MF_DATA_TEXT_TEXT_H
#define MF_DATA_TEXT_TEXT_H

#include <lua.h>

#include "moonfuse/error.h"

int mf_open_text(lua_State *lua);

/* Raises an error that is the fault of the user's data, so that no line of Lua is blamed for it. */
int mf_lua_refuse(lua_State *lua, const char *message);

/* After a failed call: if it ended in a refusal, puts that in `error`, in place of Lua's account. */
void mf_take_refusal(lua_State *lua, mf_error *error);

/* Prints the totals of the notes that were too many to show, and starts counting afresh. */
void mf_report_notes(lua_State *lua);

#endif
