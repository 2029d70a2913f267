#include "cli/flags.h"
#include "cli/terminal.h"

static bool run(mf_command_line *line, moonfuse_error *error)
{
    const char *corpus = mf_take_value(line, "train"), *out = mf_take_value(line, "out");
    mf_add_option(line, "join-ranks");
    char *summary = NULL;
    const bool ok =
        moonfuse_train(line->operands[0], corpus, out, line->options, &mf_terminal, &summary, error);
    if (ok && !mf_is_following())
        printf("%s: %s\n", out, summary);
    moonfuse_free(summary);
    return ok;
}

const mf_verb mf_train_verb = {
    .name = "train",
    .operands = "GRAPH",
    .summary = "Compile a graph, train it, and keep the best epoch in a model folder",
    .required = "train out",
    .optional = MF_COURSE_FLAGS " resume save-every overwrite library",
    .run = run,
};
