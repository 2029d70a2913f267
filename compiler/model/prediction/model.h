/* A trained model, opened from its folder for `eval` and `predict`. */
#ifndef MF_MODEL_PREDICTION_MODEL_H
#define MF_MODEL_PREDICTION_MODEL_H

#include "data/task/predictions.h"
#include "model/command.h"

typedef struct {
    mf_script script;
    mf_task task; /* its script is NULL if the graph has no task */
    mf_tensors weights;
    mf_runner runner;
    int64_t batch_size;
} mf_model;

/* `purpose` chooses the program of a graph with no task; a task's always infers. The model must not move
 * while it is open. Close it even if this fails. */
mf_status mf_open_model(mf_model *model, const mf_arguments *arguments, mf_purpose purpose, mf_error *error);

/* Only its script and its weights. Close it likewise. */
mf_status mf_read_model(mf_model *model, const mf_arguments *arguments, mf_error *error);
void mf_close_model(mf_model *model);

/* mf_read_dataset, with a reason for someone who gave a corpus of text to a graph with no task. */
bool mf_read_tensor_data(mf_dataset *dataset, const char *path, const mf_program *const *programs,
                         int program_count, mf_error *error);

/* The scores of a graph with no task, from a program that evaluates. The caller releases them. */
json_t *mf_score_loss(mf_runner *runner, mf_selection examples, int64_t batch_size, mf_error *error);

#endif
