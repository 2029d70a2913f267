/* Lists of pointers to things that start with their name, a `char *`. An index finds them by it. */
#ifndef MOONFUSE_NAMED_H
#define MOONFUSE_NAMED_H

#include <stdbool.h>

/* The index starts as NULL. Finding gives NULL for an absent name, and adding false if memory runs out. */
void *mf_find_in_index(void *const *index, const char *name);
bool mf_add_to_index(void **index, void *named);
void mf_remove_from_index(void **index, const char *name);
void mf_free_index(void *index); /* but not the things */

/* The list with room for one more than `count`, or NULL, which leaves it as it was. */
void *mf_make_room_in_list(void *list, int count);

#endif
