#include "model/corpus/splits.h"

#include <inttypes.h>
#include <stdlib.h>

#include "data/task/calls.h"
#include "data/task/ids.h"
#include "moonfuse/notes.h"
#include "moonfuse/random.h"

enum { HELD_OUT_SHARE = 10 }; /* one example in ten, as is customary */
enum {
    HOLD_OUT_SALT = -2
}; /* the training loop shuffles with -1, and random nodes' salts are not negative */

static int compare_numbers(const void *a, const void *b)
{
    return (*(const int64_t *)a > *(const int64_t *)b) - (*(const int64_t *)a < *(const int64_t *)b);
}

int64_t *mf_hold_out(int64_t count, const mf_corpus *corpus, int64_t *held_count, mf_error *error)
{
    int64_t *numbers = count > 1 ? malloc((size_t)count * sizeof *numbers) : NULL;
    if (!numbers) {
        mf_fail(error, "%s: %s", corpus->request->train,
                count > 1 ? "out of memory" : "too few examples to hold some out; add more, or give --dev");
        return NULL;
    }
    for (int64_t at = 0; at < count; at++)
        numbers[at] = at;
    mf_shuffle(numbers, count, mf_random_key((uint64_t)corpus->seed, 0, HOLD_OUT_SALT));
    *held_count = count < HELD_OUT_SHARE ? 1 : count / HELD_OUT_SHARE;
    qsort(numbers, (size_t)(count - *held_count), sizeof *numbers, compare_numbers);
    qsort(numbers + count - *held_count, (size_t)*held_count, sizeof *numbers, compare_numbers);
    return numbers;
}

/* Development examples are trained on only if --ids asks for them. */
static bool read_both_from_one_file(mf_corpus *corpus, mf_error *error)
{
    const mf_corpus_request *request = corpus->request;
    mf_task *task = &corpus->task;
    const bool chosen = request->ids ? mf_choose_ids(task, request->ids, error)
                                     : mf_leave_out_ids(task, request->dev_ids, error);
    const int trained = task->ids;
    if (!chosen || !mf_read_labelled(task, request->train, &corpus->train, error) ||
        !mf_choose_ids(task, request->dev_ids, error))
        return false;
    const int64_t shared = request->ids ? mf_count_shared_ids(task, trained) : 0;
    if (shared > 0)
        mf_send_note("%s: %" PRId64 " of its ids are also trained on, which flatters the score",
                     request->dev_ids, shared);
    return mf_read_labelled(task, request->train, &corpus->dev, error);
}

static bool read_files(mf_corpus *corpus, mf_error *error)
{
    const mf_corpus_request *request = corpus->request;
    mf_task *task = &corpus->task;
    if (request->dev_ids && !request->dev)
        return read_both_from_one_file(corpus, error);
    return mf_choose_ids(task, request->ids, error) &&
           mf_read_labelled(task, request->train, &corpus->train, error) &&
           (!request->dev || (mf_choose_ids(task, request->dev_ids, error) &&
                              mf_read_labelled(task, request->dev, &corpus->dev, error)));
}

static bool hold_out_records(mf_corpus *corpus, mf_error *error)
{
    const mf_task *task = &corpus->task;
    mf_records all = corpus->train;
    corpus->train = (mf_records){0};
    int64_t held = 0;
    int64_t *numbers = mf_hold_out(all.count, corpus, &held, error);
    if (numbers) {
        mf_pick_records(task, &all, numbers, all.count - held, &corpus->train);
        mf_pick_records(task, &all, numbers + all.count - held, held, &corpus->dev);
    }
    mf_clear_records(task, &all);
    free(numbers);
    return corpus->train.count > 0;
}

bool mf_read_splits(mf_corpus *corpus, mf_error *error)
{
    if (!read_files(corpus, error))
        return false;
    if (mf_task_offers(&corpus->task, "split_corpus"))
        return mf_split_corpus(&corpus->task, &corpus->train, &corpus->dev, corpus->seed, error);
    return corpus->dev.count > 0 || hold_out_records(corpus, error);
}
