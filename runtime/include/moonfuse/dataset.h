/* Datasets: one long batch, divided into the examples from which batches are gathered.
 *
 * An example owns a run of rows of each top-level count, such as one bag and its sentences. A column either
 * starts with its one top-level count, or has no count and is the same for all examples. Examples are
 * numbered from 0. */
#ifndef MOONFUSE_DATASET_H
#define MOONFUSE_DATASET_H

#include "moonfuse/batch.h"

/* Starts as {0}. It must not move once it has examples. */
typedef struct mf_dataset {
    mf_batch all;
    int64_t example_count;
    /* A row an example, and one more: its first row of each count, then its first element of each column. */
    int64_t *starts;
    int64_t capacity;
    char **names; /* what messages call examples, by their numbers; NULL for one that has no name */
    int64_t name_count;
    bool is_whole; /* its one example is a batch that is never divided, whose columns may have any shape */
    int64_t *file_rows; /* if it has only some of a file's rows: each example's number there */
} mf_dataset;

void mf_free_dataset(mf_dataset *dataset);

/* Copies a batch in as one more example. All must have the first's columns, in its order. Inputs with `into`
 * count from the example's own first row. */
bool mf_add_example(mf_dataset *dataset, const mf_batch *example, mf_error *error);

/* Gives an example a name, such as its file and title, for when it is too large. */
void mf_name_example(mf_dataset *dataset, int64_t number, const char *name);

/* Makes a dataset of a batch, a row an example. The batch is taken over and left empty, even on failure. */
bool mf_split_rows(mf_dataset *dataset, mf_batch *batch, mf_error *error);

typedef enum {
    MF_BY_ROWS,
    MF_WHOLE,
    MF_WHOLE_IF_LINKED, /* if rows refer to other rows: by inputs with `into`, or as in [nodes, nodes] */
} mf_division;

/* Makes a dataset of the padded tensors that are the inputs of some programs of one graph. Their values are
 * left for mf_check_batch. */
bool mf_pack_dataset(mf_dataset *dataset, mf_tensors *padded, mf_division division,
                     const mf_program *const *programs, int program_count, mf_error *error);

/* The same from a safetensors file, a row an example. */
bool mf_read_dataset(mf_dataset *dataset, const char *path, const mf_program *const *programs,
                     int program_count, mf_error *error);

/* The row of its file that an example came from. */
int64_t mf_file_row(const mf_dataset *dataset, int64_t number);

mf_selection mf_all_examples(const mf_dataset *dataset);

/* Up to `count` examples of a selection, from its `first`. */
mf_selection mf_select_examples(mf_selection from, int64_t first, int64_t count);

/* The number in its dataset of a selection's example. */
int64_t mf_example_number(mf_selection selection, int64_t at);

/* Puts numbers in an order that depends on the key alone. */
void mf_shuffle(int64_t *numbers, int64_t count, uint64_t key);

/* Replaces what a batch holds with the examples, offsetting inputs with `into`. The batch starts as {0}, and
 * its memory is used again by later calls on the same dataset. */
bool mf_gather_examples(mf_batch *batch, mf_selection examples, mf_error *error);

/* The examples as one batch: the dataset's own if it is whole, and otherwise `room`, into which they are
 * gathered. NULL on failure. */
const mf_batch *mf_batch_of(mf_selection examples, mf_batch *room, mf_error *error);

/* Adds the rows of one batch after those of another, which starts as {0}. Columns are as for mf_add_example.
 */
bool mf_append_batch(mf_batch *batch, const mf_batch *more, mf_error *error);

#endif
