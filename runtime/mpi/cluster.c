/* An mf_cluster from MPI. `train` compiles it with mpicc when mpirun has started it, so Moonfuse itself needs
 * no MPI, and takes whichever the machine has. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE // NOLINT(bugprone-reserved-identifier)
#endif
#include "moonfuse/cluster.h"

#include <mpi.h>
#include <sched.h>
#include <stddef.h>
#include <time.h>

#include "moonfuse/program.h"

enum { MOST_AT_ONCE = 1 << 28 };          /* MPI counts in ints */
enum { LONGEST_SHORT_MESSAGE = 1 << 14 }; /* elements; a round figure, below which a nap delays little */

static int piece(int64_t remaining)
{
    return remaining < MOST_AT_ONCE ? (int)remaining : MOST_AT_ONCE;
}

static int count_cores(MPI_Comm machine)
{
    cpu_set_t allowed[8] = {0};
    sched_getaffinity(0, sizeof allowed, allowed);
    MPI_Allreduce(MPI_IN_PLACE, allowed, sizeof allowed, MPI_UINT8_T, MPI_BOR, machine);
    return CPU_COUNT_S(sizeof allowed, allowed);
}

static mf_cluster_place join(void)
{
    mf_cluster_place place = {0};
    MPI_Comm machine = MPI_COMM_NULL;
    int provided = 0;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &place.rank);
    MPI_Comm_size(MPI_COMM_WORLD, &place.ranks);
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &machine);
    MPI_Comm_rank(machine, &place.local_rank);
    MPI_Comm_size(machine, &place.local_ranks);
    place.local_cores = count_cores(machine);
    MPI_Comm_free(&machine);
    return place;
}

/* MPI's own waits spin for ever, and so take the core from the rank that they wait for if the machine is
 * busy. A nap is a small share of the wait so far. */
static void await(MPI_Request *request)
{
    const double spin_seconds = 1e-4, longest_nap_seconds = 1e-3, began = MPI_Wtime();
    for (int done = 0; MPI_Test(request, &done, MPI_STATUS_IGNORE) == MPI_SUCCESS && !done;) {
        const double waited = MPI_Wtime() - began, nap = waited / 32;
        if (waited > spin_seconds)
            nanosleep(
                &(struct timespec){0, (long)(1e9 * (nap < longest_nap_seconds ? nap : longest_nap_seconds))},
                NULL);
    }
}

/* A long message moves only while its ranks are awake, so they sleep only until all have come. */
static void await_all(void)
{
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Ibarrier(MPI_COMM_WORLD, &request);
    await(&request);
}

static void combine(void *values, int count, MPI_Datatype type, MPI_Op operation)
{
    MPI_Request request = MPI_REQUEST_NULL;
    if (count <= LONGEST_SHORT_MESSAGE) {
        MPI_Iallreduce(MPI_IN_PLACE, values, count, type, operation, MPI_COMM_WORLD, &request);
        await(&request);
    } else {
        await_all();
        MPI_Allreduce(MPI_IN_PLACE, values, count, type, operation, MPI_COMM_WORLD);
    }
} // NOLINT(clang-analyzer-optin.mpi.MPI-Checker): it does not know that MPI_Test ends a request

static void leave(void)
{
    await_all();
    MPI_Finalize();
}

static void add(float *values, int64_t count)
{
    for (int64_t at = 0; at < count; at += MOST_AT_ONCE)
        combine(values + at, piece(count - at), MPI_FLOAT, MPI_SUM);
}

static void unite(uint8_t *flags, int64_t count)
{
    for (int64_t at = 0; at < count; at += MOST_AT_ONCE)
        combine(flags + at, piece(count - at), MPI_UINT8_T, MPI_BOR);
}

static void broadcast(void *bytes, int64_t size_bytes)
{
    await_all();
    for (int64_t at = 0; at < size_bytes; at += MOST_AT_ONCE)
        MPI_Bcast((char *)bytes + at, piece(size_bytes - at), MPI_BYTE, 0, MPI_COMM_WORLD);
}

const mf_cluster mf_mpi_cluster = {MF_PROGRAM_VERSION, join, leave, add, unite, broadcast};
