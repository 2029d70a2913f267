/* The text that is stored with a set of tensors. */
#include <stdlib.h>
#include <string.h>

#include "internal.h"
#include "named.h"

const char *mf_get_metadata(const mf_tensors *tensors, const char *key)
{
    const mf_metadatum *found = mf_find_in_index(&tensors->metadata.index, key);
    return found ? found->value : NULL;
}

/* It has no value yet. */
static mf_metadatum *add_key(mf_metadata *metadata, const char *key)
{
    mf_metadatum **items = (mf_metadatum **)mf_make_room_in_list((void *)metadata->items, metadata->count);
    if (!items)
        return NULL;
    metadata->items = items;
    const size_t key_bytes = strlen(key) + 1;
    mf_metadatum *added = malloc(sizeof *added + key_bytes);
    if (added)
        *added = (mf_metadatum){.key = memcpy(added + 1, key, key_bytes)};
    if (added && mf_add_to_index(&metadata->index, added))
        return items[metadata->count++] = added;
    free(added);
    return NULL;
}

bool mf_set_metadata(mf_tensors *tensors, const char *key, const char *value, mf_error *error)
{
    char *copy = strdup(value);
    mf_metadatum *entry = mf_find_in_index(&tensors->metadata.index, key);
    if (!copy || (!entry && !(entry = add_key(&tensors->metadata, key)))) {
        free(copy);
        return mf_fail(error, "no memory is left for metadata \"%s\"", key);
    }
    free(entry->value);
    entry->value = copy;
    return true;
}

void mf_remove_metadata(mf_tensors *tensors, const char *key)
{
    mf_metadata *metadata = &tensors->metadata;
    mf_metadatum *entry = mf_find_in_index(&metadata->index, key);
    if (!entry)
        return;
    mf_remove_from_index(&metadata->index, key);
    int place = 0;
    while (metadata->items[place] != entry)
        place++;
    metadata->items[place] = metadata->items[--metadata->count];
    free(entry->value);
    free(entry);
}

bool mf_copy_metadata(mf_tensors *tensors, const mf_tensors *others, mf_error *error)
{
    for (int at = 0; at < others->metadata.count; at++)
        if (!mf_set_metadata(tensors, others->metadata.items[at]->key, others->metadata.items[at]->value,
                             error))
            return false;
    return true;
}

void mf_free_metadata(mf_metadata *metadata)
{
    mf_free_index(metadata->index);
    for (int at = 0; at < metadata->count; at++) {
        free(metadata->items[at]->value);
        free(metadata->items[at]);
    }
    free((void *)metadata->items);
}
