#include "backend/common/names.h"

#include <ctype.h>
#include <string.h>

enum {
    LONGEST_PUBLIC_NAME = 48, /* users' programs and Makefiles depend on where these are cut */
    LONGEST_NAME = 80,        /* a round figure, which fits on a line */
};

/* Keywords of C and of CUDA's C++, lower-case macros and types of their headers, and the names that the
 * emitters write themselves. Each has a space on both sides. */
static const char reserved[] =
    " alignas alignof and and_eq asm auto bitand bitor bool break case catch char class compl concept const "
    "const_cast consteval constexpr constinit continue decltype default delete do double dynamic_cast else "
    "enum explicit export extern false float for friend goto if inline int long mutable namespace new "
    "noexcept not not_eq nullptr operator or or_eq private protected public register reinterpret_cast "
    "requires restrict return short signed sizeof static static_assert static_cast struct switch template "
    "this thread_local throw true try typedef typeid typename typeof union unsigned using virtual void "
    "volatile while xor xor_eq "
    "assert complex errno i386 linux math_errhandling stderr stdin stdout unix "
    "block lane lanes run scan shape share step thread tile tiling ";

static bool is_reserved(mf_pool *pool, const char *name)
{
    const size_t length = strlen(name);
    return strstr(reserved, mf_format(pool, " %s ", name)) || strncmp(name, "mf_", 3) == 0 ||
           (length > 2 && strcmp(name + length - 2, "_t") == 0);
}

static const char *make_identifier(mf_pool *pool, const char *name_hint, size_t longest)
{
    char name[LONGEST_NAME + 1] = "";
    size_t length = 0;
    for (; *name_hint && length < longest; name_hint++)
        if (isascii(*name_hint) && isalnum(*name_hint))
            name[length++] = (char)tolower(*name_hint);
        else if (length > 0 && name[length - 1] != '_')
            name[length++] = '_';
    if (length > 0 && name[length - 1] == '_')
        name[--length] = '\0';
    if (length == 0)
        return "unnamed";
    const bool usable = !isdigit(name[0]) && !is_reserved(pool, name);
    return mf_format(pool, "%s%s", usable ? "" : "the_", name);
}

const char *mf_identifier(mf_pool *pool, const char *name_hint)
{
    return make_identifier(pool, name_hint, LONGEST_PUBLIC_NAME);
}

const char *mf_long_identifier(mf_pool *pool, const char *name_hint)
{
    return make_identifier(pool, name_hint, LONGEST_NAME);
}

typedef struct {
    const char *name;
    int at;
} name_place;

static bool has_name(const void *place, const void *name)
{
    return strcmp(((const name_place *)place)->name, name) == 0;
}

/* False if the name is in scope already. */
static bool take(mf_pool *pool, mf_names *names, const char *name)
{
    const uint64_t hash = mf_hash_text(name);
    name_place *place = mf_set_find(&names->places, hash, name, has_name);
    if (place && place->at < names->count && names->items[place->at] == place->name)
        return false;
    if (!place) {
        place = MF_NEW(pool, name_place, 1);
        mf_set_add(pool, &names->places, hash, place);
    }
    *place = (name_place){name, names->count};
    MF_PUSH(pool, *names, name);
    return true;
}

const char *mf_new_name(mf_pool *pool, mf_names *names, const char *name_hint)
{
    enum { TRIES = 50 }; /* past that many namesakes, a free number is found sooner from the count of names */
    const char *base =
        names->are_numbered ? mf_format(pool, "v%d", names->count) : mf_long_identifier(pool, name_hint);
    const char *name = base;
    for (int number = 2; !take(pool, names, name); number++)
        name = mf_format(pool, "%s_%d", base, number < TRIES ? number : number + names->count);
    return name;
}

const char *mf_upper_case(mf_pool *pool, const char *identifier)
{
    char *upper = mf_format(pool, "%s", identifier);
    for (char *letter = upper; *letter; letter++)
        *letter = (char)toupper(*letter);
    return upper;
}
