#include "model/training/session.h"

#include "model/corpus/hashes.h"

enum { DEFAULT_EPOCHS = 10, DEFAULT_BATCH = 32 }; /* customary figures, for a script that gives none */

mf_session mf_start_session(const mf_training_request *request, mf_corpus *corpus)
{
    return (mf_session){request, corpus, &corpus->script, .library = request->library, .output.lock = -1};
}

void mf_close_session(mf_session *session)
{
    mf_free_tensors(&session->weights);
    json_decref(session->start);
    mf_close_output(&session->output);
    for (int at = 0; at < MF_LENGTH(session->programs); at++)
        mf_release_program(session->programs[at]);
    mf_release_program(session->unedited);
}

bool mf_choose_session_folder(mf_session *session, const char *folder, bool resume, mf_error *error)
{
    const mf_training_request *request = session->request;
    const mf_output_request output = {
        resume, request->overwrite, .sets_epochs = request->epochs != 0,
        .sets_patience = request->has_patience,
        .inputs = mf_corpus_inputs(&request->graph, &request->corpus, request->library)};
    return mf_choose_output(&session->output, folder, output, error);
}

static mf_code_request code_of(const mf_session *session)
{
    return (mf_code_request){session->script, session->request->graph.freeze,
                             &session->request->execution.settings};
}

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
    const mf_code_request code = code_of(session);
    const bool ok = mf_obtain_programs(session->library, &code, missing, missing_count, made, error);
    for (int at = 0; ok && at < missing_count; at++)
        session->programs[missing[at]] = made[at];
    return ok;
}

mf_purpose mf_scoring_purpose(const mf_session *session)
{
    return mf_has_task(session->script) ? MF_INFER : mf_loss_purpose(session->library);
}

bool mf_get_training_programs(mf_session *session, mf_error *error)
{
    if (session->ranks.step.cluster && !session->programs[MF_TRAIN] &&
        !(session->programs[MF_TRAIN] = mf_compile_shared_step(&session->ranks, session->script->graph,
                                                               &session->request->execution.settings, error)))
        return false;
    const mf_purpose purposes[] = {MF_TRAIN, mf_scoring_purpose(session), mf_loss_purpose(session->library)};
    const bool wants_third = mf_has_task(session->script) && session->ranks.step.place.rank == 0;
    return (wants_third && mf_get_programs(session, purposes, 3, error)) ||
           mf_get_programs(session, purposes, 2, error);
}

bool mf_mark_if_edited(mf_session *session, mf_selection examples, mf_error *error)
{
    if (!session->library)
        return true;
    const mf_training_request *request = session->request;
    const mf_purpose purpose = mf_scoring_purpose(session);
    const mf_program *programs[2] = {0};
    if (!mf_get_programs(session, &purpose, 1, error) ||
        (!session->unedited && !mf_compile(session->script->graph, &purpose, 1, &request->execution.settings,
                                           &session->unedited, error)))
        return false;
    programs[0] = session->programs[purpose];
    programs[1] = session->unedited;
    bool agree = false;
    if (!mf_compare_outputs(programs, &session->weights, examples, mf_batch_size_of(session->script, request),
                            request->execution.threads, &agree, error))
        return false;
    mf_remove_metadata(&session->weights, MF_EDITED_KEY);
    return agree || mf_set_metadata(&session->weights, MF_EDITED_KEY, "true", error);
}

int64_t mf_epochs_of(const mf_script *script, const mf_training_request *request)
{
    return request->epochs ? request->epochs : script->epochs ? script->epochs : DEFAULT_EPOCHS;
}

int64_t mf_batch_size_of(const mf_script *script, const mf_training_request *request)
{
    return request->batch ? request->batch : script->batch ? script->batch : DEFAULT_BATCH;
}

int64_t mf_patience_of(const mf_session *session)
{
    return session->request->has_patience ? session->request->patience : session->script->patience;
}

/* What must stay the same for a run to be resumed, besides the graph and its options. */
static json_t *describe_run(const mf_session *session)
{
    const mf_training_request *request = session->request;
    /* A pipeline's stages start again if their weights differ, so a forgotten --init must be refused here. */
    const bool needs_start = session->script == &session->corpus->script &&
                             session->script->pipeline.is_given && request->corpus.init;
    const uint64_t hash = mf_hash_corpus(session->corpus);
    json_t *run = json_pack(
        "{s:I, s:I, s:I, s:I, s:b, s:O*, s:o}", "seed", (json_int_t)request->execution.seed, "batch",
        (json_int_t)mf_batch_size_of(session->script, request), "epochs",
        (json_int_t)mf_epochs_of(session->script, request), "patience", (json_int_t)mf_patience_of(session),
        "library", session->library != NULL, MF_START_KEY, session->start, MF_DATA_HASH_KEY,
        mf_describe_hash(needs_start ? mf_hash_tensors(hash, &session->weights) : hash));
    if (session->corpus->train.examples.is_whole)
        json_object_set_new(run, "whole", json_true());
    const mf_code_request code = code_of(session);
    json_object_update_new(run, mf_describe_code_flags(&code));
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
