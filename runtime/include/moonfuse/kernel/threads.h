/* In a step every thread calls every kernel, takes its share, and waits for the others. */
#ifndef MOONFUSE_KERNEL_THREADS_H
#define MOONFUSE_KERNEL_THREADS_H

#include "moonfuse/kernel/vector.h"
#include "moonfuse/program.h"

/* A function that is the same for every graph. It is declared here and defined under moonfuse/routines. */
#ifdef MF_LINKS_ROUTINES
#define MF_ROUTINE
#else
#define MF_ROUTINE __attribute__((noinline, unused)) static
#endif

static inline bool mf_is_first_thread(const mf_step *step)
{
    return step->member == 0;
}

static inline void mf_barrier(const mf_step *step)
{
    step->team->wait(step);
}

/* Stores a weight that every thread has read. An ordinary store must first take the line from the other
 * caches, which was seven times slower between two cores that share no L3. */
MF_INLINE void mf_publish(float *to, mf_vec x, int lanes, const mf_step *step)
{
    if (lanes == MF_LANES && step->threads > 1 && (uintptr_t)to % sizeof x == 0)
        mf_store_past_cache(to, x);
    else
        mf_store(to, x, lanes);
}

/* Who does a piece of work: this thread as one of the team, or this thread by itself. */
typedef struct {
    int member, size;
} mf_team;

static inline mf_team mf_whole_team(const mf_step *step)
{
    return (mf_team){step->member, step->threads};
}

static inline mf_team mf_alone(void)
{
    return (mf_team){0, 1};
}

typedef struct {
    int64_t first, end;
} mf_range;

static inline int64_t mf_least(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static inline int64_t mf_pieces(int64_t size, int64_t piece)
{
    return (size + piece - 1) / piece;
}

/* A member's part of [0, size), cut at multiples of `grain`. */
static inline mf_range mf_share(int64_t size, int64_t grain, mf_team team)
{
    const int64_t grains = mf_pieces(size, grain);
    return (mf_range){mf_least(grains * team.member / team.size * grain, size),
                      mf_least(grains * (team.member + 1) / team.size * grain, size)};
}

/* Adds up the threads' copies of a table. The table is cut into a part for each thread, and each thread adds
 * its copy to every part in rotation, starting with its own, so the order of the sums is fixed. */
MF_ROUTINE void mf_add_up_copies(float *table, const float *own_copy, int64_t size, const mf_step *step);

/* In a scatter that is shared by rows, each thread picks out the iterations that land in its own, a run at a
 * time. Listing them takes no branch, where skipping the others would be mispredicted half of the time. A row
 * gets its terms in their own order, however many threads there are. */
enum { MF_SIEVE_ITERATIONS = 128 }; /* a round figure: enough to keep many loads in flight */

typedef struct {
    int64_t first, end; /* the current run */
    int count;
    int64_t kept[MF_SIEVE_ITERATIONS];
} mf_sieve;

MF_INLINE bool mf_refill_sieve(mf_sieve *sieve, int64_t iterations)
{
    sieve->first = sieve->end;
    sieve->end = mf_least(sieve->first + MF_SIEVE_ITERATIONS, iterations);
    sieve->count = 0;
    return sieve->first < sieve->end;
}

MF_INLINE void mf_sift(mf_sieve *sieve, int64_t iteration, int64_t row, mf_range own_rows)
{
    sieve->kept[sieve->count] = iteration;
    sieve->count += (uint64_t)(row - own_rows.first) < (uint64_t)(own_rows.end - own_rows.first);
}

/* The first example whose middle is past the start of a member's share of the packed rows. */
static inline int64_t mf_first_example(const mf_packing *packing, int64_t examples, mf_team team)
{
    const int64_t row = packing->total * team.member / team.size;
    mf_range rest = {team.member == team.size ? examples : 0, examples};
    while (rest.first < rest.end) {
        const int64_t middle = (rest.first + rest.end) / 2;
        if (packing->starts[middle] + packing->starts[middle + 1] < 2 * row)
            rest.first = middle + 1;
        else
            rest.end = middle;
    }
    return rest.first;
}

/* This thread's examples. Shares are even in rows, so they are nearly the rows that the thread has in kernels
 * that see no examples, and the data stay in its cache. */
static inline mf_range mf_share_examples(const mf_packing *packing, int64_t examples, const mf_step *step)
{
    const mf_team team = mf_whole_team(step);
    return (mf_range){mf_first_example(packing, examples, team),
                      mf_first_example(packing, examples, (mf_team){team.member + 1, team.size})};
}

#endif
