#include "cli/flags.h"
#include "cli/terminal.h"

static bool run(mf_command_line *line, moonfuse_error *error)
{
    const char *format = mf_take_option(line, "format"), *report = mf_take_option(line, "report");
    const char *options[] = {format ? format : "format=json", report, NULL};
    const char *path = line->operands[1] ? line->operands[1] : "-";
    moonfuse_model *model = moonfuse_open(line->operands[0], line->options, &mf_terminal, error);
    const bool ok = model && moonfuse_predict_file(model, path, options, stdout, error);
    moonfuse_close_model(model);
    return ok;
}

const mf_verb mf_predict_verb = {
    .name = "predict",
    .operands = "DIR [FILE]",
    .summary = "Answer unlabelled input with a trained model, a line an example",
    .optional = "format threshold report max-tokens temperature top-k top-p ids columns split batch library",
    .run = run,
};
