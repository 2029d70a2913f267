/* The files of a model folder that do not change while it trains. */
#include <string.h>

#include "data/task/calls.h"
#include "model/folder/output.h"

/* Moves the members that the task's `private` lists into an object of their own. */
static json_t *take_private(json_t *state, const mf_script *script)
{
    lua_State *lua = script->lua;
    const int top = lua_gettop(lua);
    json_t *private = json_object();
    if (mf_push_field(lua, script->model, "task") == LUA_TTABLE && lua_pushliteral(lua, "private") &&
        lua_rawget(lua, -2) == LUA_TTABLE)
        for (lua_Integer at = 1; lua_rawgeti(lua, -1, at) == LUA_TSTRING; at++, lua_pop(lua, 1)) {
            const char *key = lua_tostring(lua, -1);
            if (json_object_set(private, key, json_object_get(state, key)) == 0)
                json_object_del(state, key);
        }
    lua_settop(lua, top);
    return private;
}

mf_named_texts mf_fixed_files(const mf_script *script, const json_t *state, mf_pool *pool)
{
    mf_named_texts files = {0};
    MF_EACH (const mf_source_file, source, script->sources)
        MF_PUSH(pool, files,
                (mf_named_text){mf_format(pool, MF_GRAPH_FOLDER "/%s", source->path), source->text});
    if (!state)
        return files;
    json_t *public = json_copy((json_t *)state), *private = take_private(public, script);
    MF_PUSH(pool, files, (mf_named_text){MF_TASK_FILE, mf_json_text(public, JSON_INDENT(2), pool)});
    if (json_object_size(private) > 0)
        MF_PUSH(pool, files, (mf_named_text){MF_PRIVATE_FILE, mf_json_text(private, JSON_INDENT(2), pool)});
    json_decref(public);
    json_decref(private);
    return files;
}

json_t *mf_describe_options(const mf_script *script)
{
    json_t *options = json_object();
    MF_EACH (const mf_definition, option, script->options)
        json_object_set_new(options, option->key, json_string(option->value));
    return options;
}

static json_t *describe_pipeline(const mf_pipeline *pipeline)
{
    json_t *files = pipeline->is_given ? json_array() : NULL;
    if (pipeline->stages.count > 0)
        json_array_append_new(files, json_string(MF_STAGES_FOLDER));
    MF_EACH (const char *const, file, pipeline->files)
        json_array_append_new(files, json_string(*file));
    return files;
}

static json_t *describe_stages(const mf_pipeline *pipeline)
{
    json_t *names = pipeline->stages.count > 0 ? json_array() : NULL;
    MF_EACH (const mf_stage, stage, pipeline->stages)
        json_array_append_new(names, json_string(stage->name));
    return names;
}

json_t *mf_describe_model(const mf_script *script, mf_named_texts files, json_t *run)
{
    json_t *written = json_object();
    MF_EACH (const mf_named_text, file, files)
        json_object_set_new(written, file->name, mf_describe_hash(mf_hash_text(file->text)));
    return json_pack("{s:i, s:s, s:i, s:o, s:O, s:o*, s:o*, s:o}", "format", MF_FOLDER_FORMAT, "graph",
                     script->sources.items[0].path, "edition", script->edition, "options",
                     mf_describe_options(script), "run", run, "files", describe_pipeline(&script->pipeline),
                     "stages", describe_stages(&script->pipeline), "written", written);
}
