/* The Lua module moonfuse.host: what the library needs to know of the request, and to tell the caller. */
#include <fnmatch.h>
#include <math.h>
#include <string.h>

#include "script/metering.h"
#include "script/sandbox.h"
#include "script/values.h"

static const char origin_type[] = "mf.Origin";

/* definition(key): the text that -D gave last, or nil. */
static int definition(lua_State *lua)
{
    const mf_script_request *request = mf_while_building(lua)->request;
    const char *key = luaL_checkstring(lua, 1);
    const char *value = NULL;
    mf_spend(lua, request->definition_count);
    for (int at = 0; at < request->definition_count; at++)
        if (strcmp(request->definitions[at].key, key) == 0)
            value = request->definitions[at].value;
    lua_pushstring(lua, value);
    return 1;
}

/* edition(): that of the language which the script was written in. */
static int edition(lua_State *lua)
{
    lua_pushinteger(lua, mf_sandbox_of(lua)->script->edition);
    return 1;
}

static const char *kept_string(lua_State *lua, int index)
{
    const char *text = luaL_checkstring(lua, index);
    mf_charge_memory(lua, strlen(text) + sizeof(mf_stage)); /* and its place in a list */
    return mf_format(&mf_sandbox_of(lua)->script->pool, "%s", text);
}

/* add_option(key, text) */
static int add_option(lua_State *lua)
{
    mf_script *script = mf_while_building(lua)->script;
    const mf_definition added = {kept_string(lua, 1), kept_string(lua, 2)};
    mf_spend(lua, script->options.count * (1 + (int64_t)strlen(added.key) / MF_BYTES_PER_STEP));
    MF_EACH (mf_definition, option, script->options)
        if (strcmp(option->key, added.key) == 0)
            return luaL_error(lua, "the option %s is declared twice", added.key);
    MF_PUSH(&script->pool, script->options, added);
    return 0;
}

/* wrong_usage(message) raises an error for which the command line is to blame. */
static int wrong_usage(lua_State *lua)
{
    mf_while_building(lua)->script->wrong_usage = true;
    return lua_error(lua);
}

static bool matches_pattern(lua_State *lua, const char *pattern, const char *name)
{
    mf_spend(lua, (int64_t)fmin((double)(strlen(pattern) + 1) * (double)(strlen(name) + 1), 0x1p50));
    return fnmatch(pattern, name, 0) == 0;
}

/* matches(pattern, name), with a shell's patterns. */
static int matches(lua_State *lua)
{
    lua_pushboolean(lua, matches_pattern(lua, luaL_checkstring(lua, 1), luaL_checkstring(lua, 2)));
    return 1;
}

/* is_frozen(name) */
static int is_frozen(lua_State *lua)
{
    const mf_script_request *request = mf_while_building(lua)->request;
    const char *name = luaL_checkstring(lua, 1);
    bool frozen = false;
    for (int at = 0; at < request->frozen_count; at++)
        frozen = frozen || matches_pattern(lua, request->frozen[at], name);
    lua_pushboolean(lua, frozen);
    return 1;
}

/* origin(): the user's current line, for set_origin. */
static int get_origin(lua_State *lua)
{
    const mf_origin current = mf_while_building(lua)->script->graph->origin;
    *(mf_origin *)lua_newuserdatauv(lua, sizeof current, 0) = current;
    mf_set_type(lua, origin_type);
    return 1;
}

/* set_origin(origin) holds until the user's code runs again. */
static int set_origin(lua_State *lua)
{
    mf_while_building(lua)->script->graph->origin = *(mf_origin *)luaL_checkudata(lua, 1, origin_type);
    return 0;
}

/* set_model(model, epochs, batch, patience, takes_whole_file) */
static int set_model(lua_State *lua)
{
    mf_script *script = mf_while_building(lua)->script;
    if (script->model != LUA_NOREF)
        return luaL_error(lua, "a script calls mf.model only once");
    script->epochs = luaL_checkinteger(lua, 2);
    script->batch = luaL_checkinteger(lua, 3);
    script->patience = luaL_checkinteger(lua, 4);
    script->takes_whole_file = lua_toboolean(lua, 5);
    luaL_checktype(lua, 1, LUA_TTABLE);
    lua_settop(lua, 1);
    script->model = luaL_ref(lua, LUA_REGISTRYINDEX);
    return 0;
}

/* set_pipeline(function, file...) */
static int set_pipeline(lua_State *lua)
{
    mf_script *script = mf_while_building(lua)->script;
    luaL_checktype(lua, 1, LUA_TFUNCTION);
    for (int at = 2; at <= lua_gettop(lua); at++) {
        const char *file = kept_string(lua, at);
        luaL_argcheck(lua, !strchr(file, '/') && file[0] && file[0] != '.', at, "expected a plain name");
        MF_PUSH(&script->pool, script->pipeline.files, file);
    }
    lua_settop(lua, 1);
    script->pipeline.function = luaL_ref(lua, LUA_REGISTRYINDEX);
    script->pipeline.is_given = true;
    return 0;
}

/* A stage's name goes into paths and Makefiles. */
static bool is_word(const char *name)
{
    return name[0] && !name[strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789_")];
}

/* add_stage(name, graph, key, text, key, text...) */
static int add_stage(lua_State *lua)
{
    mf_script *script = mf_while_building(lua)->script;
    mf_stage stage = {.name = kept_string(lua, 1), .graph = kept_string(lua, 2)};
    luaL_argcheck(lua, is_word(stage.name) && !strpbrk(stage.graph, "/."), 1, "expected plain names");
    for (int at = 3; at < lua_gettop(lua); at += 2) {
        const mf_definition option = {kept_string(lua, at), kept_string(lua, at + 1)};
        MF_PUSH(&script->pool, stage.options, option);
    }
    MF_PUSH(&script->pool, script->pipeline.stages, stage);
    return 0;
}

int mf_open_host(lua_State *lua)
{
    static const luaL_Reg functions[] = {
        {"definition", definition},     {"edition", edition},       {"add_option", add_option},
        {"wrong_usage", wrong_usage},   {"matches", matches},       {"is_frozen", is_frozen},
        {"origin", get_origin},         {"set_origin", set_origin}, {"set_model", set_model},
        {"set_pipeline", set_pipeline}, {"add_stage", add_stage},   {NULL, NULL},
    };
    luaL_newmetatable(lua, origin_type);
    luaL_newlib(lua, functions);
    return 1;
}
