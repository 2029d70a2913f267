/* Nodes, axes and shapes as Lua values. The same node or count is always the same value. */
#ifndef MF_SCRIPT_VALUES_H
#define MF_SCRIPT_VALUES_H

#include "script/state.h"

/* Raises an error if the graph is finished. */
mf_sandbox *mf_while_building(lua_State *lua);

/* Makes the types, and pushes the metatable of tensors. */
void mf_open_values(lua_State *lua);

/* These return 1, for the binding to return. Given NULL, mf_push_node raises the graph's error. */
int mf_push_node(lua_State *lua, mf_node *node);
int mf_push_axis(lua_State *lua, mf_axis axis);
int mf_push_shape(lua_State *lua, const mf_shape *shape);

mf_node *mf_to_node(lua_State *lua, int at); /* NULL if the value is not a tensor */

/* These raise an error if the value is of another kind. */
mf_node *mf_expect_node(lua_State *lua, int at);
mf_axis mf_expect_axis(lua_State *lua, int at);
mf_shape mf_expect_shape(lua_State *lua, int at);

#endif
