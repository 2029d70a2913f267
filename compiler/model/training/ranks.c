#include "model/training/ranks.h"

#include <stdlib.h>

#include "backend/toolchain/home.h"
#include "backend/toolchain/toolchain.h"
#include "base/listener.h"
#include "model/training/launcher.h"
#include "moonfuse/cuda/device.h"
#include "moonfuse/files.h"
#include "moonfuse/threads.h"
#include "passes/graph/split.h"

static const mf_cluster *load_cluster(const mf_launcher *launcher, mf_error *error)
{
    char *text = mf_read_file(mf_join_path(mf_home(), "runtime/mpi/cluster.c").text, NULL, error);
    const char *chosen = getenv("MPICC"), *compiler = chosen && *chosen ? chosen : "mpicc";
    const mf_cluster *cluster =
        text ? mf_build_plugin(text, "mf_mpi_cluster", compiler, "mpi.h", error) : NULL;
    free(text);
    if (cluster)
        return cluster;
    mf_fail(
        error,
        "%s\n  This is one of the processes that %s started. Training on several needs MPI's compiler (apt "
        "install libopenmpi-dev), which MPICC may name",
        error->message, launcher->name);
    mf_fail_to_join(launcher, error);
    return NULL;
}

bool mf_join_ranks(mf_ranks *ranks, mf_error *error)
{
    const mf_launcher launcher = mf_find_launcher();
    if (launcher.ranks == 1)
        return true;
    const mf_cluster *cluster = load_cluster(&launcher, error);
    if (!cluster)
        return false;
    const mf_cluster_place place = cluster->join();
    if (place.ranks == 1)
        cluster->leave();
    if (!mf_check_joined(&launcher, place, error))
        return false;
    if (place.ranks == 1)
        return true;
    mf_parallel_program *step = &ranks->step;
    step->cluster = cluster;
    step->place = place;
    mf_share_cores(place.local_cores, place.local_ranks);
    mf_choose_gpu(step->place.local_rank);
    if (step->place.rank > 0)
        mf_send_progress(&(moonfuse_progress){.event = MOONFUSE_FOLLOWING});
    return true;
}

void mf_leave_ranks(mf_ranks *ranks, bool succeeded)
{

    mf_release_program(ranks->step.totals);
    mf_release_program(ranks->step.gradients);
    mf_release_program(ranks->step.update);
    if (ranks->step.cluster && succeeded)
        ranks->step.cluster->leave();
}

const mf_program *mf_compile_shared_step(mf_ranks *ranks, const mf_graph *graph, const mf_settings *settings,
                                         mf_error *error)
{
    enum { PARTS = 3 };
    mf_split_graphs split;
    const mf_plan *whole = mf_plan_program(graph, MF_TRAIN, settings, error);
    if (!whole || !mf_split_step(graph, ranks->step.place.ranks, &split, error))
        return NULL;
    mf_plan *plans[PARTS] = {mf_plan_program(split.totals, MF_INFER, settings, error),
                             mf_plan_program(split.gradients, MF_DIFFERENTIATE, settings, error),
                             mf_plan_program(split.update, MF_TRAIN, settings, error)};
    const mf_program *parts[PARTS];
    if (!plans[0] || !plans[1] || !plans[2] || !mf_load_plans(plans, PARTS, settings, parts, error))
        return NULL;
    ranks->step.totals = parts[0];
    ranks->step.gradients = parts[1];
    ranks->step.update = parts[2];
    ranks->step.whole = (mf_program){.version = MF_PROGRAM_VERSION,
                                     .name = graph->name,
                                     .counts = &whole->graph->counts,
                                     .buffers = whole->buffers.items,
                                     .buffer_count = whole->buffers.count,
                                     .slot_count = whole->slot_count,
                                     .checks = whole->checks.items,
                                     .check_count = whole->checks.count,
                                     .backend = &mf_parallel_backend};
    return &ranks->step.whole;
}

bool mf_check_ranks_agree(const mf_ranks *ranks, uint64_t hash, mf_error *error)
{
    uint64_t first = hash;
    ranks->step.cluster->broadcast(&first, sizeof first);
    return first == hash || mf_fail(error,
                                    "rank %d has another script, data, options or flags than rank 0; if "
                                    "their processors differ, give all one --isa",
                                    ranks->step.place.rank);
}
