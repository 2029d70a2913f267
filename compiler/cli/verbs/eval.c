#include "cli/flags.h"
#include "cli/terminal.h"

static bool run(mf_command_line *line, moonfuse_error *error)
{
    const bool as_json = mf_take_option(line, "json");
    const char *report[] = {mf_take_option(line, "report"), NULL};
    moonfuse_model *model = moonfuse_open(line->operands[0], line->options, &mf_terminal, error);
    char *scores =
        model ? moonfuse_score(model, line->operands[1], report, as_json ? NULL : stdout, error) : NULL;
    const bool ok = scores != NULL;
    if (ok && as_json)
        fputs(scores, stdout);
    moonfuse_free(scores);
    moonfuse_close_model(model);
    return ok;
}

const mf_verb mf_eval_verb = {
    .name = "eval",
    .operands = "DIR FILE",
    .summary = "Score a trained model on a labelled file",
    .optional = "json labels ids columns split threshold batch report library",
    .run = run,
};
