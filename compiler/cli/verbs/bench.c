#include "cli/flags.h"
#include "cli/terminal.h"

static bool run(mf_command_line *line, moonfuse_error *error)
{
    return moonfuse_bench(line->operands[0], line->options, &mf_terminal, stdout, error);
}

const mf_verb mf_bench_verb = {
    .name = "bench",
    .operands = "GRAPH",
    .summary = "Time a training step, fused and unfused",
    .optional = "in batch fused-only json freeze program",
    .run = run,
};
