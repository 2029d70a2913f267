/* The pass `cut` takes huge logits a piece of their columns at a time, as a language model's loss needs.
 *
 * A cross-entropy reads its logits z only as max(z), sum(exp(z - m)) and z[label], and as sum(z) if it
 * smooths the labels. An accuracy reads argmax(z). Each piece z_k gives its part of all these, and the parts
 * are then joined. For example, with m_k = max(z_k), the second is the sum over k of sum(exp(z_k - m_k))
 * exp(m_k - m).
 *
 * Each piece is a checkpointed block, so only one is in memory at a time. The price is that the backward pass
 * multiplies each again. readers.c finds what can be cut, and pieces.c cuts it. */
#ifndef MF_PASSES_GRAPH_CUT_CUT_H
#define MF_PASSES_GRAPH_CUT_CUT_H

#include "passes/graph/rebuild.h"

enum { MF_NARROWEST_PIECE = 512 }; /* columns: a round figure, to pay for adding up the rows' gradients */

typedef enum {
    MF_NO_LOGITS,
    MF_LOGITS,         /* a huge product, or maps of such with what does not depend on them */
    MF_SHIFTED_LOGITS, /* maps of logits with a figure for each row that does, such as their maximum */
} mf_logits_kind;

typedef enum {
    MF_NO_READING,
    MF_READS_MAX,
    MF_READS_ARGMAX,
    MF_READS_EXPONENTIALS,
    MF_READS_SUM,
    MF_READS_PICK
} mf_reading_kind;

typedef struct {
    mf_reading_kind kind;
    const mf_node *of;      /* logits; a sum or a pick may be of shifted ones */
    const mf_node *operand; /* the m of the exponentials, as a column, or the indices of a pick; else NULL */
} mf_logits_reading;

typedef struct {
    const mf_node *product; /* one of the huge ones */
    mf_logits_kind *kinds;  /* by id */
    bool *is_late;          /* by id: it depends on a huge product */
} mf_cut;

static inline int mf_last_axis(const mf_node *node)
{
    return node->shape.rank - 1;
}

/* The operand that has the product's columns and none of its rows, or -1. */
int mf_weight_of(const mf_node *product);

/* The z of sum(exp(z - m)), if the node is of that form; otherwise NULL. */
const mf_node *mf_under_exponentials(const mf_node *node);

/* Whether `z` is huge logits, none of whose readers needs them whole. If so, it fills in the cut. */
bool mf_find_cut(const mf_compilation *compilation, const mf_node *z, mf_cut *cut);

mf_logits_reading mf_reading_of(const mf_cut *cut, const mf_node *node);

#endif
