#include "model/corpus/split_masks.h"

#include <inttypes.h>
#include <stdlib.h>

#include "model/corpus/split_names.h"
#include "moonfuse/notes.h"

/* The elements that both choose. Masks of different shapes are not of the same things. */
static int64_t count_shared(const mf_tensor *one, const mf_tensor *other)
{
    if (!one || !other || !mf_same_shape(&one->shape, &other->shape))
        return 0;
    int64_t shared = 0;
    for (int64_t at = 0; at < one->count; at++)
        shared += mf_element(one, at) != 0 && mf_element(other, at) != 0;
    return shared;
}

static bool check_apart(const mf_tensor *trained, const mf_tensor *scored, mf_error *error)
{
    const int64_t shared = count_shared(trained, scored);
    return shared == 0 ||
           mf_fail(error,
                   "\"%s\" and \"%s\" overlap in %" PRId64 " of their elements, so the model would be scored "
                   "on what it trains on. Take those out of one, as in %s &= ~%s",
                   trained->name, scored->name, shared, scored->name, trained->name);
}

bool mf_check_split_masks(const mf_tensors *file, const char *split, mf_error *error)
{
    const mf_tensor *own = mf_find_version(file, MF_SPLIT_MASK, split);
    const mf_tensor *train = mf_find_version(file, MF_SPLIT_MASK, "train");
    const mf_tensor *dev = mf_find_version(file, MF_SPLIT_MASK, "dev");
    const mf_tensor *test = mf_find_version(file, MF_SPLIT_MASK, "test");
    if (count_shared(own, own) == 0)
        return mf_fail(error, "\"%s\" is false everywhere, so there is nothing to %s", own->name,
                       own == train ? "train on" : "score");
    if (own == train)
        return check_apart(train, dev, error) && check_apart(train, test, error);
    /* Some published data has one held-out part under both names, so this is not refused. */
    if (own == test && count_shared(dev, test) > 0)
        mf_send_note("note: \"%s\" overlaps \"%s\", which chose the epoch, and that flatters the score",
                     test->name, dev->name);
    return check_apart(train, own, error);
}

static bool check_can_choose(const mf_tensor *mask, const mf_dataset *dataset, mf_error *error)
{
    if (dataset->is_whole)
        return mf_fail(error, "the file is taken whole. Give the graph an input \"" MF_SPLIT_MASK
                              "\" for its loss and its metrics, or remove the masks");
    if (!mf_check_readable(mask, error))
        return false;
    if (mask->shape.rank != 1 || mask->count != dataset->example_count)
        return mf_fail(error, "it is %s, and should have one value for each of the %" PRId64 " examples",
                       mf_tensor_type_text(mask).text, dataset->example_count);
    for (int64_t at = 0; at < mask->count; at++)
        if (mf_element(mask, at) != 0 && mf_element(mask, at) != 1)
            return mf_fail(error, "it has %g in row %" PRId64 ", and should have only 0 and 1",
                           mf_element(mask, at), at);
    return true;
}

int64_t *mf_list_masked_examples(const mf_tensor *mask, const mf_dataset *dataset, int64_t *count,
                                 mf_error *error)
{
    if (!check_can_choose(mask, dataset, error)) {
        mf_fail_in(error, "the graph does not read \"%s\", and it cannot choose examples", mask->name);
        return NULL;
    }
    int64_t *numbers = malloc(((size_t)mask->count + 1) * sizeof *numbers);
    if (!numbers) {
        mf_fail(error, "out of memory");
        return NULL;
    }
    *count = 0;
    for (int64_t at = 0; at < mask->count; at++)
        if (mf_element(mask, at) != 0)
            numbers[(*count)++] = at;
    return numbers;
}
