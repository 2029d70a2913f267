/* Finds the user's own lines. An origin has no file if no line of the user's is involved. */
#ifndef MF_SCRIPT_ORIGINS_H
#define MF_SCRIPT_ORIGINS_H

#include "script/state.h"

mf_origin mf_origin_in(const mf_chunk *chunk, int line);

/* Sets the origin to the frame's line, if the frame is the user's. */
bool mf_locate_frame(lua_State *lua, lua_Debug *frame, mf_origin *origin);

/* The innermost line that is running, and the line where the function at that index is defined. */
mf_origin mf_running_line(lua_State *lua);
mf_origin mf_first_line_of(lua_State *lua, int function);

#endif
