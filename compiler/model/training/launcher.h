/* What the environment says of the launcher that started this process. */
#ifndef MF_MODEL_TRAINING_LAUNCHER_H
#define MF_MODEL_TRAINING_LAUNCHER_H

#include "moonfuse/cluster.h"
#include "moonfuse/error.h"

typedef struct {
    const char *name, *advice; /* NULL if there is no launcher */
    long ranks;                /* 0 if it does not say */
    long rank;
} mf_launcher;

mf_launcher mf_find_launcher(void);

/* Whether MPI has joined the processes that the launcher started. An MPI that does not belong to the
 * launcher silently makes each process a job by itself. */
bool mf_check_joined(const mf_launcher *launcher, mf_cluster_place place, mf_error *error);

/* Adds to the message what a user of this launcher can do. Returns false. */
bool mf_fail_to_join(const mf_launcher *launcher, mf_error *error);

#endif
