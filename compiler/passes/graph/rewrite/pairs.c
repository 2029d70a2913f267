/* A product of two gathered rows, for many pairs of few rows, becomes a matrix product of the two tables and
 * a gather from that. An operand may also be a sum of gathers, or a concatenation along a summed label. */
#include <string.h>

#include "passes/graph/rewrite/rules.h"

enum {
    MOST_TERMS = 4
}; /* of one operand. It is small, since each two terms may make a product of their own */

/* A gather that stands in an operand from `first` on, along the label that parts are joined by. */
typedef struct {
    const mf_node *gather;
    int64_t first;
} term;

typedef struct {
    mf_letters letters;
    term terms[MOST_TERMS];
    int count;
} operand;

typedef struct {
    mf_graph *graph;
    mf_chain chain;
    mf_letters picks; /* the labels of the indices, with which the operands and the result all start */
    char joined;      /* the label that parts are joined by, or 0 */
    operand operands[2];
} pairing;

/* The product of two top-level counts could outgrow memory, whatever sizes are typical. */
static bool has_few_rows(const mf_counts *counts, const mf_node *gather)
{
    const mf_axis rows = gather->args[0]->shape.axes[gather->with.axis];
    return !mf_is_count(rows) || mf_is_ragged(counts, rows);
}

static bool add_gather(pairing *p, operand *into, const mf_node *gather, int64_t first)
{
    const int axis = gather->with.axis;
    const mf_letters picks = mf_letters_between(into->letters, 0, gather->args[1]->shape.rank);
    if (into->count == MOST_TERMS || !has_few_rows(p->chain.counts, gather) ||
        (int)strlen(picks.text) == axis || !mf_has_only_widths(&gather->args[0]->shape, axis + 1) ||
        (p->picks.text[0] && strcmp(p->picks.text, picks.text) != 0))
        return false;
    p->picks = picks;
    into->terms[into->count++] = (term){gather, first};
    return true;
}

static bool find_terms(pairing *p, operand *into, const mf_node *node, int64_t first, int nesting)
{
    if (node->op == &mf_gather_op)
        return add_gather(p, into, node, first);
    const bool joins = node->op == &mf_concat_op;
    if (nesting == MOST_TERMS || (!joins && !mf_is_map(node, "add")))
        return false;
    if (joins) {
        const char label = into->letters.text[node->with.axis];
        if (mf_letter_at(p->chain.labels.result, label) >= 0 || (p->joined && p->joined != label))
            return false;
        p->joined = label;
    }
    for (int k = 0; k < node->arg_count; first += joins ? node->args[k]->shape.axes[node->with.axis] : 0, k++)
        if (!find_terms(p, into, node->args[k], first, nesting + 1))
            return false;
    return true;
}

/* Two terms, one of each operand, and what they have in common of the joined label. */
typedef struct {
    term terms[2];
    int64_t first, width;
    int axis; /* of the two tables' rows in their product */
} meeting;

static meeting meeting_of(const pairing *p, int which)
{
    meeting m = {.terms = {p->operands[0].terms[which / p->operands[1].count],
                           p->operands[1].terms[which % p->operands[1].count]}};
    int64_t end = INT64_MAX;
    for (int k = 0; k < 2; k++) {
        const term *t = &m.terms[k];
        const int64_t width =
            p->joined ? t->gather->shape.axes[mf_letter_at(p->operands[k].letters.text, p->joined)] : 1;
        m.first = t->first > m.first ? t->first : m.first;
        end = t->first + width < end ? t->first + width : end;
        m.axis = t->gather->with.axis > m.axis ? t->gather->with.axis : m.axis;
    }
    m.width = end - m.first;
    return m;
}

static double size_of(const pairing *p, mf_letters letters)
{
    return mf_size_of_labels(&p->chain, letters.text);
}

/* The tables' product, and then the gathers. Their gradient is a select, which for each pair runs through all
 * the second table's rows. */
static double cost_of(const pairing *p, const meeting *m)
{
    double rows[2];
    for (int k = 0; k < 2; k++) {
        const mf_node *gather = m->terms[k].gather;
        const mf_axis axis = gather->args[0]->shape.axes[gather->with.axis];
        rows[k] = (double)(mf_is_count(axis) ? p->chain.counts->items[mf_count_index(axis)].typical : axis);
    }
    const char *result = p->chain.labels.result;
    const double stored = size_of(p, mf_letters_between(p->picks, 0, m->axis)) * rows[0] * rows[1] *
                          size_of(p, mf_letters_not_in(result, p->picks.text));
    const double whole = size_of(p, (mf_letters){{p->joined}});
    const double depth = size_of(p, mf_letters_not_in(p->chain.space.letters.text, result));
    return stored * (depth * (double)m->width / whole + MF_COST_OF_STORING) +
           size_of(p, mf_join_letters(result, "")) * (rows[1] + MF_COST_WITHOUT_TILES);
}

static mf_labelled table_of(const pairing *p, const meeting *m, int which, char row)
{
    const term *t = &m->terms[which];
    const mf_letters *given = &p->operands[which].letters;
    mf_letters letters = mf_letters_between(*given, 0, t->gather->with.axis + 1);
    letters.text[t->gather->with.axis] = row;
    letters = mf_join_letters(letters.text, given->text + strlen(p->picks.text));
    mf_node *table = t->gather->args[0];
    if (p->joined)
        table =
            mf_slice(p->graph, table, mf_letter_at(letters.text, p->joined), m->first - t->first, m->width);
    return (mf_labelled){table, letters};
}

static mf_node *pick_from_product(const pairing *p, const meeting *m)
{
    mf_letters rows = {{mf_unused_letter(p->chain.space.letters.text)}};
    rows.text[1] = mf_unused_letter(mf_join_letters(p->chain.space.letters.text, rows.text).text);
    const mf_labelled tables[] = {table_of(p, m, 0, rows.text[0]), table_of(p, m, 1, rows.text[1])};
    const mf_letters leading = mf_join_letters(mf_letters_between(p->picks, 0, m->axis).text, rows.text);
    const int picks = (int)strlen(p->picks.text);
    mf_node *product =
        mf_contract(p->graph, tables, 2, mf_join_letters(leading.text, p->chain.labels.result + picks).text);
    mf_node *first = mf_gather(p->graph, product, m->axis, m->terms[0].gather->args[1]);
    return mf_gather(p->graph, first, picks, m->terms[1].gather->args[1]);
}

static bool find_pairing(pairing *p, const mf_node *node)
{
    for (int k = 0; k < 2; k++) {
        p->operands[k].letters = mf_operand(node, k).letters;
        if (!find_terms(p, &p->operands[k], node->args[k], 0, 0))
            return false;
    }
    return strncmp(p->picks.text, node->with.labels->result, strlen(p->picks.text)) == 0 &&
           node->shape.rank < MF_MAX_RANK && p->chain.space.space.rank < MF_MAX_LABELS - 1;
}

mf_node *mf_multiply_before_pairing(mf_graph *graph, mf_node *node)
{
    if (node->op != &mf_contraction_op || node->arg_count != 2)
        return NULL;
    pairing p = {.graph = graph, .chain = mf_chain_of(graph, node)};
    if (!find_pairing(&p, node))
        return NULL;
    const int meetings = p.operands[0].count * p.operands[1].count;
    double cost = 0;
    for (int at = 0; at < meetings; at++) {
        const meeting m = meeting_of(&p, at);
        cost += m.width > 0 ? cost_of(&p, &m) : 0;
    }
    const double cost_as_written = MF_COST_WITHOUT_TILES * size_of(&p, p.chain.space.letters);
    if (cost >= cost_as_written / 2) /* it must save a clear share, since typical sizes are only estimates */
        return NULL;
    mf_node *sum = NULL;
    for (int at = 0, terms = 0; at < meetings; at++) {
        const meeting m = meeting_of(&p, at);
        if (m.width > 0)
            sum =
                terms++ ? MF_APPLY(graph, "add", sum, pick_from_product(&p, &m)) : pick_from_product(&p, &m);
    }
    return sum;
}
