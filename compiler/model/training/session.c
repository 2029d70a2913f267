/* Joins a corpus, the compiled programs and a model folder to the runtime's training loop. */
#include "model/training/session.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/shell.h"
#include "cli/signals.h"
#include "data/text/text.h"
#include "model/graph/programs.h"
#include "model/prediction/model.h"
#include "model/training/dev_loss.h"

enum { DEFAULT_EPOCHS = 10, DEFAULT_BATCH = 32, DEFAULT_SAVE_SECONDS = 600 };

bool mf_get_programs(mf_session *session, const mf_purpose *purposes, int count, mf_error *error)
{
    mf_purpose missing[MF_LENGTH(session->programs)];
    const mf_program *made[MF_LENGTH(session->programs)];
    int missing_count = 0;
    for (int at = 0; at < count; at++)
        if (!session->programs[purposes[at]])
            missing[missing_count++] = purposes[at];
    if (missing_count == 0)
        return true;
    const bool ok = mf_obtain_programs(session->library, session->script, session->arguments, missing,
                                       missing_count, made, error);
    for (int at = 0; ok && at < missing_count; at++)
        session->programs[missing[at]] = made[at];
    return ok;
}

static mf_purpose scoring_purpose(const mf_session *session)
{
    return mf_has_task(session->script) ? MF_INFER : MF_EVALUATE;
}

bool mf_get_training_programs(mf_session *session, mf_error *error)
{
    if (session->ranks.step.cluster && !session->programs[MF_TRAIN] &&
        !(session->programs[MF_TRAIN] = mf_compile_shared_step(&session->ranks, session->script->graph,
                                                               &session->arguments->settings, error)))
        return false;
    const mf_purpose purposes[] = {MF_TRAIN, scoring_purpose(session), MF_EVALUATE};
    const bool wants_third = mf_has_task(session->script) && session->ranks.step.place.rank == 0;
    return (wants_third && mf_get_programs(session, purposes, 3, error)) ||
           mf_get_programs(session, purposes, 2, error);
}

bool mf_mark_if_edited(mf_session *session, mf_selection examples, mf_error *error)
{
    if (!session->library)
        return true;
    const mf_arguments *arguments = session->arguments;
    const mf_purpose purpose = scoring_purpose(session);
    const mf_program *programs[2] = {0};
    if (!mf_get_programs(session, &purpose, 1, error) ||
        (!session->unedited &&
         !mf_compile(session->script->graph, &purpose, 1, &arguments->settings, &session->unedited, error)))
        return false;
    programs[0] = session->programs[purpose];
    programs[1] = session->unedited;
    bool agree = false;
    if (!mf_compare_outputs(programs, &session->weights, examples,
                            mf_batch_size_of(session->script, arguments), arguments->threads, &agree, error))
        return false;
    mf_remove_metadata(&session->weights, MF_EDITED_KEY);
    return agree || mf_set_metadata(&session->weights, MF_EDITED_KEY, "true", error);
}

int64_t mf_epochs_of(const mf_script *script, const mf_arguments *arguments)
{
    return arguments->epochs ? arguments->epochs : script->epochs ? script->epochs : DEFAULT_EPOCHS;
}

int64_t mf_batch_size_of(const mf_script *script, const mf_arguments *arguments)
{
    return arguments->batch ? arguments->batch : script->batch ? script->batch : DEFAULT_BATCH;
}

static int64_t patience_of(const mf_session *session)
{
    return session->arguments->has_patience ? session->arguments->patience : session->script->patience;
}

/* What must stay the same for a run to be resumed, besides the graph and its options. */
static json_t *describe_run(const mf_session *session)
{
    const mf_arguments *arguments = session->arguments;
    /* Or a pipeline would quietly start again, when --init was only forgotten. */
    const bool needs_start =
        session->script == &session->corpus->script && session->script->pipeline.is_given && arguments->init;
    const uint64_t hash = mf_hash_corpus(session->corpus);
    json_t *run = json_pack("{s:I, s:I, s:I, s:I, s:b, s:O*, s:o}", "seed", (json_int_t)arguments->seed,
                            "batch", (json_int_t)mf_batch_size_of(session->script, arguments), "epochs",
                            (json_int_t)mf_epochs_of(session->script, arguments), "patience",
                            (json_int_t)patience_of(session), "library", session->library != NULL,
                            MF_START_KEY, session->start, MF_DATA_HASH_KEY,
                            mf_describe_hash(needs_start ? mf_hash_tensors(hash, &session->weights) : hash));
    json_object_update_new(run, mf_describe_code_flags(arguments));
    return run;
}

bool mf_begin_session(mf_session *session, mf_error *error)
{
    const json_t *state = json_object_get(session->corpus->preparation.result, "state");
    state = !mf_has_task(session->script) ? NULL : state ? state : json_null();
    json_t *description = describe_run(session);
    session->has_begun = mf_begin_output(&session->output, session->script, state, description, error);
    json_decref(description);
    return session->has_begun;
}

/* One call of mf_train_session. */
typedef struct {
    mf_session *session;
    mf_training training;
    mf_runner scorer;
    mf_records dev_records; /* of a graph with a task */
    mf_selection dev;
    mf_dataset labelled_dev; /* those records as training would see them, or empty */
    int64_t *split;          /* of the examples, if some are held out */
    json_t *scores;          /* of the latest epoch */
} course;

static mf_path output_path(const course *run, const char *name)
{
    return mf_join_path(run->session->output.place.text, name);
}

static bool encode_dev(course *run, mf_error *error)
{
    const mf_corpus *corpus = run->session->corpus;
    mf_pick_records(&corpus->task, &corpus->dev, NULL, corpus->dev.count, &run->dev_records);
    if (!mf_encode_records(&corpus->task, &run->dev_records, run->session->programs[MF_INFER], false, error))
        return false;
    mf_report_notes(corpus->first_load.lua);
    run->dev = mf_all_examples(&run->dev_records.examples);
    if (run->session->programs[MF_EVALUATE])
        mf_encode_for_loss(&corpus->task, &corpus->dev, run->session->programs[MF_EVALUATE],
                           &run->labelled_dev);
    return true;
}

static bool hold_out(course *run, mf_error *error)
{
    const mf_dataset *examples = run->training.examples.dataset;
    int64_t held = 0;
    if (!(run->split = mf_hold_out(examples->example_count, run->session->arguments, &held, error)))
        return false;
    const mf_selection all = {examples, run->split, .count = examples->example_count};
    run->training.examples = mf_select_examples(all, 0, all.count - held);
    run->dev = mf_select_examples(all, all.count - held, held);
    return true;
}

static bool find_dev(course *run, mf_error *error)
{
    const mf_session *session = run->session;
    const mf_arguments *arguments = session->arguments;
    const bool has_task = mf_has_task(session->script);
    const bool given =
        (arguments->dev || arguments->dev_ids) && (has_task || session->script == &session->corpus->script);
    run->dev = mf_all_examples(&session->corpus->dev.examples);
    if (has_task ? !encode_dev(run, error) : !given && !hold_out(run, error))
        return false;
    const int64_t train_count = run->training.examples.count;
    if (train_count == 0 || run->dev.count == 0)
        return mf_fail(error, "%s has no usable examples to %s",
                       train_count && given && arguments->dev ? arguments->dev : arguments->train,
                       train_count ? "score" : "train on");
    fprintf(stderr, "training on %" PRId64 " examples; scoring %" PRId64 " %s\n", train_count, run->dev.count,
            given ? arguments->dev_ids ? "from --dev-ids" : "from --dev" : "that are held out");
    return true;
}

/* The first rank's score is every rank's, so that all of them stop early together. */
static bool share_score(const mf_training *training, double *score, mf_error *error)
{
    (void)error;
    const course *run = training->context;
    const mf_cluster *cluster = run->session->ranks.step.cluster;
    if (cluster)
        cluster->broadcast(score, sizeof *score);
    return true;
}

static bool score_epoch(const mf_training *training, double *score, mf_error *error)
{
    course *run = training->context;
    json_decref(run->scores);
    run->scores = mf_has_task(run->session->script)
                      ? mf_tune_and_score(&run->session->corpus->task, &run->dev_records, &run->scorer,
                                          training->batch_size, training->weights, error)
                      : mf_score_loss(&run->scorer, run->dev, training->batch_size, error);
    *score = json_number_value(json_object_get(run->scores, "score"));
    return run->scores && mf_mark_if_edited(run->session, run->dev, error) &&
           share_score(training, score, error);
}

static double measure_dev_loss(const mf_training *training)
{
    const course *run = training->context;
    if (mf_has_task(run->session->script))
        return mf_measure_loss(run->session->programs[MF_EVALUATE], &run->labelled_dev, training);
    const json_t *loss = json_object_get(run->scores, "loss");
    return json_is_real(loss) ? json_real_value(loss) : NAN;
}

static bool save_position(const mf_training *training, mf_error *error)
{
    return mf_save_checkpoint(training, output_path(training->context, MF_CHECKPOINT_FILE).text, error);
}

/* The checkpoint goes last. If the run dies before it, resuming repeats the epoch and writes the same files.
 */
static bool save_epoch(const mf_training *training, const mf_epoch *epoch, mf_error *error)
{
    const course *run = training->context;
    json_object_del(run->scores, "relations");
    json_t *metrics =
        json_pack("{s:I, s:o?, s:o*, s:f, s:b, s:f, s:o*, s:O}", "epoch", (json_int_t)epoch->number, "loss",
                  json_real(epoch->loss), "dev_loss", json_real(epoch->dev_loss), "score", epoch->score,
                  "best", epoch->is_best, "seconds", round(epoch->seconds * 1000) / 1000, "replayed",
                  json_real(round(epoch->replayed * 1000) / 1000), "dev", run->scores);
    const bool ok =
        (!epoch->is_best || mf_save_parameters(training, output_path(run, MF_WEIGHTS_FILE).text, error)) &&
        mf_write_metrics(&run->session->output, epoch->number, metrics, error) &&
        save_position(training, error);
    json_decref(metrics);
    return ok;
}

/* In a pipeline the examples and the starting weights come from earlier stages, which may have trained
 * further since the checkpoint was made. */
static bool check_origin(const course *run, const char *checkpoint, bool *is_same, mf_error *error)
{
    static const char key[] = "origin";
    mf_tensors *weights = run->training.weights, saved = {0};
    if (!mf_fetch_tensors(weights, error))
        return false;
    const uint64_t hash =
        mf_hash_tensors(mf_hash_tensors(0, weights), &run->training.examples.dataset->all.columns);
    const char *origin = mf_format(&run->session->script->pool, "%016" PRIx64, hash);
    const bool ok = mf_set_metadata(weights, key, origin, error) &&
                    (!*is_same || mf_read_metadata(&saved, checkpoint, error));
    const char *earlier = mf_get_metadata(&saved, key);
    if (earlier && strcmp(earlier, origin) != 0) {
        fputs("the stages before this one gave other results than last time, so it starts again\n", stderr);
        *is_same = false;
    }
    mf_free_tensors(&saved);
    return ok;
}

static const char *describe_position(const course *run)
{
    const int64_t step = run->training.position.step, steps = mf_steps_per_epoch(&run->training);
    mf_pool *pool = &run->session->script->pool;
    return step % steps == 0
               ? mf_format(pool, "epoch %" PRId64, step / steps)
               : mf_format(pool, "step %" PRId64 " of epoch %" PRId64, step % steps, step / steps + 1);
}

/* A first checkpoint means that a folder with weights can always be resumed. */
static bool start_or_resume(course *run, mf_error *error)
{
    const mf_path checkpoint = output_path(run, MF_CHECKPOINT_FILE);
    bool resumes = mf_exists(checkpoint.text);
    if (run->session->corpus->script.pipeline.is_given &&
        !check_origin(run, checkpoint.text, &resumes, error))
        return false;
    if (!resumes)
        return mf_save_checkpoint(&run->training, checkpoint.text, error);
    if (!mf_load_checkpoint(&run->training, checkpoint.text, error))
        return false;
    fprintf(stderr, "resuming after %s\n", describe_position(run));
    return true;
}

static bool explain_failure(course *run, mf_error *error)
{
    mf_pool *pool = &run->session->script->pool;
    const mf_output_folder *output = &run->session->output;
    const char *place = output->place.text;
    if (mf_exists(run->training.failure_path))
        mf_fail(error, "%s\nTo find the line where it began, run:\n  moonfuse check %s --in %s",
                error->message, mf_shell_word(pool, place), mf_shell_word(pool, run->training.failure_path));
    if (run->training.position.best_epoch > 0 && mf_exists(output_path(run, MF_WEIGHTS_FILE).text))
        mf_fail(error, "%s\nThe best model so far is in %s.", error->message, place);
    if (output->replaces)
        mf_fail(error, "%s\nThe model that was in %s is unchanged.", error->message, output->folder);
    return false;
}

static bool train_until_stopped(course *run, mf_error *error)
{
    run->training.stop = mf_catch_stop_signals();
    const bool ok = mf_train(&run->training, error) || explain_failure(run, error);
    mf_release_stop_signals();
    if (ok && mf_stops_early(&run->training))
        fprintf(stderr, "stopped early after %s: the score has not risen since epoch %" PRId64 "\n",
                describe_position(run), run->training.position.improved_epoch);
    return ok && (!*run->training.stop || mf_fail(error, "stopped and saved after %s; add --resume to go on",
                                                  describe_position(run)));
}

static mf_training plain_training(mf_session *session, const mf_dataset *examples)
{
    const mf_arguments *arguments = session->arguments;
    return (mf_training){
        .program = session->programs[MF_TRAIN],
        .weights = &session->weights,
        .examples = mf_all_examples(examples),
        .epochs = mf_epochs_of(session->script, arguments),
        .batch_size = mf_batch_size_of(session->script, arguments),
        .seed = (uint64_t)arguments->seed,
        .threads = arguments->threads,
        .patience = patience_of(session),
    };
}

/* Of all that decides an update's bits, since nothing brings the ranks' weights together again. */
static uint64_t hash_training(const mf_session *session, const mf_training *training)
{
    const mf_settings *settings = &session->arguments->settings;
    const uint64_t numbers[] = {training->seed,
                                (uint64_t)training->epochs,
                                (uint64_t)training->batch_size,
                                (uint64_t)training->patience,
                                settings->device,
                                settings->precision,
                                settings->device == MF_CPU ? settings->isa : 0};
    uint64_t hash = mf_hash(mf_hash_corpus(session->corpus), (uint64_t)session->script->edition);
    for (int at = 0; at < MF_LENGTH(numbers); at++)
        hash = mf_hash(hash, numbers[at]);
    MF_EACH (const mf_source_file, source, session->script->sources)
        hash = mf_hash(hash, mf_hash_text(source->text));
    MF_EACH (const char *, pattern, session->arguments->freeze)
        hash = mf_hash(hash, mf_hash_text(*pattern));
    MF_EACH (const mf_definition, option, session->script->options)
        hash += mf_hash(mf_hash_text(option->key), mf_hash_text(option->value));
    return hash;
}

static bool meet_other_ranks(course *run, mf_error *error)
{
    const mf_ranks *ranks = &run->session->ranks;
    return !ranks->step.cluster ||
           (mf_check_ranks_agree(ranks, hash_training(run->session, &run->training), error) &&
            mf_start_together(&ranks->step, &run->training, error));
}

bool mf_follow_session(mf_session *session, const mf_dataset *examples, mf_error *error)
{
    course run = {.session = session, .training = plain_training(session, examples)};
    run.training.context = &run;
    run.training.score = share_score;
    const bool ok = find_dev(&run, error) && meet_other_ranks(&run, error) && mf_train(&run.training, error);
    mf_clear_records(&session->corpus->task, &run.dev_records);
    free(run.split);
    return ok;
}

bool mf_train_session(mf_session *session, const mf_dataset *examples, mf_position *end, mf_error *error)
{
    const mf_arguments *arguments = session->arguments;
    if (!mf_get_training_programs(session, error))
        return false;
    course run = {.session = session, .training = plain_training(session, examples)};
    run.training.progress = stderr;
    run.training.failure_path =
        mf_format(&session->script->pool, "%s", output_path(&run, MF_FAILURE_FILE).text);
    run.training.context = &run;
    run.training.score = score_epoch;
    run.training.dev_loss = measure_dev_loss;
    run.training.save = save_epoch;
    run.training.save_position = save_position;
    run.training.save_seconds =
        (double)(arguments->save_every ? arguments->save_every : DEFAULT_SAVE_SECONDS);
    const bool ok = find_dev(&run, error) && (session->has_begun || mf_begin_session(session, error)) &&
                    start_or_resume(&run, error) && meet_other_ranks(&run, error) &&
                    mf_open_runner(&run.scorer, session->programs[scoring_purpose(session)],
                                   &session->weights, arguments->threads, error) &&
                    train_until_stopped(&run, error);
    *end = run.training.position;
    json_decref(run.scores);
    mf_close_runner(&run.scorer);
    mf_free_dataset(&run.labelled_dev);
    mf_clear_records(&session->corpus->task, &run.dev_records);
    free(run.split);
    return ok;
}
