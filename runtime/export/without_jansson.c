/* What the runtime asks of its parts that need Jansson. The interface of tensors has no metadata or datasets.
 */
#include "../core/internal.h"

void mf_free_metadata(mf_tensors *tensors)
{
    (void)tensors;
}

int64_t mf_example_of_row(const mf_batch *batch, mf_axis count, int64_t row)
{
    (void)batch, (void)count;
    return row;
}

bool mf_fail_for_size(mf_error *error, const mf_batch *batch)
{
    (void)batch;
    return mf_fail_in(error, "the batch is too large");
}
