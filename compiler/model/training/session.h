/* One graph while it trains: its programs, its weights and its model folder. */
#ifndef MF_MODEL_TRAINING_SESSION_H
#define MF_MODEL_TRAINING_SESSION_H

#include "model/corpus/corpus.h"
#include "model/folder/output.h"
#include "model/folder/weights.h"
#include "model/training/ranks.h"
#include "model/training/training.h"

/* It must not move once it has weights. */
typedef struct {
    const mf_training_request *request;
    mf_corpus *corpus;
    mf_script *script;   /* the corpus's own, or that of one of its stages */
    const char *library; /* that has its programs, or NULL to compile them */

    const mf_program *programs[MF_SCORE + 1]; /* by purpose, once they have been asked for */
    const mf_program *unedited;               /* with a library: the graph's own program for scoring */
    mf_tensors weights;
    json_t *start; /* what mf_start_weights said of them, or NULL */
    mf_output_folder output;
    mf_ranks ranks;
    bool has_begun; /* its folder */
} mf_session;

/* Of the corpus's own script, which need not be loaded yet. */
mf_session mf_start_session(const mf_training_request *request, mf_corpus *corpus);
void mf_close_session(mf_session *session); /* but not its corpus or its script */

/* Decides where the session writes: see mf_choose_output. */
bool mf_choose_session_folder(mf_session *session, const char *folder, bool resume, mf_error *error);

/* The program whose outputs give the development score. */
mf_purpose mf_scoring_purpose(const mf_session *session);

/* Fills in those of the programs that it lacks. */
bool mf_get_programs(mf_session *session, const mf_purpose *purposes, int count, mf_error *error);

/* The same for the two that training needs, and if it can for the one that gives the development loss. */
bool mf_get_training_programs(mf_session *session, mf_error *error);

/* With a library, which may have been edited, marks the weights if it gives these examples other outputs than
 * the graph's own code does. */
bool mf_mark_if_edited(mf_session *session, mf_selection examples, mf_error *error);

/* The request's values, or else the script's. */
int64_t mf_epochs_of(const mf_script *script, const mf_training_request *request);
int64_t mf_batch_size_of(const mf_script *script, const mf_training_request *request);
int64_t mf_patience_of(const mf_session *session);

/* Begins the folder that was chosen, or checks that it can be resumed. */
bool mf_begin_session(mf_session *session, mf_error *error);

#endif
