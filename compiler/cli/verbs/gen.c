#include "cli/flags.h"
#include "cli/terminal.h"

static bool run(mf_command_line *line, moonfuse_error *error)
{
    return moonfuse_generate(line->operands[0], line->options, &mf_terminal, error);
}

const mf_verb mf_gen_verb = {
    .name = "gen",
    .operands = "GRAPH",
    .summary = "Write a graph as C or CUDA, with a header, a benchmark and a Makefile",
    .optional = "out overwrite depfile train " MF_COURSE_FLAGS,
    .run = run,
};
