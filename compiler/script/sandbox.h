/* The parts that make up a sandbox. */
#ifndef MF_SCRIPT_SANDBOX_H
#define MF_SCRIPT_SANDBOX_H

#include "script/state.h"

/* sandbox.c: gives a new state the libraries that cannot reach outside it. */
void mf_open_libraries(lua_State *lua);

/* metered_strings.c and metered_tables.c: library functions that count their work. */
void mf_meter_strings(lua_State *lua);
void mf_meter_tables(lua_State *lua);

/* modules.c: the files that a script may load. */
void mf_push_script(lua_State *lua, const char *path);
int mf_search_module(lua_State *lua); /* a searcher for `require` */

/* tracing.c: keeps graph->origin current, names nodes and counts lines, while the graph is built. */
void mf_trace_script(lua_State *lua);

/* bindings.c and host.c: the modules moonfuse.ir and moonfuse.host. */
int mf_open_ir(lua_State *lua);
int mf_open_host(lua_State *lua);

#endif
