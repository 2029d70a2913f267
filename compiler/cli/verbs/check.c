#include "cli/flags.h"
#include "cli/terminal.h"

static bool run(mf_command_line *line, moonfuse_error *error)
{
    return moonfuse_check(line->operands[0], line->options, &mf_terminal, stdout, error);
}

const mf_verb mf_check_verb = {
    .name = "check",
    .operands = "GRAPH",
    .summary = "Compare compiled outputs, gradients and an update with the float64 interpreter",
    .optional = "in freeze",
    .run = run,
};
