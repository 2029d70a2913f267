/* `moonfuse train`: reads the data, and gives it to the training loop or to the graph's own pipeline. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "model/folder/report.h"
#include "model/prediction/model.h"
#include "model/training/pipeline/pipeline.h"
#include "model/training/start.h"

static bool read_tensors(mf_session *session, mf_error *error)
{
    const mf_arguments *arguments = session->arguments;
    mf_corpus *corpus = session->corpus;
    const mf_program *programs[] = {session->programs[MF_TRAIN], session->programs[MF_EVALUATE]};
    return mf_read_tensor_data(&corpus->train.examples, arguments->train, programs, 2, error) &&
           (!arguments->dev ||
            mf_read_tensor_data(&corpus->dev.examples, arguments->dev, &programs[1], 1, error));
}

static bool encode_examples(const mf_session *session, mf_error *error)
{
    mf_corpus *corpus = session->corpus;
    return !mf_has_task(session->script) ||
           mf_encode_records(&corpus->task, &corpus->train, session->programs[MF_TRAIN], true, error);
}

static bool train_plainly(mf_session *session, const char **summary, mf_error *error)
{
    mf_position end = {0};
    if (!encode_examples(session, error) ||
        !mf_train_session(session, &session->corpus->train.examples, &end, error))
        return false;
    *summary = mf_format(&session->script->pool, "kept epoch %" PRId64 ", with a development score of %.2f",
                         end.best_epoch, end.best_score);
    return true;
}

/* With the weights that were kept, which may be those of an earlier epoch. */
static bool review_model(const mf_session *session, mf_report *report, mf_error *error)
{
    const mf_arguments *arguments = session->arguments;
    mf_corpus *corpus = session->corpus;
    mf_tensors weights = {0};
    mf_runner runner = {0};
    mf_records records = {0};
    mf_pick_records(&corpus->task, &corpus->dev, NULL, corpus->dev.count, &records);
    if (mf_read_tensors(&weights, mf_join_path(report->folder, MF_WEIGHTS_FILE).text, error) &&
        mf_recall_tuning(&corpus->task, &weights, error) &&
        mf_encode_records(&corpus->task, &records, session->programs[MF_INFER], false, error) &&
        mf_open_runner(&runner, session->programs[MF_INFER], &weights, arguments->threads, error))
        report->scores =
            mf_score_records(&corpus->task, &records, &runner, mf_batch_size_of(session->script, arguments),
                             NULL, &report->review, error);
    mf_close_runner(&runner);
    mf_clear_records(&corpus->task, &records);
    mf_free_tensors(&weights);
    return report->scores != NULL;
}

/* The model is worth more than its report, so a failure here is only a note. */
static void write_report(mf_session *session)
{
    const mf_arguments *arguments = session->arguments;
    const char *held_out = arguments->dev_ids ? arguments->dev_ids : "a tenth of the training data, held out";
    mf_report report = {.folder = session->output.place.text,
                        .data = arguments->dev ? arguments->dev : held_out};
    mf_error error;
    mf_free_tensors(&session->weights);
    const bool is_reviewed = !mf_has_task(session->script) || review_model(session, &report, &error);
    char *page = is_reviewed ? mf_render_report(session->script, &report, &error) : NULL;
    if (!page || !mf_write_file(mf_join_path(report.folder, MF_REPORT_FILE).text, page, strlen(page), &error))
        fprintf(stderr, "note: there is no " MF_REPORT_FILE ": %s\n", error.message);
    free(page);
    json_decref(report.scores);
    json_decref(report.review);
}

static bool get_ready(mf_session *session, mf_error *error)
{
    const mf_script *script = session->script;
    if (session->ranks.step.cluster && (script->pipeline.is_given || session->library))
        return mf_fail(error, "%s trains on one rank only",
                       session->library ? "--library" : "a graph with a pipeline");
    return mf_get_training_programs(session, error) &&
           (mf_has_task(script) || read_tensors(session, error)) &&
           (session->start = mf_start_weights(&session->weights, session->corpus, session->arguments, error));
}

static bool lead(mf_session *session, mf_error *error)
{
    const char *summary = NULL;
    if (!(session->script->pipeline.is_given ? mf_run_pipeline : train_plainly)(session, &summary, error))
        return false;
    write_report(session);
    if (!mf_finish_output(&session->output, session->script, error))
        return false;
    printf("%s: %s\n", session->arguments->out, summary);
    return true;
}

static bool follow(mf_session *session, mf_error *error)
{
    return encode_examples(session, error) &&
           mf_follow_session(session, &session->corpus->train.examples, error);
}

static mf_status run_verb(const mf_arguments *arguments, mf_error *error)
{
    mf_corpus corpus;
    mf_session session = {arguments, &corpus, &corpus.script, .library = arguments->library,
                          .output.lock = -1};
    if (!mf_join_ranks(&session.ranks, error))
        return MF_FAILURE;
    const bool leads = session.ranks.step.place.rank == 0;
    if (leads && !mf_choose_output(&session.output, arguments->out, arguments->resume, arguments, error))
        return MF_FAILURE;
    mf_status status = mf_open_corpus(&corpus, arguments, error);
    if (status == MF_SUCCESS)
        status = mf_status_of(get_ready(&session, error) && (leads ? lead : follow)(&session, error));
    mf_free_tensors(&session.weights);
    json_decref(session.start);
    mf_close_corpus(&corpus);
    mf_close_output(&session.output);
    mf_leave_ranks(&session.ranks, status == MF_SUCCESS);
    return status;
}

const mf_verb mf_train_verb = {
    .name = "train",
    .operands = "GRAPH",
    .summary = "Compile a graph, train it, and keep the best epoch in a model folder",
    .required = "train out",
    .optional = MF_CORPUS_FLAGS " columns epochs patience batch resume save-every overwrite library",
    .run = run_verb,
};
