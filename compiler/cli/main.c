/* The moonfuse command: finds the verb, runs it, and turns its error into a message and an exit status. */
#include <errno.h>
#include <jansson.h>
#include <malloc.h>
#include <stdlib.h>
#include <string.h>

#include "backend/toolchain/toolchain.h"
#include "base/terminal.h"
#include "cli/arguments.h"
#include "cli/signals.h"
#include "cli/watchdog.h"
#include "moonfuse/threads.h"

extern const mf_verb mf_gen_verb;
extern const mf_verb mf_train_verb;
extern const mf_verb mf_eval_verb;
extern const mf_verb mf_predict_verb;
extern const mf_verb mf_import_verb;
extern const mf_verb mf_export_verb;
extern const mf_verb mf_run_verb;
extern const mf_verb mf_bench_verb;
extern const mf_verb mf_explain_verb;
extern const mf_verb mf_check_verb;

static const mf_verb *const verbs[] = {
    &mf_gen_verb,    &mf_train_verb, &mf_eval_verb,  &mf_predict_verb, &mf_import_verb,
    &mf_export_verb, &mf_run_verb,   &mf_bench_verb, &mf_explain_verb, &mf_check_verb,
};

static void print_verbs(FILE *out)
{
    fputs("usage: moonfuse VERB ...\n\nCompiles a model's equations, written in Lua, into fused C.\n\n", out);
    for (int at = 0; at < MF_LENGTH(verbs); at++)
        fprintf(out, "  %-8s %-11s %s\n", verbs[at]->name, verbs[at]->operands, verbs[at]->summary);
    fputs("\nGRAPH is a Lua script, the name of a shipped graph, or a model folder.\n"
          "`moonfuse VERB --help` lists a verb's flags, and `moonfuse --version` prints the version.\n"
          "`moonfuse --luarc > .luarc.json` gives an editor completion for graphs.\n",
          out);
}

static const mf_verb *find_verb(const char *name)
{
    for (int at = 0; at < MF_LENGTH(verbs); at++)
        if (strcmp(verbs[at]->name, name) == 0)
            return verbs[at];
    return NULL;
}

/* A diagnostic about a script starts with its own file and line, where editors look for them. */
static void print_error(const mf_error *error)
{
    mf_error shown = *error;
    mf_mask_controls(shown.message);
    fprintf(stderr, "%s%s\n", strstr(shown.message, ": error: ") ? "" : "moonfuse: ", shown.message);
}

static mf_status run_verb(const mf_verb *verb, int word_count, char **words)
{
    mf_start_watchdog();
    mf_pool pool = {0};
    mf_arguments arguments = {0};
    mf_error error = {""};
    const mf_status parsed = mf_parse_arguments(&arguments, verb, word_count, words, &pool, &error);
    mf_status status = parsed;
    if (parsed == MF_SUCCESS && arguments.help)
        mf_print_help(verb, stdout);
    else if (parsed == MF_SUCCESS)
        status = verb->run(&arguments, &error);
    fflush(stdout);
    if (status != MF_SUCCESS)
        print_error(&error);
    if (parsed == MF_WRONG_USAGE)
        mf_print_usage(verb, stderr);
    mf_free_pool(&pool);
    return status;
}

/* For lua-language-server, which then completes and checks graphs from the library's annotations. */
static void print_editor_settings(void)
{
    json_t *settings = json_pack("{s:s, s:[o]}", "runtime.version", "Lua 5.4", "workspace.library",
                                 json_sprintf("%s/graphs", mf_home()));
    json_dumpf(settings, stdout, JSON_INDENT(2));
    putchar('\n');
    json_decref(settings);
}

static mf_status dispatch(int word_count, char **words)
{
    if (word_count == 0) {
        print_verbs(stderr);
        return MF_WRONG_USAGE;
    }
    const mf_verb *verb = find_verb(words[0]);
    if (verb)
        return run_verb(verb, word_count, words);
    if (strcmp(words[0], "--version") == 0) {
        puts("moonfuse " MF_VERSION);
        return MF_SUCCESS;
    }
    if (strcmp(words[0], "--luarc") == 0) {
        print_editor_settings();
        return MF_SUCCESS;
    }
    if (strcmp(words[0], "--help") == 0 || strcmp(words[0], "-h") == 0 || strcmp(words[0], "help") == 0) {
        verb = word_count > 1 ? find_verb(words[1]) : NULL;
        if (verb)
            mf_print_help(verb, stdout);
        else
            print_verbs(stdout);
        return MF_SUCCESS;
    }
    fprintf(stderr, "moonfuse: unknown verb \"%s\"\n", words[0]);
    print_verbs(stderr);
    return MF_WRONG_USAGE;
}

typedef struct {
    int word_count;
    char **words;
    mf_status status;
} command_line;

static bool obey(void *context, mf_error *error)
{
    (void)error;
    command_line *line = context;
    line->status = dispatch(line->word_count, line->words);
    return true;
}

static bool obey_within_memory(void *line, mf_error *error)
{
    return mf_catch_exhaustion(obey, line, error);
}

/* Jansson would otherwise leave out of a document whatever it had no room for. */
static void *allocate_json(size_t size_bytes)
{
    void *memory = malloc(size_bytes);
    if (!memory)
        mf_run_out_of_memory();
    return memory;
}

static mf_status run_command(int word_count, char **words)
{
    enum { STACK_BYTES = 7 << 20 }; /* nearly all of the usual stack, which the compiler's limits assume */
    mallopt(M_ARENA_MAX, 1);        /* or each thread takes 64 MB of what `ulimit -v` allows */
    json_set_alloc_funcs(allocate_json, free);
    command_line line = {word_count, words, MF_FAILURE};
    mf_error error;
    if (!mf_call_with_stack(STACK_BYTES, obey_within_memory, &line, &error))
        print_error(&error);
    return line.status;
}

int main(int argc, char **argv)
{
    const mf_status status = run_command(argc - 1, argv + 1);
    mf_obey_stop_signal();
    if (status == MF_SUCCESS && (fflush(stdout) != 0 || ferror(stdout))) {
        fprintf(stderr, "moonfuse: cannot write the results: %s\n", strerror(errno));
        return MF_FAILURE;
    }
    return (int)status;
}
