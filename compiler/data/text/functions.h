/* The functions of `moonfuse.text` that have files of their own. graphs/moonfuse/meta/text.lua describes
 * each. */
#ifndef MF_DATA_TEXT_FUNCTIONS_H
#define MF_DATA_TEXT_FUNCTIONS_H

#include <lauxlib.h>

#include "script/budget.h"

extern const luaL_Reg mf_json_functions[], mf_csv_functions[], mf_unicode_functions[], mf_segment_functions[];

/* A round figure that covers the parsing and all the values that a byte can become. */
enum { MF_STEPS_PER_PARSED_BYTE = 16 };

/* The first argument, which is paid for at that rate. */
static inline const char *mf_check_text(lua_State *lua, size_t *size_bytes)
{
    const char *text = luaL_checklstring(lua, 1, size_bytes);
    mf_spend(lua, MF_STEPS_PER_PARSED_BYTE * (int64_t)*size_bytes);
    return text;
}

/* Pops a value onto the end of the list at that absolute index. */
static inline void mf_append_to_list(lua_State *lua, int list)
{
    lua_rawseti(lua, list, (lua_Integer)lua_rawlen(lua, list) + 1);
}

#endif
