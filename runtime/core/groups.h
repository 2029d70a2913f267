/* Linux's control groups, and the numbers in its other files. */
#ifndef MOONFUSE_GROUPS_H
#define MOONFUSE_GROUPS_H

/* The number after `key` in a file, or NaN. Comparisons by fmin then pass it over. */
double mf_read_number(const char *folder, const char *file, const char *key);

/* Visits the folder of the process's group for a controller, such as "cpu", and that of each group above it,
 * since they bind it too. `version` is 1 or 2. /proc and /sys lie under `root`. */
typedef void mf_group_visitor(const char *folder, int version, void *context);
void mf_visit_groups(const char *root, const char *controller, mf_group_visitor *visit, void *context);

#endif
