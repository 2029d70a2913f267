#include "model/corpus/split_names.h"

#include <string.h>

#include "base/pool.h"

/* The names that PyTorch Geometric, DGL and OGB give to their splits are among these. */
static const struct {
    const char *split, *prefix;
} prefixes[] = {{"train", "train_"}, {"dev", "dev_"}, {"dev", "val_"}, {"dev", "valid_"}, {"test", "test_"}};

const mf_tensor *mf_find_version(const mf_tensors *file, const char *name, const char *split)
{
    for (int at = 0; at < MF_LENGTH(prefixes); at++) {
        mf_short_text full;
        snprintf(full.text, sizeof full.text, "%s%s", prefixes[at].prefix, name);
        const mf_tensor *found = mf_find_tensor(file, full.text);
        if (found && (!split || strcmp(split, prefixes[at].split) == 0))
            return found;
    }
    return NULL;
}

bool mf_fail_for_version(const mf_tensors *file, const char *name, const char *split, mf_error *error)
{
    return mf_fail(error, "it has \"%s\", but no \"%s_%s\"%s", mf_find_version(file, name, NULL)->name, split,
                   name, strcmp(split, "test") == 0 ? "; --split chooses another split" : "");
}
