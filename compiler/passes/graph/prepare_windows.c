/* Lets a product read a window where its argument lies. The argument is padded first, so that every element
 * of the window is a plain load, whose address is an offset for its row plus one for its step of the depth.
 */
#include "ir/ops/window.h"
#include "passes/passes.h"
#include "passes/product_layout.h"

/* An axis before a ragged one has a stride for each example, which no two offsets can add up to. */
static bool has_fixed_strides(const mf_counts *counts, const mf_shape *shape)
{
    for (int at = 2; at < shape->rank; at++)
        if (mf_is_ragged(counts, shape->axes[at]) && !mf_is_ragged(counts, shape->axes[at - 1]))
            return false;
    return true;
}

/* Whether storing it would repeat its argument's elements, and offsets can do instead. */
static bool has_patches(const mf_graph *graph, const mf_node *node)
{
    if (node->op != &mf_window_op || mf_taps_of(node->with.slides) == 0 ||
        !has_fixed_strides(&graph->counts, &node->args[0]->shape))
        return false;
    for (int at = 0; at < node->shape.rank; at++)
        if (node->with.slides->along[at].spacing > 1)
            return false;
    return true;
}

static mf_node *as_patches(mf_graph *graph, const mf_node *window)
{
    enum { MOST_GROWTH = 2 }; /* beside the window itself. A wide dilation may ask for far more zeros */
    mf_slides inside = *window->with.slides, padding = mf_plain_slides(&window->args[0]->shape);
    for (int at = 0; at < window->shape.rank; at++) {
        const mf_overhang overhang = mf_overhang_of(window, at);
        if (overhang.before + overhang.after == 0)
            continue;
        const int source = mf_source_axis(&inside, at);
        padding.shape.axes[source] += overhang.before + overhang.after;
        padding.along[source].offset = -overhang.before;
        inside.along[at].offset += overhang.before;
    }
    const double before = mf_typical_elements(&graph->counts, &window->shape) +
                          mf_typical_elements(&graph->counts, &window->args[0]->shape);
    if (mf_typical_elements(&graph->counts, &padding.shape) > MOST_GROWTH * before)
        return NULL;
    const mf_node *unpadded = mf_window(graph, mf_window(graph, window->args[0], &padding), &inside);
    return unpadded ? mf_make_unary(graph, &mf_patches_op, unpadded->args[0], unpadded->with) : NULL;
}

/* The left operand is the one that lacks the result's last free axis, so the result may need another order.
 */
mf_node *mf_read_patches_in_place(mf_graph *graph, mf_node *product)
{
    const mf_product_layout layout = mf_product_layout_of(&graph->counts, product);
    const bool swaps = !has_patches(graph, layout.left.node);
    const mf_labelled *window = swaps ? &layout.right : &layout.left,
                      *other = swaps ? &layout.left : &layout.right;
    if (!has_patches(graph, window->node) || (swaps && mf_has_ragged(&graph->counts, &product->shape)))
        return product;
    const mf_labelled operands[] = {{as_patches(graph, window->node), window->letters}, *other};
    if (!operands[0].node)
        return product;
    const mf_letters rows = mf_letters_in(window->letters.text, layout.columns.text);
    const mf_letters order =
        swaps ? mf_join_letters(mf_join_letters(layout.batch.text, rows.text).text, layout.rows.text)
              : layout.result.letters;
    return mf_arrange(graph, (mf_labelled){mf_contract(graph, operands, 2, order.text), order},
                      layout.result.letters.text);
}
