/* with.axis is the first position that is not simply the argument's own. */
#include "ir/ops/window.h"

#include <math.h>
#include <string.h>

#include "ir/graph/walk.h"

static const mf_slide plain = {.stride = 1, .spacing = 1};

mf_slides mf_plain_slides(const mf_shape *shape)
{
    mf_slides slides = {.shape = *shape};
    for (int at = 0; at < shape->rank; at++)
        slides.along[at] = plain;
    return slides;
}

void mf_insert_tap(mf_slides *slides, int position, mf_axis size)
{
    for (int at = slides->shape.rank++; at > position; at--) {
        slides->shape.axes[at] = slides->shape.axes[at - 1];
        slides->along[at] = slides->along[at - 1];
    }
    slides->shape.axes[position] = size;
    slides->along[position] = (mf_slide){.stride = 1, .spacing = 1, .is_new = true};
    for (mf_slide *slide = slides->along; slide < slides->along + slides->shape.rank; slide++)
        slide->tap += slide->dilation != 0 && slide->tap >= position;
}

int mf_source_axis(const mf_slides *slides, int position)
{
    int source = 0;
    for (int at = 0; at < position; at++)
        source += !slides->along[at].is_new;
    return source;
}

static mf_axis source_size(const mf_node *window, int position)
{
    return window->args[0]->shape.axes[mf_source_axis(window->with.slides, position)];
}

bool mf_is_plain_axis(const mf_node *window, int position)
{
    const mf_slides *slides = window->with.slides;
    return memcmp(&slides->along[position], &plain, sizeof plain) == 0 &&
           slides->shape.axes[position] == source_size(window, position);
}

static bool is_sliding(const mf_node *window, int position)
{
    return !window->with.slides->along[position].is_new && !mf_is_plain_axis(window, position);
}

unsigned mf_taps_of(const mf_slides *slides)
{
    unsigned taps = 0;
    for (int at = 0; at < slides->shape.rank; at++)
        taps |= slides->along[at].dilation != 0 ? 1U << slides->along[at].tap : 0;
    return taps;
}

/* The positions that an axis of the argument spans, before they are divided by the spacing. */
static int64_t span_of(const mf_node *window, int position)
{
    return (source_size(window, position) - 1) * window->with.slides->along[position].spacing + 1;
}

mf_overhang mf_overhang_of(const mf_node *window, int position)
{
    if (!is_sliding(window, position))
        return (mf_overhang){0};
    const mf_slides *slides = window->with.slides;
    const mf_slide *slide = &slides->along[position];
    const int64_t reach = slide->dilation * (slides->shape.axes[slide->tap] - 1);
    const int64_t first = slide->offset + (reach < 0 ? reach : 0);
    const int64_t last =
        slide->offset + (reach > 0 ? reach : 0) + slide->stride * (slides->shape.axes[position] - 1);
    const int64_t after = last + 1 - span_of(window, position);
    return (mf_overhang){first < 0 ? -first : 0, after > 0 ? after : 0};
}

/* So that no position, even of the gradient, leaves 64 bits on the way to an address. */
static bool is_within_reach(const mf_node *window, int position)
{
    const mf_slides *slides = window->with.slides;
    const mf_slide *slide = &slides->along[position];
    const double reach = (double)slide->stride * (double)slides->shape.axes[position] +
                         (double)slide->spacing * (double)source_size(window, position) +
                         fabs((double)slide->dilation * (double)slides->shape.axes[slide->tap]) +
                         fabs((double)slide->offset);
    return reach <= MF_MAX_ELEMENTS * 4;
}

static bool infer_window(mf_graph *graph, mf_node *node)
{
    node->dtype = node->args[0]->dtype;
    node->shape = node->with.slides->shape;
    for (int at = 0; at < node->shape.rank; at++) {
        if (!is_sliding(node, at))
            continue;
        if (mf_is_count(source_size(node, at)) || mf_is_count(node->shape.axes[at]))
            return MF_REFUSE(graph, node, "window: it slides along widths alone");
        if (!is_within_reach(node, at))
            return MF_REFUSE(graph, node, "window: its positions must stay within 2^42");
    }
    return true;
}

static mf_node *window_gradient(mf_graph *graph, mf_node *node, mf_node *gradient, int which)
{
    (void)which;
    mf_slides back = mf_plain_slides(&node->shape);
    unsigned added = 0;
    for (int at = 0; at < node->shape.rank; at++) {
        const mf_slide *slide = &node->with.slides->along[at];
        added |= slide->is_new ? 1U << at : 0;
        if (!is_sliding(node, at))
            continue;
        back.shape.axes[at] = source_size(node, at);
        back.along[at] =
            (mf_slide){slide->spacing, slide->stride, -slide->dilation, -slide->offset, slide->tap, false};
    }
    return mf_sum(graph, mf_window(graph, gradient, &back), added);
}

static bool find_source(const mf_node *node, const mf_coordinates *place, mf_coordinates *source)
{
    for (int at = 0, from = 0; at < node->shape.rank; at++) {
        const mf_slide *slide = &node->with.slides->along[at];
        const int64_t wanted =
            slide->stride * place->at[at] + slide->dilation * place->at[slide->tap] + slide->offset;
        if (is_sliding(node, at) &&
            (wanted < 0 || wanted >= span_of(node, at) || wanted % slide->spacing != 0))
            return false;
        if (!slide->is_new)
            source->at[from++] = wanted / slide->spacing;
    }
    return true;
}

static void interpret_window(mf_interpreter *interpreter, const mf_node *node, double *out)
{
    MF_WALK (walk, interpreter, mf_space_of(&node->shape)) {
        mf_coordinates source = {0};
        if (find_source(node, &walk.place, &source))
            out[walk.count] = *mf_value_at(interpreter, node->args[0], &source);
    }
}

typedef struct {
    mf_expr *position; /* the nearest that exists, so that no load needs a guard */
    mf_expr *exists;   /* whether that is the one wanted; NULL if it always is */
} slid_position;

static slid_position slide_to(mf_exprs *exprs, const mf_node *node, int at, const mf_point *point)
{
    const mf_slide *slide = &node->with.slides->along[at];
    mf_expr *own = mf_times(exprs, point->at[at], mf_index(exprs, slide->stride));
    mf_expr *tap = mf_times(exprs, point->at[slide->tap], mf_index(exprs, slide->dilation));
    mf_expr *wanted = mf_plus(exprs, mf_plus(exprs, own, tap), mf_index(exprs, slide->offset));
    const mf_overhang overhang = mf_overhang_of(node, at);
    if (overhang.before + overhang.after == 0 && slide->spacing == 1)
        return (slid_position){wanted, NULL};
    mf_expr *span = mf_index(exprs, span_of(node, at)), *spacing = mf_index(exprs, slide->spacing);
    mf_expr *position = mf_quotient(exprs, mf_binary(exprs, MF_CLAMPED, wanted, span), spacing);
    mf_expr *miss = mf_minus(exprs, wanted, mf_times(exprs, position, spacing));
    return (slid_position){position, slide->spacing == 1
                                         ? mf_binary(exprs, MF_INSIDE, wanted, span)
                                         : mf_binary(exprs, MF_INSIDE, miss, mf_index(exprs, 1))};
}

static mf_expr *window_element(mf_reader *reader, const mf_node *node, const mf_point *point)
{
    mf_exprs *exprs = reader->exprs;
    mf_point source = {0};
    mf_expr *exists = NULL;
    for (int at = 0, from = 0; at < node->shape.rank; at++) {
        if (node->with.slides->along[at].is_new)
            continue;
        const slid_position slid = slide_to(exprs, node, at, point);
        source.at[from++] = slid.position;
        if (slid.exists)
            exists = exists ? mf_apply_expr(exprs, mf_find_map("bitwise_and"), MF_INT,
                                            (mf_expr *[]){exists, slid.exists}, 2)
                            : slid.exists;
    }
    mf_expr *element = reader->read(reader, node->args[0], &source);
    return exists ? mf_or_zero(exprs, exists, element) : element;
}

#define WINDOW(name_)                                                                                  \
    {                                                                                                  \
        .name = #name_, .fusion = MF_LOOKUP, .infer = infer_window, .gradient = window_gradient,       \
        .interpret = interpret_window, .element = window_element, .shared_axes = mf_shares_up_to_axis, \
        .cost = 1, .noun = #name_, .bounds = mf_bounds_of_first_or_zero, .linearity = MF_LINEAR        \
    }

const mf_op mf_window_op = WINDOW(window);
const mf_op mf_patches_op = WINDOW(patches);

mf_node *mf_window(mf_graph *graph, mf_node *x, const mf_slides *slides)
{
    if (!x)
        return NULL;
    mf_node draft = {.op = &mf_window_op, .arg_count = 1, .args = &x};
    mf_slides *own = mf_duplicate(graph->pool, slides, sizeof *slides);
    draft.with.slides = own;
    unsigned changed = 0;
    bool moves = false, is_empty = false;
    for (int at = 0; at < own->shape.rank; at++) {
        mf_slide *slide = &own->along[at];
        if (slide->dilation == 0 || own->shape.axes[slide->tap] == 1)
            slide->dilation = slide->tap = 0;
        changed |= mf_is_plain_axis(&draft, at) ? 0 : 1U << at;
        moves |= slide->is_new ? own->shape.axes[at] != 1 : is_sliding(&draft, at);
        is_empty |= !slide->is_new && source_size(&draft, at) == 0;
    }
    if (!moves || is_empty)
        return moves ? mf_constant(graph, x->dtype, own->shape, 0) : mf_reshape(graph, x, own->shape);
    draft.with.axis = __builtin_ctz(changed | mf_taps_of(own));
    return mf_make(graph, draft);
}
