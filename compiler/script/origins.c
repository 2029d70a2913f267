#include "script/origins.h"

#include <string.h>

mf_origin mf_origin_in(const mf_chunk *chunk, int line)
{
    const bool known = line >= 1 && line <= chunk->lines.count;
    return (mf_origin){
        .file = chunk->path, .line = line, .text = known ? chunk->lines.items[line - 1] : NULL};
}

/* The file if it is the user's, otherwise NULL. */
static const mf_chunk *chunk_named(lua_State *lua, const char *source)
{
    if (source[0] != '@')
        return NULL;
    MF_EACH (const mf_chunk, chunk, mf_sandbox_of(lua)->chunks)
        if (chunk->path && strcmp(chunk->path, source + 1) == 0)
            return chunk;
    return NULL;
}

bool mf_locate_frame(lua_State *lua, lua_Debug *frame, mf_origin *origin)
{
    lua_getinfo(lua, "S", frame);
    const mf_chunk *chunk = chunk_named(lua, frame->source);
    if (chunk && lua_getinfo(lua, "l", frame))
        *origin = mf_origin_in(chunk, frame->currentline);
    return chunk != NULL;
}

/* Each level takes longer to reach than the last, so the search stops early. */
mf_origin mf_running_line(lua_State *lua)
{
    enum { MOST_LEVELS = 200 }; /* a round figure, far deeper than the library's own calls go */
    const mf_sandbox *sandbox = mf_sandbox_of(lua);
    if (sandbox->request)
        return sandbox->script->graph->origin;
    mf_origin origin = {0};
    lua_Debug frame;
    for (int level = 0;
         level < MOST_LEVELS && lua_getstack(lua, level, &frame) && !mf_locate_frame(lua, &frame, &origin);)
        level++;
    return origin;
}

mf_origin mf_first_line_of(lua_State *lua, int function)
{
    if (!lua_isfunction(lua, function))
        return (mf_origin){0};
    lua_Debug info;
    lua_pushvalue(lua, function);
    lua_getinfo(lua, ">S", &info);
    const mf_chunk *chunk = chunk_named(lua, info.source);
    return chunk ? mf_origin_in(chunk, info.linedefined) : (mf_origin){0};
}
