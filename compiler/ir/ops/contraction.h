/* What passes need in order to take contractions apart and put them together. Labels are strings, a letter an
 * axis. */
#ifndef MF_IR_OPS_CONTRACTION_H
#define MF_IR_OPS_CONTRACTION_H

#include "ir/ops/ops.h"

typedef struct {
    char text[MF_MAX_LABELS + 1];
} mf_letters;

/* The letters of `from` that are, or are not, in `others`; and `first`, then those of `then` that it lacks.
 */
mf_letters mf_letters_in(const char *from, const char *others);
mf_letters mf_letters_not_in(const char *from, const char *others);
mf_letters mf_join_letters(const char *first, const char *then);
mf_letters mf_letters_between(mf_letters all, int first, int end);
char mf_unused_letter(const char *used);
int mf_letter_at(const char *letters, char letter); /* -1 if absent */

/* Every label of a contraction with its axis. The parent of the first ragged one leads. */
typedef struct {
    mf_letters letters;
    mf_space space;
} mf_label_space;
mf_label_space mf_label_space_of(const mf_counts *counts, const mf_node *contraction);

/* The positions of some labels in that space, and the shape that they make. */
mf_run mf_label_run(const mf_label_space *labels, const char *letters);
mf_shape mf_label_shape(const mf_label_space *labels, const char *letters);

/* A tensor whose axes have labels. */
typedef struct {
    mf_node *node;
    mf_letters letters;
} mf_labelled;

mf_labelled mf_operand(const mf_node *contraction, int which);
mf_node *mf_contract(mf_graph *graph, const mf_labelled *operands, int operand_count, const char *result);

/* Sums over the labels that `letters` lacks, reorders the others, and gives width 1 to those that are new. */
mf_node *mf_arrange(mf_graph *graph, mf_labelled x, const char *letters);

#endif
