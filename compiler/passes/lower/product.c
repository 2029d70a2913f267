/* The product skeleton. The left operand is a matrix in memory, or patches of one. The right one is any
 * expression, since it is packed anyway, and so is what becomes of each sum. */
#include <assert.h>

#include "passes/lower/lower.h"
#include "passes/product_layout.h"

static mf_point point_of(const mf_product_layout *layout, const mf_labelled *tensor, const mf_point *labels)
{
    const mf_run run = mf_label_run(&layout->labels, tensor->letters.text);
    mf_point point = {0};
    for (int at = 0; at < run.count; at++)
        point.at[at] = labels->at[run.positions[at]];
    return point;
}

mf_matrix mf_matrix_at(mf_exprs *exprs, int argument, mf_expr *address, int row_variable, int column_variable)
{
    mf_matrix matrix = {argument, address, mf_stride(exprs, address, row_variable),
                        mf_stride(exprs, address, column_variable)};
    assert(matrix.row_stride && matrix.column_stride);
    matrix.start = mf_minus(exprs, matrix.start,
                            mf_times(exprs, matrix.row_stride, mf_loop_variable(exprs, row_variable)));
    matrix.start = mf_minus(exprs, matrix.start,
                            mf_times(exprs, matrix.column_stride, mf_loop_variable(exprs, column_variable)));
    return matrix;
}

mf_matrix mf_loaded_matrix(mf_exprs *exprs, const mf_expr *element, int row_variable, int column_variable)
{
    assert(element->kind == MF_LOAD);
    return mf_matrix_at(exprs, (int)element->number, element->args[0], row_variable, column_variable);
}

mf_expr *mf_multiplied_expr(mf_exprs *exprs, int product)
{
    const unsigned loops = MF_AFTER_SUMS | 1U << MF_ROW_VARIABLE | 1U << MF_COLUMN_VARIABLE;
    return mf_intern(exprs, (mf_expr){.kind = MF_MULTIPLIED, .loops = loops, .number = product});
}

static mf_loop loop_over(mf_lowering *lowering, int variable, const mf_product_layout *layout,
                         const mf_letters *group, mf_point *point)
{
    const mf_run run = mf_label_run(&layout->labels, group->text);
    return mf_make_loop(lowering, variable, &layout->labels.space, &run, point);
}

static void split_into_offsets(mf_exprs *exprs, const mf_expr *element, mf_product *product)
{
    assert(element->kind == MF_LOAD);
    mf_expr *address = element->args[0], *none = mf_index(exprs, 0);
    product->row_offset = mf_terms_moved_by(exprs, address, MF_ROW_VARIABLE);
    product->depth_offset = mf_terms_moved_by(exprs, address, MF_DEPTH_VARIABLE);
    assert(!(product->row_offset->loops >> MF_DEPTH_VARIABLE & 1));
    mf_expr *start = mf_minus(exprs, address, mf_plus(exprs, product->row_offset, product->depth_offset));
    product->left = (mf_matrix){(int)element->number, start, none, none};
}

void mf_lower_product(mf_lowering *lowering, const mf_node *root)
{
    mf_exprs *exprs = lowering->exprs;
    const mf_node *node = lowering->compilation->decisions[root->id].product;
    const mf_product_layout layout = mf_product_layout_of(exprs->counts, node);
    mf_product *product = &lowering->kernel->product;
    lowering->kernel->skeleton = MF_PRODUCT_KERNEL;

    mf_point labels = {0};
    lowering->kernel->outer = loop_over(lowering, MF_OUTER_VARIABLE, &layout, &layout.batch, &labels);
    product->rows = loop_over(lowering, MF_ROW_VARIABLE, &layout, &layout.rows, &labels);
    product->columns = loop_over(lowering, MF_COLUMN_VARIABLE, &layout, &layout.columns, &labels);
    product->depth = loop_over(lowering, MF_DEPTH_VARIABLE, &layout, &layout.depth, &labels);
    product->depth.kind = MF_REDUCED_LOOP;

    const mf_point left = point_of(&layout, &layout.left, &labels);
    const mf_point right = point_of(&layout, &layout.right, &labels);
    const mf_point result = point_of(&layout, &layout.result, &labels);
    const mf_expr *left_at = mf_read(lowering, layout.left.node, &left);
    if (mf_has_patches(&layout))
        split_into_offsets(exprs, left_at, product);
    else
        product->left = mf_loaded_matrix(exprs, left_at, MF_ROW_VARIABLE, MF_DEPTH_VARIABLE);
    if (mf_has_packed_right(&layout))
        product->panels = mf_panels_of(lowering, mf_under_reshapes(layout.right.node));
    else
        product->right_at = mf_read(lowering, layout.right.node, &right);
    product->store = mf_store_at(lowering, root, &result, mf_read(lowering, root, &result));
    product->by_library = mf_goes_to_library(lowering->compilation->target, &layout);
    if (product->by_library) {
        product->right = mf_loaded_matrix(exprs, product->right_at, MF_DEPTH_VARIABLE, MF_COLUMN_VARIABLE);
        product->result = mf_matrix_at(exprs, product->store.argument, product->store.address,
                                       MF_ROW_VARIABLE, MF_COLUMN_VARIABLE);
    }
}
