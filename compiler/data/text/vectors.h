/* Pretrained word vectors. Files are streamed, and only the rows that are kept take memory. */
#ifndef MF_DATA_TEXT_VECTORS_H
#define MF_DATA_TEXT_VECTORS_H

#include <jansson.h>

#include "moonfuse/tensor.h"

enum {
    MF_MAX_VECTOR_WIDTH = 16384
}; /* a round figure past any published vectors, to refuse a damaged header */

/* The caller fills in `path` and `spare_limit`, and leaves the rest 0. */
typedef struct {
    const char *path;
    int64_t spare_limit; /* how many words to keep from the top of the file besides those asked for */

    int64_t width;
    json_t *rows; /* each kept word's row, in the order of the file */
    struct mf_vector {
        float *values;
        bool exact; /* the file spelt the word in lower case */
    } * items;
    int64_t count, spare_count;
} mf_vectors;

/* Keeps the words that are keys of `wanted`, matched as mf_fold_word spells them. */
bool mf_read_vectors(mf_vectors *vectors, const json_t *wanted, mf_error *error);
void mf_free_vectors(mf_vectors *vectors);

/* For other readers: where to put a word's `width` values, or NULL if they are not needed. */
bool mf_place_word(mf_vectors *vectors, const json_t *wanted, const char *word, float **values,
                   mf_error *error);

/* NULL if the word was not kept. */
const float *mf_find_vector(const mf_vectors *vectors, const char *word);

/* Overwrites the rows of `table` whose word, in that array, was kept. */
bool mf_copy_vectors(const mf_vectors *vectors, const json_t *words, mf_tensor *table, mf_error *error);

#endif
