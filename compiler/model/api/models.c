/* The functions of moonfuse.h on a trained model. */
#include "data/text/json.h"
#include "model/api/call.h"
#include "model/api/options.h"
#include "model/export/export.h"
#include "model/folder/records.h"
#include "moonfuse/threads.h"

struct moonfuse_model {
    mf_handle handle;
    mf_model_request request;
    mf_model model;
};

/* Opening */

#define AT(field) .offset = offsetof(mf_model_request, field)

static const mf_option open_options[] = {
    {"labels", MF_TEXT_OPTION, AT(labels)},
    {"ids", MF_TEXT_OPTION, AT(ids)},
    {"columns", MF_TEXT_OPTION, AT(columns)},
    {"split", MF_TEXT_OPTION, AT(split), .choices = "train|dev|test"},
    {"library", MF_TEXT_OPTION, AT(library)},
    {"batch", MF_NUMBER_OPTION, AT(batch), 1, INT32_MAX},
    {"threshold", MF_REAL_OPTION, AT(threshold), 0, 1,
     .given_offset = offsetof(mf_model_request, has_threshold)},
    {"max-tokens", MF_NUMBER_OPTION, AT(generation.max_tokens), 1, MF_MOST_GENERATED},
    {"temperature", MF_REAL_OPTION, AT(generation.temperature), 0, 100},
    {"top-k", MF_NUMBER_OPTION, AT(generation.top_k), 0, INT32_MAX},
    {"top-p", MF_REAL_OPTION, AT(generation.top_p), 0, 1},
    {0},
};

static mf_outcome open_folder(mf_api_call *call, mf_error *error)
{
    moonfuse_model *opened = (moonfuse_model *)call->handle;
    mf_model_request *request = &opened->request;
    mf_pool *pool = &opened->handle.pool;
    request->graph.name = mf_format(pool, "%s", call->subject);
    const mf_option_group groups[] = {{open_options, request}, {0}};
    const mf_outcome read =
        mf_read_graph_options(call->options, groups, &request->graph, &request->execution, pool, error);
    return read == MF_DONE ? mf_open_model(&opened->model, request, error) : read;
}

/* The call's `others` is the request, without its names. */
static mf_outcome open_export(mf_api_call *call, mf_error *error)
{
    moonfuse_model *opened = (moonfuse_model *)call->handle;
    mf_model_request *request = &opened->request;
    mf_pool *pool = &opened->handle.pool;
    *request = *(const mf_model_request *)call->others;
    request->graph.name = mf_format(pool, "%s", call->subject);
    request->graph.home = mf_format(pool, "%s/moonfuse", call->subject);
    request->layout = mf_format(pool, "%s", request->layout);
    if (request->execution.threads < 0 || request->execution.threads > MF_MOST_THREADS)
        return MF_MISUSE(error, "threads must be from 0 to %d", MF_MOST_THREADS);
    return mf_check_processor(request->program, error) ? mf_open_model(&opened->model, request, error)
                                                       : MF_FAILED;
}

static moonfuse_model *open_model(mf_api_call call, moonfuse_error *error)
{
    moonfuse_model *model = mf_require_path(call.subject, "folder", error)
                                ? mf_new_handle(sizeof *model, call.callbacks, error)
                                : NULL;
    call.handle = (mf_handle *)model;
    if (!model || mf_serve(&call, error))
        return model;
    moonfuse_close_model(model);
    return NULL;
}

moonfuse_model *moonfuse_open(const char *folder, const char *const *options,
                              const moonfuse_callbacks *callbacks, moonfuse_error *error)
{
    return open_model(
        (mf_api_call){open_folder, .callbacks = callbacks, .subject = folder, .options = options}, error);
}

moonfuse_model *moonfuse_open_export(const char *folder, const struct mf_program *program, const char *layout,
                                     int threads, const moonfuse_callbacks *callbacks, moonfuse_error *error)
{
    mf_model_request request = {.execution.threads = threads, .program = program, .layout = layout};
    if (!mf_require(program, "program", error) || !mf_require(layout, "layout", error))
        return NULL;
    return open_model(
        (mf_api_call){open_export, .callbacks = callbacks, .subject = folder, .others = &request}, error);
}

static void close_model(mf_handle *handle)
{
    mf_close_model(&((moonfuse_model *)handle)->model);
}

void moonfuse_close_model(moonfuse_model *model)
{
    mf_free_handle((mf_handle *)model, close_model);
}

/* Predicting and scoring */

/* A model may serve any number of calls, so whatever a failed one left on Lua's stack is dropped first. */
static mf_model *model_of(const mf_api_call *call)
{
    mf_model *model = &((moonfuse_model *)call->handle)->model;
    lua_settop(model->script.lua, 0);
    return model;
}

#define FORMAT_OPTION                                                            \
    {                                                                            \
        "format", MF_TEXT_OPTION, .offset = offsetof(mf_answer_request, format), \
                                  .choices = "json|csv|official"                 \
    }

static bool read_answer_options(mf_api_call *call, const mf_option *table, mf_answer_request *request,
                                mf_error *error)
{
    *request = (mf_answer_request){.format = "json"};
    return mf_read_options(call->options, (mf_option_group[]){{table, request}, {0}}, &call->pool, error);
}

static mf_outcome predict_text(mf_api_call *call, mf_error *error)
{
    static const mf_option table[] = {FORMAT_OPTION, {0}};
    mf_answer_request request;
    if (!read_answer_options(call, table, &request, error))
        return MF_MISUSED;
    mf_text answers;
    FILE *out = mf_start_text(&answers);
    const mf_outcome outcome = mf_predict_text(model_of(call), call->input, request.format, out, error);
    const bool is_whole = fclose(out) == 0;
    call->text = answers.bytes;
    return outcome == MF_DONE ? mf_outcome_of(is_whole || mf_fail(error, "out of memory")) : outcome;
}

char *moonfuse_predict(moonfuse_model *model, const char *text, const char *const *options,
                       moonfuse_error *error)
{
    mf_api_call call = {predict_text, (mf_handle *)model, .input = text, .options = options,
                        .keeps_message = true};
    return mf_require(model, "model", error) && mf_require(text, "text", error) && mf_serve(&call, error)
               ? call.text
               : NULL;
}

static mf_outcome predict_file(mf_api_call *call, mf_error *error)
{
    static const mf_option table[] = {
        FORMAT_OPTION, {"report", MF_TEXT_OPTION, .offset = offsetof(mf_answer_request, report)}, {0}};
    mf_answer_request request;
    if (!read_answer_options(call, table, &request, error))
        return MF_MISUSED;
    return mf_predict_file(model_of(call), call->input, request, call->stream, error);
}

bool moonfuse_predict_file(moonfuse_model *model, const char *path, const char *const *options, FILE *out,
                           moonfuse_error *error)
{
    mf_api_call call = {predict_file, (mf_handle *)model, .input = path, .options = options, .stream = out};
    return mf_require(model, "model", error) && mf_require_path(path, "path", error) &&
           mf_require(out, "out", error) && mf_serve(&call, error);
}

static mf_outcome score(mf_api_call *call, mf_error *error)
{
    static const mf_option table[] = {{"report", .kind = MF_TEXT_OPTION}, {0}};
    const char *report = NULL;
    if (!mf_read_options(call->options, (mf_option_group[]){{table, (void *)&report}, {0}}, &call->pool,
                         error))
        return MF_MISUSED;
    json_t *scores = mf_score_file(model_of(call), call->input, call->stream, report, error);
    if (!scores)
        return MF_FAILED;
    const char *text = mf_json_text(scores, MF_JSON_TIDY, &call->pool);
    json_decref(scores);
    return mf_give_text(call, text, error);
}

char *moonfuse_score(moonfuse_model *model, const char *path, const char *const *options, FILE *table,
                     moonfuse_error *error)
{
    mf_api_call call = {score, (mf_handle *)model, .input = path, .options = options, .stream = table};
    return mf_require(model, "model", error) && mf_require_path(path, "path", error) && mf_serve(&call, error)
               ? call.text
               : NULL;
}

/* Exporting */

static mf_outcome export(mf_api_call *call, mf_error *error)
{
    static const mf_option table[] = {{"overwrite", .kind = MF_SWITCH_OPTION}, {0}};
    mf_model_request request = {.graph.name = call->subject};
    bool overwrite = false;
    const mf_outcome read =
        mf_read_graph_options(call->options, (mf_option_group[]){{table, &overwrite}, {0}}, &request.graph,
                              &request.execution, &call->pool, error);
    return read == MF_DONE ? mf_export_model(&request, call->out, overwrite, error) : read;
}

bool moonfuse_export(const char *model, const char *out, const char *const *options,
                     const moonfuse_callbacks *callbacks, moonfuse_error *error)
{
    mf_api_call call = {export, .callbacks = callbacks, .subject = model, .out = out, .options = options};
    return mf_require_path(model, "model", error) && mf_require_path(out, "out", error) &&
           mf_serve(&call, error);
}
