#include "script/errors.h"

#include <stdlib.h>
#include <string.h>

#include "base/terminal.h"
#include "script/origins.h"

static const char refusal_key[] = "moonfuse.refusal"; /* in the registry: the last refusal's message */

int mf_raise(lua_State *lua, const char *message)
{
    lua_pushstring(lua, message);
    lua_error(lua);
    __builtin_unreachable();
}

int mf_lua_refuse(lua_State *lua, const char *message)
{
    lua_pushstring(lua, message);
    lua_setfield(lua, LUA_REGISTRYINDEX, refusal_key);
    mf_raise(lua, message);
}

void mf_forget_refusal(lua_State *lua)
{
    lua_pushnil(lua);
    lua_setfield(lua, LUA_REGISTRYINDEX, refusal_key);
}

void mf_take_refusal(lua_State *lua, mf_error *error)
{
    if (lua_getfield(lua, LUA_REGISTRYINDEX, refusal_key) == LUA_TSTRING) {
        mf_fail(error, "%s", lua_tostring(lua, -1));
        mf_mask_controls(error->message);
    }
    lua_pop(lua, 1);
    mf_forget_refusal(lua);
}

/* What follows "PREFIX:LINE: " in a message, or NULL if it does not start so. */
static const char *after_position(const char *message, const char *prefix, int *line)
{
    const size_t length = strlen(prefix);
    if (strncmp(message, prefix, length) != 0 || message[length] != ':')
        return NULL;
    char *end = NULL;
    *line = (int)strtol(message + length + 1, &end, 10);
    return strncmp(end, ": ", 2) == 0 ? end + 2 : NULL;
}

static bool is_worded(const mf_sandbox *sandbox, const char *message)
{
    MF_EACH (const mf_chunk, chunk, sandbox->chunks) {
        int line = 0;
        const char *rest = chunk->path ? after_position(message, chunk->path, &line) : NULL;
        if (rest && strncmp(rest, "error: ", strlen("error: ")) == 0)
            return true;
    }
    return false;
}

/* Takes away the position that Lua put first. If it is the user's, it becomes the origin. */
static const char *without_position(const mf_sandbox *sandbox, const char *message, mf_origin *origin)
{
    MF_EACH (const mf_chunk, chunk, sandbox->chunks) {
        int line = 0;
        const char *rest = after_position(message, chunk->prefix, &line);
        if (rest && chunk->path)
            *origin = mf_origin_in(chunk, line);
        if (rest)
            return rest;
    }
    return message;
}

int mf_word_error(lua_State *lua)
{
    const mf_sandbox *sandbox = mf_sandbox_of(lua);
    if (mf_is_overrun(&sandbox->budget.call))
        return 1; /* hooks may be off, so no `__tostring` must run */
    const char *message = luaL_tolstring(lua, 1, NULL);
    if (sandbox->script->wrong_usage || is_worded(sandbox, message))
        return 1;
    mf_origin origin = mf_running_line(lua);
    const char *cause = message;
    for (const char *rest; (rest = without_position(sandbox, cause, &origin)) != cause;)
        cause = rest;  /* coroutines add one each */
    if (origin.file) { /* otherwise no line of the user's is involved: a task has refused a corpus, say */
        mf_error error;
        mf_fail_at(&error, &origin, "%s", cause);
        lua_pushstring(lua, error.message);
    }
    return 1;
}
