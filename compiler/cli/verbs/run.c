#include "cli/flags.h"
#include "cli/terminal.h"

static bool run(mf_command_line *line, moonfuse_error *error)
{
    const char *in = mf_take_value(line, "in"), *out = mf_take_value(line, "out");
    return moonfuse_run_file(line->operands[0], in, out, line->options, &mf_terminal, error);
}

const mf_verb mf_run_verb = {
    .name = "run",
    .operands = "GRAPH",
    .summary = "Run a graph on the tensors in a safetensors file",
    .required = "in out",
    .optional = "grad steps dump freeze",
    .run = run,
};
