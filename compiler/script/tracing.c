/* Ties nodes to the user's own lines and variables.
 *
 * A tail call such as `return x:softmax(-1)` takes the user's frame off the stack, so that looking there
 * would find the wrong line or none. A hook instead follows the script while the graph is built. */
#include <ctype.h>

#include "script/origins.h"
#include "script/sandbox.h"
#include "script/values.h"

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
 * Changing the hook walks the whole stack, so lines stay on in a deep one. The frame must have its source
 * filled in. */
static void enter(lua_State *lua, const lua_Debug *frame)
{
    enum { DEEP = 64 }; /* frames: a round figure, past which the walk costs more than it saves */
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
    else if (lua_gethookmask(lua) == CALLS_AND_LINES && mf_locate_frame(lua, frame, origin))
        name_nodes(lua, frame);
    lua_Debug caller;
    if (frame->event == LUA_HOOKRET && lua_getstack(lua, 1, &caller)) {
        sandbox->locals_may_be_new |= mf_locate_frame(lua, &caller, origin);
        enter(lua, &caller);
    }
    if (++sandbox->lines_run > MF_MAX_SCRIPT_LINES)
        mf_overrun(lua);
    mf_spend(lua, 1);
}

void mf_trace_script(lua_State *lua)
{
    lua_sethook(lua, follow, CALLS_AND_LINES, MF_STEPS_PER_HOOK);
}
