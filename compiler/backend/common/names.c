#include "backend/common/names.h"

#include <ctype.h>
#include <limits.h>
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
    "block grouping lane lanes largest panels run scan shape share step thread tile tiling ";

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
    int at;          /* in the list of names, when it was last taken */
    int last_number; /* that was put after it to make another name, or 0 */
} name_entry;

static bool has_name(const void *entry, const void *name)
{
    return strcmp(((const name_entry *)entry)->name, name) == 0;
}

static name_entry *entry_of(mf_pool *pool, mf_names *names, const char *name)
{
    const uint64_t hash = mf_hash_text(name);
    name_entry *entry = mf_set_find(&names->entries, hash, name, has_name);
    if (!entry) {
        entry = mf_duplicate(pool, &(name_entry){name, .at = INT_MAX}, sizeof *entry);
        mf_set_add(pool, &names->entries, hash, entry);
    }
    return entry;
}

static bool is_in_scope(const mf_names *names, const name_entry *entry)
{
    return entry->at < names->count && names->items[entry->at] == entry->name;
}

static name_entry *numbered(mf_pool *pool, mf_names *names, const name_entry *base, int number)
{
    return entry_of(pool, names, mf_format(pool, "%s_%d", base->name, number));
}

/* A deep graph has thousands of namesakes, so the search goes on from the last one while that is in scope. */
static name_entry *next_namesake(mf_pool *pool, mf_names *names, name_entry *base)
{
    if (!base->last_number || !is_in_scope(names, numbered(pool, names, base, base->last_number)))
        base->last_number = 1;
    name_entry *entry = base;
    while (is_in_scope(names, entry))
        entry = numbered(pool, names, base, ++base->last_number);
    return entry;
}

const char *mf_new_name(mf_pool *pool, mf_names *names, const char *name_hint)
{
    name_entry *entry = entry_of(pool, names,
                                 names->are_numbered ? mf_format(pool, "v%d", names->count)
                                                     : mf_long_identifier(pool, name_hint));
    if (is_in_scope(names, entry))
        entry = next_namesake(pool, names, entry);
    entry->at = names->count;
    MF_PUSH(pool, *names, entry->name);
    return entry->name;
}

const char *mf_upper_case(mf_pool *pool, const char *identifier)
{
    char *upper = mf_format(pool, "%s", identifier);
    for (char *letter = upper; *letter; letter++)
        *letter = (char)toupper(*letter);
    return upper;
}
