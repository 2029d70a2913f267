/* Makes a model folder from weights that were trained elsewhere. The task prepares itself from the
 * vocabulary and the labels alone, with no records. */
#include <string.h>

#include "data/pretrained/shards.h"
#include "data/task/predictions.h"
#include "ir/graph/model_states.h"
#include "model/training/session.h"
#include "moonfuse/notes.h"

enum { MOST_LISTED = 8 }; /* names in a message: enough to show a pattern */

/* Each rule replaces the first occurrence of its old text. */
static const char *renamed(mf_pool *pool, const char *name, mf_words rules)
{
    MF_EACH (const char *, rule, rules) {
        const char *equals = strchr(*rule, '=');
        const size_t old_bytes = (size_t)(equals - *rule);
        const char *found = memmem(name, strlen(name), *rule, old_bytes);
        if (found)
            name = mf_format(pool, "%.*s%s%s", (int)(found - name), name, equals + 1, found + old_bytes);
    }
    return name;
}

static bool rename_all(mf_tensors *named, const mf_tensors *given, mf_words rules, mf_pool *pool,
                       mf_error *error)
{
    for (int at = 0; at < given->count; at++) {
        mf_tensor tensor = *given->items[at];
        tensor.name = (char *)renamed(pool, tensor.name, rules);
        if (!mf_share_tensor(named, &tensor, error))
            return mf_fail_in(error, "after --rename");
    }
    return true;
}

/* The names of the tensors that are not in `others`. */
static const char *list_missing(mf_pool *pool, const mf_tensors *tensors, const mf_tensors *others)
{
    const char *list = "";
    for (int at = 0, count = 0; at < tensors->count && count <= MOST_LISTED; at++)
        if (!mf_find_tensor(others, tensors->items[at]->name))
            list = mf_format(pool, "%s%s%s", list, *list ? ", " : "",
                             count++ < MOST_LISTED ? tensors->items[at]->name : "and more");
    return list;
}

static bool take_parameters(mf_tensors *weights, const mf_tensors *named, const mf_graph *graph,
                            mf_error *error)
{
    mf_tensors wanted = {0};
    bool ok = true;
    MF_EACH (mf_node *, node, graph->declared) {
        const mf_buffer *parameter = mf_model_weight_of(*node);
        const mf_tensor *given = parameter ? mf_find_tensor(named, parameter->name) : NULL;
        if (ok && parameter)
            ok = mf_share_tensor(&wanted, &(mf_tensor){.name = (char *)parameter->name}, error);
        if (ok && given &&
            !mf_check_weights(&(mf_program){.buffers = parameter, .buffer_count = 1}, named, error))
            ok = mf_fail(error, "%s\nThe sizes come from --vocab, --labels and the options that -D sets",
                         error->message);
        ok = ok && (!given || mf_share_tensor(weights, given, error));
    }
    const char *lacking = list_missing(graph->pool, &wanted, named),
               *unused = list_missing(graph->pool, named, &wanted);
    mf_free_tensors(&wanted);
    if (ok && *lacking)
        return mf_fail(error, "it lacks %s%s%s", lacking,
                       *unused ? "\n--rename OLD=NEW maps names; these are unused: " : "", unused);
    if (ok && *unused)
        mf_send_note("note: the graph has no use for %s", unused);
    return ok;
}

typedef struct {
    mf_corpus corpus;
    mf_session session;
    mf_words rename;
    mf_pretrained_weights given; /* of a file, only `saved` */
    mf_tensors named;            /* the same, after --rename */
    mf_pool *pool;
    const char **summary;
} import_job;

/* They are those of --weights, or else of --pretrained. */
static bool read_weights(import_job *job, const char *path, mf_error *error)
{
    const bool ok = path ? mf_read_weights_at(path, &job->given.saved, error)
                         : mf_read_pretrained(&job->corpus.pretrained, &job->given, error);
    return ok && rename_all(&job->named, path ? &job->given.saved : &job->given.renamed, job->rename,
                            job->session.script->graph->pool, error);
}

static bool write_model(import_job *job, mf_error *error)
{
    mf_session *session = &job->session;
    const mf_training_request *request = session->request;
    const mf_script *script = session->script;
    const mf_training result = {.program = mf_outline_of(script->graph), .weights = &session->weights};
    return read_weights(job, request->corpus.weights, error) &&
           ((take_parameters(&session->weights, &job->named, script->graph, error) &&
             mf_check_weights_are_numbers(&session->weights, result.program, error)) ||
            mf_fail_in(error, "%s",
                       request->corpus.weights ? request->corpus.weights : request->corpus.pretrained)) &&
           mf_record_options(&session->weights, script, error) &&
           (!mf_has_task(script) || mf_tune_on_nothing(&session->corpus->task, &session->weights, error)) &&
           mf_begin_session(session, error) &&
           mf_save_parameters(&result, mf_join_path(session->output.place.text, MF_WEIGHTS_FILE).text,
                              error) &&
           mf_finish_output(&session->output, script, error);
}

static mf_outcome import(void *context, mf_error *error)
{
    import_job *job = context;
    const mf_training_request *request = job->session.request;
    MF_EACH (const char *, rule, job->rename)
        if (!strchr(*rule, '='))
            return MF_MISUSE(error, "--rename takes OLD=NEW, not \"%s\"", *rule);
    if (!mf_choose_session_folder(&job->session, request->out, false, error))
        return MF_FAILED;
    const mf_outcome opened =
        mf_open_corpus(&job->corpus, &request->graph, &request->corpus, request->execution.seed, error);
    if (opened != MF_DONE)
        return opened;
    if (!write_model(job, error))
        return MF_FAILED;
    *job->summary = mf_format(job->pool, "imported %d parameters", job->session.weights.count);
    return MF_DONE;
}

mf_outcome mf_import_model(const mf_training_request *request, mf_words rename, mf_pool *pool,
                           const char **summary, mf_error *error)
{
    import_job job = {.rename = rename, .pool = pool, .summary = summary};
    job.session = mf_start_session(request, &job.corpus);
    const mf_outcome outcome = mf_attempt(import, &job, error);
    mf_close_session(&job.session);
    mf_free_tensors(&job.named);
    mf_free_pretrained(&job.given);
    mf_close_corpus(&job.corpus);
    return outcome;
}
