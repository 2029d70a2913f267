/* A program that Moonfuse has loaded for itself. Its tables are built in memory, as common/tables.c would
 * print them, and it owns them, so it outlives its plan. */
#ifndef MF_BACKEND_LOADED_H
#define MF_BACKEND_LOADED_H

#include "backend/toolchain/toolchain.h"

typedef struct mf_loaded_program {
    mf_program program;
    mf_pool pool; /* which holds all of this */
    mf_loaded_unit *units;
    int unit_count;
    struct mf_loaded_program *next; /* in the list of them all */
} mf_loaded_program;

/* What a target is asked to load. It adds the code to each program, whose tables are there already. */
typedef struct {
    mf_plan *const *plans;
    mf_loaded_program **programs;
    int count;
    const mf_settings *settings;
    mf_pool *scratch;
} mf_loading;

typedef bool mf_code_loader(const mf_loading *loading, mf_error *error);

/* As mf_load_plans. After a failure, nothing of them remains. */
bool mf_load_programs(mf_plan *const *plans, int count, const mf_settings *settings,
                      mf_code_loader *load_code, const mf_program **programs, mf_error *error);

#endif
