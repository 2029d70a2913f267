/* Measures a CPU's peak speeds for `explain --profile`, by compiling and running moonfuse/kernel/peak.h. */
#include <math.h>
#include <stdlib.h>

#include "backend/compile.h"
#include "backend/toolchain/toolchain.h"
#include "moonfuse/memory.h"
#include "moonfuse/threads.h"

#define PROBE                                                          \
    "#include \"moonfuse/kernel/peak.h\"\n"                            \
    "static void run(mf_step *step) { mf_measure_peaks(step, %s); }\n" \
    "const mf_program probe = {.version = MF_PROGRAM_VERSION, .run = run};\n"

bool mf_measure_cpu(const mf_settings *settings, int threads, double memory_bytes, mf_peaks *peaks,
                    mf_error *error)
{
    /* Both are round figures. A shorter pass is too quick to time, and a longer one only takes more memory.
     */
    const double least_bytes = 0x1p18 * threads, past_any_cache_bytes = 0x1p29;
    const mf_dtype fastest = mf_isa_emulates(settings->isa, settings->precision)
                                 ? MF_FLOAT
                                 : mf_describe_target(settings).precision;
    mf_short_text text;
    snprintf(text.text, sizeof text.text, PROBE, mf_type_of(fastest)->enumerator);
    const mf_unit unit = {.text = text.text, .symbol = "probe"};
    const int64_t count =
        (int64_t)(fmax(least_bytes, fmin(memory_bytes, past_any_cache_bytes)) / sizeof(float));
    const mf_program *probe = mf_build_and_load(&unit, settings, error);
    void *memory = probe ? mf_allocate_zeros(count, sizeof(float), error) : NULL;
    if (!memory)
        return false;
    double seconds[2] = {0};
    mf_step step = {.buffers = &memory, .sizes.rows = {count}, .threads = threads, .kernel_seconds = seconds};
    const bool ok = mf_run_on_threads(probe->run, &step, false, error);
    free(memory);
    *peaks = (mf_peaks){1 / seconds[0], 1 / seconds[1]};
    return ok;
}
