/* The text that is stored with a set of tensors. */
#include <jansson.h>

#include "../core/internal.h"

const char *mf_get_metadata(const mf_tensors *tensors, const char *key)
{
    return json_string_value(json_object_get(tensors->metadata, key));
}

bool mf_set_metadata(mf_tensors *tensors, const char *key, const char *value, mf_error *error)
{
    if (!tensors->metadata)
        tensors->metadata = json_object();
    return json_object_set_new(tensors->metadata, key, json_string(value)) == 0 ||
           mf_fail(error, "metadata \"%s\" is not UTF-8 text", key);
}

void mf_free_metadata(mf_tensors *tensors)
{
    json_decref(tensors->metadata);
}
