/* A course is one run of the training loop over a session's epochs, with its scoring, saving and resuming. */
#ifndef MF_MODEL_TRAINING_COURSE_H
#define MF_MODEL_TRAINING_COURSE_H

#include "model/training/session.h"

/* Trains in the session's folder, which it begins if need be, from the weights or from its checkpoint, and
 * scores each epoch on the corpus's development data. A graph with no task holds out some of the examples if
 * there is none. */
bool mf_lead_course(mf_session *session, const mf_dataset *examples, mf_position *end, mf_error *error);

/* What the ranks after the first do meanwhile. */
bool mf_follow_course(mf_session *session, const mf_dataset *examples, mf_error *error);

#endif
