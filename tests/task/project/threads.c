/* A user's program: several threads call both interfaces of one exported ACNN, and all get the same answers.
 */
#include <assert.h>
#include <pthread.h>
#include <string.h>

#include "acnn.h"

enum { THREADS = 4, CALLS = 25 };
static const char sentence[] = "The <e1>flood</e1> was caused by <e2>rain</e2>.";

static mf_exported *model;
static mf_answerer *answerer;
static char *first_answer;
static float first_distance;

static float distance_of(int32_t word, mf_error *error)
{
    const int32_t words[] = {word, 2, -99}, places[] = {61, 62, -99}, length = 2;
    const mf_array inputs[] = {
        {"words", MF_INT, {2, {1, 3}}, words},      {"head_dist", MF_INT, {2, {1, 3}}, places},
        {"tail_dist", MF_INT, {2, {1, 3}}, places}, {"head", MF_INT, {1, {1}}, words},
        {"tail", MF_INT, {1, {1}}, words + 1},      {"length", MF_INT, {1, {1}}, &length}};
    mf_results *results = acnn_run(model, inputs, 6, error);
    const float distance = results ? *(const float *)acnn_output(results, "distance").data : -1;
    acnn_free_results(results);
    return distance;
}

static void *call(void *unused)
{
    mf_error error;
    for (int at = 0; at < CALLS; at++) {
        assert(distance_of(1, &error) == first_distance);
        assert(distance_of(1 << 30, &error) == -1 && strstr(error.message, "is outside"));
        assert(!acnn_json_predict(answerer, "no entities", &error) && strstr(error.message, "input:1"));
        char *answer = acnn_json_predict(answerer, sentence, &error);
        assert(answer && strcmp(answer, first_answer) == 0);
        acnn_json_free(answer);
    }
    return unused;
}

int main(int argc, char **argv)
{
    mf_error error;
    model = acnn_open(argv[argc - 1], 2, &error);
    answerer = acnn_json_open(argv[argc - 1], 2, &error);
    assert(model && answerer);
    first_distance = distance_of(1, &error);
    first_answer = acnn_json_predict(answerer, sentence, &error);
    assert(first_distance > 0 && first_answer);
    pthread_t threads[THREADS];
    for (int at = 0; at < THREADS; at++)
        pthread_create(&threads[at], NULL, call, NULL);
    for (int at = 0; at < THREADS; at++)
        pthread_join(threads[at], NULL);
    acnn_json_free(first_answer);
    acnn_json_close(answerer);
    acnn_close(model);
    return 0;
}
