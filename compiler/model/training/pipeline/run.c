/* Gives a pipeline its models and data, calls it, and saves what it leaves. */
#include <lauxlib.h>
#include <string.h>

#include "base/terminal.h"
#include "data/task/calls.h"
#include "data/text/text.h"
#include "model/graph/programs.h"
#include "model/training/pipeline/pipeline.h"

typedef struct {
    mf_script script;
    mf_session session;
} stage;

typedef struct {
    mf_session *own;
    stage *stages;
    MF_LIST(mf_lua_model *) models; /* the graph's own first */
    const char *summary;
} pipeline;

static bool open_stage(stage *opened, const mf_stage *declared, const mf_session *own, mf_error *error)
{
    opened->session = (mf_session){own->request, own->corpus, &opened->script, .output.lock = -1};
    if (!mf_open_stage(&opened->script, own->script, declared, own->request->graph.freeze, error))
        return false;
    const mf_graph *graph = opened->script.graph;
    if (own->library)
        opened->session.library = mf_stage_library(&opened->script.pool, own->library, declared, graph);
    mf_adopt_sources(own->script, &opened->script);
    return mf_init_weights(&opened->session.weights, mf_outline_of(graph),
                           (uint64_t)own->request->execution.seed, error) &&
           mf_record_options(&opened->session.weights, &opened->script, error);
}

static void close_stage(stage *opened)
{
    if (opened->session.script)
        mf_close_session(&opened->session);
    mf_close_script(&opened->script);
}

/* write(name, text), with the graph's own model as its upvalue. */
static int write_file(lua_State *lua)
{
    const char *name = luaL_checkstring(lua, 1);
    size_t size_bytes = 0;
    const char *text = luaL_checklstring(lua, 2, &size_bytes);
    lua_pushvalue(lua, lua_upvalueindex(1));
    lua_insert(lua, 1);
    const mf_session *session = mf_check_model(lua)->session;
    MF_EACH (const char *, file, session->script->pipeline.files)
        if (strcmp(*file, name) == 0) {
            mf_error error;
            return mf_write_pipeline_file(&session->output, name, text, size_bytes, &error)
                       ? 0
                       : mf_lua_refuse(lua, error.message);
        }
    return luaL_error(lua, "write: the pipeline's `files` do not list \"%s\"", name);
}

/* The registry keeps each model, so that it can be closed at the end. */
static void push_model(lua_State *lua, pipeline *run, mf_lua_model model)
{
    mf_lua_model *pushed = mf_push_model(lua, model);
    MF_PUSH(&run->own->script->pool, run->models, pushed);
    lua_pushvalue(lua, -1);
    luaL_ref(lua, LUA_REGISTRYINDEX);
}

static void set_data_fields(lua_State *lua, mf_corpus *corpus)
{
    if (corpus->task.script) {
        mf_push_records(lua, &corpus->train);
        lua_setfield(lua, -2, "records");
        mf_push_field(lua, corpus->task.settings, "state");
        lua_setfield(lua, -2, "state");
        return;
    }
    mf_dataset *data = mf_push_data(lua);
    *data = corpus->train.examples;
    data->all.source = mf_all_examples(data);
    corpus->train.examples = (mf_dataset){0};
    lua_setfield(lua, -2, "data");
}

/* Pushes an mf.Run. */
static void push_run(lua_State *lua, pipeline *run)
{
    mf_session *own = run->own;
    lua_newtable(lua);
    push_model(lua, run, (mf_lua_model){.session = own});
    lua_pushvalue(lua, -1);
    lua_pushcclosure(lua, write_file, 1);
    lua_setfield(lua, -3, "write");
    lua_setfield(lua, -2, "model");
    lua_newtable(lua);
    for (int at = 0; at < own->script->pipeline.stages.count; at++) {
        const char *name = own->script->pipeline.stages.items[at].name;
        push_model(lua, run, (mf_lua_model){&run->stages[at].session, name, .parent = &own->output});
        lua_setfield(lua, -2, name);
    }
    lua_setfield(lua, -2, "stages");
    lua_pushinteger(lua, own->request->execution.seed);
    lua_setfield(lua, -2, "seed");
    set_data_fields(lua, own->corpus);
}

/* It runs where the task does, since the records are there. */
static bool call_pipeline(pipeline *run, mf_error *error)
{
    mf_script *host = &run->own->corpus->first_load;
    lua_State *lua = host->lua;
    lua_rawgeti(lua, LUA_REGISTRYINDEX, host->pipeline.function);
    push_run(lua, run);
    const bool ok = mf_call_unbounded(host, 1, 1, error);

    if (!ok) {
        mf_take_refusal(lua, error);
        return false;
    }
    char *line = mf_format(&host->pool, "%s", lua_isstring(lua, -1) ? lua_tostring(lua, -1) : "trained");
    mf_mask_controls(line);
    run->summary = line;
    lua_pop(lua, 1);
    return true;
}

static bool open_and_call(void *context, mf_error *error)
{
    pipeline *run = context;
    const mf_pipeline *declared = &run->own->script->pipeline;
    for (int at = 0; at < declared->stages.count; at++)
        if (!open_stage(&run->stages[at], &declared->stages.items[at], run->own, error))
            return false;
    run->own->output.resumes_in_copy = true;
    return mf_begin_session(run->own, error) && call_pipeline(run, error);
}

bool mf_run_pipeline(mf_session *session, const char **summary, mf_error *error)
{
    const int stage_count = session->script->pipeline.stages.count;
    const mf_training result = {.program = mf_outline_of(session->script->graph),
                                .weights = &session->weights};
    pipeline run = {session, .stages = MF_NEW(&session->script->pool, stage, stage_count)};
    const bool ran = mf_catch_exhaustion(open_and_call, &run, error);
    MF_EACH (mf_lua_model *, model, run.models) {
        (*model)->session = NULL;
        MF_EACH (const mf_program *, program, (*model)->applied)
            mf_release_program(*program);
    }
    for (int at = 0; at < stage_count; at++)
        close_stage(&run.stages[at]);
    *summary = run.summary;
    return ran && mf_check_weights_are_numbers(&session->weights, result.program, error) &&
           mf_save_parameters(&result, mf_join_path(session->output.place.text, MF_WEIGHTS_FILE).text, error);
}
