#include "model/corpus/hashes.h"

#include <stdlib.h>

#include "moonfuse/random.h"

uint64_t mf_hash_tensor(const mf_tensor *tensor)
{
    uint64_t hash = 0;
    for (int64_t element = 0; element < tensor->count; element++)
        hash = mf_mix64(hash + ((const uint32_t *)tensor->data)[element]);
    return hash;
}

uint64_t mf_hash_tensors(uint64_t hash, const mf_tensors *tensors)
{
    /* A sum, since the order of columns is the compiler's choice. */
    for (int at = 0; at < tensors->count; at++)
        hash += mf_hash_tensor(tensors->items[at]);
    return mf_mix64(hash);
}

static uint64_t hash_records(uint64_t hash, const mf_records *records)
{
    return records->list ? mf_mix64(mf_mix64(hash + records->hash) + (uint64_t)records->count)
                         : mf_hash_tensors(hash, &records->examples.all.columns);
}

uint64_t mf_hash_corpus(const mf_corpus *corpus)
{
    char *state = json_dumps(json_object_get(corpus->preparation.result, "state"), JSON_ENCODE_ANY);
    const uint64_t hash = mf_hash_text(state ? state : "");
    free(state);
    return hash_records(hash_records(hash, &corpus->train), &corpus->dev);
}
