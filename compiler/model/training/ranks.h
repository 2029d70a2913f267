/* Training under mpirun. The first rank scores, saves and reports; the others only take their share of each
 * step. */
#ifndef MF_MODEL_TRAINING_RANKS_H
#define MF_MODEL_TRAINING_RANKS_H

#include "backend/compile.h"
#include "moonfuse/parallel.h"

/* Starts as {0}, which stands for a process by itself. */
typedef struct {
    mf_parallel_program step;

} mf_ranks;

/* Joins the others if a launcher has started several. */
bool mf_join_ranks(mf_ranks *ranks, mf_error *error);

/* After a failure it does not wait for the others, so the launcher ends them. */
void mf_leave_ranks(mf_ranks *ranks, bool succeeded);

/* The program that takes the place of the graph's MF_TRAIN, or NULL. It lives in `ranks` and the graph's
 * pool. */
const mf_program *mf_compile_shared_step(mf_ranks *ranks, const mf_graph *graph, const mf_settings *settings,
                                         mf_error *error);

/* `hash` covers all that the ranks must have in common. */
bool mf_check_ranks_agree(const mf_ranks *ranks, uint64_t hash, mf_error *error);

#endif
