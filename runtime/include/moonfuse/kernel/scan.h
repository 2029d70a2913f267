/* How a thread goes through a scan. It owns the sequences whose middles are in its share of the rows, and
 * takes several through their steps together, so that each weight is loaded once for all of them. When one
 * ends the next takes its slot, which keeps the tiles full without sorting by length. */
#ifndef MOONFUSE_KERNEL_SCAN_H
#define MOONFUSE_KERNEL_SCAN_H

#include "moonfuse/kernel/product.h"
#include "moonfuse/kernel/sizes.h"

typedef struct {
    int64_t row;       /* of its current step */
    int64_t remaining; /* steps, with that one */
    int slot;          /* where its locals are */
} mf_sequence;

typedef struct {
    mf_range share;
    int64_t next, sequences;
    int direction, slots;
    int count;                         /* of the current sequences */
    mf_sequence active[MF_MOST_SLOTS]; /* those first, and then the free slots */
} mf_scan;

static inline mf_scan mf_start_scan(int64_t sequences, int64_t rows, int direction, int slots,
                                    const mf_step *step)
{
    mf_scan scan = {mf_share(rows, 1, mf_whole_team(step)), 0, sequences, direction, slots, 0, {{0}}};
    for (int slot = 0; slot < slots; slot++)
        scan.active[slot].slot = slot;
    return scan;
}

/* Whether to offer the sequence `next`. */
static inline bool mf_has_room(const mf_scan *scan)
{
    return scan->count < scan->slots && scan->next < scan->sequences;
}

static inline void mf_offer_sequence(mf_scan *scan, int64_t first_row, int64_t length)
{
    const int64_t middle = first_row + length / 2;
    scan->next++;
    if (length == 0 || middle < scan->share.first || middle >= scan->share.end)
        return;
    mf_sequence *taken = &scan->active[scan->count++];
    taken->row = scan->direction > 0 ? first_row : first_row + length - 1;
    taken->remaining = length;
}

/* False when all is done. */
static inline bool mf_next_step(mf_scan *scan)
{
    for (int at = scan->count - 1; at >= 0; at--) {
        mf_sequence *sequence = &scan->active[at];
        sequence->row += scan->direction;
        if (--sequence->remaining > 0)
            continue;
        const mf_sequence ended = *sequence;
        *sequence = scan->active[--scan->count];
        scan->active[scan->count] = ended;
    }
    return scan->count > 0 || scan->next < scan->sequences;
}

/* A tensor that has a row for each step, or a local that has one for each slot. */
typedef struct {
    float *start;
    int64_t width;
    bool is_local;
} mf_step_rows;

/* result = left x weights, for the current sequences. The weights are in panels, one after another. */
MF_ROUTINE void mf_multiply_step(const mf_scan *scan, mf_step_rows result, mf_step_rows left,
                                 const float *weights);

#endif
