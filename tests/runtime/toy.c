/* Programs written by hand, and helpers for the runtime's tests. */
#include "runtime/toy.h"

#include <math.h>

#include "moonfuse/random.h"
#include "support/test.h"

enum { WORDS, TARGET, TABLE, VALUE, SCORE, LOSS, VELOCITY };

static const mf_counts counts = {2, {{"batch", 0, 8, false}, {"length", TOY_BATCH, 6, false}}};

static const mf_buffer buffers[] = {
    [WORDS] = {"words", MF_INPUT, MF_INT, .shape = {2, {TOY_BATCH, TOY_LENGTH}}},
    [TARGET] = {"target", MF_INPUT, MF_FLOAT, .shape = {1, {TOY_BATCH}}},
    [TABLE] = {"table", MF_PARAMETER, MF_FLOAT, {1, {TOY_WORDS}}, .init = {MF_NORMAL, 0, 0.1, 0, NULL}},
    [VALUE] = {"value", MF_OUTPUT, MF_FLOAT, {2, {TOY_BATCH, TOY_LENGTH}}, .slot = 0},
    [SCORE] = {"score", MF_OUTPUT, MF_FLOAT, {1, {TOY_BATCH}}, .slot = 1},
    [LOSS] = {"loss", MF_OUTPUT, MF_FLOAT, .slot = 2},
    [VELOCITY] = {"table.velocity", MF_STATE, MF_FLOAT, .shape = {1, {TOY_WORDS}}},
};

static const mf_packing_request packings[] = {{{2, {TOY_BATCH, TOY_LENGTH}}, true}};
static const mf_index_check checks[] = {{WORDS, TOY_WORDS, {2, {TOY_BATCH, TOY_LENGTH}}, "toy.lua:3", 0}};

static float kept(const mf_step *step, float dropout, int64_t token)
{
    return mf_random_at(mf_random_key(step->seed, step->number, 0), (uint32_t)token) >= dropout;
}

static void forward(mf_step *step, float dropout)
{
    const int32_t *words = step->buffers[WORDS];
    const float *target = step->buffers[TARGET], *table = step->buffers[TABLE];
    float *value = step->buffers[VALUE], *score = step->buffers[SCORE], *loss = step->buffers[LOSS];
    const int64_t *starts = step->packings[0].starts;
    *loss = 0;
    for (int64_t row = 0; row < step->sizes.rows[0]; row++) {
        score[row] = 0;
        for (int64_t at = starts[row]; at < starts[row + 1]; at++)
            score[row] += value[at] = table[words[at]] * kept(step, dropout, at);
        *loss += (score[row] - target[row]) * (score[row] - target[row]) / (float)step->sizes.rows[0];
    }
}

static void evaluate(mf_step *step)
{
    if (step->member == 0)
        forward(step, 0);
}

static void train(mf_step *step)
{
    const float dropout = 0.02F;
    if (step->member > 0)
        return;
    forward(step, dropout);
    if (!isfinite(*(float *)step->buffers[LOSS])) {
        step->faults |= MF_NOT_FINITE;
        return;
    }
    const int32_t *words = step->buffers[WORDS], *owners = step->packings[0].owners;
    const float *target = step->buffers[TARGET], *score = step->buffers[SCORE];
    float *table = step->buffers[TABLE], *velocity = step->buffers[VELOCITY];
    for (int word = 0; word < TOY_WORDS; word++)
        velocity[word] /= 2;
    for (int64_t at = 0; at < step->packings[0].total; at++)
        velocity[words[at]] += (score[owners[at]] - target[owners[at]]) * kept(step, dropout, at);
    for (int word = 0; word < TOY_WORDS; word++)
        table[word] -= 0.03F * (1 - (float)(step->number - 1) / (float)step->total_steps) * velocity[word];
}

const mf_program toy_evaluate = {MF_PROGRAM_VERSION,
                                 "toy",
                                 &counts,
                                 buffers,
                                 .buffer_count = LOSS + 1,
                                 .slot_count = 3,
                                 .packings = packings,
                                 .packing_count = 1,
                                 .checks = checks,
                                 .check_count = 1,
                                 .run = evaluate};
const mf_program toy_train = {MF_PROGRAM_VERSION,
                              "toy",
                              &counts,
                              buffers,
                              .buffer_count = VELOCITY + 1,
                              .slot_count = 3,
                              .packings = packings,
                              .packing_count = 1,
                              .checks = checks,
                              .check_count = 1,
                              .run = train};

void make_toy_dataset(mf_dataset *dataset, int example_count)
{
    mf_error error;
    *dataset = (mf_dataset){0};
    for (int number = 0; number < example_count; number++) {
        mf_batch example = {.counts = &counts, .sizes.rows = {1}};
        const int32_t length = number % 4;
        assert_succeeds(mf_add_lengths(&example, TOY_LENGTH, &length, &error), error);
        int32_t *words = mf_add_column(&example, &buffers[WORDS], &error)->data;
        float *target = mf_add_column(&example, &buffers[TARGET], &error)->data;
        for (int at = 0; at < length; at++) {
            words[at] = (number + at) % TOY_WORDS;
            *target += (float)words[at];
        }
        assert_succeeds(mf_add_example(dataset, &example, &error), error);
        mf_free_batch(&example);
    }
}

mf_tensor *add_values(mf_tensors *tensors, const char *name, mf_dtype dtype, mf_shape shape,
                      const double *values)
{
    mf_error error;
    mf_tensor *tensor = mf_add_tensor(tensors, name, dtype, shape, &error);
    assert_succeeds(tensor, error);
    for (int64_t at = 0; tensor && at < tensor->count; at++) {
        if (dtype == MF_FLOAT)
            ((float *)tensor->data)[at] = (float)values[at];
        else
            ((int32_t *)tensor->data)[at] = (int32_t)values[at];
    }
    return tensor;
}

void assert_elements(const mf_tensors *tensors, const char *name, const double *values, size_t count)
{
    const mf_tensor *tensor = mf_find_tensor(tensors, name);
    assert_non_null(tensor);
    assert_int_equal(tensor->count, count);
    for (size_t at = 0; at < count; at++)
        if (mf_element(tensor, (int64_t)at) != values[at])
            fail_msg("%s[%zu] is %.9g, not %.9g", name, at, mf_element(tensor, (int64_t)at), values[at]);
}
