/* The sizes that are fixed in the kernels' headers, and that the compiler's schedules must fit. Both compile
 * this file, so it needs no instruction set. */
#ifndef MOONFUSE_KERNEL_SIZES_H
#define MOONFUSE_KERNEL_SIZES_H

enum {
    MF_STRIP = 64,         /* the columns that are summed together: see mf_strip_sums */
    MF_STEP_TILE_ROWS = 6, /* the sequences in one register tile of a scan's product */
    MF_MOST_SLOTS = 48,    /* the sequences that a thread takes through a scan together */
};

#endif
