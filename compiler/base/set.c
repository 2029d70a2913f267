/* Open addressing, at most half full. The capacity is a power of two. */
#include "base/set.h"

#include <string.h>

#include "moonfuse/random.h"

struct mf_set_entry {
    uint64_t hash;
    void *item;
};

void *mf_set_find(const mf_set *set, uint64_t hash, const void *key, mf_equality *equal)
{
    if (set->count == 0)
        return NULL;
    for (size_t at = hash & (set->capacity - 1); set->entries[at].item; at = (at + 1) & (set->capacity - 1))
        if (set->entries[at].hash == hash && equal(set->entries[at].item, key))
            return set->entries[at].item;
    return NULL;
}

static void place(mf_set *set, struct mf_set_entry entry)
{
    size_t at = entry.hash & (set->capacity - 1);
    while (set->entries[at].item)
        at = (at + 1) & (set->capacity - 1);
    set->entries[at] = entry;
    set->count++;
}

void mf_set_reserve(mf_pool *pool, mf_set *set, size_t count)
{
    if (2 * count <= set->capacity)
        return;
    const mf_set old = *set;
    for (*set = (mf_set){.capacity = 32}; set->capacity < 2 * count;)
        set->capacity *= 2;
    set->entries = MF_NEW(pool, struct mf_set_entry, set->capacity);
    for (size_t at = 0; at < old.capacity; at++)
        if (old.entries[at].item)
            place(set, old.entries[at]);
}

void mf_set_add(mf_pool *pool, mf_set *set, uint64_t hash, void *item)
{
    mf_set_reserve(pool, set, set->count + 1);
    place(set, (struct mf_set_entry){hash, item});
}

uint64_t mf_hash(uint64_t hash, uint64_t more)
{
    return mf_mix64(hash + more);
}

uint64_t mf_hash_text(const char *text)
{
    uint64_t hash = 0;
    for (; *text; text++)
        hash = mf_hash(hash, (unsigned char)*text);
    return hash;
}

uint64_t mf_bits_of(double value)
{
    uint64_t bits = 0;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}
