/* The index is the C library's balanced tree. */
#include "named.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

static int by_name(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

void *mf_find_in_index(void *const *index, const char *name)
{
    void **found = (void **)tfind((const void *)&name, index, by_name);
    return found ? *found : NULL;
}

bool mf_add_to_index(void **index, void *named)
{
    return tsearch(named, index, by_name) != NULL;
}

void mf_remove_from_index(void **index, const char *name)
{
    tdelete((const void *)&name, index, by_name);
}

static void keep(void *named)
{
    (void)named;
}

void mf_free_index(void *index)
{
    tdestroy(index, keep);
}

/* It doubles whenever the count reaches a power of two. */
void *mf_make_room_in_list(void *list, int count)
{
    return count & (count - 1) ? list : reallocarray(list, count > 0 ? 2 * (size_t)count : 1, sizeof(void *));
}
