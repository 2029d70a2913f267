#include "model/training/launcher.h"

#include <stdlib.h>

#include "base/pool.h"

#define OWN_MPICC "Set MPICC to the mpicc that belongs to this launcher"

/* An mpirun may itself run in a Slurm step, so Slurm comes after them. A batch script has SLURM_NTASKS too,
 * but only a step has SLURM_STEP_NUM_TASKS. Those that give no count come last. */
static const struct {
    const char *name, *ranks, *rank, *advice;
} launchers[] = {
    {"MOONFUSE_RANKS", "MOONFUSE_RANKS", NULL, OWN_MPICC},
    {"Open MPI", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK", OWN_MPICC},
    {"MVAPICH", "MV2_COMM_WORLD_SIZE", "MV2_COMM_WORLD_RANK", OWN_MPICC},
    {"MVAPICH", "MPIRUN_NPROCS", "MPIRUN_RANK", OWN_MPICC},
    {"a PMI launcher (MPICH, Intel MPI or srun --mpi=pmi2)", "PMI_SIZE", "PMI_RANK", OWN_MPICC},
    {"Slurm", "SLURM_STEP_NUM_TASKS", "SLURM_PROCID",
     "Give srun an --mpi=... that your MPI supports, such as pmix, or use its mpirun in the batch script"},
    {"Flux", "FLUX_JOB_SIZE", "FLUX_TASK_RANK", OWN_MPICC},
    {"a PMIx launcher", NULL, "PMIX_RANK", OWN_MPICC},
    {"a PMI launcher", NULL, "PMI_RANK", OWN_MPICC},
    {"a PMI launcher", NULL, "PMI_ID", OWN_MPICC},
    {"Cray's PALS", NULL, "PALS_RANKID", OWN_MPICC},
    {"Cray's ALPS", NULL, "ALPS_APP_PE", OWN_MPICC},
};

/* Or -1. */
static long number_in(const char *variable)
{
    const char *text = variable ? getenv(variable) : NULL;
    char *end = NULL;
    const long number = text ? strtol(text, &end, 10) : -1;
    return end == text ? -1 : number;
}

mf_launcher mf_find_launcher(void)
{
    for (int at = 0; at < MF_LENGTH(launchers); at++) {
        const long ranks = number_in(launchers[at].ranks), rank = number_in(launchers[at].rank);
        if (launchers[at].ranks ? ranks > 0 : rank >= 0)
            return (mf_launcher){launchers[at].name, launchers[at].advice, ranks > 0 ? ranks : 0, rank};
    }
    return (mf_launcher){.ranks = 1};
}

bool mf_fail_to_join(const mf_launcher *launcher, mf_error *error)
{
    return mf_fail(error,
                   "%s\n  %s.\n  If each process is meant to train a model of its own, set MOONFUSE_RANKS=1",
                   error->message, launcher->advice);
}

bool mf_check_joined(const mf_launcher *launcher, mf_cluster_place place, mf_error *error)
{
    if (launcher->ranks ? place.ranks == launcher->ranks : place.ranks > launcher->rank)
        return true;
    if (launcher->ranks)
        mf_fail(error, "%s started %ld processes, but MPI joined %d", launcher->name, launcher->ranks,
                place.ranks);
    else
        mf_fail(error, "%s started this process as rank %ld, but MPI joined only %d", launcher->name,
                launcher->rank, place.ranks);
    return mf_fail_to_join(launcher, error);
}
