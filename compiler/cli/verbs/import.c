#include "cli/flags.h"
#include "cli/terminal.h"

static bool run(mf_command_line *line, moonfuse_error *error)
{
    const char *weights = mf_take_value(line, "weights"), *out = mf_take_value(line, "out");
    char *summary = NULL;
    const bool ok =
        moonfuse_import(line->operands[0], weights, out, line->options, &mf_terminal, &summary, error);
    if (ok)
        printf("%s: %s\n", out, summary);
    moonfuse_free(summary);
    return ok;
}

const mf_verb mf_import_verb = {
    .name = "import",
    .operands = "GRAPH",
    .summary = "Make a model folder from weights that were trained elsewhere",
    .required = "out",
    .optional = "weights vocab labels types negative pretrained rename overwrite",
    .run = run,
};
