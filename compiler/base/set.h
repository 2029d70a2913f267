/* A hash set in a pool, for making each distinct thing only once. */
#ifndef MF_BASE_SET_H
#define MF_BASE_SET_H

#include <stdint.h>

#include "base/pool.h"

typedef struct {
    struct mf_set_entry *entries;
    size_t count, capacity;
} mf_set; /* starts as {0} */

typedef bool mf_equality(const void *a, const void *b);

/* The item that equals `key`, or NULL. */
void *mf_set_find(const mf_set *set, uint64_t hash, const void *key, mf_equality *equal);
void mf_set_reserve(mf_pool *pool, mf_set *set,
                    size_t count); /* room for that many in all, to save regrowing */
void mf_set_add(mf_pool *pool, mf_set *set, uint64_t hash, void *item);

uint64_t mf_hash(uint64_t hash, uint64_t more);
uint64_t mf_hash_text(const char *text);
uint64_t mf_bits_of(double value); /* unlike ==, it tells -0 from 0, and a NaN equals itself */

#endif
