/* The training loop, and its checkpoints. */
#ifndef MOONFUSE_TRAIN_H
#define MOONFUSE_TRAIN_H

#include <signal.h>
#include <stdio.h>

#include "moonfuse/progress.h"
#include "moonfuse/runner.h"

/* How far a run has come. With the weights, it is all that a resumed run needs. */
typedef struct {
    int64_t step;       /* updates made. The place in the data follows from it */
    double loss_sum;    /* over the examples of the epoch in progress */
    int64_t best_epoch; /* from 1, or 0 before the first has ended */
    double best_score;
    int64_t improved_epoch; /* the first to reach that score */
} mf_position;

typedef struct mf_training mf_training;
struct mf_training {
    const mf_program *program; /* one that updates */
    mf_tensors *weights;       /* what it lacks is initialised from `seed` */
    mf_selection examples;     /* their dataset must not change during mf_train */
    int64_t epochs, batch_size;
    uint64_t seed; /* decides the order of each epoch, and dropout */
    int threads;   /* 0 for mf_default_threads() */

    /* All the rest may be left 0. */
    mf_position position;
    FILE *progress; /* gets a bar if it is a terminal, and a line an epoch */
    /* A step that fails on its own values leaves its batch here, with the weights, their metadata, and the
     * seed and step number, for `moonfuse check --in`. */
    const char *failure_path;

    /* After each epoch these are called in order. One that fails ends the run. */
    void *context;
    bool (*score)(const mf_training *training, double *score, mf_error *error); /* higher is better */
    bool (*report)(const mf_training *training, const mf_epoch *epoch, mf_error *error);
    bool (*save)(const mf_training *training, const mf_epoch *epoch, mf_error *error);

    /* Asked before each step. True makes mf_train return, with success; calling it again continues. With this
     * set, a GPU cannot work ahead of the loop. */
    bool (*should_pause)(const mf_training *training);

    /* Within an epoch, this is called between steps once `save_seconds` have passed since any saving,
     * and when `*stop` is no longer 0. After the latter mf_train returns, with success. Unlike should_pause,
     * these let a GPU work ahead, so they take effect a few steps late. */
    bool (*save_position)(const mf_training *training, mf_error *error);
    double save_seconds;
    const volatile sig_atomic_t *stop;

    /* The run ends early once this many epochs in a row have not beaten the best score. A tie does not. */
    int64_t patience;
    double (*dev_loss)(const mf_training *training); /* called just after `score`; it may give NaN */

    /* Called after each step. A GPU may already be at work on later ones, so it must not read the weights. */
    void (*on_step)(const mf_training *training, const mf_progress *progress);

    /* May add to the error of a step that was saved at `failure_path`. */
    void (*explain_fault)(const mf_training *training, const mf_batch *batch, const mf_step *step,
                          mf_error *error);
};

/* Checks every example, then trains from `position` to the end of the last epoch, or until patience runs out.
 */
bool mf_train(mf_training *training, mf_error *error);

int64_t mf_steps_per_epoch(const mf_training *training);

/* Whether `patience` ends the run at its position, before the last epoch. */
bool mf_stops_early(const mf_training *training);

#define MF_WRITER_KEY "writer"

/* Writes the parameters, the states that inference reads, and the weights' metadata with that key added. */
bool mf_save_parameters(const mf_training *training, const char *path, mf_error *error);

/* Writes the weights, the optimizer's state and the position, as one file. */
bool mf_save_checkpoint(const mf_training *training, const char *path, mf_error *error);

/* Replaces the weights and position, so call it before opening a runner on those weights. It fails unless the
 * seed, batch size and number of examples are those that were saved. */
bool mf_load_checkpoint(mf_training *training, const char *path, mf_error *error);

/* Writes all that is needed to repeat one step, as at `failure_path`. */
bool mf_save_step(const mf_tensors *weights, const mf_batch *batch, const mf_step *step, const char *path,
                  mf_error *error);

/* Sets the seed, number and total_steps that mf_save_step recorded. Other files leave the step as it is. */
bool mf_recall_step(const mf_tensors *file, mf_step *step, mf_error *error);

#endif
