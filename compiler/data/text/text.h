/* The Lua module `moonfuse.text`, which graphs/moonfuse/meta/text.lua describes. */
#ifndef MF_DATA_TEXT_TEXT_H
#define MF_DATA_TEXT_TEXT_H

#include <lauxlib.h>

#include "script/errors.h"

/* For the `modules` of a script's request. Tasks and pretrained models need it. */
extern const luaL_Reg mf_text_modules[];

/* Prints the totals of the notes that were too many to show, and starts counting afresh. */
void mf_report_notes(lua_State *lua);

#endif
