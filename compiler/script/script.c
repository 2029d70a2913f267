/* Runs a script from start to end, then checks that it used all that the request gave it. */
#include "script/script.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <string.h>

#include "base/terminal.h"
#include "script/errors.h"
#include "script/origins.h"
#include "script/sandbox.h"

static void push_module(lua_State *lua, const char *name)
{
    lua_getglobal(lua, "require");
    lua_pushstring(lua, name);
    lua_call(lua, 1, 1);
}

static int run_script(lua_State *lua)
{
    mf_open_libraries(lua);
    lua_getglobal(lua, "pairs"); /* put back afterwards for tasks, which need speed more than an order */
    push_module(lua, "moonfuse.ordered_pairs");
    lua_setglobal(lua, "pairs");
    if (mf_sandbox_of(lua)->script->edition == 1) /* this module restores the meanings of that edition */
        push_module(lua, "moonfuse.edition1");
    lua_settop(lua, 1);

    mf_push_script(lua, mf_sandbox_of(lua)->request->path);
    mf_trace_script(lua);
    lua_call(lua, 0, 0);
    lua_setglobal(lua, "pairs");
    return 0;
}

bool mf_has_option(const mf_script *script, const char *key)
{
    MF_EACH (const mf_definition, option, script->options)
        if (strcmp(option->key, key) == 0)
            return true;
    return false;
}

static bool check_definitions(mf_script *script, const mf_script_request *request, mf_error *error)
{
    for (int at = 0; at < request->definition_count; at++) {
        const char *key = request->definitions[at].key;
        if (mf_has_option(script, key))
            continue;
        mf_fail(error, "-D %s: %s has no such option; it has %s", key, request->path,
                script->options.count ? script->options.items[0].key : "none");
        for (int known = 1; known < script->options.count; known++)
            mf_fail(error, "%s, %s", error->message, script->options.items[known].key);
        return false;
    }
    return true;
}

static bool matches_a_parameter(const mf_graph *graph, const char *pattern)
{
    for (int at = 0; at < graph->declared.count; at++) {
        const mf_buffer *parameter = mf_declared_as(graph->declared.items[at], MF_PARAMETER);
        if (parameter && fnmatch(pattern, parameter->name, 0) == 0)
            return true;
    }
    return false;
}

static bool check_frozen(const mf_graph *graph, const mf_script_request *request, mf_error *error)
{
    for (int at = 0; at < request->frozen_count; at++) {
        if (request->frozen_may_miss || matches_a_parameter(graph, request->frozen[at]))
            continue;
        mf_fail(error, "--freeze %s matches none of the parameters:", request->frozen[at]);
        for (int known = 0; known < graph->declared.count; known++) {
            const mf_buffer *parameter = mf_declared_as(graph->declared.items[known], MF_PARAMETER);
            if (parameter)
                mf_fail(error, "%s %s", error->message, parameter->name);
        }
        return false;
    }
    return true;
}

static void open_sandbox(mf_script *script, const mf_script_request *request)
{
    mf_pool *pool = &script->pool;
    const char *slash = strrchr(request->path, '/');
    const char *file = slash ? slash + 1 : request->path;
    const char *dot = strrchr(file, '.');
    const size_t name_length =
        dot && dot > file && strcmp(dot, ".lua") == 0 ? (size_t)(dot - file) : strlen(file);

    script->path = mf_format(pool, "%s", request->path);
    script->sandbox = MF_NEW(pool, mf_sandbox, 1);
    *script->sandbox = (mf_sandbox){
        .script = script,
        .request = request,
        .modules = request->modules,
        .library = mf_format(pool, "%s", request->library),
        .folder = mf_format(pool, "%.*s", (int)(file - request->path), request->path),
    };
    script->graph =
        mf_new_graph(pool, mf_format(pool, "%.*s", (int)name_length, file), &script->sandbox->error);
    script->lua = mf_new_lua(&script->sandbox->budget, script->path);
}

bool mf_load_script(mf_script *script, const mf_script_request *request, mf_error *error)
{
    *script = (mf_script){.edition = request->edition ? request->edition : MF_EDITION,
                          .is_stored = request->is_stored,
                          .model = LUA_NOREF};
    open_sandbox(script, request);
    if (!script->lua)
        return mf_fail(error, "out of memory");
    lua_pushcfunction(script->lua, run_script);
    const bool ran = mf_call_within(script, MF_BUILDING, 0, 0, error);
    script->sandbox->request = NULL;
    if (!ran)
        return false;
    if (script->model == LUA_NOREF)
        return mf_fail(error, "%s: error: the script must end with `return mf.model { ... }`", request->path);
    script->wrong_usage =
        !check_definitions(script, request, error) || !check_frozen(script->graph, request, error);
    return !script->wrong_usage;
}

static int require_module(lua_State *lua)
{
    mf_open_libraries(lua);
    push_module(lua, lua_tostring(lua, 1));
    return 1;
}

bool mf_load_apart(mf_script *apart, const mf_script *script, const char *module, mf_error *error)
{
    *apart = (mf_script){.edition = MF_EDITION, .model = LUA_NOREF};
    open_sandbox(apart, &(mf_script_request){.path = module,
                                             .library = script->sandbox->library,
                                             .modules = script->sandbox->modules});
    apart->sandbox->request = NULL;
    if (!apart->lua)
        return mf_fail(error, "out of memory");
    lua_pushcfunction(apart->lua, require_module);
    lua_pushstring(apart->lua, module);
    return mf_call_lua(apart, 1, 1, error);
}

void mf_adopt_sources(mf_script *script, const mf_script *other)
{
    mf_pool *pool = &script->pool;
    MF_EACH (const mf_source_file, source, other->sources) {
        bool is_new = true;
        MF_EACH (const mf_source_file, own, script->sources)
            is_new &= strcmp(own->path, source->path) != 0;
        if (is_new)
            MF_PUSH(pool, script->sources,
                    (mf_source_file){mf_format(pool, "%s", source->path),
                                     mf_duplicate(pool, source->text, source->size_bytes + 1),
                                     source->size_bytes});
    }
}

void mf_close_script(mf_script *script)
{
    if (script->lua)
        lua_close(script->lua);
    mf_free_pool(&script->pool);
    *script = (mf_script){0};
}

/* Lua calls no handler when memory runs out, and a script may have caught the error of an overrun. */
static void word_limit(mf_script *script, const mf_metered_call *call, int function, mf_error *error)
{
    const mf_sandbox *sandbox = script->sandbox;
    const bool is_building = call->kind == MF_BUILDING;
    mf_origin line = is_building && !mf_is_overrun(call) ? script->graph->origin : call->line;
    line = line.file ? line : mf_first_line_of(script->lua, function);
    mf_take_refusal(script->lua, error); /* one that it caught is not the cause */
    if (sandbox->lines_run > MF_MAX_SCRIPT_LINES && is_building)
        mf_fail_at(error, &line,
                   "the script is still running after %d lines and calls; does a loop never end?",
                   MF_MAX_SCRIPT_LINES);
    else if (mf_is_overrun(call))
        mf_fail_at(error, &line,
                   "the script is still running after %" PRId64 " steps%s; does a loop never end?",
                   call->step_limit, is_building ? "" : ", the limit for input of this size");
    else if (call->refused_mib)
        mf_fail_at(error, &line, "the script needs more than %" PRId64 " MiB %s", call->refused_mib,
                   is_building ? "to build its graph" : "of memory, the limit for this input and machine");
    else
        mf_fail_at(error, &line, "out of memory");
    if (!line.file)
        mf_fail_in(error, "%s", script->path);
}

bool mf_call_within(mf_script *script, mf_call_kind kind, int arg_count, int result_count, mf_error *error)
{
    lua_State *lua = script->lua;
    const int function = lua_gettop(lua) - arg_count, handler = function + 1;
    if (!lua_checkstack(lua, LUA_MINSTACK)) {
        lua_settop(lua, function - 1);
        return mf_fail(error, "%s: stack overflow", script->path);
    }
    lua_pushcfunction(lua, mf_word_error);
    lua_pushvalue(lua, function);
    lua_rotate(lua, handler, 2);
    const mf_metered_call outer = mf_begin_call(lua, kind);
    const int status = lua_pcall(lua, arg_count, result_count, handler);
    const mf_metered_call call = mf_end_call(lua, &outer);
    if (status == LUA_OK && !mf_is_overrun(&call)) {
        lua_rotate(lua, function, -2);
        lua_pop(lua, 2);
        return true;
    }
    if (status == LUA_ERRMEM || mf_is_overrun(&call))
        word_limit(script, &call, function, error);
    else
        mf_fail(error, "%s", lua_isstring(lua, -1) ? lua_tostring(lua, -1) : "the script failed");
    mf_mask_controls(error->message);
    lua_settop(lua, function - 1);
    return false;
}

bool mf_call_lua(mf_script *script, int arg_count, int result_count, mf_error *error)
{
    return mf_call_within(script, MF_ON_CORPUS, arg_count, result_count, error);
}

bool mf_call_unbounded(mf_script *script, int arg_count, int result_count, mf_error *error)
{
    return mf_call_within(script, MF_UNBOUNDED, arg_count, result_count, error);
}
