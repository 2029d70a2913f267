/* A tensor is a userdata that points to its node, and a count one that holds its axis. */
#include "script/values.h"

#include <string.h>

#include "script/errors.h"
#include "script/metering.h"

enum { MAX_PARTS = 10000 }; /* of one concatenation: a round figure that bounds the time to compile it */

static const char tensor_type[] = "mf.Tensor", count_type[] = "mf.Count";
static const char made_values[] =
    "mf.values"; /* in the registry: by node id, or by a count's negative axis */

mf_sandbox *mf_while_building(lua_State *lua)
{
    mf_sandbox *sandbox = mf_sandbox_of(lua);
    if (!sandbox->request)
        mf_raise(lua, "the graph is finished: tensors and options exist only while the script first runs");
    return sandbox;
}

static const mf_counts *counts_of(lua_State *lua)
{
    return &mf_sandbox_of(lua)->script->graph->counts;
}

static int push_once(lua_State *lua, lua_Integer key, const char *type, const void *content,
                     size_t size_bytes)
{
    lua_getfield(lua, LUA_REGISTRYINDEX, made_values);
    if (lua_rawgeti(lua, -1, key) == LUA_TNIL) {
        lua_pop(lua, 1);
        memcpy(lua_newuserdatauv(lua, size_bytes, 0), content, size_bytes);
        mf_set_type(lua, type);
        lua_pushvalue(lua, -1);
        lua_rawseti(lua, -3, key);
    }
    lua_remove(lua, -2);
    return 1;
}

/* Each part of a concatenation costs the compiler as much as an operation, and more when there are very many.
 */
static void count_parts(lua_State *lua, const mf_node *node)
{
    mf_sandbox *sandbox = mf_sandbox_of(lua);
    if (node->arg_count <= MF_MAX_OPERANDS || node->id <= sandbox->last_wide_node)
        return;
    sandbox->last_wide_node = node->id;
    sandbox->part_count += node->arg_count;
    if (node->arg_count > MAX_PARTS || sandbox->part_count > MF_MAX_NODES)
        luaL_error(lua, "a graph may join %d tensors at a time, and %d in all", MAX_PARTS, MF_MAX_NODES);
}

int mf_push_node(lua_State *lua, mf_node *node)
{
    if (!node)
        return mf_raise(lua, mf_sandbox_of(lua)->error.message);
    count_parts(lua, node);
    return push_once(lua, node->id, tensor_type, (const void *)&node, sizeof(mf_node *));
}

int mf_push_axis(lua_State *lua, mf_axis axis)
{
    if (mf_is_count(axis))
        return push_once(lua, axis, count_type, &axis, sizeof axis);
    lua_pushinteger(lua, axis);
    return 1;
}

int mf_push_shape(lua_State *lua, const mf_shape *shape)
{
    lua_createtable(lua, shape->rank, 0);
    for (int at = 0; at < shape->rank; at++) {
        mf_push_axis(lua, shape->axes[at]);
        lua_rawseti(lua, -2, at + 1);
    }
    return 1;
}

mf_node *mf_to_node(lua_State *lua, int at)
{
    mf_node **node = (mf_node **)luaL_testudata(lua, at, tensor_type);
    return node ? *node : NULL;
}

static int refuse(lua_State *lua, int at, const char *wanted)
{
    const char *given = lua_isnone(lua, at)    ? "nothing"
                        : lua_istable(lua, at) ? "a table"
                                               : luaL_tolstring(lua, at, NULL);
    return mf_raise(lua, lua_pushfstring(lua, "expected %s, but got %s", wanted, given));
}

mf_node *mf_expect_node(lua_State *lua, int at)
{
    mf_node *node = mf_to_node(lua, at);
    if (!node)
        refuse(lua, at, "a tensor");
    return node;
}

mf_axis mf_expect_axis(lua_State *lua, int at)
{
    const mf_axis *count = luaL_testudata(lua, at, count_type);
    if (count)
        return *count;
    int whole = 0;
    const lua_Integer width = lua_type(lua, at) == LUA_TNUMBER ? lua_tointegerx(lua, at, &whole) : 0;
    if (!whole || width < 0)
        refuse(lua, at, "an axis (a count, or a width of 0 or more)");
    return width;
}

mf_shape mf_expect_shape(lua_State *lua, int at)
{
    if (!lua_istable(lua, at))
        refuse(lua, at, "a shape, such as { batch, 10 }");
    /* Counts the entries, so that a nil among them is refused and does not cut the shape short. */
    mf_shape shape = {0};
    for (lua_pushnil(lua); lua_next(lua, at); lua_pop(lua, 1))
        if (++shape.rank > MF_MAX_RANK)
            luaL_error(lua, "a tensor has at most %d axes", MF_MAX_RANK);
    for (int axis = 0; axis < shape.rank; axis++) {
        lua_rawgeti(lua, at, axis + 1);
        shape.axes[axis] = mf_expect_axis(lua, lua_gettop(lua));
        lua_pop(lua, 1);
    }
    return shape;
}

static int tensor_text(lua_State *lua)
{
    const mf_node *node = mf_expect_node(lua, 1);
    lua_pushstring(lua, mf_type_text(counts_of(lua), node->dtype, &node->shape).text);
    return 1;
}

static const mf_count *check_count(lua_State *lua)
{
    return &counts_of(lua)->items[mf_count_index(*(mf_axis *)luaL_checkudata(lua, 1, count_type))];
}

static int count_text(lua_State *lua)
{
    lua_pushstring(lua, check_count(lua)->name);
    return 1;
}

static int count_field(lua_State *lua)
{
    const mf_axis parent = check_count(lua)->parent;
    const char *field = luaL_checkstring(lua, 2);
    if (strcmp(field, "parent") == 0)
        return parent ? mf_push_axis(lua, parent) : 0;
    if (strcmp(field, "name") == 0)
        return count_text(lua);
    return luaL_error(lua, "a count has no \"%s\"; its size is mf.size_of(%s)", field,
                      check_count(lua)->name);
}

void mf_open_values(lua_State *lua)
{
    static const luaL_Reg count_methods[] = {
        {"__tostring", count_text}, {"__index", count_field}, {NULL, NULL}};
    lua_newtable(lua);
    lua_setfield(lua, LUA_REGISTRYINDEX, made_values);
    luaL_newmetatable(lua, count_type);
    luaL_setfuncs(lua, count_methods, 0);
    lua_pop(lua, 1);
    luaL_newmetatable(lua, tensor_type);
    lua_pushcfunction(lua, tensor_text);
    lua_setfield(lua, -2, "__tostring");
}
