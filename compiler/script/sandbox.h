/* What the files of the front end share. Other code needs only script.h. */
#ifndef MF_SCRIPT_SANDBOX_H
#define MF_SCRIPT_SANDBOX_H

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

/* script.c: mf_call_lua, with a limit of that kind. */
bool mf_call_within(mf_script *script, mf_call_kind kind, int arg_count, int result_count, mf_error *error);

/* sandbox.c: a Lua state that cannot reach outside. */
void mf_open_libraries(lua_State *lua);
mf_sandbox *mf_while_building(lua_State *lua); /* raises an error if the graph is finished */
void mf_spend_for_printing(lua_State *lua, size_t size_bytes);

/* Raises the message as it is, with no position before it. */
_Noreturn int mf_raise(lua_State *lua, const char *message);

/* luaL_setmetatable, for a type whose metatable scripts can reach. */
void mf_set_type(lua_State *lua, const char *type);

/* Puts functions in the place of a library's own. Each may call the one that it stands for, on its own stack.
 */
void mf_replace_functions(lua_State *lua, const char *library, const luaL_Reg *functions);
int mf_call_original(lua_State *lua);
int mf_spend_for_arguments(lua_State *lua); /* stands for one that reads all of its strings */

/* metered_strings.c and metered_tables.c: library functions that count their work. */
void mf_meter_strings(lua_State *lua);
void mf_meter_tables(lua_State *lua);

/* modules.c: the files that a script may load. */
void mf_push_script(lua_State *lua, const char *path);
int mf_search_module(lua_State *lua); /* a searcher for `require` */

/* origins.c: the user's lines and variables. An origin has no file if no line of the user's is involved. */
void mf_follow_script(lua_State *lua); /* keeps graph->origin current, names nodes and counts lines */
mf_origin mf_running_line(lua_State *lua);
mf_origin mf_first_line_of(lua_State *lua, int function);
int mf_word_error(lua_State *lua); /* a message handler */

/* bindings.c and host.c: the library's two C modules. */
int mf_open_ir(lua_State *lua);
int mf_open_host(lua_State *lua);

#endif
