/* The gradient of a max is 0 except where an element won. A product or a sum over such a tensor needs only
 * the winners: it becomes a gather or a scatter at their places. */
#include <string.h>

#include "passes/graph/rewrite/rules.h"

/* Round figures that bound the search. Each term becomes a gather or a scatter of its own. */
enum { MOST_TERMS = 4, MOST_NESTED_MAPS = 8 };

/* A tensor [B..., N, R...] as a sum of terms that each have one element along N. */
typedef struct {
    int axis, count;
    struct {
        mf_node *place, *value; /* [B..., R...] */
    } terms[MOST_TERMS];
} winners;

static mf_shape without_axis(mf_shape shape, int axis)
{
    shape.rank--;
    memmove(shape.axes + axis, shape.axes + axis + 1, (size_t)(shape.rank - axis) * sizeof *shape.axes);
    return shape;
}

static bool repeats_along(const mf_node *x, int axis)
{
    return x->op == &mf_broadcast_op && x->args[0]->shape.rank == x->shape.rank &&
           x->args[0]->shape.axes[axis] == 1;
}

static mf_node *element_at(mf_graph *graph, mf_node *x, int axis, mf_node *place)
{
    if (x->op == &mf_constant_op)
        return mf_constant(graph, x->dtype, place->shape, x->with.value);
    if (repeats_along(x, axis))
        return mf_broadcast(graph, mf_reshape(graph, x->args[0], without_axis(x->args[0]->shape, axis)),
                            place->shape);
    const int last = x->shape.rank - 1;
    int order[MF_MAX_RANK] = {0};
    for (int at = 0; at <= last; at++)
        order[at] = at == last ? axis : at + (at >= axis);
    return mf_gather(graph, mf_transpose(graph, x, order), last, place);
}

/* An empty axis has no winner to gather. */
static bool is_never_empty(const mf_counts *counts, mf_axis axis)
{
    return mf_is_count(axis) ? counts->items[mf_count_index(axis)].nonempty : axis > 0;
}

/* The argmax in `iota == argmax`, as the gradient of a max has it; or NULL. */
static mf_node *winning_place(const mf_counts *counts, const mf_node *test)
{
    if (!mf_is_map(test, "equal") || test->args[0]->op != &mf_iota_op)
        return NULL;
    const int axis = test->args[0]->with.axis;
    if (!repeats_along(test->args[1], axis) || !is_never_empty(counts, test->shape.axes[axis]))
        return NULL;
    const mf_node *spread = test->args[1]->args[0];
    mf_node *place = (mf_node *)mf_under_reshapes(spread);
    const mf_shape kept = without_axis(spread->shape, axis);
    const bool is_its_own = place->op == &mf_argmax_op && place->with.axes == 1U << axis &&
                            mf_same_shape(&place->args[0]->shape, &test->shape) &&
                            mf_same_shape(&place->shape, &kept);
    return is_its_own ? place : NULL;
}

/* Whether a map is 0 wherever that argument is, and proportional to it elsewhere. */
static bool is_proportional_to(const mf_node *map, int which)
{
    for (int k = 0; map->op->linearity == MF_LINEAR && k < map->arg_count; k++)
        if (k != which && mf_is_linear_argument(map, k) && !mf_is_constant(map->args[k], 0))
            return false;
    return mf_is_linear_argument(map, which);
}

static void map_values(mf_graph *graph, const mf_node *map, int which, winners *found)
{
    for (int at = 0; at < found->count; at++) {
        mf_node *args[MF_MAX_ARITY] = {0};
        for (int k = 0; k < map->arg_count; k++)
            args[k] = k == which ? found->terms[at].value
                                 : element_at(graph, map->args[k], found->axis, found->terms[at].place);
        found->terms[at].value = mf_map(graph, map->op, args);
    }
}

static winners join_winners(winners a, winners b)
{
    if (a.count == 0 || b.count == 0 || a.axis != b.axis || a.count + b.count > MOST_TERMS)
        return (winners){0};
    memcpy(a.terms + a.count, b.terms, (size_t)b.count * sizeof *b.terms);
    a.count += b.count;
    return a;
}

/* The result has no terms if the node is not of this form. */
static winners find_winners(mf_graph *graph, const mf_node *node, int nesting)
{
    if (node->op->fusion != MF_MAP || nesting == MOST_NESTED_MAPS)
        return (winners){0};
    if (mf_is_map(node, "add")) {
        const winners first = find_winners(graph, node->args[0], nesting + 1);
        return first.count ? join_winners(first, find_winners(graph, node->args[1], nesting + 1)) : first;
    }
    mf_node *place = mf_is_map(node, "where") && is_proportional_to(node, 1)
                         ? winning_place(&graph->counts, node->args[0])
                         : NULL;
    if (place) {
        const int axis = __builtin_ctz(place->with.axes);
        return (winners){axis, 1, {{place, element_at(graph, node->args[1], axis, place)}}};
    }
    winners found = {0};
    for (int k = 0; found.count == 0 && k < node->arg_count; k++) {
        found = is_proportional_to(node, k) ? find_winners(graph, node->args[k], nesting + 1) : found;
        map_values(graph, node, k, &found);
    }
    return found;
}

static bool are_few(const mf_graph *graph, const mf_node *dense, const winners *found)
{
    const mf_axis axis = dense->shape.axes[found->axis];
    const int64_t size = mf_is_count(axis) ? graph->counts.items[mf_count_index(axis)].typical : axis;
    return found->count > 0 && found->count * MF_COST_WITHOUT_TILES < size;
}

static mf_node *add_term(mf_graph *graph, mf_node *sum, mf_node *term)
{
    return sum ? MF_APPLY(graph, "add", sum, term) : term;
}

mf_node *mf_sum_only_winners(mf_graph *graph, mf_node *node)
{
    if (node->op != &mf_sum_op || node->dtype != MF_FLOAT)
        return NULL;
    const winners found = find_winners(graph, node->args[0], 0);
    if (!(node->with.axes >> found.axis & 1) || !are_few(graph, node->args[0], &found))
        return NULL;
    mf_node *sum = NULL;
    for (int at = 0; at < found.count; at++)
        sum = add_term(graph, sum, found.terms[at].value);
    const unsigned below = (1U << found.axis) - 1;
    return mf_sum(graph, sum, (node->with.axes & below) | (node->with.axes >> 1 & ~below));
}

/* A contraction of winners [B..., N, R...] with another operand. */
typedef struct {
    winners found;
    mf_axis size; /* of N */
    mf_labelled other;
    mf_letters places; /* B, R */
    mf_letters terms;  /* B, R, and the other operand's own labels */
    mf_letters table;  /* B, N, and those */
} sparse_product;

static sparse_product take_apart(mf_graph *graph, const mf_node *node, int which)
{
    const mf_labelled dense = mf_operand(node, which);
    sparse_product p = {find_winners(graph, dense.node, 0), .other = mf_operand(node, 1 - which)};
    const int axis = p.found.axis;
    const bool is_summed = mf_letter_at(node->with.labels->result, dense.letters.text[axis]) < 0;
    const mf_letters own =
        mf_letters_not_in(is_summed ? p.other.letters.text : node->with.labels->result, dense.letters.text);
    p.size = dense.node->shape.axes[axis];
    const mf_letters after = mf_letters_between(dense.letters, axis + 1, dense.node->shape.rank);
    p.places = mf_join_letters(mf_letters_between(dense.letters, 0, axis).text, after.text);
    p.terms = mf_join_letters(p.places.text, own.text);
    p.table = mf_join_letters(mf_letters_between(dense.letters, 0, axis + 1).text, own.text);
    return p;
}

static bool has_exactly(const char *letters, const mf_letters *wanted)
{
    return strlen(letters) == strlen(wanted->text) && !mf_letters_not_in(letters, wanted->text).text[0];
}

static mf_node *scale_by_winner(mf_graph *graph, const sparse_product *p, int at, mf_node *rows)
{
    const mf_labelled value = {p->found.terms[at].value, p->places};
    return MF_APPLY(graph, "multiply", mf_arrange(graph, value, p->terms.text), rows);
}

/* N is summed over, so each winner takes its own row of the other operand. */
static mf_labelled gather_rows(mf_graph *graph, const sparse_product *p)
{
    mf_node *table = mf_arrange(graph, p->other, p->table.text), *sum = NULL;
    for (int at = 0; at < p->found.count; at++)
        sum = add_term(
            graph, sum,
            scale_by_winner(graph, p, at, mf_gather(graph, table, p->found.axis, p->found.terms[at].place)));
    return (mf_labelled){sum, p->terms};
}

/* A sum takes each result through all the examples, which for gathered rows misses the cache every time. A
 * scatter goes an example at a time. */
static mf_labelled sum_by_example(mf_graph *graph, const sparse_product *p, mf_labelled terms,
                                  const char *result)
{
    const int axis = p->found.axis;
    const mf_shape places = p->found.terms[0].place->shape;
    const mf_letters kept = mf_letters_between(terms.letters, axis, (int)strlen(terms.letters.text));
    if (axis == 0 || places.rank != axis + 1 || !has_exactly(result, &kept))
        return terms;
    return (mf_labelled){
        mf_scatter_add(graph, terms.node, 0, mf_iota(graph, places, axis), places.axes[axis]), kept};
}

/* R is summed over, so each winner adds to its own row of the result. */
static mf_labelled scatter_rows(mf_graph *graph, const sparse_product *p)
{
    mf_node *rows = mf_arrange(graph, p->other, p->terms.text), *sum = NULL;
    for (int at = 0; at < p->found.count; at++)
        sum = add_term(graph, sum,
                       mf_scatter_add(graph, scale_by_winner(graph, p, at, rows), p->found.axis,
                                      p->found.terms[at].place, p->size));
    return (mf_labelled){sum, p->table};
}

static mf_node *multiply_winners(mf_graph *graph, const mf_node *node, int which)
{
    const char *result = node->with.labels->result;
    const sparse_product p = take_apart(graph, node, which);
    if (!are_few(graph, node->args[which], &p.found) || strlen(p.terms.text) > MF_MAX_RANK ||
        strlen(p.table.text) > MF_MAX_RANK)
        return NULL;
    const mf_label_space space = mf_label_space_of(&graph->counts, node);
    const mf_shape terms = mf_label_shape(&space, p.terms.text);
    const char along = p.table.text[p.found.axis];
    if (!mf_has_only_widths(&terms, p.found.axis))
        return NULL;
    if (has_exactly(p.other.letters.text, &p.table) && mf_letter_at(result, along) < 0)
        return mf_arrange(graph, sum_by_example(graph, &p, gather_rows(graph, &p), result), result);
    if (has_exactly(result, &p.table) && mf_letter_at(p.other.letters.text, along) < 0)
        return mf_arrange(graph, scatter_rows(graph, &p), result);
    return NULL;
}

mf_node *mf_multiply_only_winners(mf_graph *graph, mf_node *node)
{
    if (node->op != &mf_contraction_op || node->arg_count != 2)
        return NULL;
    mf_node *cheaper = multiply_winners(graph, node, 0);
    return cheaper ? cheaper : multiply_winners(graph, node, 1);
}
