#include "model/graph/open.h"

#include <glob.h>
#include <jansson.h>
#include <libgen.h>
#include <string.h>

#include "backend/toolchain/home.h"
#include "data/text/text.h"
#include "ir/graph/model_states.h"
#include "model/folder/folder.h"
#include "moonfuse/files.h"

static const char option_prefix[] = "option.";

static bool fail_to_find(const char *name, const char *library, mf_error *error)
{
    glob_t shipped = {0};
    mf_fail(error, "%s is not a file, a model folder or a shipped graph", name);
    glob(mf_join_path(library, "*.lua").text, 0, NULL, &shipped);
    for (size_t at = 0; at < shipped.gl_pathc; at++) {
        const char *file = strrchr(shipped.gl_pathv[at], '/') + 1;
        mf_fail(error, "%s%s %.*s", error->message, at ? "," : "; those are",
                (int)(strlen(file) - strlen(".lua")), file);
    }
    globfree(&shipped);
    return false;
}

bool mf_names_model_folder(const mf_graph_request *request)
{
    return mf_holds(request->name, MF_MANIFEST_FILE);
}

/* A script is treated as a model folder that sets no options. */
static bool find_graph(mf_manifest *graph, const mf_graph_request *request, const char *library,
                       mf_pool *pool, mf_error *error)
{
    const char *name = graph->script = request->name;
    if (mf_names_model_folder(request))
        return mf_read_manifest(graph, name, pool, error);
    if (mf_exists(name) && !mf_is_folder(name))
        return true;
    graph->script = mf_format(pool, "%s/%s.lua", library, name);
    return (!strchr(name, '/') && mf_exists(graph->script)) || fail_to_find(name, library, error);
}

bool mf_recall_options(mf_definitions *options, const char *path, mf_pool *pool, mf_error *error)
{
    mf_tensors file = {0};
    const bool ok = mf_read_metadata(&file, path, error);
    for (int at = 0; at < file.metadata.count; at++) {
        const char *key = file.metadata.items[at]->key, *value = file.metadata.items[at]->value;
        if (strncmp(key, option_prefix, strlen(option_prefix)) == 0)
            MF_PUSH(pool, *options,
                    (mf_definition){mf_format(pool, "%s", key + strlen(option_prefix)),
                                    mf_format(pool, "%s", value)});
    }
    mf_free_tensors(&file);
    return ok;
}

static bool load(mf_script *script, const mf_script_request *request, mf_error *error)
{
    mf_script_request full = *request;
    full.modules = mf_text_modules;
    if (!mf_load_script(script, &full, error))
        return false;
    mf_mark_model_states(script->graph);
    return true;
}

mf_outcome mf_open_graph(mf_script *script, const mf_graph_request *request, mf_definitions defaults,
                         mf_error *error)
{
    *script = (mf_script){0};
    mf_pool pool = {0};
    mf_manifest graph = {0};
    const mf_path library = mf_join_path(request->home ? request->home : mf_home(), "graphs");
    bool ok = find_graph(&graph, request, library.text, &pool, error) &&
              (!request->tensors || mf_recall_options(&graph.options, request->tensors, &pool, error));
    MF_EACH (const mf_definition, definition, defaults)
        MF_PUSH(&pool, graph.options, *definition);
    MF_EACH (const mf_definition, definition, request->definitions)
        MF_PUSH(&pool, graph.options, *definition);
    const mf_script_request loading = {graph.script,
                                       library.text,
                                       graph.options.items,
                                       graph.options.count,
                                       request->freeze.items,
                                       request->freeze.count,
                                       .edition = request->edition ? request->edition : graph.edition,
                                       .is_stored = mf_names_model_folder(request)};
    ok = ok && load(script, &loading, error);
    mf_free_pool(&pool);
    return script->wrong_usage ? MF_MISUSED : mf_outcome_of(ok);
}

bool mf_open_stage(mf_script *script, const mf_script *owner, const mf_stage *stage, mf_words freeze,
                   mf_error *error)
{
    *script = (mf_script){0};
    mf_pool pool = {0};
    const mf_path library = mf_join_path(mf_home(), "graphs");
    const char *beside =
        mf_format(&pool, "%s/%s.lua", dirname(mf_format(&pool, "%s", owner->path)), stage->graph);
    const char *path = mf_exists(beside) ? beside : mf_format(&pool, "%s/%s.lua", library.text, stage->graph);
    const mf_script_request request = {path,
                                       library.text,
                                       stage->options.items,
                                       stage->options.count,
                                       freeze.items,
                                       freeze.count,
                                       .frozen_may_miss = true,
                                       .edition = owner->edition,
                                       .is_stored = owner->is_stored};
    const bool ok =
        mf_exists(path) ? load(script, &request, error) : fail_to_find(beside, library.text, error);
    mf_free_pool(&pool);
    return ok || mf_fail_in(error, "stage %s", stage->name);
}

bool mf_record_options(mf_tensors *tensors, const mf_script *script, mf_error *error)
{
    mf_pool keys = {0};
    bool ok = true;
    MF_EACH (const mf_definition, option, script->options)
        ok = ok && mf_set_metadata(tensors, mf_format(&keys, "%s%s", option_prefix, option->key),
                                   option->value, error);
    mf_free_pool(&keys);
    return ok;
}
