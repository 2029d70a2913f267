#include "cli/flags.h"
#include "cli/terminal.h"

static bool run(mf_command_line *line, moonfuse_error *error)
{
    const char *out = mf_take_value(line, "out");
    return moonfuse_export(line->operands[0], out, line->options, &mf_terminal, error);
}

const mf_verb mf_export_verb = {
    .name = "export",
    .operands = "DIR",
    .summary = "Write a trained model as C source, weights and a Makefile",
    .required = "out",
    .optional = "overwrite",
    .run = run,
};
