/* The window: a tensor read at positions that slide along some of its widths, with zeros outside them.
 *
 * A 3 x 3 convolution's patches, with a stride of 2 and a padding of 1, are one window of x[b, h, w, c]:
 *
 *     patches[b, h, w, i, j, c] = x[b, 2 h + i - 1, 2 w + j - 1, c]
 *
 * Here h and w slide, i and j are their taps, and b and c are plain. Without taps it pads, or takes every
 * second row. Its gradient is a window too, summed over the taps:
 *
 *     dx[b, h, w, c] = the sum over i and j of dpatches[b, (h - i + 1) / 2, (w - j + 1) / 2, i, j, c]
 *
 * where a position that is not whole counts as outside. */
#ifndef MF_IR_OPS_WINDOW_H
#define MF_IR_OPS_WINDOW_H

#include "ir/ops/ops.h"

/* Of one axis of the result. Unless it is new, its argument's position along it is
 * (stride * its own + dilation * its tap's + offset) / spacing. */
typedef struct {
    int64_t stride, spacing; /* both 1 or more */
    int64_t dilation, offset;
    int32_t tap;    /* the position of an axis that is new or plain; 0 if the dilation is */
    int32_t is_new; /* the argument lacks it. No bool, since slides are compared as bytes */
} mf_slide;

struct mf_slides {
    mf_shape shape;
    mf_slide along[MF_MAX_RANK];
};

/* Slides that change nothing, for a builder to start from. */
mf_slides mf_plain_slides(const mf_shape *shape);

/* Makes room for a new axis at a position. There must be fewer than MF_MAX_RANK. */
void mf_insert_tap(mf_slides *slides, int position, mf_axis size);

mf_node *mf_window(mf_graph *graph, mf_node *x, const mf_slides *slides);

/* The position in a window's argument of an axis that is not new. */
int mf_source_axis(const mf_slides *slides, int position);

bool mf_is_plain_axis(const mf_node *window, int position);

/* A bit for each position that is some axis's tap. */
unsigned mf_taps_of(const mf_slides *slides);

/* The zeros that it reads before and after its argument along one axis, in units of 1 / spacing. */
typedef struct {
    int64_t before, after;
} mf_overhang;

mf_overhang mf_overhang_of(const mf_node *window, int position);

#endif
