/* Python writes some values that Jansson refuses. One in a field that nobody reads must not cost its line. */
#ifndef MF_DATA_TEXT_PYTHON_JSON_H
#define MF_DATA_TEXT_PYTHON_JSON_H

#include <lua.h>

/* Pushes the text with null for NaN and the infinities, a string for an integer past 64 bits, a space for an
 * escaped NUL, and U+FFFD for half of a surrogate pair. Each line stays where it is. A NUL must follow the
 * text. */
void mf_push_strict_json(lua_State *lua, const char *text, size_t size_bytes);

#endif
