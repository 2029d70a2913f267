/* A corpus that is a folder of files. */
#ifndef MF_DATA_TEXT_LISTING_H
#define MF_DATA_TEXT_LISTING_H

#include <lua.h>

#include "moonfuse/error.h"

/* Pushes a list of the paths of its regular files, from the folder and at any depth, in the order of their
 * names. Hidden files and folders are left out. */
bool mf_push_listing(lua_State *lua, const char *folder, mf_error *error);

/* Pushes a file's bytes as they are, if they are UTF-8 text. */
bool mf_push_raw_text(lua_State *lua, const char *path, mf_error *error);

#endif
