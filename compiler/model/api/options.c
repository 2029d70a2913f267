/* Messages spell an option as the command does, with its dashes, since its users see them too. */
#include "model/api/options.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/writer.h"
#include "moonfuse/notes.h"
#include "moonfuse/threads.h"

const mf_option mf_freeze_options[] = {
    {"freeze", MF_LIST_OPTION, .offset = offsetof(mf_graph_request, freeze)}, {0}};

static bool is_choice(const char *choices, const char *text)
{
    for (size_t length = 0; *choices; choices += length + (choices[length] != '\0')) {
        length = strcspn(choices, "|");
        if (length == strlen(text) && strncmp(choices, text, length) == 0)
            return true;
    }
    return false;
}

static bool parse_number(const mf_option *option, const char *text, int64_t *number, mf_error *error)
{
    char *end = NULL;
    errno = 0;
    *number = strtoll(text, &end, 10);
    return (!*end && errno == 0 && *number >= option->least && *number <= option->most) ||
           mf_fail(error, "--%s takes a whole number from %" PRId64 " to %" PRId64 ", not \"%s\"",
                   option->name, option->least, option->most, text);
}

static bool parse_real(const mf_option *option, const char *text, double *real, mf_error *error)
{
    char *end = NULL;
    *real = strtod(text, &end);
    return (!*end && *real >= (double)option->least && *real <= (double)option->most) ||
           mf_fail(error, "--%s takes a number from %" PRId64 " to %" PRId64 ", not \"%s\"", option->name,
                   option->least, option->most, text);
}

/* `value` is NULL if the option had no equals sign. */
static bool store(const mf_option *option, const char *value, char *fields, mf_pool *pool, mf_error *error)
{
    void *field = fields + option->offset;
    if (option->given_offset)
        *(bool *)(fields + option->given_offset) = true;
    if (option->kind == MF_SWITCH_OPTION) {
        *(bool *)field = true;
        return !value || mf_fail(error, "--%s takes no value", option->name);
    }
    if (!value || !*value)
        return mf_fail(error, "--%s needs a value", option->name);
    if (option->kind == MF_NUMBER_OPTION)
        return parse_number(option, value, field, error);
    if (option->kind == MF_REAL_OPTION)
        return parse_real(option, value, field, error);
    if (option->kind == MF_LIST_OPTION)
        MF_PUSH(pool, *(mf_words *)field, mf_format(pool, "%s", value));
    else
        *(const char **)field = mf_format(pool, "%s", value);
    return !option->choices || is_choice(option->choices, value) ||
           mf_fail(error, "--%s takes %s, not \"%s\"", option->name, option->choices, value);
}

static bool read_option(const char *text, const mf_option_group *groups, mf_pool *pool, mf_error *error)
{
    const size_t name_bytes = strcspn(text, "=");
    const char *known = "";
    for (const mf_option_group *group = groups; group->table; group++)
        for (const mf_option *option = group->table; option->name; option++) {
            if (strlen(option->name) == name_bytes && strncmp(option->name, text, name_bytes) == 0)
                return store(option, text[name_bytes] ? text + name_bytes + 1 : NULL, group->fields, pool,
                             error);
            known = mf_listed(pool, known, option->name);
        }
    return mf_fail(error, "unknown option \"%.100s\"; this function takes %s", text, known);
}

bool mf_read_options(const char *const *options, const mf_option_group *groups, mf_pool *pool,
                     mf_error *error)
{
    for (; options && *options; options++)
        if (!read_option(*options, groups, pool, error))
            return false;
    return true;
}

/* The options of all work on a graph, as they were given. */
typedef struct {
    mf_words definitions;
    const char *target, *isa, *precision, *blas, *dump_after;
    int64_t threads, seed;
    bool has_seed, no_fuse;
} common_fields;

#define AT(field) .offset = offsetof(common_fields, field)

static const mf_option common_options[] = {
    {"define", MF_LIST_OPTION, AT(definitions)},
    {"seed", MF_NUMBER_OPTION, AT(seed), 0, INT64_MAX, .given_offset = offsetof(common_fields, has_seed)},
    {"threads", MF_NUMBER_OPTION, AT(threads), 1, MF_MOST_THREADS},
    {"no-fuse", MF_SWITCH_OPTION, AT(no_fuse)},
    {"target", MF_TEXT_OPTION, AT(target), .choices = "cpu|cuda"},
    {"isa", MF_TEXT_OPTION, AT(isa), .choices = "avx512|avx2|neon"},
    {"precision", MF_TEXT_OPTION, AT(precision)},
    {"blas", MF_TEXT_OPTION, AT(blas), .choices = "auto|always|never"},
    {"dump-after", MF_TEXT_OPTION, AT(dump_after)},
    {0},
};

static bool split_definitions(mf_words texts, mf_definitions *definitions, mf_pool *pool, mf_error *error)
{
    MF_EACH (const char *, text, texts) {
        const char *equals = strchr(*text, '=');
        if (!equals || equals == *text)
            return mf_fail(error, "-D takes KEY=VALUE, not \"%s\"", *text);
        MF_PUSH(pool, *definitions,
                (mf_definition){mf_format(pool, "%.*s", (int)(equals - *text), *text), equals + 1});
    }
    return true;
}

static mf_outcome choose_settings(const common_fields *given, mf_settings *settings, mf_error *error)
{
    if (given->dump_after && !mf_is_pass_name(given->dump_after))
        return MF_MISUSE(error, "--dump-after: there is no pass \"%s\"; try \"all\"", given->dump_after);
    *settings = (mf_settings){.device = strcmp(given->target, "cuda") == 0 ? MF_CUDA : MF_CPU,
                              .isa = mf_best_isa(),
                              .fuse = !given->no_fuse,
                              .dump_after = given->dump_after};
    if (given->precision && !(mf_find_type(given->precision, &settings->precision) &&
                              mf_type_of(settings->precision)->computed_as == MF_FLOAT))
        return MF_MISUSE(error, "--precision takes f32, bf16 or int8, and not \"%s\"", given->precision);
    if (!mf_check_precision(settings, false, error))
        return MF_MISUSED;
    if (strcmp(given->blas, "auto") != 0)
        settings->blas = strcmp(given->blas, "always") == 0 ? MF_BLAS_ALWAYS : MF_BLAS_NEVER;
    if (given->isa && !mf_parse_isa(given->isa, &settings->isa, error))
        return MF_FAILED;
    if (settings->device == MF_CPU && mf_isa_emulates(settings->isa, settings->precision))
        mf_send_note("note: without instructions for them, %s products are emulated: they round alike, and "
                     "are slower than f32",
                     given->precision);
    return MF_DONE;
}

mf_outcome mf_read_graph_options(const char *const *options, const mf_option_group *groups,
                                 mf_graph_request *graph, mf_execution *execution, mf_pool *pool,
                                 mf_error *error)
{
    common_fields given = {.target = "cpu", .precision = "f32", .blas = "auto"};
    MF_LIST(mf_option_group) all = {0};
    for (const mf_option_group *group = groups; group->table; group++)
        MF_PUSH(pool, all, *group);
    MF_PUSH(pool, all, (mf_option_group){common_options, &given});
    MF_PUSH(pool, all, (mf_option_group){0});
    if (!mf_read_options(options, all.items, pool, error) ||
        !split_definitions(given.definitions, &graph->definitions, pool, error))
        return MF_MISUSED;
    *execution =
        (mf_execution){.threads = (int)given.threads, .seed = given.seed, .has_seed = given.has_seed};
    return choose_settings(&given, &execution->settings, error);
}
