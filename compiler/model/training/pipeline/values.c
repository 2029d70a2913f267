/* The values that pipelines pass around without making Lua lists of them: models, packed data and arrays. */
#include <lauxlib.h>
#include <math.h>
#include <string.h>

#include "data/text/text.h"
#include "model/training/pipeline/pipeline.h"

static const char array_type[] = "mf.Array", data_type[] = "mf.Data";

/* Lua cannot see what these hold, so it would let many pile up. */
static void count_as_garbage(lua_State *lua, int64_t elements)
{
    lua_gc(lua, LUA_GCSTEP, (int)fmin((double)elements * sizeof(float) / 1024, 1 << 30));
}

/* Models */

mf_lua_model *mf_check_model(lua_State *lua)
{
    mf_lua_model *model = luaL_checkudata(lua, 1, MF_MODEL_TYPE);
    if (!model->session)
        luaL_error(lua, "a model works only until the pipeline returns");
    return model;
}

/* Data */

mf_dataset *mf_check_data(lua_State *lua, int index)
{
    return luaL_checkudata(lua, index, data_type);
}

static int count_examples(lua_State *lua)
{
    lua_pushinteger(lua, mf_check_data(lua, 1)->example_count);
    return 1;
}

static int free_data(lua_State *lua)
{
    mf_free_dataset(mf_check_data(lua, 1));
    return 0;
}

static void *push_value(lua_State *lua, size_t size_bytes, const char *type, const luaL_Reg *methods)
{
    void *value = memset(lua_newuserdatauv(lua, size_bytes, 0), 0, size_bytes);
    if (luaL_newmetatable(lua, type)) {
        luaL_setfuncs(lua, methods, 0);
        lua_pushstring(lua, type); /* so that a script cannot call __gc on a value in use */
        lua_setfield(lua, -2, "__metatable");
    }
    lua_setmetatable(lua, -2);
    return value;
}

mf_dataset *mf_push_data(lua_State *lua)
{
    static const luaL_Reg methods[] = {{"__len", count_examples}, {"__gc", free_data}, {NULL, NULL}};
    return push_value(lua, sizeof(mf_dataset), data_type, methods);
}

/* Arrays, each a set of one tensor */

static const mf_tensor *array_at(lua_State *lua, int index)
{
    const mf_tensors *set = luaL_checkudata(lua, index, array_type);
    luaL_argcheck(lua, set->count == 1, index, "the array has been freed");
    return set->items[0];
}

static int64_t row_count(lua_State *lua, const mf_tensor *array)
{
    if (array->shape.rank == 0)
        luaL_error(lua, "the array is a scalar, which has no rows; its :list() is the number");
    return array->shape.axes[0];
}

static int64_t row_size(const mf_tensor *array)
{
    return array->count / array->shape.axes[0];
}

/* Of the row whose number, from 1, is at `index`. */
static int64_t first_of_row(lua_State *lua, const mf_tensor *array, int index)
{
    const lua_Integer row = lua_tointeger(lua, index);
    if (row < 1 || row > row_count(lua, array))
        luaL_error(lua, "the array has rows 1 to %I, and no row %s", (lua_Integer)row_count(lua, array),
                   luaL_tolstring(lua, index, NULL));
    return (row - 1) * row_size(array);
}

static void push_lists(lua_State *lua, const mf_tensor *array, int axis, int64_t *next)
{
    if (axis == array->shape.rank && array->dtype == MF_FLOAT) {
        lua_pushnumber(lua, ((const float *)array->data)[(*next)++]);
    } else if (axis == array->shape.rank) {
        lua_pushinteger(lua, ((const int32_t *)array->data)[(*next)++]);
    } else {
        lua_newtable(lua);
        for (int64_t item = 1; item <= array->shape.axes[axis]; item++) {
            push_lists(lua, array, axis + 1, next);
            lua_rawseti(lua, -2, item);
        }
    }
}

static int list_array(lua_State *lua)
{
    push_lists(lua, array_at(lua, 1), 0, &(int64_t){0});
    return 1;
}

static int pick_rows(lua_State *lua)
{
    const mf_tensor *array = array_at(lua, 1);
    luaL_checktype(lua, 2, LUA_TTABLE);
    mf_shape shape = array->shape;
    luaL_argcheck(lua, shape.rank > 0, 1, "a scalar has no rows");
    shape.axes[0] = (int64_t)lua_rawlen(lua, 2);
    const mf_tensor *picked = mf_push_array(lua, array->dtype, shape);
    for (int64_t at = 0; at < shape.axes[0]; at++, lua_pop(lua, 1)) {
        lua_rawgeti(lua, 2, at + 1);
        const float *row = (const float *)array->data + first_of_row(lua, array, -1);
        memcpy(mf_element_address(picked, at * row_size(array)), row,
               (size_t)mf_bytes_of(picked->dtype, row_size(array)));
    }
    return 1;
}

static int index_array(lua_State *lua)
{
    const mf_tensor *array = array_at(lua, 1);
    if (lua_type(lua, 2) == LUA_TNUMBER) {
        if (lua_tointeger(lua, 2) == row_count(lua, array) + 1)
            return 0; /* which ends ipairs */
        push_lists(lua, array, 1, &(int64_t){first_of_row(lua, array, 2)});
        return 1;
    }
    const int key = luaL_checkoption(lua, 2, NULL, (const char *[]){"list", "rows", "shape", NULL});
    if (key < 2) {
        lua_pushcfunction(lua, key == 0 ? list_array : pick_rows);
        return 1;
    }
    lua_newtable(lua);
    for (int at = 0; at < array->shape.rank; at++) {
        lua_pushinteger(lua, array->shape.axes[at]);
        lua_rawseti(lua, -2, at + 1);
    }
    return 1;
}

static int count_rows(lua_State *lua)
{
    lua_pushinteger(lua, row_count(lua, array_at(lua, 1)));
    return 1;
}

static int free_array(lua_State *lua)
{
    mf_free_tensors(luaL_checkudata(lua, 1, array_type));
    return 0;
}

mf_tensor *mf_push_array(lua_State *lua, mf_dtype dtype, mf_shape widths)
{
    static const luaL_Reg methods[] = {
        {"__index", index_array}, {"__len", count_rows}, {"__gc", free_array}, {NULL, NULL}};
    mf_error error;
    mf_tensor *array = mf_add_tensor(push_value(lua, sizeof(mf_tensors), array_type, methods), "array", dtype,
                                     widths, &error);
    if (array)
        count_as_garbage(lua, array->count);
    else
        mf_lua_refuse(lua, error.message);
    return array;
}

/* Stores the lists on top of the stack. */
static void take_lists(lua_State *lua, const mf_tensor *array, int axis, int64_t *next)
{
    const bool is_leaf = axis == array->shape.rank;
    if (is_leaf ? lua_type(lua, -1) != LUA_TNUMBER
                : !lua_istable(lua, -1) || (int64_t)lua_rawlen(lua, -1) != array->shape.axes[axis])
        luaL_error(lua, "expected an array, a number, or lists of numbers that are equally long");
    const lua_Number number = lua_tonumber(lua, -1);
    if (is_leaf && array->dtype == MF_FLOAT)
        ((float *)array->data)[(*next)++] = (float)number;
    else if (is_leaf && number == floor(number) && fabs(number) <= INT32_MAX)
        ((int32_t *)array->data)[(*next)++] = (int32_t)number;
    else if (is_leaf)
        luaL_error(lua, "%f is not an integer of 32 bits", number);
    for (int64_t item = 1; !is_leaf && item <= array->shape.axes[axis]; item++, lua_pop(lua, 1)) {
        lua_rawgeti(lua, -1, item);
        take_lists(lua, array, axis + 1, next);
    }
}

const mf_tensor *mf_check_array(lua_State *lua, int index, mf_dtype dtype)
{
    if (luaL_testudata(lua, index, array_type))
        return array_at(lua, index);
    index = lua_absindex(lua, index);
    luaL_checkstack(lua, MF_MAX_RANK + LUA_MINSTACK, NULL);
    mf_shape shape = {0};
    for (lua_pushvalue(lua, index); lua_istable(lua, -1) && shape.rank < MF_MAX_RANK; lua_rawgeti(lua, -1, 1))
        shape.axes[shape.rank++] = (int64_t)lua_rawlen(lua, -1);
    lua_pop(lua, shape.rank + 1);
    const mf_tensor *array = mf_push_array(lua, dtype, shape);
    lua_pushvalue(lua, index);
    take_lists(lua, array, 0, &(int64_t){0});
    lua_pop(lua, 1);
    lua_replace(lua, index);
    return array;
}

void mf_copy_elements(mf_tensor *to, const mf_tensor *from)
{
    if (to->dtype == from->dtype)
        memcpy(to->data, from->data, mf_tensor_bytes(to));
    for (int64_t at = 0; to->dtype != from->dtype && at < to->count; at++)
        if (to->dtype == MF_FLOAT)
            ((float *)to->data)[at] = (float)mf_element(from, at);
        else
            ((int32_t *)to->data)[at] = (int32_t)fmax(INT32_MIN, fmin(INT32_MAX, mf_element(from, at)));
}
