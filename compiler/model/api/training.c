/* The functions of moonfuse.h that read a corpus: training, importing and generating. */
#include "model/training/training.h"

#include "model/api/call.h"
#include "model/api/options.h"
#include "model/gen/gen.h"

#define OFFSET(field) offsetof(mf_training_request, field)
#define AT(field) .offset = OFFSET(field)

enum { MOST_EPOCHS = 1000000 }; /* past any real run, and small enough that counts of steps cannot overflow */

/* All three take these. */
static const mf_option shared_options[] = {
    {"labels", MF_TEXT_OPTION, AT(corpus.labels)},
    {"negative", MF_TEXT_OPTION, AT(corpus.negative)},
    {"pretrained", MF_TEXT_OPTION, AT(corpus.pretrained)},
    {"overwrite", MF_SWITCH_OPTION, AT(overwrite)},
    {0},
};

/* Generated code records these for `make train`. */
static const mf_option course_options[] = {
    {"dev", MF_TEXT_OPTION, AT(corpus.dev)},
    {"ids", MF_TEXT_OPTION, AT(corpus.ids)},
    {"dev-ids", MF_TEXT_OPTION, AT(corpus.dev_ids)},
    {"columns", MF_TEXT_OPTION, AT(corpus.columns)},
    {"vectors", MF_TEXT_OPTION, AT(corpus.vectors)},
    {"vector-words", MF_NUMBER_OPTION, AT(corpus.vector_words), 0, INT32_MAX,
     .given_offset = OFFSET(corpus.has_vector_words)},
    {"init", MF_TEXT_OPTION, AT(corpus.init)},
    {"encoder", MF_TEXT_OPTION, AT(corpus.encoder)},
    {"freeze", MF_LIST_OPTION, AT(graph.freeze)},
    {"epochs", MF_NUMBER_OPTION, AT(epochs), 1, MOST_EPOCHS},
    {"patience", MF_NUMBER_OPTION, AT(patience), 0, MOST_EPOCHS, .given_offset = OFFSET(has_patience)},
    {"batch", MF_NUMBER_OPTION, AT(batch), 1, INT32_MAX},
    {0},
};

static const mf_option train_options[] = {
    {"resume", MF_SWITCH_OPTION, AT(resume)},
    {"save-every", MF_NUMBER_OPTION, AT(save_seconds), 1, INT32_MAX},
    {"library", MF_TEXT_OPTION, AT(library)},
    {"join-ranks", MF_SWITCH_OPTION, AT(joins_ranks)},
    {0},
};

static const mf_option import_options[] = {
    {"vocab", MF_TEXT_OPTION, AT(corpus.vocab)},
    {"types", MF_TEXT_OPTION, AT(corpus.types)},
    {0},
};

static const mf_option generate_options[] = {
    {"train", MF_TEXT_OPTION, AT(corpus.train)},
    {"out", MF_TEXT_OPTION, AT(out)},
    {0},
};

static mf_outcome read_request(mf_api_call *call, const mf_option_group *groups, mf_training_request *request,
                               mf_error *error)
{
    request->graph.name = call->subject;
    request->out = call->out;
    const mf_outcome read = mf_read_graph_options(call->options, groups, &request->graph, &request->execution,
                                                  &call->pool, error);
    return read != MF_DONE || mf_check_precision(&request->execution.settings, true, error) ? read
                                                                                            : MF_MISUSED;
}

static mf_outcome train(mf_api_call *call, mf_error *error)
{
    mf_training_request request = {.corpus.train = call->input};
    const mf_option_group groups[] = {
        {course_options, &request}, {shared_options, &request}, {train_options, &request}, {0}};
    const char *summary = NULL;
    mf_outcome outcome = read_request(call, groups, &request, error);
    if (outcome == MF_DONE)
        outcome = mf_train_model(&request, &call->pool, &summary, error);
    return outcome == MF_DONE && call->others ? mf_give_text(call, summary, error) : outcome;
}

static mf_outcome import(mf_api_call *call, mf_error *error)
{
    static const mf_option rename_options[] = {{"rename", .kind = MF_LIST_OPTION}, {0}};
    mf_training_request request = {.corpus.weights = call->input};
    mf_words rename = {0};
    const mf_option_group groups[] = {
        {import_options, &request}, {rename_options, &rename}, {shared_options, &request}, {0}};
    const char *summary = NULL;
    mf_outcome outcome = read_request(call, groups, &request, error);
    if (outcome == MF_DONE && !call->input && !request.corpus.pretrained)
        return MF_MISUSE(error,
                         "import needs --weights, or --pretrained for a model that has all the graph's");
    if (outcome == MF_DONE)
        outcome = mf_import_model(&request, rename, &call->pool, &summary, error);
    return outcome == MF_DONE && call->others ? mf_give_text(call, summary, error) : outcome;
}

/* The call's `others` is where its summary goes, or NULL. An input with no name is not required. */
static bool make_model(mf_api_call call, const char *input_name, moonfuse_error *error)
{
    const bool ok = mf_require_path(call.subject, "graph", error) &&
                    (!input_name || mf_require_path(call.input, input_name, error)) &&
                    mf_require_path(call.out, "out", error) && mf_serve(&call, error);
    if (call.others)
        *(char **)call.others = call.text;
    return ok;
}

bool moonfuse_train(const char *graph, const char *corpus, const char *out, const char *const *options,
                    const moonfuse_callbacks *callbacks, char **summary, moonfuse_error *error)
{
    return make_model(
        (mf_api_call){train, NULL, callbacks, graph, corpus, out, options, .others = (void *)summary},
        "corpus", error);
}

bool moonfuse_import(const char *graph, const char *weights, const char *out, const char *const *options,
                     const moonfuse_callbacks *callbacks, char **summary, moonfuse_error *error)
{
    return make_model(
        (mf_api_call){import, NULL, callbacks, graph, weights, out, options, .others = (void *)summary},
        weights ? "weights" : NULL, error);
}

static mf_outcome generate(mf_api_call *call, mf_error *error)
{
    static const mf_option depfile_options[] = {{"depfile", .kind = MF_TEXT_OPTION}, {0}};
    mf_training_request request = {0};
    const char *depfile = NULL;
    const mf_option_group groups[] = {{generate_options, &request},
                                      {depfile_options, (void *)&depfile},
                                      {course_options, &request},
                                      {shared_options, &request},
                                      {0}};
    const mf_outcome read = read_request(call, groups, &request, error);
    return read == MF_DONE ? mf_generate(&request, depfile, error) : read;
}

bool moonfuse_generate(const char *graph, const char *const *options, const moonfuse_callbacks *callbacks,
                       moonfuse_error *error)
{
    return mf_require_path(graph, "graph", error) &&
           mf_serve(&(mf_api_call){generate, .callbacks = callbacks, .subject = graph, .options = options},
                    error);
}
