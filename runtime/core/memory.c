/* Allocation that is refused when memory is short, where malloc would promise it and the kernel would kill
 * the process later. */
#include "moonfuse/memory.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "groups.h"
#include "internal.h"

static double status_bytes(const char *root, const char *key)
{
    return 1024 * mf_read_number(root, "proc/self/status", key);
}

static void obey(mf_memory *memory, double limit_bytes, double used_bytes)
{
    memory->total_bytes = fmin(memory->total_bytes, limit_bytes);
    memory->free_bytes = fmin(memory->free_bytes, limit_bytes - fmax(used_bytes, 0));
}

static void obey_ulimit(mf_memory *memory, int resource, double used_bytes)
{
    struct rlimit limit;
    if (getrlimit(resource, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY)
        obey(memory, (double)limit.rlim_cur, used_bytes);
}

/* Cached files can be dropped, so they are not use. */
static void obey_group(const char *folder, int version, void *memory)
{
    obey(memory, mf_read_number(folder, version == 1 ? "memory.limit_in_bytes" : "memory.max", ""),
         mf_read_number(folder, "memory.stat", version == 1 ? "total_rss " : "anon "));
}

mf_memory mf_measure_memory_under(const char *root)
{
    mf_memory memory = {fmin(INFINITY, 1024 * mf_read_number(root, "proc/meminfo", "MemTotal:")),
                        fmin(INFINITY, 1024 * mf_read_number(root, "proc/meminfo", "MemAvailable:"))};
    mf_visit_groups(root, "memory", obey_group, &memory);
    obey_ulimit(&memory, RLIMIT_AS, status_bytes(root, "VmSize:"));
    obey_ulimit(&memory, RLIMIT_DATA, status_bytes(root, "VmData:"));
    memory.free_bytes = fmax(memory.free_bytes, 0);
    return memory;
}

mf_memory mf_measure_memory(void)
{
    return mf_measure_memory_under("/");
}

/* A step sweeps through more memory than the TLB covers in small pages, so large blocks ask for huge ones.
 * The rest after the last whole one stays in small pages, or a matrix of 2.25 MB would take four. */
static void *allocate(size_t size_bytes)
{
    const size_t huge_page_bytes = 2 << 20;
    const size_t in_huge_pages = size_bytes / huge_page_bytes * huge_page_bytes;
    void *memory = NULL;
    if (posix_memalign(&memory, in_huge_pages ? huge_page_bytes : MF_ALIGNMENT, size_bytes) != 0)
        return NULL;
    if (in_huge_pages)
        madvise(memory, in_huge_pages, MADV_HUGEPAGE);
    return memory;
}

void *mf_allocate_aligned(int64_t count, size_t item_bytes, mf_error *error)
{
    const double size_bytes = (double)count * (double)item_bytes, megabyte = 0x1p20;
    const double worth_measuring = 0x1p26, past_any_machine = 0x1p56;
    const bool may_fit =
        size_bytes < worth_measuring || size_bytes <= fmin(mf_measure_memory().free_bytes, past_any_machine);
    void *memory = may_fit ? allocate((size_t)count * item_bytes + MF_ALIGNMENT) : NULL;
    if (!memory)
        mf_fail(error, "needs %.0f MB of memory, and %.0f MB are free", ceil(size_bytes / megabyte),
                floor(mf_measure_memory().free_bytes / megabyte));
    return memory;
}

void *mf_allocate_zeros(int64_t count, size_t item_bytes, mf_error *error)
{
    void *memory = mf_allocate_aligned(count, item_bytes, error);
    return memory ? memset(memory, 0, (size_t)count * item_bytes) : NULL;
}

void mf_free_at_once(void *memory, size_t size_bytes)
{
    const size_t page_bytes = (size_t)sysconf(_SC_PAGESIZE);
    const size_t to_first_page = -(uintptr_t)memory % page_bytes;
    if (memory && size_bytes >= to_first_page + page_bytes)
        madvise((char *)memory + to_first_page, (size_bytes - to_first_page) / page_bytes * page_bytes,
                MADV_DONTNEED);
    free(memory);
}
