/* Splits rows with libcsv. */
#include <csv.h>
#include <stdlib.h>
#include <string.h>

#include "base/pool.h"
#include "data/text/functions.h"

static const char open_quote[] = "open quote", stray_quote[] = "stray quote";

typedef struct {
    lua_State *lua; /* with the list of fields on top */
    const char *end;
    char separator;
    bool keeps_spaces;
    bool has_field_ended;
} row;

static void add_field(void *field, size_t size_bytes, void *context)
{
    row *whole = context;
    lua_pushlstring(whole->lua, field, size_bytes);
    mf_append_to_list(whole->lua, lua_gettop(whole->lua) - 1);
    whole->has_field_ended = true;
}

static int is_never_space(unsigned char byte)
{
    (void)byte;
    return 0;
}

/* A failure would pass for a stray quote. */
static void *grow_buffer(void *buffer, size_t size_bytes)
{
    void *larger = NULL;
    while (!(larger = realloc(buffer, size_bytes)))
        mf_find_more_memory();
    return larger;
}

/* Adds the field that starts at *at, and moves past its separator, or to NULL if it is the last. Returns the
 * problem if libcsv refuses it. The parser gets the text a separator at a time, so that it stops after one
 * field. */
static const char *parse_field(row *whole, const char **at, unsigned char quote)
{
    struct csv_parser parser;
    csv_init(&parser, CSV_STRICT | CSV_STRICT_FINI);
    csv_set_realloc_func(&parser, grow_buffer);
    csv_set_delim(&parser, (unsigned char)whole->separator);
    csv_set_quote(&parser, quote);
    csv_set_space_func(&parser, whole->keeps_spaces ? is_never_space : NULL);
    const char *problem = NULL, *next = *at;
    for (whole->has_field_ended = false; next && !problem && !whole->has_field_ended;) {
        const char *separator = memchr(next, whole->separator, (size_t)(whole->end - next));
        const size_t size_bytes = (size_t)((separator ? separator + 1 : whole->end) - next);
        csv_set_blk_size(&parser, csv_get_buffer_size(&parser) + size_bytes + 1); /* the buffer doubles */
        if (csv_parse(&parser, next, size_bytes, add_field, NULL, whole) != size_bytes)
            problem = stray_quote;
        else if (!separator && csv_fini(&parser, add_field, NULL, whole) != 0)
            problem = open_quote;
        next = separator ? separator + 1 : NULL;
    }
    csv_free(&parser);
    *at = problem ? *at : next;
    return problem;
}

/* libcsv's own lenient mode would not do: it reads `"Hot" tea<TAB>cup` as one quoted field. So a field that
 * is not CSV is parsed again with no quote character, and the other fields keep their meaning. */
static int split_row(lua_State *lua)
{
    size_t size_bytes = 0;
    const char *text = mf_check_text(lua, &size_bytes);
    row whole = {lua, text + size_bytes, luaL_checkstring(lua, 2)[0], .keeps_spaces = lua_toboolean(lua, 3)};
    const bool is_lenient = lua_toboolean(lua, 4);
    luaL_argcheck(lua, !is_lenient || !memchr(text, '\0', size_bytes), 1, "not text");
    lua_newtable(lua);
    mf_put_off_refusals(lua, true);
    const char *problem = NULL;
    for (const char *at = text; at && (is_lenient || !problem);) {
        const bool is_first = at == text;
        const char *found = parse_field(&whole, &at, '"');
        if (found && is_lenient)
            parse_field(&whole, &at, '\0');
        if (!whole.has_field_ended && !is_first) /* libcsv takes an empty last field for an empty row */
            add_field("", 0, &whole);
        problem = found && problem != open_quote ? found : problem; /* more lines may mend what follows one */
    }
    mf_put_off_refusals(lua, false);
    if (problem && !is_lenient)
        lua_pushnil(lua);
    if (problem)
        lua_pushstring(lua, problem);
    return problem ? 2 : 1;
}

const luaL_Reg mf_csv_functions[] = {{"split_row", split_row}, {NULL, NULL}};
