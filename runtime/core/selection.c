/* Selections of a dataset's examples, and what each example owns. */
#include <inttypes.h>

#include "internal.h"
#include "moonfuse/dataset.h"

/* `place` is in a row of mf_dataset.starts. */
static mf_span span_at(const mf_dataset *dataset, int64_t number, int place)
{
    const int width = dataset->all.counts->count + dataset->all.columns.count;
    const int64_t *start = &dataset->starts[number * width + place];
    return (mf_span){start[0], start[width] - start[0]};
}

mf_span mf_rows_of_example(const mf_dataset *dataset, int64_t number, mf_axis count)
{
    return span_at(dataset, number, mf_count_index(count));
}

mf_span mf_elements_of_example(const mf_dataset *dataset, int64_t number, int column)
{
    return span_at(dataset, number, dataset->all.counts->count + column);
}

int64_t mf_file_row(const mf_dataset *dataset, int64_t number)
{
    return dataset->file_rows ? dataset->file_rows[number] : number;
}

mf_selection mf_all_examples(const mf_dataset *dataset)
{
    return (mf_selection){.dataset = dataset, .count = dataset->example_count};
}

mf_selection mf_select_examples(mf_selection from, int64_t first, int64_t count)
{
    first = first < from.count ? first : from.count;
    from.count = count < from.count - first ? count : from.count - first;
    if (from.examples)
        from.examples += first;
    else
        from.first += first;
    return from;
}

int64_t mf_example_number(mf_selection selection, int64_t at)
{
    return selection.examples ? selection.examples[at] : selection.first + at;
}

int64_t mf_example_of_row(const mf_batch *batch, mf_axis count, int64_t row)
{
    for (int64_t at = 0; at < batch->source.count; at++) {
        const int64_t number = mf_example_number(batch->source, at);
        row -= mf_rows_of_example(batch->source.dataset, number, count).count;
        if (row < 0)
            return number;
    }
    return row;
}

bool mf_fail_for_size(mf_error *error, const mf_batch *batch)
{
    const mf_dataset *dataset = batch->source.dataset;
    int64_t largest = 0, most = -1;
    for (int64_t at = 0; at < batch->source.count; at++) {
        const int64_t number = mf_example_number(batch->source, at);
        int64_t elements = 0;
        for (int column = 0; column < dataset->all.columns.count; column++)
            elements += mf_elements_of_example(dataset, number, column).count;
        largest = elements > most ? number : largest;
        most = elements > most ? elements : most;
    }
    if (batch->source.count == 0)
        return mf_fail_in(error, "the batch is too large");
    mf_short_text numbered;
    snprintf(numbered.text, sizeof numbered.text, "example %" PRId64, largest);
    const char *name = largest < dataset->name_count ? dataset->names[largest] : NULL;
    if (batch->source.count == 1)
        return mf_fail_in(error, "%s is too large", name ? name : numbered.text);
    return mf_fail_in(error, "%s is the largest in a batch of %" PRId64 " that is too large",
                      name ? name : numbered.text, batch->source.count);
}
