/* Converts between Lua values and Jansson's. */
#ifndef MF_DATA_TEXT_JSON_H
#define MF_DATA_TEXT_JSON_H

#include <jansson.h>
#include <lua.h>

#include "moonfuse/error.h"

/* Fifteen digits print a rounded score as it was rounded: 0.93, not 0.93000000000000005. */
#define MF_JSON_TIDY JSON_REAL_PRECISION(15)

/* A null member is left out, and any other null becomes false. */
void mf_push_json(lua_State *lua, json_t *value);

/* A table is an array if it is empty or has an item 1. An object's keys come in the order that its metatable
 * lists as `keys`, and then sorted. Returns a new reference, or NULL. */
json_t *mf_to_json(lua_State *lua, int index, mf_error *error);

#endif
