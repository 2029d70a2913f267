#include "nccl.h"

#include <assert.h>
#include <string.h>

#include "../core/backend.h"
#include "steps.h"

static mf_nccl_functions nccl;

static bool load_nccl(mf_error *error)
{
#define AS_SYMBOL(name, ...) {#name, (void *)&nccl.name},
    static const mf_symbol symbols[] = {MF_NCCL_FUNCTIONS(AS_SYMBOL)};
    static const mf_cuda_library library = {"NCCL", "libnccl.so", symbols, sizeof symbols / sizeof *symbols};
    return mf_load_cuda_library(&library, 2, 2, "install NCCL 2, or add its folder to LD_LIBRARY_PATH",
                                error);
}

static bool check_nccl(mf_cuda_status status, const char *function, mf_error *error)
{
    return status == 0 ||
           mf_fail(error,
                   "NCCL reports a failure: each rank needs a GPU of its own, and NCCL_DEBUG=WARN "
                   "tells more (%s gave status %u)",
                   function, status);
}

#define CALL(error, function, ...) check_nccl(nccl.function(__VA_ARGS__), #function, error)

static bool hold_sums(mf_batch *sums, mf_runner *receiver, mf_error *error)
{
    const mf_program *program = receiver->program;
    sums->counts = program->counts;
    for (int at = 0; at < program->counts->count; at++) /* of no examples */
        if (program->counts->items[at].parent && !mf_add_lengths(sums, MF_COUNT(at), NULL, error))
            return false;
    for (int at = 0; at < program->buffer_count; at++)
        if (program->buffers[at].role == MF_INPUT && !mf_add_column(sums, &program->buffers[at], error))
            return false;
    return mf_hold_batch(receiver, sums, error) &&
           (mf_is_holding(receiver) || mf_fail(error, "the GPU has too little free memory for the sums"));
}

/* A rank that went on alone would wait for the others for ever. */
static bool all_succeeded(const mf_cluster *cluster, bool succeeded, mf_error *error)
{
    uint8_t failed = !succeeded;
    cluster->unite(&failed, 1);
    return succeeded && (!failed || mf_fail(error, "another rank cannot use NCCL"));
}

static bool open_link(mf_link *link, const mf_cluster *cluster, mf_cluster_place place, mf_runner *receiver,
                      mf_error *error)
{
    static mf_once loading;
    mf_nccl_id id = {0};
    const bool is_ready = mf_do_once(&loading, load_nccl, error) && hold_sums(&link->sums, receiver, error) &&
                          (place.rank > 0 || CALL(error, ncclGetUniqueId, &id));
    if (!all_succeeded(cluster, is_ready, error))
        return false;
    cluster->broadcast(&id, sizeof id);
    mf_communicator made = NULL;
    if (!all_succeeded(cluster, CALL(error, ncclCommInitRank, &made, place.ranks, id, place.rank), error))
        return false; /* to destroy one whose peers have none could hang */
    link->communicator = made;
    return true;
}

static void close_link(mf_link *link)
{
    if (link->communicator)
        nccl.ncclCommAbort(link->communicator); /* which, unlike destroying it, waits for no other rank */
    mf_free_batch(&link->sums);
}

static int output_named(const mf_program *program, const char *name)
{
    int at = 0;
    while (program->buffers[at].role != MF_OUTPUT || strcmp(program->buffers[at].name, name) != 0) {
        at++;
        assert(at < program->buffer_count);
    }
    return at;
}

static bool add_across_gpus(const mf_link *link, const mf_runner *sender, const mf_runner *receiver,
                            mf_error *error)
{
    const mf_program *program = receiver->program;
    if (!CALL(error, ncclGroupStart, ))
        return false;
    bool ok = true;
    for (int at = 0; ok && at < program->buffer_count; at++) {
        const mf_buffer *input = &program->buffers[at];
        if (input->role == MF_INPUT)
            ok = CALL(error, ncclAllReduce,
                      mf_as_pointer(mf_address_of(sender, output_named(sender->program, input->name))),
                      mf_as_pointer(mf_address_of(receiver, at)),
                      (size_t)mf_element_count(NULL, NULL, &input->shape), MF_ncclFloat32, MF_ncclSum,
                      link->communicator, mf_stream_of(receiver));
    }
    return CALL(error, ncclGroupEnd, ) && ok;
}

const mf_linker mf_nccl_linker = {open_link, close_link, add_across_gpus};
