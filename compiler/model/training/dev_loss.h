/* The development loss of a graph with a task. It is only shown, so nothing here fails a run. */
#ifndef MF_MODEL_TRAINING_DEV_LOSS_H
#define MF_MODEL_TRAINING_DEV_LOSS_H

#include "data/task/task.h"
#include "moonfuse/train.h"

/* Encodes records as for training, and leaves no trace of that in the task. `examples` stays empty if the
 * task cannot supply the program's inputs. */
void mf_encode_for_loss(const mf_task *task, const mf_records *records, const mf_program *program,
                        mf_dataset *examples);

/* The mean loss of the examples under the run's weights, or NaN if there is none to be had. */
double mf_measure_loss(const mf_program *program, const mf_dataset *examples, const mf_training *training);

#endif
