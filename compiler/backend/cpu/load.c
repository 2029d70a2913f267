/* From plans to programs for the CPU that this process can run. */
#include "backend/cpu/cpu.h"
#include "backend/toolchain/toolchain.h"

bool mf_load_c_plans(mf_plan *const *plans, int count, const mf_settings *settings,
                     const mf_program **programs, mf_error *error)
{
    mf_pool scratch = {0};
    bool ok = true;
    for (int at = 0; ok && at < count; at++) {
        mf_text text;
        mf_emit_c(plans[at], settings, mf_start_text(&text));
        const mf_unit unit = {.text = mf_finish_text(&scratch, &text),
                              .symbol = mf_program_symbol(plans[at])};
        programs[at] = mf_build_and_load(&unit, settings, error);
        ok = programs[at] != NULL;
    }
    mf_free_pool(&scratch);
    return ok;
}
