/* Batches: the sizes of a graph's counts, and tensors packed to those sizes. */
#ifndef MOONFUSE_BATCH_H
#define MOONFUSE_BATCH_H

#include "moonfuse/program.h"
#include "moonfuse/tensor.h"

/* Some examples of a dataset (see dataset.h), in order. Both pointers are borrowed. */
typedef struct {
    const struct mf_dataset *dataset;
    const int64_t *examples; /* their numbers, or NULL if they follow on from `first` */
    int64_t count, first;
} mf_selection;

/* Starts as {.counts = counts}. To fill one by hand, set sizes.rows of each top-level count, then add the
 * lengths of each ragged count, then the columns. */
typedef struct {
    const mf_counts *counts; /* borrowed */
    mf_sizes sizes;
    mf_tensors columns;            /* the lengths too, under their counts' names */
    int64_t padded[MF_MAX_COUNTS]; /* of a ragged count: its width in the file that was packed, or 0 */
    mf_selection source;           /* if gathered from a dataset: for messages */
} mf_batch;

void mf_free_batch(mf_batch *batch);

/* Copies a ragged count's lengths, one for each row of its parent. */
bool mf_add_lengths(mf_batch *batch, mf_axis ragged, const int32_t *lengths, mf_error *error);

/* Adds a column of zeros, for the caller to fill. */
mf_tensor *mf_add_column(mf_batch *batch, const mf_buffer *declared, mf_error *error);

/* The number by which messages name the example that has this row of a top-level count. */
int64_t mf_example_of_row(const mf_batch *batch, mf_axis count, int64_t row);

/* Files hold batches padded: a ragged axis is as wide as its longest example or wider, and its lengths are a
 * tensor named after it. Top-level counts are read from the shapes; one that no input has is an integer
 * scalar named after it. */

/* Adds the program's inputs that the batch lacks, and the sizes that it needs. Padding is ignored. */
bool mf_pack_inputs(mf_batch *batch, const mf_program *program, const mf_tensors *padded, mf_error *error);

/* Adds every column to `padded`, with zeros for padding, except those that are written to caches. */
bool mf_pad_columns(mf_tensors *padded, const mf_batch *batch, mf_error *error);

/* The same, and the size of each top-level count that no column has: all that mf_pack_inputs needs. */
bool mf_pad_inputs(mf_tensors *padded, const mf_batch *batch, mf_error *error);

#endif
