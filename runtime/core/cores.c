/* How many threads a step takes when it is not told. */
#include <math.h>
#include <pthread.h>
#include <sched.h>
#include <stdlib.h>

#include "groups.h"
#include "internal.h"
#include "moonfuse/threads.h"

static double quota_cores;
static int shared_cores = MF_MOST_THREADS, sharing_processes = 1;

/* Version 2 has "QUOTA PERIOD" in one file. With no quota it says "max", and version 1 says -1. */
static void obey_group(const char *folder, int version, void *context)
{
    double *tightest = context;
    const double quota = mf_read_number(folder, version == 1 ? "cpu.cfs_quota_us" : "cpu.max", "");
    const double period = version == 1 ? mf_read_number(folder, "cpu.cfs_period_us", "")
                                       : mf_read_number(folder, "cpu.max", " ");
    if (quota > 0 && period > 0)
        *tightest = fmin(*tightest, quota / period);
}

double mf_cpu_quota_under(const char *root)
{
    double tightest = INFINITY;
    mf_visit_groups(root, "cpu", obey_group, &tightest);
    return tightest;
}

static void read_quota(void)
{
    quota_cores = ceil(mf_cpu_quota_under("/"));
}

static double cpu_quota(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, read_quota);
    return quota_cores;
}

int mf_count_cores(void)
{
    cpu_set_t allowed[8]; /* for the 8,192 processors that Linux may be built for */
    const int count =
        sched_getaffinity(0, sizeof allowed, allowed) == 0 ? CPU_COUNT_S(sizeof allowed, allowed) : 1;
    return (int)fmin(count, cpu_quota());
}

void mf_share_cores(int cores, int processes)
{
    shared_cores = cores;
    sharing_processes = processes;
}

/* OMP_NUM_THREADS may be a list, whose first number is for the outermost threads. */
double mf_number_setting(const char *name, double otherwise)
{
    const char *text = getenv(name);
    const long number = text ? strtol(text, NULL, 10) : 0;
    return number > 0 ? (double)number : otherwise;
}

int mf_default_threads(void)
{
    const double share = fmax(1, floor(fmin(shared_cores, cpu_quota()) / sharing_processes));
    const double wanted = mf_number_setting("OMP_NUM_THREADS", fmin(mf_count_cores(), share));
    return (int)fmin(wanted, fmin(mf_number_setting("OMP_THREAD_LIMIT", INFINITY), MF_MOST_THREADS));
}
