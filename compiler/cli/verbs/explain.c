#include "cli/flags.h"
#include "cli/terminal.h"

static bool run(mf_command_line *line, moonfuse_error *error)
{
    return moonfuse_explain(line->operands[0], line->options, &mf_terminal, stdout, error);
}

const mf_verb mf_explain_verb = {
    .name = "explain",
    .operands = "GRAPH",
    .summary = "Show shapes, kernels with their Lua lines, rewrites and the memory plan",
    .optional = "program dot profile in batch freeze",
    .run = run,
};
