/* libmoonfuse.so, through its public header alone. */
#include <locale.h>
#include <math.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "library/host.h"

static moonfuse_error error;
static const char *trained; /* a model folder */

#define assert_fails(call, wanted, part)        \
    do {                                        \
        assert_false(call);                     \
        assert_contains(error.message, part);   \
        assert_int_equal(error.status, wanted); \
    } while (0)
#define assert_refuses(call, part) assert_fails(call, MOONFUSE_BAD_ARGUMENT, part)

/* What the callbacks were told. */
typedef struct {
    char notes[4096];
    int events[MOONFUSE_DOWNLOAD_ENDS + 1];
    moonfuse_progress last_epoch;
    int stop_after_steps; /* 0 never stops */
    bool saw_a_new_handler;
} hearing;

static void hear_note(void *context, const char *text)
{
    char *notes = ((hearing *)context)->notes;
    snprintf(notes + strlen(notes), sizeof((hearing *)NULL)->notes - strlen(notes), "%s\n", text);
}

static void hear_progress(void *context, const moonfuse_progress *progress)
{
    hearing *heard = context;
    heard->events[progress->event]++;
    if (progress->event == MOONFUSE_EPOCH_DONE)
        heard->last_epoch = *progress;
    static const int stops[] = {SIGINT, SIGTERM, SIGUSR1};
    for (size_t at = 0; at < sizeof stops / sizeof *stops; at++) {
        struct sigaction action;
        sigaction(stops[at], NULL, &action);
        heard->saw_a_new_handler |= action.sa_handler != SIG_DFL && action.sa_handler != SIG_IGN;
    }
}

static bool has_heard_enough(void *context)
{
    const hearing *heard = context;
    return heard->stop_after_steps && heard->events[MOONFUSE_STEP_DONE] == heard->stop_after_steps;
}

#define LISTENING(heard) \
    (&(moonfuse_callbacks){heard, hear_note, hear_progress, .should_stop = has_heard_enough})

static moonfuse_graph *compile_line(const char *const *options)
{
    moonfuse_graph *graph = moonfuse_compile(line_graph(), options, NULL, &error);
    assert_succeeds(graph, error);
    return graph;
}

static float slope_of(moonfuse_graph *graph)
{
    moonfuse_tensors *weights = moonfuse_get_weights(graph, NULL);
    const moonfuse_tensor *found = moonfuse_find_tensor(weights, "slope");
    const float slope = found ? *(const float *)found->data : NAN;
    moonfuse_free_tensors(weights);
    return slope;
}

static float last_guess(moonfuse_graph *graph)
{
    moonfuse_tensors *outputs = moonfuse_run(graph, line_points, 1, &error);
    assert_succeeds(outputs, error);
    assert_int_equal(moonfuse_count_tensors(outputs), 1);
    const moonfuse_tensor *guess = moonfuse_list_tensors(outputs);
    assert_string_equal(guess->name, "guess");
    assert_true(guess->type == MOONFUSE_FLOAT32 && guess->rank == 1 && guess->shape[0] == 4);
    const float last = ((const float *)guess->data)[3];
    moonfuse_free_tensors(outputs);
    return last;
}

static moonfuse_model *open_trained(const moonfuse_callbacks *callbacks)
{
    moonfuse_model *model = moonfuse_open(trained, OPTIONS("threads=1"), callbacks, &error);
    assert_succeeds(model, error);
    return model;
}

/* Graphs */

static void steps_follow_the_gradient_and_runs_see_them(void **state)
{
    (void)state;
    moonfuse_graph *graph = compile_line(NULL);
    double loss = 0;
    assert_true(last_guess(graph) == 0);
    assert_succeeds(moonfuse_step(graph, line_points, 2, &loss, &error), error);
    assert_true(loss == 67.5 && error.status == MOONFUSE_OK && !error.message[0]);
    assert_float_equal(slope_of(graph), 2.25, 1e-6); /* the rate times 2 * 3 * mean(x * x) */
    assert_float_equal(last_guess(graph), 9, 1e-5);

    const moonfuse_tensor slope = {"slope", .data = &(float){-2}};
    assert_succeeds(moonfuse_set_weights(graph, &slope, 1, &error), error);
    assert_true(last_guess(graph) == -8);
    for (int step = 0; step < 30; step++)
        assert_succeeds(moonfuse_step(graph, line_points, 2, NULL, &error), error);
    assert_float_equal(slope_of(graph), 3, 1e-5);
    moonfuse_close_graph(graph);
}

static void bad_tensors_are_refused_and_change_nothing(void **state)
{
    (void)state;
    const void *data = line_points[1].data;
    const struct {
        moonfuse_tensor second;
        const char *complaint;
    } cases[] = {
        {{NULL, MOONFUSE_FLOAT32, 1, {4}, data}, "the name of tensor 1 is NULL"},
        {{"z", MOONFUSE_FLOAT32, 1, {4}, data}, "has no input \"z\""},
        {{"x", MOONFUSE_FLOAT32, 1, {4}, data}, "\"x\""},
        {{"y", (moonfuse_type)7, 1, {4}, data}, "no moonfuse_type"},
        {{"y", MOONFUSE_FLOAT32, 9, {4}, data}, "its rank is 9"},
        {{"y", MOONFUSE_FLOAT32, -1, {4}, data}, "its rank is -1"},
        {{"y", MOONFUSE_FLOAT32, 1, {-1}, data}, "has -1 rows"},
        {{"y", MOONFUSE_FLOAT32, 1, {INT64_MAX}, data}, "must have from 0"},
        {{"y", MOONFUSE_FLOAT32, 1, {3}, data}, "it has 3 along \"batch\""},
        {{"y", MOONFUSE_FLOAT32, 2, {2, 2}, data}, "should be f32[batch]"},
        {{"y", MOONFUSE_FLOAT32, 1, {4}, NULL}, "its data is NULL"},
        {{"y", MOONFUSE_FLOAT32, 1, {4}, (const char *)data + 1}, "not aligned"},
    };
    moonfuse_graph *graph = compile_line(NULL);
    for (size_t at = 0; at < sizeof cases / sizeof *cases; at++)
        assert_refuses(
            moonfuse_step(graph, (moonfuse_tensor[]){line_points[0], cases[at].second}, 2, NULL, &error),
            cases[at].complaint);
    assert_refuses(moonfuse_step(graph, line_points, 1, NULL, &error), "\"y\" is missing");
    assert_refuses(moonfuse_step(graph, line_points, -1, NULL, &error), "-1 tensors");
    assert_refuses(moonfuse_run(graph, NULL, 1, &error), "at NULL");

    const moonfuse_tensor endless = {"y", MOONFUSE_FLOAT32, 1, {4}, (const float[]){1, 2, 3, INFINITY}};
    assert_fails(moonfuse_step(graph, (moonfuse_tensor[]){line_points[0], endless}, 2, NULL, &error),
                 MOONFUSE_FAILED, "not finite");
    const moonfuse_tensor slope = {"slope", .data = &(float){1}};
    assert_refuses(moonfuse_set_weights(graph, (moonfuse_tensor[]){slope, line_points[0]}, 2, &error),
                   "no weight \"x\"");
    assert_refuses(moonfuse_set_weights(graph, &(moonfuse_tensor){"slope", .rank = 1, {4}, data}, 1, &error),
                   "needs f32[]");
    assert_refuses(moonfuse_set_weights(graph, &(moonfuse_tensor){"slope", .data = &(float){NAN}}, 1, &error),
                   "NaN");
    assert_true(slope_of(graph) == 0);
    assert_succeeds(moonfuse_step(graph, line_points, 2, NULL, &error), error);
    assert_float_equal(slope_of(graph), 2.25, 1e-6);
    moonfuse_close_graph(graph);
}

static void a_step_needs_an_update_and_a_schedule_its_length(void **state)
{
    (void)state;
    moonfuse_graph *graph = compile_line(OPTIONS("program=infer"));
    assert_refuses(moonfuse_step(graph, line_points, 2, NULL, &error), "compiled for inference");
    moonfuse_close_graph(graph);
    graph = compile_line(OPTIONS("define=decays=true"));
    assert_refuses(moonfuse_step(graph, line_points, 2, NULL, &error),
                   "this is step 1: compile it with steps=N");
    moonfuse_close_graph(graph);
    graph = compile_line(OPTIONS("define=decays=true", "steps=2"));
    for (int step = 0; step < 2; step++)
        assert_succeeds(moonfuse_step(graph, line_points, 2, NULL, &error), error);
    assert_refuses(moonfuse_step(graph, line_points, 2, NULL, &error), "this is step 3");
    moonfuse_close_graph(graph);
}

/* Arguments */

static void null_is_refused_everywhere(void **state)
{
    (void)state;
    assert_refuses(moonfuse_compile(NULL, NULL, NULL, &error), "graph is NULL");
    assert_refuses(moonfuse_step(NULL, line_points, 2, NULL, &error), "graph is NULL");
    assert_refuses(moonfuse_run(NULL, line_points, 2, &error), "graph is NULL");
    assert_refuses(moonfuse_get_weights(NULL, &error), "graph is NULL");
    assert_refuses(moonfuse_set_weights(NULL, NULL, 0, &error), "graph is NULL");
    char *summary = error.message;
    assert_refuses(moonfuse_train("mlp", NULL, "m", NULL, NULL, &summary, &error), "corpus is NULL");
    assert_null(summary);
    assert_refuses(moonfuse_train("mlp", "data", "", NULL, NULL, NULL, &error), "out is empty");
    assert_refuses(moonfuse_import(NULL, "w", "m", NULL, NULL, NULL, &error), "graph is NULL");
    assert_refuses(moonfuse_import("mlp", NULL, "m", NULL, NULL, NULL, &error), "needs --weights");
    assert_refuses(moonfuse_open(NULL, NULL, NULL, &error), "folder is NULL");
    assert_refuses(moonfuse_open_export(trained, NULL, "0", 0, NULL, &error), "program is NULL");
    assert_refuses(moonfuse_export(trained, NULL, NULL, NULL, &error), "out is NULL");
    assert_refuses(moonfuse_generate(NULL, NULL, NULL, &error), "graph is NULL");
    assert_refuses(moonfuse_run_file("mlp", NULL, "out", NULL, NULL, &error), "in is NULL");
    assert_refuses(moonfuse_check("mlp", NULL, NULL, NULL, &error), "out is NULL");
    assert_refuses(moonfuse_explain(NULL, NULL, NULL, stdout, &error), "graph is NULL");
    assert_refuses(moonfuse_bench("mlp", NULL, NULL, NULL, &error), "out is NULL");
    assert_refuses(moonfuse_predict(NULL, SENTENCE, NULL, &error), "model is NULL");
    assert_refuses(moonfuse_score(NULL, "data", NULL, NULL, &error), "model is NULL");
    assert_refuses(moonfuse_predict_file(NULL, "data", NULL, stdout, &error), "model is NULL");
    moonfuse_model *model = open_trained(NULL);
    assert_refuses(moonfuse_predict(model, NULL, NULL, &error), "text is NULL");
    assert_refuses(moonfuse_predict_file(model, "data", NULL, NULL, &error), "out is NULL");
    assert_refuses(moonfuse_score(model, NULL, NULL, NULL, &error), "path is NULL");
    moonfuse_close_model(model);

    assert_null(moonfuse_compile("nothing", NULL, NULL, NULL));
    assert_true(moonfuse_count_tensors(NULL) == 0 && !moonfuse_list_tensors(NULL) &&
                !moonfuse_find_tensor(NULL, NULL));
    moonfuse_close_graph(NULL);
    moonfuse_close_model(NULL);
    moonfuse_free_tensors(NULL);
    moonfuse_free(NULL);
}

static void bad_options_are_refused(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"epochs=2", "unknown option \"epochs=2\"; this function takes steps, program, freeze, define"},
        {"--seed=1", "unknown option"},
        {"", "unknown option"},
        {"seed", "--seed needs a value"},
        {"seed=", "--seed needs a value"},
        {"seed=-1", "a whole number from 0"},
        {"no-fuse=yes", "takes no value"},
        {"target=tpu", "takes cpu|cuda"},
        {"define=rate", "KEY=VALUE"},
        {"define=speed=1", "no such option"},
        {"freeze=bias", "matches none"},
    };
    for (size_t at = 0; at < sizeof cases / sizeof *cases; at++)
        assert_refuses(moonfuse_compile(line_graph(), OPTIONS(cases[at][0]), NULL, &error), cases[at][1]);
    assert_refuses(moonfuse_open(trained, OPTIONS("threshold=nan"), NULL, &error), "from 0 to 1");
}

static void bad_files_are_errors(void **state)
{
    (void)state;
    const char *junk = scratch_file("junk.lua", "return (("), *out = scratch_path("unwritten");
    assert_fails(moonfuse_compile("nothing", NULL, NULL, &error), MOONFUSE_FAILED, "is not a file");
    assert_fails(moonfuse_compile(junk, NULL, NULL, &error), MOONFUSE_FAILED, "junk.lua:1");
    assert_fails(moonfuse_open(junk, NULL, NULL, &error), MOONFUSE_FAILED, "not a model folder");
    assert_fails(moonfuse_train(SENTENCE_GRAPH, "absent", out, NULL, NULL, NULL, &error), MOONFUSE_FAILED,
                 "absent");
    assert_fails(moonfuse_train(SENTENCE_GRAPH, sentence_corpus(), trained, NULL, NULL, NULL, &error),
                 MOONFUSE_FAILED, "already holds");
    assert_fails(moonfuse_import(line_graph(), junk, out, NULL, NULL, NULL, &error), MOONFUSE_FAILED,
                 "junk.lua");
    assert_int_equal(access(out, F_OK), -1);
    FILE *full = fopen("/dev/full", "w");
    assert_fails(moonfuse_explain(line_graph(), NULL, NULL, full, &error), MOONFUSE_FAILED, "cannot write");
    fclose(full);
}

/* Training and answering */

static void training_reports_stops_and_resumes(void **state)
{
    (void)state;
    const char *out = scratch_path("stopped"), *const *options =
                                                   OPTIONS("epochs=3", "batch=5", "threads=1", "resume");
    hearing heard = {.stop_after_steps = 4};
    assert_fails(
        moonfuse_train(SENTENCE_GRAPH, sentence_corpus(), out, options, LISTENING(&heard), NULL, &error),
        MOONFUSE_STOPPED, "stopped and saved after step 1 of epoch 2");
    assert_contains(heard.notes, "training on 15 examples");
    assert_true(heard.events[MOONFUSE_TRAINING_BEGINS] == 1 && heard.events[MOONFUSE_TRAINING_ENDS] == 1);

    heard.stop_after_steps = 0;
    char *summary = NULL;
    assert_succeeds(
        moonfuse_train(SENTENCE_GRAPH, sentence_corpus(), out, options, LISTENING(&heard), &summary, &error),
        error);
    assert_contains(summary, "kept epoch");
    assert_true(heard.events[MOONFUSE_STEP_DONE] == 9 && heard.events[MOONFUSE_EPOCH_DONE] == 3);
    assert_true(heard.last_epoch.epoch == 3 && heard.last_epoch.loss > 0 && heard.last_epoch.dev_loss > 0);
    assert_false(heard.saw_a_new_handler);
    moonfuse_free(summary);
}

static void hear_accuracy(void *context, const moonfuse_progress *progress)
{
    if (progress->is_best && progress->metric_count == 1 &&
        strcmp(progress->metric_names[0], "accuracy") == 0)
        *(double *)context = progress->metric_values[0];
}

static void metrics_reach_the_callback_and_the_scores(void **state)
{
    (void)state;
    const char *data = scratch_path("nodes"), *out = scratch_path("gcn");
    static const char no_tensors[] = "\2\0\0\0\0\0\0\0{}";
    FILE *nothing = fopen(scratch_path("nothing"), "we");
    assert_true(nothing && fwrite(no_tensors, sizeof no_tensors - 1, 1, nothing) == 1 &&
                fclose(nothing) == 0);
    assert_succeeds(
        moonfuse_run_file("tests/tensors/communities.lua", scratch_path("nothing"), data, NULL, NULL, &error),
        error);
    double kept = NAN;
    const moonfuse_callbacks callbacks = {&kept, .progress = hear_accuracy};
    assert_succeeds(moonfuse_train("gcn", data, out, OPTIONS("epochs=5", "define=classes=3", "threads=1"),
                                   &callbacks, NULL, &error),
                    error);

    moonfuse_model *model = moonfuse_open(out, OPTIONS("split=dev", "threads=1"), NULL, &error);
    char *scores = model ? moonfuse_score(model, data, NULL, NULL, &error) : NULL;
    assert_succeeds(scores, error);
    static const char key[] = "\"accuracy\": ";
    const char *found = scores ? strstr(scores, key) : NULL;
    assert_true(found && fabs(strtod(found + strlen(key), NULL) - kept) < 1e-3);
    moonfuse_free(scores);
    moonfuse_close_model(model);
}

static void what_a_script_prints_is_a_note(void **state)
{
    (void)state;
    hearing heard = {0};
    const char *const *options = OPTIONS("define=talks=true", "dump-after=select");
    moonfuse_close_graph(compile_line(options));
    moonfuse_close_graph(moonfuse_compile(line_graph(), options, LISTENING(&heard), &error));
    assert_contains(heard.notes, "rate\t0.05\n-- infer, after select\n");
}

static void a_model_answers_and_scores(void **state)
{
    (void)state;
    moonfuse_model *model = open_trained(NULL);
    char *text = moonfuse_predict(model, "no entities\n" SENTENCE, NULL, &error);
    assert_succeeds(text, error);
    assert_contains(text, "{\"error\": \"input:1: ");
    assert_contains(text, "\"relation\": \"on\"");
    assert_true(error.status == MOONFUSE_OK && strstr(error.message, "input:1"));
    moonfuse_free(text);
    assert_fails(moonfuse_predict(model, "no entities", NULL, &error), MOONFUSE_FAILED, "input:1");
    assert_fails(moonfuse_predict(model, "no entities\n" SENTENCE, OPTIONS("format=csv"), &error),
                 MOONFUSE_FAILED, "input:1");
    assert_succeeds(text = moonfuse_predict(model, SENTENCE, OPTIONS("format=csv"), &error), error);
    assert_contains(text, "\"lid\",");
    moonfuse_free(text);
    assert_succeeds(text = moonfuse_score(model, sentence_corpus(), NULL, NULL, &error), error);
    assert_contains(text, "\"score\": 100");
    moonfuse_free(text);
    moonfuse_close_model(model);
}

/* Its plain weights are gone once it has answered, so it must keep the program that has the packed ones. */
static void a_model_without_a_loss_answers_again_after_scoring_fails(void **state)
{
    (void)state;
    const char *script = scratch_file(
        "lossless.lua", "local mf = require 'moonfuse'\n"
                        "local x = mf.input('x', { mf.count 'batch', 2 })\n"
                        "return mf.model { outputs = { y = x:matmul(mf.parameter('w', { 2, 2 })) } }\n");
    const char header[] = "{\"w\":{\"dtype\":\"F32\",\"shape\":[2,2],\"data_offsets\":[0,16]}}";
    const char *tensors = scratch_path("w.safetensors"), *folder = scratch_path("lossless");
    FILE *file = fopen(tensors, "wb");
    fwrite(&(uint64_t){strlen(header)}, sizeof(uint64_t), 1, file);
    fputs(header, file);
    fwrite((float[]){1, 2, 3, 4}, sizeof(float), 4, file);
    fclose(file);
    assert_succeeds(moonfuse_import(script, tensors, folder, NULL, NULL, NULL, &error), error);
    moonfuse_model *model = moonfuse_open(folder, NULL, NULL, &error);
    for (int round = 0; round < 2; round++) {
        char answers[256] = "";
        FILE *out = fmemopen(answers, sizeof answers, "w");
        assert_succeeds(moonfuse_predict_file(model, tensors, NULL, out, &error), error);
        fclose(out);
        assert_contains(answers, "22");
        assert_fails(moonfuse_score(model, tensors, NULL, NULL, &error), MOONFUSE_FAILED, "no loss");
    }
    moonfuse_close_model(model);
}

/* Threads and processes */

typedef struct {
    moonfuse_model *shared;
    const char *answer;
    int number;
    bool succeeded;
} worker;

/* Its own graph has a rate and callbacks that no other thread's has. */
static void *work(void *context)
{
    worker *self = context;
    char rate[32], note[32];
    snprintf(rate, sizeof rate, "define=rate=%d.5", self->number % 2);
    snprintf(note, sizeof note, "rate\t%d.5\n", self->number % 2);
    hearing heard = {0};
    moonfuse_graph *own = moonfuse_compile(line_graph(), OPTIONS(rate, "define=talks=true", "threads=2"),
                                           LISTENING(&heard), NULL);
    self->succeeded = moonfuse_step(own, line_points, 2, NULL, NULL) &&
                      slope_of(own) == (self->number % 2 ? 67.5F : 22.5F) && strcmp(heard.notes, note) == 0;
    moonfuse_close_graph(own);
    for (int call = 0; call < 10; call++) {
        char *answer = moonfuse_predict(self->shared, SENTENCE, NULL, NULL);
        self->succeeded &= answer && strcmp(answer, self->answer) == 0;
        moonfuse_free(answer);
    }
    return NULL;
}

static void threads_share_a_model_and_keep_their_own_graphs(void **state)
{
    (void)state;
    enum { WORKERS = 4, SMALL_STACK_BYTES = 256 << 10 };
    moonfuse_model *model = open_trained(NULL);
    char *answer = moonfuse_predict(model, SENTENCE, NULL, &error);
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, SMALL_STACK_BYTES);
    pthread_t threads[WORKERS];
    worker workers[WORKERS];
    for (int at = 0; at < WORKERS; at++) {
        workers[at] = (worker){model, answer, .number = at};
        assert_int_equal(pthread_create(&threads[at], at < 2 ? &small : NULL, work, &workers[at]), 0);
    }
    for (int at = 0; at < WORKERS; at++)
        pthread_join(threads[at], NULL);
    for (int at = 0; at < WORKERS; at++)
        assert_true(workers[at].succeeded);
    pthread_attr_destroy(&small);
    moonfuse_free(answer);
    moonfuse_close_model(model);
}

/* A call that waits in a callback, with its model in use. */
static struct {
    moonfuse_model *model;
    moonfuse_error nested;
    sem_t has_arrived, may_leave;
} paused;

static bool pause_the_call(void *unused)
{
    (void)unused;
    moonfuse_predict(paused.model, SENTENCE, NULL, &paused.nested);
    sem_post(&paused.has_arrived);
    sem_wait(&paused.may_leave);
    return true;
}

static void *predict_and_pause(void *outcome)
{
    return moonfuse_predict(paused.model, SENTENCE, NULL, outcome);
}

static void a_model_in_use_is_refused_to_its_callback_and_to_a_forked_child(void **state)
{
    (void)state;
    moonfuse_model *idle = open_trained(NULL);
    paused.model = open_trained(&(moonfuse_callbacks){.should_stop = pause_the_call});
    sem_init(&paused.has_arrived, 0, 0);
    sem_init(&paused.may_leave, 0, 0);
    pthread_t thread;
    moonfuse_error outcome;
    assert_int_equal(pthread_create(&thread, NULL, predict_and_pause, &outcome), 0);
    sem_wait(&paused.has_arrived);
    const pid_t child = fork();
    if (child == 0)
        _exit(!moonfuse_predict(idle, SENTENCE, NULL, NULL) ||
              moonfuse_predict(paused.model, SENTENCE, NULL, &error) ||
              !strstr(error.message, "in use when the process forked"));
    sem_post(&paused.may_leave);
    pthread_join(thread, NULL);
    int status = -1;
    waitpid(child, &status, 0);
    assert_int_equal(status, 0);
    assert_int_equal(outcome.status, MOONFUSE_STOPPED);
    assert_contains(paused.nested.message, "a callback cannot use the handle");
    moonfuse_close_model(paused.model);
    moonfuse_close_model(idle);
}

static void note_locale(void *seen, const char *text)
{
    (void)text;
    *(locale_t *)seen = uselocale((locale_t)0);
}

static void the_callers_locale_holds_in_callbacks_and_afterwards(void **state)
{
    (void)state;
    locale_t own = newlocale(LC_ALL_MASK, "C.UTF-8", (locale_t)0), seen = (locale_t)0;
    assert_non_null(own);
    uselocale(own);
    const moonfuse_callbacks callbacks = {(void *)&seen, .note = note_locale};
    moonfuse_close_graph(moonfuse_compile(line_graph(), OPTIONS("define=talks=true"), &callbacks, &error));
    assert_ptr_equal(uselocale(LC_GLOBAL_LOCALE), own);
    assert_ptr_equal(seen, own);
    freelocale(own);
}

static int train_a_model(void **state)
{
    (void)state;
    trained = scratch_path("trained");
    line_graph();
    assert_succeeds(
        moonfuse_train(SENTENCE_GRAPH, sentence_corpus(), trained, OPTIONS("threads=1"), NULL, NULL, &error),
        error);
    return 0;
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, start_watching, stop_watching)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(steps_follow_the_gradient_and_runs_see_them),
        TEST(bad_tensors_are_refused_and_change_nothing),
        TEST(a_step_needs_an_update_and_a_schedule_its_length),
        TEST(null_is_refused_everywhere),
        TEST(bad_options_are_refused),
        TEST(bad_files_are_errors),
        TEST(training_reports_stops_and_resumes),
        TEST(metrics_reach_the_callback_and_the_scores),
        TEST(what_a_script_prints_is_a_note),
        TEST(a_model_answers_and_scores),
        TEST(a_model_without_a_loss_answers_again_after_scoring_fails),
        TEST(threads_share_a_model_and_keep_their_own_graphs),
        TEST(a_model_in_use_is_refused_to_its_callback_and_to_a_forked_child),
        TEST(the_callers_locale_holds_in_callbacks_and_afterwards),
    };
    return cmocka_run_group_tests(tests, train_a_model, NULL);
}
