/* The methods of a model that make data for it. */
#include <lauxlib.h>

#include "data/task/calls.h"
#include "data/task/examples.h"
#include "data/text/text.h"
#include "model/folder/weights.h"
#include "model/training/pipeline/pipeline.h"

/* The graph with just the inputs that the table on top of the stack has. */
static const mf_program *inputs_given(lua_State *lua, const mf_graph *graph)
{
    mf_program outline = *mf_outline_of(graph);
    MF_LIST(mf_buffer) given = {0};
    for (const mf_buffer *buffer = outline.buffers; buffer < outline.buffers + outline.buffer_count;
         buffer++) {
        lua_pushstring(lua, buffer->name);
        if (lua_rawget(lua, -2) != LUA_TNIL && buffer->role == MF_INPUT)
            MF_PUSH(graph->pool, given, *buffer);
        lua_pop(lua, 1);
    }
    if (given.count == 0)
        luaL_error(lua, "the table has none of the inputs of %s", graph->name);
    outline.buffers = given.items;
    outline.buffer_count = given.count;
    return mf_duplicate(graph->pool, &outline, sizeof outline);
}

/* Pushes the examples of the item on top of the stack, in its place. */
static void encode_item(lua_State *lua, const mf_session *session, int encoder)
{
    const mf_task *task = &session->corpus->task;
    const bool by_task = lua_isnil(lua, encoder);
    if (by_task) {
        mf_push_field(lua, task->table, "encode");
        lua_insert(lua, -2);
        mf_push_field(lua, task->settings, "state");
        lua_pushboolean(lua, true);
    } else {
        lua_pushvalue(lua, encoder);
        lua_insert(lua, -2);
    }
    lua_call(lua, by_task ? 3 : 1, 1);
    if (!lua_istable(lua, -1))
        luaL_error(lua, "pack: the function must return a list of examples, not %s", luaL_typename(lua, -1));
}

int mf_lua_pack(lua_State *lua)
{
    enum { ITEMS = 2, ENCODER };
    const mf_session *session = mf_check_model(lua)->session;
    luaL_checktype(lua, ITEMS, LUA_TTABLE);
    lua_settop(lua, ENCODER);
    if (!lua_isnil(lua, ENCODER) || !session->corpus->task.script)
        luaL_checktype(lua, ENCODER, LUA_TFUNCTION);
    mf_dataset *data = mf_push_data(lua);
    const mf_program *inputs = NULL;
    for (lua_Integer item = 1; lua_rawgeti(lua, ITEMS, item) != LUA_TNIL; item++, lua_pop(lua, 2)) {
        encode_item(lua, session, ENCODER);
        for (lua_Integer at = 1; lua_rawgeti(lua, -1, at) != LUA_TNIL; at++, lua_pop(lua, 1)) {
            if (!lua_istable(lua, -1))
                return luaL_error(lua, "pack: an example must be a table of inputs");
            inputs = inputs ? inputs : inputs_given(lua, session->script->graph);
            mf_error error;
            if (!mf_pack_example(lua, inputs, data, &error))
                return luaL_error(lua, "pack: item %I: %s", item, error.message);
        }
    }
    mf_report_notes(lua);
    lua_pop(lua, 1);
    return 1;
}

/* The set borrows the arrays' elements, and the stack keeps the arrays. */
static bool pack_rows(mf_dataset *data, const mf_program *inputs, const mf_tensor *const *arrays,
                      mf_error *error)
{
    mf_tensors named = {0};
    mf_batch batch = {.counts = inputs->counts};
    bool ok = true;
    for (int at = 0; ok && at < inputs->buffer_count; at++) {
        mf_tensor column = *arrays[at];
        column.name = (char *)inputs->buffers[at].name;
        ok = mf_share_tensor(&named, &column, error);
    }
    ok = ok && mf_pack_inputs(&batch, inputs, &named, error) && mf_split_rows(data, &batch, error);
    mf_free_batch(&batch);
    mf_free_tensors(&named);
    return ok;
}

int mf_lua_pack_rows(lua_State *lua)
{
    const mf_graph *graph = mf_check_model(lua)->session->script->graph;
    luaL_checktype(lua, 2, LUA_TTABLE);
    lua_settop(lua, 2);
    const mf_program *inputs = inputs_given(lua, graph);
    const mf_tensor **arrays = MF_NEW(graph->pool, const mf_tensor *, inputs->buffer_count);
    for (int at = 0; at < inputs->buffer_count; at++) {
        luaL_checkstack(lua, LUA_MINSTACK, NULL);
        lua_getfield(lua, 2, inputs->buffers[at].name);
        arrays[at] = mf_check_array(lua, -1, inputs->buffers[at].dtype);
    }
    mf_error error;
    return pack_rows(mf_push_data(lua), inputs, arrays, &error)
               ? 1
               : luaL_error(lua, "pack_rows: %s", error.message);
}
