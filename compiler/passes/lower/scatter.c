/* The scatter skeleton: nests that clear the result, then one for each pair of values and indices. The loops
 * over indices are ordered, so the result does not depend on threads. */
#include "passes/lower/lower.h"

static bool is_compact(const mf_lowering *lowering, const mf_node *node)
{
    return lowering->compilation->decisions[node->id].placement == MF_COMPACT;
}

/* On a target that shares a scatter out by rows, the axes before a row's own are all taken in order. */
static void order_axes(const mf_lowering *lowering, mf_nest_draft *draft, int first, int end)
{
    for (int at = mf_has_thread_blocks(lowering->compilation->target) ? 0 : first; at < end; at++)
        draft->kinds[at] = MF_ORDERED_LOOP;
}

static void name_row(const mf_lowering *lowering, mf_nest *nest, mf_expr *row)
{
    const bool may_share =
        mf_has_thread_blocks(lowering->compilation->target) || lowering->kernel->table_rows;
    if (may_share && mf_find_loop(nest, MF_ORDERED_LOOP))
        nest->row = row;
}

static void add_clearing_store(mf_lowering *lowering, const mf_nest_draft *draft, const mf_point *point,
                               mf_nest *nest)
{
    const mf_node *node = draft->nodes.items[0];
    mf_store store =
        mf_store_at(lowering, node, point, mf_number(lowering->exprs, node->dtype, node->with.value));
    store.watched = NULL;
    name_row(lowering, nest, point->at[node->with.axis]);
    MF_PUSH(lowering->pool, nest->stores, store);
}

static void add_slot_store(mf_lowering *lowering, const mf_nest_draft *draft, const mf_point *point,
                           mf_nest *nest)
{
    const int slots = mf_argument_of(lowering, draft->nodes.items[0]) + 1;
    MF_PUSH(lowering->pool, nest->stores,
            (mf_store){slots, point->at[0], mf_number(lowering->exprs, MF_INT, 0), NULL});
}

/* A compact scatter starts with every row in slot 0, and only that slot is cleared. */
static void clear(mf_lowering *lowering, mf_node_list nodes)
{
    const mf_node *node = nodes.items[0];
    mf_nest_draft draft = {mf_space_of(&node->shape), .add_stores = add_clearing_store, .nodes = nodes};
    if (is_compact(lowering, node)) {
        const mf_space slots = {1, {node->shape.axes[0] + 1}};
        mf_add_nest(lowering, &(mf_nest_draft){slots, .add_stores = add_slot_store, .nodes = nodes});
        draft.space.axes[0] = 1;
    }
    order_axes(lowering, &draft, node->with.axis + 1, node->with.axis + 1);
    mf_add_nest(lowering, &draft);
}

static mf_expr *claim_slot(mf_lowering *lowering, const mf_node *node, mf_expr *row)
{
    mf_exprs *exprs = lowering->exprs;
    const int64_t rows = node->shape.axes[0];
    const int64_t width = (int64_t)mf_typical_elements(exprs->counts, &node->shape) / rows;
    mf_expr *args[] = {row, mf_index(exprs, rows), mf_index(exprs, width)};
    return mf_intern(exprs, (mf_expr){.kind = MF_CLAIMED,
                                      .loops = 1U << MF_OUTER_VARIABLE,
                                      .number = mf_argument_of(lowering, node),
                                      .arg_count = MF_LENGTH(args),
                                      .args = args});
}

static void add_combining_store(mf_lowering *lowering, const mf_nest_draft *draft, const mf_point *point,
                                mf_nest *nest)
{
    const mf_node *node = draft->nodes.items[0];
    const mf_node *indices = node->args[draft->part + 1];
    const int axis = node->with.axis;
    mf_point target = *point;
    target.at[axis] = mf_index_element(&lowering->reader, indices, node->shape.axes[axis], point);
    name_row(lowering, nest, target.at[axis]);
    if (is_compact(lowering, node))
        target.at[axis] = claim_slot(lowering, node, target.at[axis]);
    for (int at = axis + 1; at < node->shape.rank; at++)
        target.at[at] = point->at[indices->shape.rank + at - axis - 1];

    mf_store store = mf_store_at(lowering, node, &target, mf_read(lowering, node->args[draft->part], point));
    unsigned every_loop = 1U << MF_OUTER_VARIABLE;
    MF_EACH (mf_loop, loop, nest->loops)
        every_loop |= 1U << loop->variable;
    /* Each nest must load the slot afresh, so this load is told apart from any that looks the same. */
    const mf_expr so_far = {.kind = MF_LOAD,
                            .dtype = node->dtype,
                            .loops = every_loop,
                            .number = store.argument,
                            .value = 1 + lowering->kernel->nests.count,
                            .arg_count = 1,
                            .args = &store.address};
    mf_expr *args[] = {mf_intern(lowering->exprs, so_far), store.value};
    store.value = mf_apply_expr(lowering->exprs, mf_find_map(node->op->combines_by), node->dtype, args,
                                MF_LENGTH(args));
    MF_PUSH(lowering->pool, nest->stores, store);
}

/* A CPU's threads can share a scatter that has a kernel to itself, though the kernel has no outer loop. */
static void describe_table(mf_lowering *lowering, const mf_node *node)
{
    const mf_compilation *compilation = lowering->compilation;
    if (compilation->groups.items[lowering->group].nests.count > 1 || node->with.axis > 0 ||
        is_compact(lowering, node) || mf_has_thread_blocks(compilation->target))
        return;
    lowering->kernel->table_rows = mf_size_expr(lowering->exprs, node->shape.axes[0], NULL);
    if (node->op->is_additive && node->dtype == MF_FLOAT && !mf_has_count(&node->shape))
        lowering->kernel->table_elements =
            (int64_t)mf_typical_elements(lowering->exprs->counts, &node->shape);
}

void mf_lower_scatter(mf_lowering *lowering, mf_node_list nodes)
{
    const mf_node *node = nodes.items[0];
    describe_table(lowering, node);
    clear(lowering, nodes);
    for (int part = 0; part < node->arg_count; part += 2) {
        mf_nest_draft draft = {mf_space_of(&node->args[part]->shape), .add_stores = add_combining_store,
                               .nodes = nodes, .part = part};
        order_axes(lowering, &draft, node->with.axis, node->args[part + 1]->shape.rank);
        mf_add_nest(lowering, &draft);
    }
    mf_note_node(lowering, node);
}
