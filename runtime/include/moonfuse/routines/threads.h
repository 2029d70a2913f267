/* The routine of kernel/threads.h: adding up the copies of a scatter's table. */
#ifndef MOONFUSE_ROUTINES_THREADS_H
#define MOONFUSE_ROUTINES_THREADS_H

#include "moonfuse/kernel/threads.h"

MF_ROUTINE void mf_add_up_copies(float *table, const float *own_copy, int64_t size, const mf_step *step)
{
    enum { CACHE_LINE_FLOATS = 16 };
    const mf_team team = mf_whole_team(step);
    for (int iteration = 0; iteration < team.size; iteration++) {
        const mf_range part =
            mf_share(size, CACHE_LINE_FLOATS, (mf_team){(team.member + iteration) % team.size, team.size});
        if (iteration > 0)
            mf_barrier(step);
        for (int64_t at = part.first; at < part.end; at += MF_LANES) {
            const int lanes = mf_lanes(part.end - at);
            const mf_vec own = mf_load(own_copy + at, lanes);
            mf_store(table + at, iteration > 0 ? mf_load(table + at, lanes) + own : own, lanes);
        }
    }
}

#endif
