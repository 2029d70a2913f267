#include "library/host.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "moonfuse/files.h"

const char *line_graph(void)
{
    static const char *path;
    if (!path)
        path = scratch_file(
            "line.lua", "local mf = require 'moonfuse'\n"
                        "local option = mf.options { rate = 0.05, decays = false, talks = false }\n"
                        "if option.talks then print('rate', option.rate) end\n"
                        "local batch = mf.count 'batch'\n"
                        "local guess = mf.input('x', { batch }) * mf.parameter('slope', {}, 0)\n"
                        "local miss = guess - mf.input('y', { batch })\n"
                        "local rate = option.decays and option.rate * mf.schedule.linear {} or option.rate\n"
                        "return mf.model { outputs = { guess = guess }, loss = (miss * miss):mean(),\n"
                        "                  optimizer = mf.sgd { rate = rate } }\n");
    return path;
}

const moonfuse_tensor line_points[2] = {{"x", MOONFUSE_FLOAT32, 1, {4}, (const float[]){1, 2, 3, 4}},
                                        {"y", MOONFUSE_FLOAT32, 1, {4}, (const float[]){3, 6, 9, 12}}};

const char *sentence_corpus(void)
{
    static const char *const things[] = {"cup", "pot", "jar", "box", "tin", "bag", "jug", "pan"};
    static const char *path;
    char text[2048] = "text,head,tail,relation\n";
    for (size_t at = 0; at < sizeof things / sizeof *things; at++)
        snprintf(text + strlen(text), sizeof text - strlen(text),
                 "The lid is on the %1$s.,lid,%1$s,on\nSome tea lies inside a %1$s.,tea,%1$s,in\n",
                 things[at]);
    return path = path ? path : scratch_file("sentences.csv", text);
}

char may_leave_files;

enum { STANDARD_SIGNALS = 32, WATCHED_DESCRIPTORS = 256 };

typedef struct {
    struct {
        void (*handler)(int);
        int is_blocked;
    } signals[STANDARD_SIGNALS];
    int open_files;
} host_state;

static host_state before;
static int own_out, own_errors;

static void look(host_state *now)
{
    sigset_t mask;
    pthread_sigmask(SIG_BLOCK, NULL, &mask);
    for (int number = 1; number < STANDARD_SIGNALS; number++) {
        struct sigaction action = {0};
        sigaction(number, NULL, &action);
        now->signals[number].handler = action.sa_handler;
        now->signals[number].is_blocked = sigismember(&mask, number);
    }
    now->open_files = 0;
    for (int descriptor = 0; descriptor < WATCHED_DESCRIPTORS; descriptor++)
        now->open_files += fcntl(descriptor, F_GETFD) >= 0;
}

int start_watching(void **state)
{
    (void)state;
    fflush(NULL);
    own_out = dup(STDOUT_FILENO);
    own_errors = dup(STDERR_FILENO);
    const int log = creat(scratch_path("printed"), 0600);
    dup2(log, STDOUT_FILENO);
    dup2(log, STDERR_FILENO);
    close(log);
    look(&before);
    return log < 0;
}

int stop_watching(void **state)
{
    host_state after = {0};
    look(&after);
    fflush(NULL);
    dup2(own_out, STDOUT_FILENO);
    dup2(own_errors, STDERR_FILENO);
    close(own_out);
    close(own_errors);
    mf_error error;
    char *printed = mf_read_file(scratch_path("printed"), NULL, &error);
    assert_string_equal(printed, "");
    free(printed);
    for (int number = 1; number < STANDARD_SIGNALS; number++)
        if (after.signals[number].handler != before.signals[number].handler ||
            after.signals[number].is_blocked != before.signals[number].is_blocked)
            fail_msg("the handling of signal %d has changed", number);
    if (*state != &may_leave_files)
        assert_int_equal(after.open_files, before.open_files);
    assert_int_equal(waitpid(-1, NULL, WNOHANG), -1);
    return 0;
}
