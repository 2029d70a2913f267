#include "data/pretrained/model_vectors.h"

#include <ctype.h>
#include <lauxlib.h>
#include <string.h>

#include "data/pretrained/hub.h"
#include "data/pretrained/pretrained.h"
#include "data/task/calls.h"
#include "data/text/json.h"

/* A mistyped glove.txt is a missing file, and no reason to ask the hub. */
bool mf_names_model(const char *path)
{
    const char *dot = strrchr(path, '.');
    const bool has_extension = dot && isalpha((unsigned char)dot[1]);
    return mf_exists(path) ? mf_exists(mf_join_path(path, "config.json").text)
                           : mf_is_hub_name(path) && !has_extension;
}

/* Of the rows whose numbers are in the list on top of the stack. */
static bool average_rows(lua_State *lua, const mf_tensor *table, float *mean, mf_error *error)
{
    const int64_t width = table->shape.axes[1], count = (int64_t)lua_rawlen(lua, -1);
    memset(mean, 0, (size_t)width * sizeof *mean);
    for (int64_t at = 1; at <= count; at++) {
        lua_rawgeti(lua, -1, at);
        const lua_Integer row = lua_isinteger(lua, -1) ? lua_tointeger(lua, -1) : -1;
        lua_pop(lua, 1);
        if (row < 0 || row >= table->shape.axes[0])
            return mf_fail(error, "the vocabulary has more words than the table has rows");
        for (int64_t col = 0; col < width; col++)
            mean[col] += ((const float *)table->data)[row * width + col] / (float)count;
    }
    return true;
}

/* The stack ends with a list of words, and a list of each one's rows. */
static bool keep_vectors(lua_State *lua, mf_vectors *vectors, const json_t *wanted, const mf_tensor *table,
                         mf_error *error)
{
    if (!table || table->dtype != MF_FLOAT || table->shape.rank != 2)
        return mf_fail(error, "it lacks the table of word vectors");
    vectors->width = table->shape.axes[1];
    bool ok = true;
    for (lua_Integer at = 1; ok && lua_rawgeti(lua, -2, at) == LUA_TSTRING; at++, lua_pop(lua, 2)) {
        float *values = NULL;
        ok = mf_place_word(vectors, wanted, lua_tostring(lua, -1), &values, error);
        lua_rawgeti(lua, -2, at);
        ok = ok && (!values || average_rows(lua, table, values, error));
    }
    return ok;
}

static bool push_kind_for_vectors(mf_script *script, mf_error *error)
{
    lua_getglobal(script->lua, "require");
    lua_pushliteral(script->lua, "moonfuse.tasks.common.model_vectors");
    return mf_call_lua(script, 1, 1, error);
}

bool mf_read_model_vectors(mf_script *script, mf_vectors *vectors, json_t *wanted, mf_error *error)
{
    lua_State *lua = script->lua;
    const int top = lua_gettop(lua);
    if (!push_kind_for_vectors(script, error))
        return false;
    const mf_pretrained model = {script, luaL_ref(lua, LUA_REGISTRYINDEX), vectors->path};
    mf_pretrained_weights weights = {0};
    bool ok = mf_push_pretrained(&model, error) && mf_read_pretrained(&model, &weights, error);
    if (ok) {
        mf_push_json(lua, wanted);
        ok = mf_call_field(script, model.kind, "list_rows", 2, 2, error) &&
             (keep_vectors(lua, vectors, wanted, mf_find_tensor(&weights.renamed, "table"), error) ||
              mf_fail_in(error, "%s", model.name));
    }
    mf_free_pretrained(&weights);
    lua_settop(lua, top);
    return ok;
}
