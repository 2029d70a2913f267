/* Large allocations, and how much memory the process may use. */
#ifndef MOONFUSE_MEMORY_H
#define MOONFUSE_MEMORY_H

#include <stddef.h>
#include <stdint.h>

#include "moonfuse/error.h"

/* Memory on an MF_ALIGNMENT boundary, for free(). More than is free is refused. */
void *mf_allocate_aligned(int64_t count, size_t item_bytes, mf_error *error);
void *mf_allocate_zeros(int64_t count, size_t item_bytes, mf_error *error);

/* As free(), which by itself may keep the pages for later allocations. */
void mf_free_at_once(void *memory, size_t size_bytes);

typedef struct {
    double total_bytes, free_bytes;
} mf_memory;

/* The least that the machine, the process's control groups and its ulimits allow. Swap does not count. */
mf_memory mf_measure_memory(void);

/* The same for a system whose /proc and /sys lie under `root`. */
mf_memory mf_measure_memory_under(const char *root);

#endif
