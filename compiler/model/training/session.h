/* One graph while it trains: its programs, its weights and its model folder. */
#ifndef MF_MODEL_TRAINING_SESSION_H
#define MF_MODEL_TRAINING_SESSION_H

#include "model/corpus/corpus.h"
#include "model/folder/output.h"
#include "model/folder/weights.h"
#include "model/training/ranks.h"

/* Starts with its first four fields set. It must not move once it has weights. */
typedef struct {
    const mf_arguments *arguments;
    mf_corpus *corpus;
    mf_script *script;   /* the corpus's own, or that of one of its stages */
    const char *library; /* that has its programs, or NULL to compile them */

    const mf_program *programs[MF_TRAIN + 1]; /* by purpose, once they have been asked for */
    const mf_program *unedited;               /* with a library: the graph's own program for scoring */
    mf_tensors weights;
    json_t *start; /* what mf_start_weights said of them, or NULL */
    mf_output_folder output;
    mf_ranks ranks;
    bool has_begun; /* its folder */
} mf_session;

/* Fills in those of the programs that it lacks. */
bool mf_get_programs(mf_session *session, const mf_purpose *purposes, int count, mf_error *error);

/* The same for the two that training needs, and if it can for the one that gives the development loss. */
bool mf_get_training_programs(mf_session *session, mf_error *error);

/* With a library, which may have been edited, marks the weights if it gives these examples other outputs than
 * the graph's own code does. */
bool mf_mark_if_edited(mf_session *session, mf_selection examples, mf_error *error);

/* The flags' values, or else the script's. */
int64_t mf_epochs_of(const mf_script *script, const mf_arguments *arguments);
int64_t mf_batch_size_of(const mf_script *script, const mf_arguments *arguments);

/* Begins the folder that mf_choose_output chose, or checks that it can be resumed. */
bool mf_begin_session(mf_session *session, mf_error *error);

/* Trains in that folder, which it begins if need be, from the weights or from its checkpoint, and scores each
 * epoch on the corpus's development data. A graph with no task holds out some of the examples if there is
 * none. */
bool mf_train_session(mf_session *session, const mf_dataset *examples, mf_position *end, mf_error *error);

/* What the ranks after the first do meanwhile. */
bool mf_follow_session(mf_session *session, const mf_dataset *examples, mf_error *error);

#endif
