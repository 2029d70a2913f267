/* Ties nodes and errors to the user's own lines and variables.
 *
 * A tail call such as `return x:softmax(-1)` takes the user's frame off the stack, so that looking there
 * would find the wrong line or none. A hook instead follows the script while the graph is built. */
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "script/sandbox.h"
#include "script/values.h"

static mf_origin origin_in(const mf_chunk *chunk, int line)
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

/* Sets the origin to the frame's line, if the frame is the user's. */
static bool locate(lua_State *lua, lua_Debug *frame, mf_origin *origin)
{
    lua_getinfo(lua, "S", frame);
    const mf_chunk *chunk = chunk_named(lua, frame->source);
    if (chunk && lua_getinfo(lua, "l", frame))
        *origin = origin_in(chunk, frame->currentline);
    return chunk != NULL;
}

/* A node takes the name of the first variable that holds it. Constants are shared too widely to take one. */
static void name_nodes(lua_State *lua, const lua_Debug *frame)
{
    mf_sandbox *sandbox = mf_sandbox_of(lua);
    if (!sandbox->locals_may_be_new)
        return;
    sandbox->locals_may_be_new = false;
    const char *name = NULL;
    for (int local = 1; (name = lua_getlocal(lua, frame, local)); local++) {
        mf_node *node = mf_to_node(lua, -1);
        if (node && !node->name && node->arg_count > 0 && isalpha((unsigned char)name[0]))
            node->name = mf_format(&sandbox->script->pool, "%s", name);
        lua_pop(lua, 1);
        sandbox->lines_run++;
    }
}

enum { CALLS = LUA_MASKCALL | LUA_MASKRET | LUA_MASKCOUNT, CALLS_AND_LINES = CALLS | LUA_MASKLINE };

/* Following lines slows every instruction, so the library's are left out: its chunks' names start with "=".
 * A switch walks the whole stack, so none is made in a deep one. The frame must have its source filled in. */
static void enter(lua_State *lua, const lua_Debug *frame)
{
    enum { DEEP = 64 };
    const int mask = frame->source[0] == '=' ? CALLS : CALLS_AND_LINES;
    lua_Debug far;
    if (frame->what[0] != 'C' && mask != lua_gethookmask(lua) &&
        (mask != CALLS || !lua_getstack(lua, DEEP, &far)))
        lua_sethook(lua, lua_gethook(lua), mask, MF_STEPS_PER_HOOK);
}

static void follow(lua_State *lua, lua_Debug *frame)
{
    mf_sandbox *sandbox = mf_sandbox_of(lua);
    if (frame->event == LUA_HOOKCOUNT)
        mf_count_steps(lua, frame);
    if (frame->event == LUA_HOOKCOUNT || !sandbox->request)
        return; /* a coroutine keeps the hook when the graph is built */
    mf_origin *origin = &sandbox->script->graph->origin;
    if ((frame->event == LUA_HOOKCALL || frame->event == LUA_HOOKTAILCALL) && lua_getinfo(lua, "S", frame))
        enter(lua, frame);
    else if (lua_gethookmask(lua) == CALLS_AND_LINES && locate(lua, frame, origin))
        name_nodes(lua, frame);
    lua_Debug caller;
    if (frame->event == LUA_HOOKRET && lua_getstack(lua, 1, &caller)) {
        sandbox->locals_may_be_new |= locate(lua, &caller, origin);
        enter(lua, &caller);
    }
    if (++sandbox->lines_run > MF_MAX_SCRIPT_LINES)
        mf_overrun(lua);
    mf_spend(lua, 1);
}

void mf_follow_script(lua_State *lua)
{
    lua_sethook(lua, follow, CALLS_AND_LINES, MF_STEPS_PER_HOOK);
}

/* Each level takes longer to reach than the last, so the search stops early. */
mf_origin mf_running_line(lua_State *lua)
{
    enum { MOST_LEVELS = 200 };
    const mf_sandbox *sandbox = mf_sandbox_of(lua);
    if (sandbox->request)
        return sandbox->script->graph->origin;
    mf_origin origin = {0};
    lua_Debug frame;
    for (int level = 0;
         level < MOST_LEVELS && lua_getstack(lua, level, &frame) && !locate(lua, &frame, &origin);)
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
    return chunk ? origin_in(chunk, info.linedefined) : (mf_origin){0};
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
            *origin = origin_in(chunk, line);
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
