/* OpenBLAS, loaded when a program first wants it, and kept from its ways of failing.
 *
 * It maps a buffer for each processor as it loads, and one for each caller. If it cannot, it tries for ever,
 * and with more callers than it was built for it crashes. So the room is tested first, the callers' buffers
 * are all mapped at the start, and no more threads call it at once than there are buffers. */
#include <dlfcn.h>
#include <errno.h>
#include <math.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/mman.h>
#include <unistd.h>

#include "../core/internal.h"
#include "cpu.h"
#include "moonfuse/notes.h"
#include "moonfuse/threads.h"

#ifndef MF_OPENBLAS /* where the build found it */
#define MF_OPENBLAS "libopenblas.so.0"
#endif

enum {
    BUFFER_BYTES = 129 << 20, /* that OpenBLAS maps for each caller, rounded up */
    CODE_BYTES = 64 << 20,    /* a round figure above the size of the library and those that it loads */
};

static struct {
    void (*sgemm)(int order, int left_form, int right_form, int rows, int columns, int depth, float scale,
                  const float *left, int left_stride, const float *right, int right_stride, float kept,
                  float *result, int result_stride);
    const char *(*core_name)(void), *(*configuration)(void);
    void *(*take_buffer)(int unused);
    void (*return_buffer)(void *buffer);
    int (*get_threads)(void);
    void (*set_threads)(int threads);
} library;

static bool is_loaded;
static mf_error failure; /* why it is not, or why it has no buffers */
static int buffer_count;
static sem_t free_buffers;
static pthread_mutex_t forking =
    PTHREAD_MUTEX_INITIALIZER; /* else two forks might each take half the buffers */

static bool has_room_for(double size_bytes)
{
    void *room = mmap(NULL, (size_t)size_bytes, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (room == MAP_FAILED)
        return mf_fail(&failure, "OpenBLAS needs %.0f MB of address space, which is more than is left",
                       size_bytes / 0x1p20);
    munmap(room, (size_t)size_bytes);
    return true;
}

static bool find(void *handle, const char *name, void *function)
{
    void *address = dlsym(handle, name);
    memcpy(function, (const void *)&address, sizeof address);
    return address || mf_fail(&failure, "this OpenBLAS lacks %s: install libopenblas-openmp-dev", name);
}

/* OpenBLAS loads OpenMP. With OMP_PROC_BIND set, that confines the loading thread to one core, and with it
 * every thread that it later starts. So the thread's affinity is put back. */
static void *open_unconfined(const char *path)
{
    cpu_set_t allowed[8];
    const bool is_known = sched_getaffinity(0, sizeof allowed, allowed) == 0;
    void *handle = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (is_known)
        sched_setaffinity(0, sizeof allowed, allowed);
    return handle;
}

static bool open_library(void)
{
    const char *chosen = getenv("MOONFUSE_OPENBLAS");
    const double processors = (double)sysconf(_SC_NPROCESSORS_CONF);
    const double own_buffers = fmin(processors, mf_number_setting("OMP_NUM_THREADS", processors));
    if (!has_room_for(CODE_BYTES + (own_buffers + 1) * BUFFER_BYTES))
        return false;
    void *handle = open_unconfined(chosen && *chosen ? chosen : MF_OPENBLAS);
    if (!handle)
        return mf_fail(&failure, "cannot load OpenBLAS: %s", dlerror());
    return find(handle, "cblas_sgemm", (void *)&library.sgemm) &&
           find(handle, "openblas_get_corename", (void *)&library.core_name) &&
           find(handle, "openblas_get_config", (void *)&library.configuration) &&
           find(handle, "blas_memory_alloc", (void *)&library.take_buffer) &&
           find(handle, "blas_memory_free", (void *)&library.return_buffer) &&
           find(handle, "omp_get_max_threads", (void *)&library.get_threads) &&
           find(handle, "omp_set_num_threads", (void *)&library.set_threads);
}

static void load(void)
{
    is_loaded = open_library();
}

static void reserve_buffer(void)
{
    while (sem_wait(&free_buffers) != 0 && errno == EINTR)
        continue;
}

/* A fork waits for the calls in progress, so that the child finds none of the library's locks held. */
static void reserve_all_buffers(void)
{
    pthread_mutex_lock(&forking);
    for (int at = 0; at < buffer_count; at++)
        reserve_buffer();
}

static void release_all_buffers(void)
{
    for (int at = 0; at < buffer_count; at++)
        sem_post(&free_buffers);
    pthread_mutex_unlock(&forking);
}

/* OpenBLAS has room for twice MAX_THREADS buffers and may keep half for itself, so callers get at most
 * MAX_THREADS. Buffers after the first only add speed, so each is mapped only if as much room again is left
 * for the model. A buffer stays mapped when it is returned. */
static void map_buffers(void)
{
    static const char key[] = "MAX_THREADS=";
    const char *stated = strstr(library.configuration(), key);
    const double most = fmin(stated ? strtod(stated + strlen(key), NULL) : 1, MF_MOST_THREADS);
    const int wanted = (int)fmin(most, mf_count_cores());
    void *buffers[MF_MOST_THREADS] = {0};
    for (; buffer_count < wanted && has_room_for((2.0 * buffer_count + 1) * BUFFER_BYTES); buffer_count++)
        buffers[buffer_count] = library.take_buffer(0);
    for (int at = 0; at < buffer_count; at++)
        library.return_buffer(buffers[at]);
    sem_init(&free_buffers, 0, (unsigned)buffer_count);
    pthread_atfork(reserve_all_buffers, release_all_buffers, release_all_buffers);
}

/* Each thread has its own setting of OpenMP's number of threads. With that at 1, OpenBLAS starts none. */
static void multiply(const mf_blas_product *product)
{
    enum { ROW_MAJOR = 101, PLAIN = 111, TRANSPOSED = 112 };
    reserve_buffer();
    const int threads = library.get_threads();
    library.set_threads(1);
    library.sgemm(ROW_MAJOR, product->left_is_transposed ? TRANSPOSED : PLAIN,
                  product->right_is_transposed ? TRANSPOSED : PLAIN, product->rows, product->columns,
                  product->depth, 1, product->left, product->left_stride, product->right,
                  product->right_stride, 0, product->result, product->result_stride);
    library.set_threads(threads);
    sem_post(&free_buffers);
}

/* OpenBLAS mistakes a processor that is newer than itself for a very old one, and then uses narrow vectors. A
 * name that is not listed here counts as old, which costs little: tiles are nearly as fast as its best
 * kernels. */
static bool has_vectors_as_wide_as(const mf_program *program)
{
    enum { AVX512 = MF_HAS_AVX2 | MF_HAS_AVX512 };
    static const struct {
        const char *name;
        int features;
    } cores[] = {{"Haswell", MF_HAS_AVX2},
                 {"Zen", MF_HAS_AVX2},
                 {"SkylakeX", AVX512},
                 {"Cooperlake", AVX512},
                 {"SapphireRapids", AVX512}};
    int features = 0;
    for (size_t at = 0; at < sizeof cores / sizeof *cores; at++)
        if (strcasecmp(library.core_name(), cores[at].name) == 0)
            features = cores[at].features;
    return (program->features & AVX512 & ~features) == 0;
}

static void note_failure(void)
{
    mf_send_note("note: %s. Tiles will compute the large products, and round a little differently",
                 failure.message);
}

bool mf_choose_blas(const mf_program *program, mf_step *step, mf_error *error)
{
    static pthread_once_t loading = PTHREAD_ONCE_INIT, mapping = PTHREAD_ONCE_INIT,
                          noting = PTHREAD_ONCE_INIT;
    if (program->blas == MF_NO_BLAS)
        return true;
    pthread_once(&loading, load);
    if (is_loaded && program->blas == MF_BLAS_IF_FAST && !has_vectors_as_wide_as(program))
        return true;
    if (is_loaded)
        pthread_once(&mapping, map_buffers);
    if (buffer_count > 0)
        step->blas = multiply;
    else if (program->blas == MF_BLAS_REQUIRED)
        return mf_fail(error, "%s; leave out --blas always", failure.message);
    else
        pthread_once(&noting, note_failure);
    return true;
}
