/* What the files of script/ keep about one Lua state. Other code needs only script.h.
 *
 * Each file uses only those before it: origins, errors, budget, metering, then values, tracing and the
 * modules that scripts see, then sandbox, which puts those in a state, and last script. */
#ifndef MF_SCRIPT_STATE_H
#define MF_SCRIPT_STATE_H

#include <lauxlib.h>

#include "script/budget.h"
#include "script/script.h"

/* A file that Lua has loaded. */
typedef struct {
    const char *path;        /* as messages show it, or NULL if it is the library's */
    char prefix[LUA_IDSIZE]; /* how Lua's own messages name it */
    MF_LIST(const char *) lines;
} mf_chunk;

typedef struct mf_sandbox {
    mf_budget budget; /* first, since Lua's state points at it */
    mf_script *script;
    const mf_script_request *request; /* NULL once the graph is built */
    const char *library, *folder;     /* where `require` looks. The folder is "" or ends with a slash */
    const luaL_Reg *modules;          /* the request's */
    MF_LIST(mf_chunk) chunks;
    int64_t lines_run;      /* and calls made, while the graph is built */
    int64_t part_count;     /* of the nodes that have many arguments */
    int last_wide_node;     /* the id of the last of those */
    bool locals_may_be_new; /* a call has returned since the user's variables were last looked at */
    mf_error error;         /* the graph's */
} mf_sandbox;

static inline mf_sandbox *mf_sandbox_of(lua_State *lua)
{
    return (mf_sandbox *)mf_budget_of(lua);
}

#endif
