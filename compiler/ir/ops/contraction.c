/* The contraction: a sum of products over labelled axes, with any number of operands. */
#include "ir/ops/contraction.h"

#include <assert.h>
#include <ctype.h>
#include <string.h>

#include "ir/graph/walk.h"
#include "ir/ops/integers.h"

int mf_letter_at(const char *letters, char letter)
{
    const char *found = strchr(letters, letter);
    return found ? (int)(found - letters) : -1;
}

static mf_letters filter_letters(mf_letters kept, const char *from, const char *others, bool wanted_inside)
{
    for (size_t count = strlen(kept.text); *from && count < MF_MAX_LABELS; from++)
        if ((mf_letter_at(others, *from) >= 0) == wanted_inside)
            kept.text[count++] = *from;
    return kept;
}

mf_letters mf_letters_in(const char *from, const char *others)
{
    return filter_letters((mf_letters){0}, from, others, true);
}

mf_letters mf_letters_not_in(const char *from, const char *others)
{
    return filter_letters((mf_letters){0}, from, others, false);
}

mf_letters mf_join_letters(const char *first, const char *then)
{
    return filter_letters(mf_letters_not_in(first, ""), then, first, false);
}

mf_letters mf_letters_between(mf_letters all, int first, int end)
{
    all.text[end] = '\0';
    return mf_join_letters(all.text + first, "");
}

char mf_unused_letter(const char *used)
{
    return mf_letters_not_in("abcdefghijklmnopqrstuvwxyz", used).text[0];
}

mf_labelled mf_operand(const mf_node *contraction, int which)
{
    return (mf_labelled){contraction->args[which],
                         mf_join_letters(contraction->with.labels->operands[which], "")};
}

/* The first operand that has a label, or -1. */
static int first_with(const mf_node *node, char letter)
{
    for (int k = 0; k < node->arg_count; k++)
        if (mf_letter_at(node->with.labels->operands[k], letter) >= 0)
            return k;
    return -1;
}

static mf_axis axis_of(const mf_node *node, char letter)
{
    const int k = first_with(node, letter);
    assert(k >= 0);
    return node->args[k]->shape.axes[mf_letter_at(node->with.labels->operands[k], letter)];
}

/* The label of the parent in the first ragged operand, or none. */
static mf_letters parent_label(const mf_counts *counts, const mf_node *node)
{
    for (int k = 0; k < node->arg_count; k++)
        if (mf_has_ragged(counts, &node->args[k]->shape))
            return (mf_letters){{node->with.labels->operands[k][0]}};
    return (mf_letters){0};
}

mf_label_space mf_label_space_of(const mf_counts *counts, const mf_node *contraction)
{
    mf_label_space labels = {.letters = parent_label(counts, contraction)};
    for (int k = 0; k < contraction->arg_count; k++)
        labels.letters = mf_join_letters(labels.letters.text, contraction->with.labels->operands[k]);
    for (const char *letter = labels.letters.text; *letter; letter++)
        labels.space.axes[labels.space.rank++] = axis_of(contraction, *letter);
    return labels;
}

mf_run mf_label_run(const mf_label_space *labels, const char *letters)
{
    mf_run run = {0};
    for (; *letters; letters++)
        run.positions[run.count++] = mf_letter_at(labels->letters.text, *letters);
    return run;
}

mf_shape mf_label_shape(const mf_label_space *labels, const char *letters)
{
    mf_shape shape = {0};
    for (; *letters; letters++)
        shape.axes[shape.rank++] = labels->space.axes[mf_letter_at(labels->letters.text, *letters)];
    return shape;
}

static bool check_operand(mf_graph *graph, const mf_node *node, int which, const char *what)
{
    const mf_counts *counts = &graph->counts;
    const mf_shape *shape = &node->args[which]->shape;
    const char *letters = node->with.labels->operands[which];
    if ((int)strlen(letters) != shape->rank)
        return MF_REFUSE(graph, node, "%s: \"%s\" labels %zu axes, but its operand has %d", what, letters,
                         strlen(letters), shape->rank);
    for (int at = 0; at < shape->rank; at++) {
        const mf_axis first = axis_of(node, letters[at]);
        const bool summed = mf_letter_at(node->with.labels->result, letters[at]) < 0;
        if (first != shape->axes[at])
            return MF_REFUSE(graph, node, "%s: %s sizes differ (%s and %s)", what, summed ? "inner" : "batch",
                             mf_axis_text(counts, first).text, mf_axis_text(counts, shape->axes[at]).text);
    }
    if (mf_has_ragged(counts, shape) && letters[0] != parent_label(counts, node).text[0])
        return MF_REFUSE(graph, node, "%s: ragged operands must have the same first axis, under one label",
                         what);
    return true;
}

static bool check_contraction(mf_graph *graph, mf_node *node, const char *what)
{
    for (int k = 0; k < node->arg_count; k++)
        if (!check_operand(graph, node, k, what))
            return false;
    const char *result = node->with.labels->result;
    for (const char *letter = result; *letter; letter++)
        if (first_with(node, *letter) < 0)
            return MF_REFUSE(graph, node, "%s: no operand has the result's label '%c'", what, *letter);
    const mf_label_space labels = mf_label_space_of(&graph->counts, node);
    node->dtype = MF_FLOAT;
    node->shape = mf_label_shape(&labels, result);
    if (mf_has_ragged(&graph->counts, &node->shape) && result[0] != labels.letters.text[0])
        return MF_REFUSE(graph, node, "%s: a result with a ragged axis must start with that axis's parent",
                         what);
    return true;
}

static bool infer_contraction(mf_graph *graph, mf_node *node)
{
    return check_contraction(graph, node, "einsum");
}

/* The other operands, contracted with the gradient. A label that only this operand has was merely summed. */
static mf_node *contraction_gradient(mf_graph *graph, mf_node *node, mf_node *gradient, int which)
{
    mf_labelled operands[MF_MAX_OPERANDS];
    mf_letters known = {0};
    for (int k = 0; k < node->arg_count; k++) {
        operands[k] = k == which ? (mf_labelled){gradient, mf_join_letters(node->with.labels->result, "")}
                                 : mf_operand(node, k);
        known = mf_join_letters(known.text, operands[k].letters.text);
    }
    const char *wanted = node->with.labels->operands[which];
    const mf_letters found = mf_letters_in(wanted, known.text);
    const mf_labelled partial = {mf_contract(graph, operands, node->arg_count, found.text), found};
    return mf_broadcast(graph, mf_arrange(graph, partial, wanted), node->args[which]->shape);
}

/* A tensor's elements along the last label of the space. */
typedef struct {
    double *first;
    ptrdiff_t stride;
} line;

static line line_of(const mf_interpreter *interpreter, const mf_node *tensor, const mf_run *run,
                    const mf_coordinates *place, int last)
{
    mf_coordinates own = {0};
    mf_coordinates next = {0};
    for (int at = 0; at < run->count; at++) {
        own.at[at] = place->at[run->positions[at]];
        next.at[at] = own.at[at] + (run->positions[at] == last);
    }
    double *first = mf_value_at(interpreter, tensor, &own);
    return (line){first, mf_value_at(interpreter, tensor, &next) - first};
}

/* Every combination of labels adds one product. The last label runs in a loop of its own, only for speed. */
static void interpret_contraction(mf_interpreter *interpreter, const mf_node *node, double *out)
{
    (void)out;
    const mf_label_space labels = mf_label_space_of(&interpreter->graph->counts, node);
    const int operands = node->arg_count;
    mf_run runs[MF_MAX_OPERANDS];
    for (int k = 0; k < operands; k++)
        runs[k] = mf_label_run(&labels, node->with.labels->operands[k]);
    const mf_run result_run = mf_label_run(&labels, node->with.labels->result);
    mf_space outer = labels.space;
    const mf_axis inner = outer.rank > 0 ? outer.axes[--outer.rank] : 1;
    MF_WALK (walk, interpreter, outer) {
        const int64_t size = mf_size_at(interpreter, inner, &walk.place);
        if (size == 0)
            continue;
        line lines[MF_MAX_OPERANDS];
        for (int k = 0; k < operands; k++)
            lines[k] = line_of(interpreter, node->args[k], &runs[k], &walk.place, outer.rank);
        const line sums = line_of(interpreter, node, &result_run, &walk.place, outer.rank);
        for (int64_t at = 0; at < size; at++) {
            double product = 1;
            for (int k = 0; k < operands; k++)
                product *= lines[k].first[at * lines[k].stride];
            sums.first[at * sums.stride] += product;
        }
    }
}

const mf_op mf_contraction_op = {.name = "contraction",
                                 .fusion = MF_PRODUCT,
                                 .infer = infer_contraction,
                                 .gradient = contraction_gradient,
                                 .interpret = interpret_contraction,
                                 .noun = "product",
                                 .linearity = MF_MULTILINEAR,
                                 .is_additive = true};

static mf_node *make_contraction(mf_graph *graph, const char *what, mf_node *const *operands,
                                 int operand_count, const mf_labels *labels)
{
    mf_node *args[MF_MAX_OPERANDS];
    for (int k = 0; k < operand_count; k++) {
        args[k] = mf_as_float(graph, operands[k]);
        if (!args[k])
            return NULL;
    }
    mf_node draft = {.op = &mf_contraction_op, .arg_count = operand_count, .args = args};
    draft.with.labels = mf_duplicate(graph->pool, labels, sizeof *labels);
    return check_contraction(graph, &draft, what) ? mf_make(graph, draft) : NULL;
}

mf_node *mf_contract(mf_graph *graph, const mf_labelled *operands, int operand_count, const char *result)
{
    mf_labels labels = {0};
    mf_node *nodes[MF_MAX_OPERANDS];
    for (int k = 0; k < operand_count; k++) {
        nodes[k] = operands[k].node;
        memcpy(labels.operands[k], operands[k].letters.text, strlen(operands[k].letters.text));
    }
    if (strlen(result) > MF_MAX_RANK) {
        mf_refuse(graph, NULL, 0, "einsum: a partial result would have more than %d axes", MF_MAX_RANK);
        return NULL;
    }
    memcpy(labels.result, result, strlen(result));
    return make_contraction(graph, "einsum", nodes, operand_count, &labels);
}

/* Reads one tensor's labels, and gives the text after them; NULL if there are too many or one repeats. */
static const char *parse_letters(const char *text, char *letters)
{
    for (int count = 0; isalpha((unsigned char)*text) || *text == ' '; text++) {
        if (*text == ' ')
            continue;
        if (count == MF_MAX_RANK || strchr(letters, *text))
            return NULL;
        letters[count++] = *text;
    }
    return text;
}

static bool parse_equation(const char *text, int operand_count, mf_labels *labels)
{
    for (int k = 0; k < operand_count; k++) {
        const char *separator = k + 1 < operand_count ? "," : "->";
        text = parse_letters(text, labels->operands[k]);
        if (!text || strncmp(text, separator, strlen(separator)) != 0)
            return false;
        text += strlen(separator);
    }
    text = parse_letters(text, labels->result);
    return text && *text == '\0';
}

static int distinct_letters(const char *text)
{
    int count = 0;
    for (const char *at = text; *at; at++)
        count += isalpha((unsigned char)*at) && strchr(text, *at) == at;
    return count;
}

/* Multiplies and sums from left to right, modulo 2^32. Labels keep the order that ragged axes and scans need.
 */
static mf_node *wrapped_contraction(mf_graph *graph, const char *what, const mf_node *of_floats,
                                    mf_node *const *operands)
{
    const mf_labels *labels = of_floats->with.labels;
    const mf_letters order =
        mf_join_letters(mf_join_letters(parent_label(&graph->counts, of_floats).text, labels->result).text,
                        mf_label_space_of(&graph->counts, of_floats).letters.text);
    mf_labelled partial = {operands[0], mf_operand(of_floats, 0).letters};
    for (int k = 1; k < of_floats->arg_count; k++) {
        const mf_labelled next = {operands[k], mf_operand(of_floats, k).letters};
        mf_letters needed = mf_join_letters(labels->result, "");
        for (int later = k; later < of_floats->arg_count; later++)
            needed = mf_join_letters(needed.text, labels->operands[later]);
        const mf_letters kept = mf_letters_in(partial.letters.text, needed.text);
        const mf_letters both = mf_letters_in(order.text, mf_join_letters(kept.text, next.letters.text).text);
        if (strlen(both.text) > MF_MAX_RANK) {
            mf_refuse(graph, NULL, 0, "%s: a product of integers may have %d labels at most", what,
                      MF_MAX_RANK);
            return NULL;
        }
        partial = (mf_labelled){MF_APPLY(graph, "multiply", mf_arrange(graph, partial, both.text),
                                         mf_arrange(graph, next, both.text)),
                                both};
    }
    return mf_arrange(graph, partial, labels->result);
}

/* Products run on floats, so one of integers alone is a sum of multiplications. */
static mf_node *contract_any(mf_graph *graph, const char *what, mf_node *const *operands, int operand_count,
                             const mf_labels *labels)
{
    mf_node *of_floats = make_contraction(graph, what, operands, operand_count, labels);
    bool may_cancel = false;
    for (int k = 0; k < operand_count; k++) {
        if (!of_floats || operands[k]->dtype == MF_FLOAT)
            return of_floats;
        may_cancel |= operands[k]->bounds.low < 0;
    }
    return of_floats ? mf_checked_total(graph, wrapped_contraction(graph, what, of_floats, operands),
                                        of_floats, may_cancel)
                     : NULL;
}

mf_node *mf_einsum(mf_graph *graph, const char *what, const char *equation, mf_node *const *operands,
                   int operand_count)
{
    mf_labels labels = {0};
    if (operand_count < 1 || operand_count > MF_MAX_OPERANDS || distinct_letters(equation) > MF_MAX_LABELS)
        mf_refuse(graph, NULL, 0, "%s: it takes from 1 to %d operands, and %d labels at most", what,
                  MF_MAX_OPERANDS, MF_MAX_LABELS);
    else if (!parse_equation(equation, operand_count, &labels))
        mf_refuse(
            graph, NULL, 0,
            "%s: \"%s\" must label %d operands and the result, as in \"btd,bd->bt\": up to %d letters each, "
            "none twice",
            what, equation, operand_count, MF_MAX_RANK);
    else
        return contract_any(graph, what, operands, operand_count, &labels);
    return NULL;
}

mf_node *mf_arrange(mf_graph *graph, mf_labelled x, const char *letters)
{
    unsigned summed = 0;
    for (int at = 0; x.letters.text[at]; at++)
        summed |= mf_letter_at(letters, x.letters.text[at]) < 0 ? 1U << at : 0;
    mf_node *sum = mf_partial_sum(graph, x.node, summed);
    if (!sum)
        return NULL;
    const mf_letters left = mf_letters_in(x.letters.text, letters);
    int order[MF_MAX_RANK] = {0};
    mf_shape shape = {0};
    for (int moved = 0; *letters; letters++) {
        const int from = mf_letter_at(left.text, *letters);
        shape.axes[shape.rank++] = from < 0 ? 1 : sum->shape.axes[from];
        if (from >= 0)
            order[moved++] = from;
    }
    return mf_reshape(graph, mf_transpose(graph, sum, order), shape);
}
