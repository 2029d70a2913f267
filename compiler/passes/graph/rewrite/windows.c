/* Rules that bring a convolution, however it is written, into one form: a contraction of one window. */
#include <string.h>

#include "ir/ops/window.h"
#include "passes/graph/rewrite/rules.h"

static bool is_window(const mf_node *node)
{
    return node->op == &mf_window_op;
}

/* The position in `outer` of the axis that its argument has at `source`. */
static int position_of_source(const mf_slides *outer, int source)
{
    int at = 0;
    while (outer->along[at].is_new || mf_source_axis(outer, at) != source)
        at++;
    return at;
}

/* Whether it only takes every so many positions, all of which exist. */
static bool only_strides(const mf_node *window, int position)
{
    const mf_slide *slide = &window->with.slides->along[position];
    const mf_overhang overhang = mf_overhang_of(window, position);
    return slide->dilation == 0 && slide->spacing == 1 && overhang.before + overhang.after == 0;
}

/* Changes the slide of one of the outer window's axes, to lead to the inner one's argument. */
static bool compose_axis(const mf_node *outer, int position, mf_slide *composed)
{
    const mf_node *inner = outer->args[0];
    const int source = mf_source_axis(outer->with.slides, position);
    const mf_slide *first = &inner->with.slides->along[source], then = *composed;
    const bool is_kept = mf_is_plain_axis(outer, position);
    if (!is_kept && (first->is_new || mf_taps_of(inner->with.slides) >> source & 1))
        return false;
    if (mf_is_plain_axis(inner, source))
        return true;
    *composed = *first;
    composed->tap = first->dilation ? position_of_source(outer->with.slides, first->tap) : 0;
    composed->stride *= then.stride;
    composed->offset += first->stride * then.offset;
    const bool is_tap = mf_taps_of(outer->with.slides) >> position & 1;
    return is_kept ? first->is_new || !is_tap : only_strides(outer, position);
}

mf_node *mf_merge_windows(mf_graph *graph, mf_node *node)
{
    if (!is_window(node) || !is_window(node->args[0]))
        return NULL;
    mf_slides merged = *node->with.slides;
    for (int at = 0; at < node->shape.rank; at++)
        if (!merged.along[at].is_new && !compose_axis(node, at, &merged.along[at]))
            return NULL;
    return mf_window(graph, node->args[0]->args[0], &merged);
}

/* Splitting an axis in two, and keeping one position of the second, is a stride along it. */
mf_node *mf_stride_window(mf_graph *graph, mf_node *node)
{
    const int axis = node->with.axis - 1;
    if (node->op != &mf_slice_op || axis < 0 || node->shape.axes[axis + 1] != 1 ||
        !node->args[0]->op->moves_nothing)
        return NULL;
    const mf_shape *split = &node->args[0]->shape;
    mf_node *window = node->args[0]->args[0];
    if (!is_window(window) || split->rank != window->shape.rank + 1 || mf_is_count(split->axes[axis]))
        return NULL;
    for (int at = 0; at < window->shape.rank; at++)
        if (at != axis && window->shape.axes[at] != split->axes[at + (at > axis)])
            return NULL;
    mf_slides slides = mf_plain_slides(&window->shape);
    slides.shape.axes[axis] = split->axes[axis];
    slides.along[axis].stride = split->axes[axis + 1];
    slides.along[axis].offset = node->with.offset;
    return mf_reshape(graph, mf_window(graph, window, &slides), node->shape);
}

/* The first of the trailing axes of a window that a reshape merges into its last, or -1. */
static int first_flattened(const mf_node *node)
{
    const int last = node->shape.rank - 1;
    if (!node->op->moves_nothing || !is_window(node->args[0]) || last < 0 ||
        mf_is_count(node->shape.axes[last]))
        return -1;
    const mf_shape *whole = &node->args[0]->shape;
    return whole->rank > last + 1 && mf_common_axes(&node->shape, whole) >= last ? last : -1;
}

/* With the label `flat` replaced by several, whose sizes are `widths`. */
static mf_labelled unflattened(mf_graph *graph, mf_labelled x, char flat, const char *labels,
                               const mf_axis *widths)
{
    mf_labelled split = {0};
    mf_shape shape = {0};
    for (int at = 0; at < x.node->shape.rank; at++)
        for (int part = 0; x.letters.text[at] == flat ? labels[part] != '\0' : part == 0; part++) {
            const bool is_part = x.letters.text[at] == flat;
            split.letters.text[shape.rank] = (is_part ? labels + part : x.letters.text + at)[0];
            shape.axes[shape.rank++] = is_part ? widths[part] : x.node->shape.axes[at];
        }
    split.node = mf_reshape(graph, x.node, shape);
    return split;
}

/* A linear layer over flattened patches: the weight takes the window's axes instead. */
mf_node *mf_unflatten_window(mf_graph *graph, mf_node *node)
{
    for (int k = 0; mf_is_product(node) && node->arg_count == 2 && k < 2; k++) {
        const mf_labelled patches = mf_operand(node, k), weight = mf_operand(node, 1 - k);
        const int first = first_flattened(patches.node);
        if (first < 0)
            continue;
        const char flat = patches.letters.text[first];
        const mf_shape *whole = &patches.node->args[0]->shape;
        const mf_letters used = mf_label_space_of(&graph->counts, node).letters;
        const int count = whole->rank - first;
        if (mf_letter_at(node->with.labels->result, flat) >= 0 ||
            mf_letter_at(weight.letters.text, flat) < 0 || weight.node->shape.rank + count > MF_MAX_RANK ||
            (int)strlen(used.text) + count > MF_MAX_LABELS)
            continue;
        mf_letters labels = {0};
        for (int part = 0; part < count; part++)
            labels.text[part] = mf_unused_letter(mf_join_letters(used.text, labels.text).text);
        const mf_labelled operands[] = {
            {patches.node->args[0],
             mf_join_letters(mf_letters_between(patches.letters, 0, first).text, labels.text)},
            unflattened(graph, weight, flat, labels.text, whole->axes + first)};
        return mf_contract(graph, operands, 2, node->with.labels->result);
    }
    return NULL;
}

/* The gradient of a convolution's input is a sum over the taps of a window of a product, g x W. */

/* Whether the product's operand `which` alone has all the sliding axes and none of the taps. With a spacing
 * most of its patches would be zeros, and the product as it stands is small. */
static bool carries_slides(const mf_node *window, const mf_node *product, int which, unsigned summed)
{
    const mf_slides *slides = window->with.slides;
    const mf_labels *labels = product->with.labels;
    const unsigned taps = mf_taps_of(slides);
    for (int at = 0; at < window->shape.rank; at++) {
        const bool is_own = mf_letter_at(labels->operands[which], labels->result[at]) >= 0;
        const bool is_others = mf_letter_at(labels->operands[1 - which], labels->result[at]) >= 0;
        const bool slides_badly = !is_own || is_others || slides->along[at].spacing > 1 || summed >> at & 1;
        if ((taps >> at & 1 && is_own) || (!mf_is_plain_axis(window, at) && slides_badly))
            return false;
    }
    return product->args[which]->shape.rank + __builtin_popcount(taps) <= MF_MAX_RANK;
}

/* The same window of that operand. The taps go before its last axis, which is usually its channels. */
static mf_labelled slide_operand(mf_graph *graph, const mf_node *window, const char *result, mf_labelled x)
{
    const mf_slides *wanted = window->with.slides;
    mf_slides slides = mf_plain_slides(&x.node->shape);
    const mf_letters leading =
        mf_letters_between(x.letters, 0, x.node->shape.rank - (x.node->shape.rank > 1));
    mf_letters letters = leading;
    for (int at = 0, count = (int)strlen(leading.text); at < window->shape.rank; at++)
        if (mf_taps_of(wanted) >> at & 1) {
            mf_insert_tap(&slides, count, window->shape.axes[at]);
            letters.text[count++] = result[at];
        }
    letters = mf_join_letters(letters.text, x.letters.text);
    for (int at = 0; at < window->shape.rank; at++) {
        if (mf_is_plain_axis(window, at))
            continue;
        const int own = mf_letter_at(letters.text, result[at]);
        slides.shape.axes[own] = window->shape.axes[at];
        slides.along[own] = wanted->along[at];
        slides.along[own].tap = mf_letter_at(letters.text, result[wanted->along[at].tap]);
    }
    return (mf_labelled){mf_window(graph, x.node, &slides), letters};
}

static mf_node *convolve(mf_graph *graph, const mf_node *window, const mf_node *product, unsigned summed)
{
    if (!mf_is_product(product) || product->arg_count != 2)
        return NULL;
    const int which = carries_slides(window, product, 0, summed) ? 0 : 1;
    if (!carries_slides(window, product, which, summed))
        return NULL;
    const char *result = product->with.labels->result;
    mf_letters kept = {0};
    for (int at = 0, count = 0; result[at]; at++)
        if (!(summed >> at & 1))
            kept.text[count++] = result[at];
    const mf_labelled operands[] = {slide_operand(graph, window, result, mf_operand(product, which)),
                                    mf_operand(product, 1 - which)};
    return mf_contract(graph, operands, 2, kept.text);
}

/* Several convolutions of the same patches add up their gradients first. */
static mf_node *convolve_terms(mf_graph *graph, const mf_node *window, const mf_node *terms, unsigned summed,
                               int room)
{
    if (!mf_is_map(terms, "add") || room == 0)
        return convolve(graph, window, terms, summed);
    mf_node *later = convolve(graph, window, terms->args[1], summed);
    return later ? MF_APPLY(graph, "add", convolve_terms(graph, window, terms->args[0], summed, room - 1),
                            later)
                 : NULL;
}

mf_node *mf_slide_before_multiplying(mf_graph *graph, mf_node *node)
{
    if (node->op != &mf_sum_op || !is_window(node->args[0]))
        return NULL;
    const mf_node *window = node->args[0];
    const unsigned taps = mf_taps_of(window->with.slides);
    if (taps == 0 || taps & ~node->with.axes || window->args[0]->shape.rank != window->shape.rank)
        return NULL;
    return convolve_terms(graph, window, window->args[0], node->with.axes, MF_MAX_OPERANDS);
}
