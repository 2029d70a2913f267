/* From plans to programs for the CPU that this process can run. */
#include "backend/cpu/cpu.h"
#include "backend/toolchain/toolchain.h"

bool mf_load_c_plans(mf_plan *const *plans, int count, const mf_settings *settings,
                     const mf_program **programs, mf_error *error)
{
    mf_pool scratch = {0};
    mf_source *sources = MF_NEW(&scratch, mf_source, count);
    for (int at = 0; at < count; at++) {
        mf_text text;
        mf_emit_c(plans[at], settings, mf_start_text(&text));
        sources[at] = (mf_source){mf_finish_text(&scratch, &text), mf_program_symbol(plans[at])};
    }
    const bool ok = mf_build_and_load(sources, count, settings, programs, error);
    mf_free_pool(&scratch);
    return ok;
}
