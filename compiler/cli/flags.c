/* The table of flags, from which both parsing and help follow. */
#include "cli/flags.h"

#include <getopt.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    const char *name;
    const char *value; /* its name in help, or the choices with | between them; NULL for a switch */
    const char *help;
    bool is_list; /* each use adds to it, where any other flag's last value wins */
} flag;

static const char common_flags[] = "define target isa precision threads no-fuse seed blas dump-after help";

static const flag flags[] = {
    {"in", "FILE", .help = "a safetensors file of parameters and one padded batch"},
    {"train", "FILE", .help = "the training data"},
    {"dev", "FILE", .help = "development data; without it a tenth is held out"},
    {"ids", "FILE", .help = "use only the examples that have these ids, one a line"},
    {"dev-ids", "FILE", .help = "the same for --dev, which is then --train unless given"},
    {"columns", "MAPPING", .help = "a table's names for its columns, as in text=Sentence,head=Drug"},
    {"out", "PATH", .help = "where to write the result"},
    {"epochs", "N", .help = "passes over the training data"},
    {"patience", "N", .help = "stop after this many epochs with no better score; 0 never stops"},
    {"batch", "N", .help = "examples in a batch"},
    {"resume", NULL, .help = "go on from what was saved, if anything was"},
    {"save-every", "SECONDS", .help = "also save a checkpoint this often (default 600)"},
    {"overwrite", NULL, .help = "replace what is there already"},
    {"vectors", "PATH", .help = "pretrained word vectors"},
    {"vector-words", "N", .help = "words to take from --vectors besides those of the data"},
    {"pretrained", "NAME_OR_DIR", .help = "a pretrained model: a folder, or a Hugging Face name"},
    {"init", "PATH", .help = "start from these weights, or this model folder's"},
    {"encoder", "DIR", .help = "a trained model, in place of the stage called encoder"},
    {"freeze", "PATTERN", .help = "leave matching parameters untrained; may be repeated", .is_list = true},
    {"weights", "FILE", .help = "a safetensors file of the parameters"},
    {"rename", "OLD=NEW", .help = "replace a part of each weight's name; may be repeated", .is_list = true},
    {"vocab", "FILE", .help = "the model's words, by id"},
    {"types", "FILE", .help = "its entity types, by id"},
    {"labels", "FILE", .help = "names for numbered labels"},
    {"negative", "NAME", .help = "the label that means no relation"},
    {"library", "FILE", .help = "use the programs in a library built from gen's output"},
    {"depfile", "FILE", .help = "list the scripts that were read, for a build system"},
    {"format", "json|csv|official",
     .help = "JSON lines, a table for a spreadsheet, or the benchmark's own format"},
    {"threshold", "P", .help = "the least score of an answer, in place of the stored threshold"},
    {"max-tokens", "N", .help = "the most that a language model adds to a prompt (default 64)"},
    {"temperature", "T", .help = "draw each token at this temperature, and not the likeliest"},
    {"top-k", "N", .help = "draw only among this many of the likeliest tokens"},
    {"top-p", "P", .help = "draw only among the likeliest that together have this probability"},
    {"split", "train|dev|test", .help = "which of a file's versions of an input to read; test by default"},
    {"json", NULL, .help = "print JSON"},
    {"report", "FILE", .help = "also write a page: of scores and mistakes, or of the answers"},
    {"grad", NULL, .help = "add the gradient of each trained parameter"},
    {"steps", "N", .help = "first make this many updates on the batch"},
    {"dump", "NAME", .help = "add a named intermediate; may be repeated", .is_list = true},
    {"fused-only", NULL, .help = "leave out the unfused variant"},
    {"program", "infer|evaluate|differentiate|train|score", .help = "which of the graph's programs"},
    {"dot", NULL, .help = "print a Graphviz drawing"},
    {"profile", NULL, .help = "add each kernel's measured time"},

    {"define", "KEY=VALUE", .help = "set one of the graph's options; may be repeated", .is_list = true},
    {"seed", "N", .help = "decides every random value"},
    {"threads", "N", .help = "by default OMP_NUM_THREADS, or the cores that it may use"},
    {"no-fuse", NULL, .help = "one kernel and one buffer for each primitive"},
    {"target", "cpu|cuda", .help = "where the model runs (default cpu)"},
    {"isa", "avx512|avx2|neon", .help = "by default the best that this machine runs"},
    {"precision", "TYPE", .help = "of matrix products: f32 (the default), bf16, or for inference int8"},
    {"blas", "auto|always|never", .help = "when OpenBLAS computes products; auto goes by shape"},
    {"dump-after", "PASS", .help = "print a pass's result, or with \"all\" every pass's"},
    {"help", NULL, .help = "print this help"},
};

enum { FLAG_COUNT = sizeof flags / sizeof *flags };

/* Whether a list, whose words are separated by spaces, has this one. */
static bool lists(const char *list, const char *word)
{
    for (size_t length = 0; list && *list; list += length + (list[length] != '\0')) {
        length = strcspn(list, " ");
        if (length == strlen(word) && strncmp(list, word, length) == 0)
            return true;
    }
    return false;
}

static char letter_of(const flag *row)
{
    if (strcmp(row->name, "define") == 0)
        return 'D';
    return strcmp(row->name, "help") == 0 ? 'h' : '\0';
}

/* What getopt_long returns for an operand, and for the table's first row. */
enum { OPERAND = 1, FIRST_FLAG = 256 };

static const flag *flag_of(int code)
{
    for (int at = 0; at < FLAG_COUNT; at++)
        if (code == FIRST_FLAG + at || (code && code == letter_of(&flags[at])))
            return &flags[at];
    return NULL;
}

static bool fail_to_recognise(int code, const char *word, mf_error *error)
{
    const flag *row = flag_of(optopt);
    if (row)
        return code == ':' ? mf_fail(error, "%s needs a value: %s", word, row->value)
                           : mf_fail(error, "--%s takes no value", row->name);
    return optopt ? mf_fail(error, "unknown flag -%c", optopt) : mf_fail(error, "unknown flag %s", word);
}

/* A command line while it is read. */
typedef struct {
    mf_command_line *line;
    char *free_text;                /* the rest of the line's own */
    const char *values[FLAG_COUNT]; /* the last of each flag: "" for a switch, or NULL if it was not given */
    int operand_count;
    const char *operands[3]; /* one more than any verb takes, to name in an error */
} parser;

static void add_operand(parser *reading, const char *word)
{
    if (reading->operand_count < (int)(sizeof reading->operands / sizeof *reading->operands))
        reading->operands[reading->operand_count++] = word;
}

/* A flag that is repeated is no error, since `make train` lets its flags be overridden. */
static bool add_flag(parser *reading, const flag *row, const char *value, mf_error *error)
{
    const char **last = &reading->values[row - flags];
    if (row->value && !*value)
        return mf_fail(error, "--%s needs a value: %s", row->name, row->value);
    if (row->value && *last && !row->is_list && strcmp(*last, value) != 0)
        fprintf(stderr, "note: --%s takes one value, so %s is used and %s is not\n", row->name, value, *last);
    *last = row->value ? value : "";
    mf_add_option(reading->line, reading->free_text);
    reading->free_text += sprintf(reading->free_text, "%s%s%s", row->name, row->value ? "=" : "", *last) + 1;
    return true;
}

static bool read_words(parser *reading, int word_count, char **words, mf_error *error)
{
    struct option options[FLAG_COUNT + 1] = {0};
    for (int at = 0; at < FLAG_COUNT; at++)
        options[at] = (struct option){flags[at].name, flags[at].value != NULL, .val = FIRST_FLAG + at};
    optind = 0;
    for (int code = 0; (code = getopt_long(word_count, words, "-:D:h", options, NULL)) != -1;) {
        const flag *row = flag_of(code);
        if (code == OPERAND)
            add_operand(reading, optarg);
        else if (!row)
            return fail_to_recognise(code, words[optind - 1], error);
        else if (letter_of(row) == 'h')
            reading->line->wants_help = true;
        else if (!add_flag(reading, row, optarg, error))
            return false;
    }
    while (optind < word_count) /* after "--" */
        add_operand(reading, words[optind++]);
    return true;
}

static bool check_flags(const mf_verb *verb, const char *const *given, mf_error *error)
{
    for (int at = 0; at < FLAG_COUNT; at++) {
        const char *name = flags[at].name;
        if (given[at] && !lists(verb->required, name) && !lists(verb->optional, name) &&
            !lists(common_flags, name))
            return mf_fail(error, "%s does not take --%s", verb->name, name);
    }
    for (int at = 0; at < FLAG_COUNT; at++)
        if (!given[at] && lists(verb->required, flags[at].name))
            return mf_fail(error, "%s needs --%s %s", verb->name, flags[at].name, flags[at].value);
    return true;
}

static bool check_operands(const mf_verb *verb, const parser *reading, mf_error *error)
{
    int most = 1, optional = 0;
    for (const char *letter = verb->operands; *letter; letter++) {
        most += *letter == ' ';
        optional += *letter == '[';
    }
    if (reading->operand_count > most)
        return mf_fail(error, "%s takes %s, so \"%s\" is one too many", verb->name, verb->operands,
                       reading->operands[most]);
    return reading->operand_count >= most - optional ||
           mf_fail(error, "%s needs %s", verb->name, verb->operands);
}

/* A word gives at most one option, and the verb's own word leaves room for one more. */
static bool make_room(mf_command_line *line, int word_count, char **words)
{
    size_t longest_name = 0, size_bytes = 0;
    for (int at = 0; at < FLAG_COUNT; at++)
        longest_name = strlen(flags[at].name) > longest_name ? strlen(flags[at].name) : longest_name;
    for (int at = 0; at < word_count; at++)
        size_bytes += longest_name + strlen(words[at]) + sizeof "=";
    line->options = (const char **)calloc((size_t)word_count + 1, sizeof *line->options);
    line->text = malloc(size_bytes + 1);
    return line->options && line->text;
}

bool mf_parse_command_line(mf_command_line *line, const mf_verb *verb, int word_count, char **words,
                           mf_error *error)
{
    if (!make_room(line, word_count, words))
        return mf_fail(error, "out of memory");
    parser reading = {line, .free_text = line->text};
    if (!read_words(&reading, word_count, words, error))
        return false;
    memcpy((void *)line->operands, (const void *)reading.operands, sizeof line->operands);
    return line->wants_help ||
           (check_operands(verb, &reading, error) && check_flags(verb, reading.values, error));
}

void mf_free_command_line(mf_command_line *line)
{
    free((void *)line->options);
    free(line->text);
}

void mf_add_option(mf_command_line *line, const char *option)
{
    line->options[line->option_count++] = option;
}

const char *mf_take_option(mf_command_line *line, const char *name)
{
    const char *taken = NULL;
    const int count = line->option_count;
    line->option_count = 0;
    for (int at = 0; at < count; at++) {
        const char *option = line->options[at];
        line->options[at] = NULL;
        if (strcspn(option, "=") == strlen(name) && strncmp(option, name, strlen(name)) == 0)
            taken = option;
        else
            mf_add_option(line, option);
    }
    return taken;
}

const char *mf_take_value(mf_command_line *line, const char *name)
{
    const char *option = mf_take_option(line, name);
    return option ? option + strlen(name) + 1 : NULL;
}

void mf_print_usage(const mf_verb *verb, FILE *out)
{
    fprintf(out, "usage: moonfuse %s %s", verb->name, verb->operands);
    for (const flag *row = flags; row < flags + FLAG_COUNT; row++)
        if (lists(verb->required, row->name))
            fprintf(out, " --%s %s", row->name, row->value);
    fputs(" [flags]\n", out);
}

static void print_flags(const char *names, FILE *out)
{
    enum { HELP_COLUMN = 28 };
    for (const flag *row = flags; row < flags + FLAG_COUNT; row++) {
        if (!lists(names, row->name))
            continue;
        int column = letter_of(row) ? fprintf(out, "  -%c, ", letter_of(row)) : fprintf(out, "  ");
        column += fprintf(out, "--%s %s", row->name, row->value ? row->value : "");
        if (column >= HELP_COLUMN) {
            fputc('\n', out);
            column = 0;
        }
        fprintf(out, "%*s%s\n", HELP_COLUMN - column, "", row->help);
    }
}

void mf_print_help(const mf_verb *verb, FILE *out)
{
    mf_print_usage(verb, out);
    fprintf(out, "\n%s.\n\n", verb->summary);
    print_flags(verb->required, out);
    print_flags(verb->optional, out);
    fputs("\nEvery verb takes:\n", out);
    print_flags(common_flags, out);
}
