/* The moonfuse command: finds the verb, runs it, and turns its error into a message and an exit status. It
 * reaches the compiler only through moonfuse.h. */
#include <errno.h>
#include <jansson.h>
#include <malloc.h>
#include <stdlib.h>
#include <string.h>

#include "cli/flags.h"
#include "cli/signals.h"
#include "cli/watchdog.h"

enum { WRONG_USAGE = 2 }; /* an exit status */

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
enum { VERB_COUNT = sizeof verbs / sizeof *verbs };

static void print_verbs(FILE *out)
{
    fputs("usage: moonfuse VERB ...\n\nCompiles a model's equations, written in Lua, into fused C.\n\n", out);
    for (int at = 0; at < VERB_COUNT; at++)
        fprintf(out, "  %-8s %-11s %s\n", verbs[at]->name, verbs[at]->operands, verbs[at]->summary);
    fputs("\nGRAPH is a Lua script, the name of a shipped graph, or a model folder.\n"
          "`moonfuse VERB --help` lists a verb's flags, and `moonfuse --version` prints the version.\n"
          "`moonfuse --luarc > .luarc.json` gives an editor completion for graphs.\n",
          out);
}

static const mf_verb *find_verb(const char *name)
{
    for (int at = 0; at < VERB_COUNT; at++)
        if (strcmp(verbs[at]->name, name) == 0)
            return verbs[at];
    return NULL;
}

/* A diagnostic about a script starts with its own file and line, where editors look for them. */
static void print_error(const char *message)
{
    fflush(stdout);
    fprintf(stderr, "%s%s\n", strstr(message, ": error: ") ? "" : "moonfuse: ", message);
}

static int obey(const mf_verb *verb, mf_command_line *line)
{
    moonfuse_error error;
    mf_start_watchdog();
    if (verb->run(line, &error))
        return EXIT_SUCCESS;
    print_error(error.message);
    return error.status == MOONFUSE_BAD_ARGUMENT ? WRONG_USAGE : EXIT_FAILURE;
}

static int run_verb(const mf_verb *verb, int word_count, char **words)
{
    mf_command_line line = {0};
    mf_error error;
    int status = EXIT_SUCCESS;
    if (!mf_parse_command_line(&line, verb, word_count, words, &error)) {
        print_error(error.message);
        mf_print_usage(verb, stderr);
        status = WRONG_USAGE;
    } else if (line.wants_help) {
        mf_print_help(verb, stdout);
    } else {
        status = obey(verb, &line);
    }
    mf_free_command_line(&line);
    return status;
}

/* For lua-language-server, which then completes and checks graphs from the library's annotations. */
static void print_editor_settings(void)
{
    json_t *settings = json_pack("{s:s, s:[o]}", "runtime.version", "Lua 5.4", "workspace.library",
                                 json_sprintf("%s/graphs", moonfuse_home()));
    json_dumpf(settings, stdout, JSON_INDENT(2));
    putchar('\n');
    json_decref(settings);
}

static int dispatch(int word_count, char **words)
{
    if (word_count == 0) {
        print_verbs(stderr);
        return WRONG_USAGE;
    }
    const mf_verb *verb = find_verb(words[0]);
    if (verb)
        return run_verb(verb, word_count, words);
    if (strcmp(words[0], "--version") == 0) {
        printf("moonfuse %s\n", moonfuse_version());
        return EXIT_SUCCESS;
    }
    if (strcmp(words[0], "--luarc") == 0) {
        print_editor_settings();
        return EXIT_SUCCESS;
    }
    if (strcmp(words[0], "--help") == 0 || strcmp(words[0], "-h") == 0 || strcmp(words[0], "help") == 0) {
        verb = word_count > 1 ? find_verb(words[1]) : NULL;
        if (verb)
            mf_print_help(verb, stdout);
        else
            print_verbs(stdout);
        return EXIT_SUCCESS;
    }
    fprintf(stderr, "moonfuse: unknown verb \"%s\"\n", words[0]);
    print_verbs(stderr);
    return WRONG_USAGE;
}

int main(int argc, char **argv)
{
    mallopt(M_ARENA_MAX, 1); /* or each thread takes 64 MB of what `ulimit -v` allows */
    const int status = dispatch(argc - 1, argv + 1);
    mf_obey_stop_signal();
    if (status == EXIT_SUCCESS && (fflush(stdout) != 0 || ferror(stdout))) {
        fprintf(stderr, "moonfuse: cannot write the results: %s\n", strerror(errno));
        return EXIT_FAILURE;
    }
    return status;
}
