/* The stand-in NCCL. Ranks on one machine meet in a shared file, whose name is the unique id. */
#include <fcntl.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "driver/driver.h"

enum { MOST_RANKS = 8, PIECE = 4096, FLOAT32 = 7, SUM = 0 };

typedef struct {
    atomic_long arrivals;
    CUdevice devices[MOST_RANKS];
    float pieces[MOST_RANKS][PIECE];
} meeting_place;

struct ncclComm {
    meeting_place *shared;
    int rank, ranks;
    long meetings;
};

static int open_groups;

static void meet(ncclComm_t communicator)
{
    const long everyone = ++communicator->meetings * communicator->ranks;
    communicator->shared->arrivals++;
    while (communicator->shared->arrivals < everyone)
        usleep(20);
}

ncclResult_t ncclGetUniqueId(ncclUniqueId *id)
{
    *id = (ncclUniqueId){"/tmp/emulated-nccl-XXXXXX"};
    const int file = mkstemp(id->internal);
    return file >= 0 && ftruncate(file, sizeof(meeting_place)) == 0 && close(file) == 0 ? ncclSuccess
                                                                                        : ncclSystemError;
}

static bool share_a_device(const struct ncclComm *communicator)
{
    for (int rank = 0; rank < communicator->ranks; rank++)
        for (int other = 0; other < rank; other++)
            if (communicator->shared->devices[rank] == communicator->shared->devices[other])
                return true;
    return false;
}

ncclResult_t ncclCommInitRank(ncclComm_t *communicator, int ranks, ncclUniqueId id, int rank)
{
    struct ncclComm joined = {.rank = rank, .ranks = ranks};
    CUdevice device = 0;
    if (ranks > MOST_RANKS || rank < 0 || rank >= ranks || cuCtxGetDevice(&device) != CUDA_SUCCESS)
        return ncclInvalidArgument;
    const int file = open(id.internal, O_RDWR);
    joined.shared = mmap(NULL, sizeof(meeting_place), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (file < 0 || close(file) != 0 || joined.shared == MAP_FAILED)
        return ncclSystemError;
    joined.shared->devices[rank] = device;
    meet(&joined);
    unlink(id.internal);
    if (share_a_device(&joined))
        return ncclInvalidUsage;
    *communicator = malloc(sizeof joined);
    if (!*communicator)
        return ncclSystemError;
    **communicator = joined;
    return ncclSuccess;
}

ncclResult_t ncclCommAbort(ncclComm_t communicator)
{
    munmap(communicator->shared, sizeof(meeting_place));
    free(communicator);
    return ncclSuccess;
}

ncclResult_t ncclGroupStart(void)
{
    open_groups++;
    return ncclSuccess;
}

ncclResult_t ncclGroupEnd(void)
{
    return open_groups-- > 0 ? ncclSuccess : ncclInvalidUsage;
}

/* The sums are only queued on the stream, so that whatever reads them must wait as it would for the real. */
static CUresult add_piece(ncclComm_t communicator, const float *from, float *to, size_t count,
                          CUstream stream)
{
    float sums[PIECE] = {0};
    TRY(cuMemcpyDtoHAsync_v2(communicator->shared->pieces[communicator->rank], (CUdeviceptr)from,
                             count * sizeof *from, stream));
    TRY(cuStreamSynchronize(stream));
    meet(communicator);
    for (int rank = 0; rank < communicator->ranks; rank++)
        for (size_t at = 0; at < count; at++)
            sums[at] += communicator->shared->pieces[rank][at];
    meet(communicator);
    return cuMemcpyHtoDAsync_v2((CUdeviceptr)to, sums, count * sizeof *to, stream);
}

ncclResult_t ncclAllReduce(const void *from, void *to, size_t count, unsigned type, unsigned operation,
                           ncclComm_t communicator, CUstream stream)
{
    if (type != FLOAT32 || operation != SUM)
        return ncclInvalidArgument;
    for (size_t at = 0; at < count; at += PIECE)
        if (add_piece(communicator, (const float *)from + at, (float *)to + at,
                      count - at < PIECE ? count - at : PIECE, stream) != CUDA_SUCCESS)
            return ncclUnhandledCudaError;
    return ncclSuccess;
}
