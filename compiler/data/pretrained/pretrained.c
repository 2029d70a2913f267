/* Hands a pretrained model's small files to Lua, which knows what they mean, and copies its weights. */
#include "data/pretrained/pretrained.h"

#include <lauxlib.h>
#include <string.h>

#include "data/pretrained/shards.h"
#include "data/task/calls.h"
#include "data/text/text.h"

/* Calls a function of the kind on the arguments at the top of the stack. */
static bool call(const mf_pretrained *model, const char *function, int arg_count, int result_count,
                 mf_error *error)
{
    return mf_call_field(model->script, model->kind, function, arg_count, result_count, error);
}

/* It lasts as long as the script, so that the weights come from the same commit as the small files. */
static mf_model_source *source_of(const mf_pretrained *model)
{
    lua_State *lua = model->script->lua;
    luaL_getsubtable(lua, LUA_REGISTRYINDEX, "moonfuse.model_sources");
    if (lua_getfield(lua, -1, model->name) == LUA_TNIL) {
        lua_pop(lua, 1);
        mf_model_source *fresh = lua_newuserdatauv(lua, sizeof *fresh, 0);
        *fresh = (mf_model_source){.name = mf_format(&model->script->pool, "%s", model->name)};
        lua_pushvalue(lua, -1);
        lua_setfield(lua, -3, model->name);
    }
    mf_model_source *source = lua_touserdata(lua, -1);
    lua_pop(lua, 2);
    return source;
}

/* read(file): its text; or nil if the model has none; or nil, the reason why that is not known, and whether
 * the user chose to be offline. A script may ask only for the usual files, since it must not learn what else
 * lies in a folder. */
static int read_file(lua_State *lua)
{
    static const char *const files[] = {"config.json", "tokenizer_config.json", "tokenizer.json",
                                        "vocab.txt",   "added_tokens.json",     "special_tokens_map.json",
                                        NULL};
    const char *name = files[luaL_checkoption(lua, 1, NULL, files)];
    mf_model_source *source = lua_touserdata(lua, lua_upvalueindex(1));
    mf_error error;
    mf_model_file file;
    if (!mf_find_model_file(source, name, &file, &error))
        return mf_lua_refuse(lua, error.message);
    if (file.path.text[0])
        return mf_push_text_file(lua, file.path.text, &error) ? 1 : mf_lua_refuse(lua, error.message);
    lua_pushnil(lua);
    if (!file.is_unknown)
        return 1;
    mf_fail_as_unknown(source, name, &error);
    lua_pushstring(lua, error.message);
    lua_pushboolean(lua, source->is_offline);
    return 3;
}

bool mf_push_pretrained(const mf_pretrained *model, mf_error *error)
{
    lua_State *lua = model->script->lua;
    lua_pushstring(lua, model->name);
    lua_pushlightuserdata(lua, source_of(model));
    lua_pushcclosure(lua, read_file, 1);
    return call(model, "open", 2, 1, error);
}

/* Pushes {model = its name, [1] = a tensor's name, ...}. */
static void push_listing(const mf_pretrained *model, const mf_tensors *tensors)
{
    lua_State *lua = model->script->lua;
    lua_createtable(lua, tensors->count, 1);
    lua_pushstring(lua, model->name);
    lua_setfield(lua, -2, "model");
    for (int at = 0; at < tensors->count; at++) {
        lua_pushstring(lua, tensors->items[at]->name);
        lua_rawseti(lua, -2, at + 1);
    }
}

/* Calls a function of the kind on a name and on the listing, which is on top of the stack and stays there. */
static bool ask_about(const mf_pretrained *model, const char *function, const char *name, mf_error *error)
{
    lua_pushstring(model->script->lua, name);
    lua_pushvalue(model->script->lua, -2);
    return call(model, function, 2, 1, error);
}

/* The saved tensors by the names that graphs have for them. It borrows their elements. */
static bool rename_weights(const mf_pretrained *model, const mf_tensors *saved, mf_tensors *renamed,
                           mf_error *error)
{
    lua_State *lua = model->script->lua;
    for (int at = 0; at < saved->count; at++) {
        mf_tensor tensor = *saved->items[at];
        if (!ask_about(model, "rename", tensor.name, error))
            return false;
        tensor.name = (char *)lua_tostring(lua, -1);
        const bool ok =
            !tensor.name || mf_find_tensor(renamed, tensor.name) || mf_share_tensor(renamed, &tensor, error);
        lua_pop(lua, 1);
        if (!ok)
            return false;
    }
    return true;
}

static bool fill_weight(const mf_pretrained *model, const mf_tensors *renamed, mf_tensor *weight,
                        mf_error *error)
{
    lua_State *lua = model->script->lua;
    if (!ask_about(model, "supplies", weight->name, error))
        return false;
    const bool is_supplied = lua_toboolean(lua, -1);
    lua_pop(lua, 1);
    const mf_tensor *from = is_supplied ? mf_find_tensor(renamed, weight->name) : NULL;
    if (!from)
        return !is_supplied ||
               mf_fail(error, "%s lacks the tensor \"%s\", which the graph needs: choose a model that has it",
                       model->name, weight->name);
    if (from->dtype != weight->dtype || !mf_same_shape(&from->shape, &weight->shape))
        return mf_fail(error, "%s: \"%s\" is %s, and the graph needs %s", model->name, weight->name,
                       mf_type_text(NULL, from->dtype, &from->shape).text,
                       mf_type_text(NULL, weight->dtype, &weight->shape).text);
    memcpy(weight->data, from->data, mf_tensor_bytes(weight));
    return true;
}

bool mf_read_pretrained(const mf_pretrained *model, mf_pretrained_weights *weights, mf_error *error)
{
    *weights = (mf_pretrained_weights){0};
    if (!mf_read_source_weights(source_of(model), &weights->saved, error))
        return false;
    const int top = lua_gettop(model->script->lua);
    push_listing(model, &weights->saved);
    const bool ok = rename_weights(model, &weights->saved, &weights->renamed, error);
    lua_settop(model->script->lua, top);
    return ok;
}

void mf_free_pretrained(mf_pretrained_weights *weights)
{
    mf_free_tensors(&weights->renamed);
    mf_free_tensors(&weights->saved);
}

bool mf_fill_from_pretrained(const mf_pretrained *model, const mf_graph *graph, mf_tensors *weights,
                             mf_error *error)
{
    mf_pretrained_weights pretrained;
    bool ok = mf_read_pretrained(model, &pretrained, error);
    const int top = lua_gettop(model->script->lua);
    push_listing(model, &pretrained.renamed);
    for (int at = 0; ok && at < graph->declared.count; at++) {
        const mf_buffer *parameter = mf_declared_as(graph->declared.items[at], MF_PARAMETER);
        ok = !parameter ||
             fill_weight(model, &pretrained.renamed, mf_find_tensor(weights, parameter->name), error);
    }
    lua_settop(model->script->lua, top);
    mf_free_pretrained(&pretrained);
    return ok;
}
