/* The table of flags, from which both parsing and help follow. */
#include "cli/arguments.h"

#include <errno.h>
#include <getopt.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "backend/cpu/isa.h"

/* The arguments, and the flags that are worked into them afterwards. */
typedef struct {
    mf_arguments out;
    mf_words definitions;
    const char *target, *isa, *precision, *blas;
    int64_t threads;
    bool no_fuse;
} parsed;

typedef struct {
    const char *name;
    const char *value; /* its name in help, or the choices with | between them */
    enum { SWITCH, TEXT, CHOICE, WORDS, NUMBER, PROBABILITY } kind;
    size_t offset; /* in `parsed`, of a bool, a string (twice), mf_words, an int64_t or a double */
    const char *help;
    int64_t least, most;
} flag;

#define AT(field) offsetof(parsed, field)

static const char common_flags[] = "define target isa precision threads no-fuse seed blas dump-after help";

static const flag flags[] = {
    {"in", "FILE", TEXT, AT(out.in), .help = "a safetensors file of parameters and one padded batch"},
    {"train", "FILE", TEXT, AT(out.train), .help = "the training data"},
    {"dev", "FILE", TEXT, AT(out.dev), .help = "development data; without it a tenth is held out"},
    {"ids", "FILE", TEXT, AT(out.ids), .help = "use only the examples that have these ids, one a line"},
    {"dev-ids", "FILE", TEXT, AT(out.dev_ids),
     .help = "the same for --dev, which is then --train unless given"},
    {"columns", "MAPPING", TEXT, AT(out.columns),
     .help = "a table's names for its columns, as in text=Sentence,head=Drug"},
    {"out", "PATH", TEXT, AT(out.out), .help = "where to write the result"},
    {"epochs", "N", NUMBER, AT(out.epochs), "passes over the training data", 1, 1000000},
    {"patience", "N", NUMBER, AT(out.patience),
     "stop after this many epochs with no better score; 0 never stops", 0, 1000000},
    {"batch", "N", NUMBER, AT(out.batch), "examples in a batch", 1, INT32_MAX},
    {"resume", NULL, SWITCH, AT(out.resume), .help = "go on from what was saved, if anything was"},
    {"save-every", "SECONDS", NUMBER, AT(out.save_every), "also save a checkpoint this often (default 600)",
     1, INT32_MAX},
    {"overwrite", NULL, SWITCH, AT(out.overwrite), .help = "replace what is there already"},
    {"vectors", "PATH", TEXT, AT(out.vectors), .help = "pretrained word vectors"},
    {"vector-words", "N", NUMBER, AT(out.vector_words),
     "words to take from --vectors besides those of the data", 0, INT32_MAX},
    {"pretrained", "NAME_OR_DIR", TEXT, AT(out.pretrained),
     .help = "the encoder: a folder, or a Hugging Face name"},
    {"init", "PATH", TEXT, AT(out.init), .help = "start from these weights, or this model folder's"},
    {"encoder", "DIR", TEXT, AT(out.encoder),
     .help = "a trained model, in place of the stage called encoder"},
    {"freeze", "PATTERN", WORDS, AT(out.freeze),
     .help = "leave matching parameters untrained; may be repeated"},
    {"weights", "FILE", TEXT, AT(out.weights), .help = "a safetensors file of the parameters"},
    {"rename", "OLD=NEW", WORDS, AT(out.rename),
     .help = "replace a part of each weight's name; may be repeated"},
    {"vocab", "FILE", TEXT, AT(out.vocab), .help = "the model's words, by id"},
    {"types", "FILE", TEXT, AT(out.types), .help = "its entity types, by id"},
    {"labels", "FILE", TEXT, AT(out.labels), .help = "names for numbered labels"},
    {"negative", "NAME", TEXT, AT(out.negative), .help = "the label that means no relation"},
    {"library", "FILE", TEXT, AT(out.library),
     .help = "use the programs in a library built from gen's output"},
    {"depfile", "FILE", TEXT, AT(out.depfile), .help = "list the scripts that were read, for a build system"},
    {"format", "json|csv|official", CHOICE, AT(out.format),
     .help = "JSON lines, a table for a spreadsheet, or the benchmark's own format"},
    {"threshold", "P", PROBABILITY, AT(out.threshold),
     .help = "the least score of an answer, in place of the stored threshold"},
    {"json", NULL, SWITCH, AT(out.json), .help = "print JSON"},
    {"report", "FILE", TEXT, AT(out.report), .help = "also write a page of pictures and mistakes"},
    {"grad", NULL, SWITCH, AT(out.grad), .help = "add the gradient of each trained parameter"},
    {"steps", "N", NUMBER, AT(out.steps), "first make this many updates on the batch", 0, INT32_MAX},
    {"dump", "NAME", WORDS, AT(out.dump), .help = "add a named intermediate; may be repeated"},
    {"fused-only", NULL, SWITCH, AT(out.fused_only), .help = "leave out the unfused variant"},
    {"program", "infer|evaluate|differentiate|train", CHOICE, AT(out.program),
     .help = "which of the graph's programs"},
    {"dot", NULL, SWITCH, AT(out.dot), .help = "print a Graphviz drawing"},
    {"profile", NULL, SWITCH, AT(out.profile), .help = "add each kernel's measured time"},

    {"define", "KEY=VALUE", WORDS, AT(definitions),
     .help = "set one of the graph's options; may be repeated"},
    {"seed", "N", NUMBER, AT(out.seed), "decides every random value", 0, INT64_MAX},
    {"threads", "N", NUMBER, AT(threads), "by default OMP_NUM_THREADS, or the cores that it may use", 1,
     1024},
    {"no-fuse", NULL, SWITCH, AT(no_fuse), .help = "one kernel and one buffer for each primitive"},
    {"target", "cpu|cuda", CHOICE, AT(target), .help = "where the model runs (default cpu)"},
    {"isa", "avx512|avx2|neon", CHOICE, AT(isa), .help = "by default the best that this machine runs"},
    {"precision", "f32|bf16", CHOICE, AT(precision),
     .help = "of the operands of matrix products (default f32)"},
    {"blas", "auto|always|never", CHOICE, AT(blas),
     .help = "when OpenBLAS computes products; auto goes by shape"},
    {"dump-after", "PASS", TEXT, AT(out.settings.dump_after),
     .help = "print a pass's result, or with \"all\" every pass's"},
    {"help", NULL, SWITCH, AT(out.help), .help = "print this help"},
};

/* Whether a list, whose words are separated by spaces or bars, has this one. */
static bool lists(const char *list, const char *word)
{
    for (size_t length = 0; list && *list; list += length + (list[length] != '\0')) {
        length = strcspn(list, " |");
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

static bool parse_number(const flag *row, const char *text, int64_t *number, mf_error *error)
{
    char *end = NULL;
    errno = 0;
    *number = strtoll(text, &end, 10);
    return (!*end && errno == 0 && *number >= row->least && *number <= row->most) ||
           mf_fail(error, "--%s takes a whole number from %" PRId64 " to %" PRId64 ", not \"%s\"", row->name,
                   row->least, row->most, text);
}

static bool parse_probability(const flag *row, const char *text, double *probability, mf_error *error)
{
    char *end = NULL;
    *probability = strtod(text, &end);
    return (!*end && *probability >= 0 && *probability <= 1) ||
           mf_fail(error, "--%s takes a number from 0 to 1, not \"%s\"", row->name, text);
}

static bool store(parsed *all, const flag *row, const char *text, mf_pool *pool, mf_error *error)
{
    void *field = (char *)all + row->offset;
    if (row->kind == SWITCH) {
        *(bool *)field = true;
        return true;
    }
    if (!*text)
        return mf_fail(error, "--%s needs a value: %s", row->name, row->value);
    if (row->kind == NUMBER)
        return parse_number(row, text, field, error);
    if (row->kind == PROBABILITY)
        return parse_probability(row, text, field, error);
    if (row->kind == TEXT &&
        *(const char **)field) /* not an error, since `make train` lets flags be overridden */
        fprintf(stderr, "note: --%s takes one value, so %s is used and %s is not\n", row->name, text,
                *(const char **)field);
    if (row->kind == WORDS)
        MF_PUSH(pool, *(mf_words *)field, text);
    else
        *(const char **)field = text;
    return row->kind != CHOICE || lists(row->value, text) ||
           mf_fail(error, "--%s takes %s, not \"%s\"", row->name, row->value, text);
}

/* What getopt_long returns for an operand, and for the table's first row. */
enum { OPERAND = 1, FIRST_FLAG = 256 };

static const flag *flag_of(int code)
{
    for (int at = 0; at < MF_LENGTH(flags); at++)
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

/* `given` gets a mark for each row of the table that occurs. */
static bool read_words(parsed *all, bool *given, int word_count, char **words, mf_pool *pool, mf_error *error)
{
    struct option options[MF_LENGTH(flags) + 1] = {0};
    for (int at = 0; at < MF_LENGTH(flags); at++)
        options[at] = (struct option){flags[at].name, flags[at].kind != SWITCH, .val = FIRST_FLAG + at};
    optind = 0;
    for (int code = 0; (code = getopt_long(word_count, words, "-:D:h", options, NULL)) != -1;) {
        const flag *row = flag_of(code);
        if (code == OPERAND)
            MF_PUSH(pool, all->out.operands, optarg);
        else if (!row)
            return fail_to_recognise(code, words[optind - 1], error);
        else if (!store(all, row, optarg, pool, error))
            return false;
        else
            given[row - flags] = true;
    }
    while (optind < word_count) /* after "--" */
        MF_PUSH(pool, all->out.operands, words[optind++]);
    return true;
}

static bool check_flags(const mf_verb *verb, const bool *given, mf_error *error)
{
    for (int at = 0; at < MF_LENGTH(flags); at++) {
        const char *name = flags[at].name;
        if (given[at] && !lists(verb->required, name) && !lists(verb->optional, name) &&
            !lists(common_flags, name))
            return mf_fail(error, "%s does not take --%s", verb->name, name);
    }
    for (int at = 0; at < MF_LENGTH(flags); at++)
        if (!given[at] && lists(verb->required, flags[at].name))
            return mf_fail(error, "%s needs --%s %s", verb->name, flags[at].name, flags[at].value);
    return true;
}

static bool check_operands(const mf_verb *verb, mf_words operands, mf_error *error)
{
    int most = 1, optional = 0;
    for (const char *letter = verb->operands; *letter; letter++) {
        most += *letter == ' ';
        optional += *letter == '[';
    }
    if (operands.count > most)
        return mf_fail(error, "%s takes %s, so \"%s\" is one too many", verb->name, verb->operands,
                       operands.items[most]);
    return operands.count >= most - optional || mf_fail(error, "%s needs %s", verb->name, verb->operands);
}

static bool split_definitions(parsed *all, mf_pool *pool, mf_error *error)
{
    MF_EACH (const char *, text, all->definitions) {
        const char *equals = strchr(*text, '=');
        if (!equals || equals == *text)
            return mf_fail(error, "-D takes KEY=VALUE, not \"%s\"", *text);
        MF_PUSH(pool, all->out.definitions,
                (mf_definition){mf_format(pool, "%.*s", (int)(equals - *text), *text), equals + 1});
    }
    return true;
}

static bool check_pass(const char *name, mf_error *error)
{
    return !name || mf_is_pass_name(name) ||
           mf_fail(error, "--dump-after: there is no pass \"%s\"; try \"all\"", name);
}

static bool choose_settings(parsed *all, mf_error *error)
{
    mf_settings *settings = &all->out.settings;
    settings->device = strcmp(all->target, "cuda") == 0 ? MF_CUDA : MF_CPU;
    settings->precision = strcmp(all->precision, "bf16") == 0 ? MF_BF16 : MF_F32;
    if (strcmp(all->blas, "auto") != 0)
        settings->blas = strcmp(all->blas, "always") == 0 ? MF_BLAS_ALWAYS : MF_BLAS_NEVER;
    settings->fuse = !all->no_fuse;
    settings->isa = mf_best_isa();
    if (all->isa && !mf_parse_isa(all->isa, &settings->isa, error))
        return false;
    if (settings->precision == MF_BF16 && settings->device == MF_CPU && !mf_isa_has_bf16(settings->isa))
        fputs("note: without AVX-512 BF16, bfloat16 products are emulated: they round alike, and are slower "
              "than f32\n",
              stderr);
    return true;
}

mf_status mf_parse_arguments(mf_arguments *arguments, const mf_verb *verb, int word_count, char **words,
                             mf_pool *pool, mf_error *error)
{
    parsed all = {.out = {.seed = -1, .vector_words = -1, .patience = -1, .threshold = -1},
                  .target = "cpu",
                  .precision = "f32",
                  .blas = "auto"};
    bool given[MF_LENGTH(flags)] = {false};
    if (!read_words(&all, given, word_count, words, pool, error))
        return MF_WRONG_USAGE;
    if (!all.out.help) {
        if (!check_operands(verb, all.out.operands, error) || !check_flags(verb, given, error) ||
            !split_definitions(&all, pool, error) || !check_pass(all.out.settings.dump_after, error))
            return MF_WRONG_USAGE;
        if (!choose_settings(&all, error))
            return MF_FAILURE;
    }
    *arguments = all.out;
    arguments->threads = (int)all.threads;
    arguments->has_vector_words = all.out.vector_words >= 0;
    arguments->has_patience = all.out.patience >= 0;
    arguments->has_threshold = all.out.threshold >= 0;
    arguments->has_seed = all.out.seed >= 0;
    arguments->seed = arguments->has_seed ? all.out.seed : 0;
    return MF_SUCCESS;
}

void mf_print_usage(const mf_verb *verb, FILE *out)
{
    fprintf(out, "usage: moonfuse %s %s", verb->name, verb->operands);
    for (const flag *row = flags; row < flags + MF_LENGTH(flags); row++)
        if (lists(verb->required, row->name))
            fprintf(out, " --%s %s", row->name, row->value);
    fputs(" [flags]\n", out);
}

static void print_flags(const char *names, FILE *out)
{
    enum { HELP_COLUMN = 28 };
    for (const flag *row = flags; row < flags + MF_LENGTH(flags); row++) {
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
