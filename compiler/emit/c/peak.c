/* Compiles and runs moonfuse/kernel/peak.h. */
#include <math.h>
#include <stdlib.h>

#include "emit/c/c.h"
#include "emit/toolchain.h"
#include "moonfuse/memory.h"

#define PROBE(paired)                                   \
    "#include \"moonfuse/kernel/peak.h\"\n"             \
    "static void run(mf_step *step)\n"                  \
    "{\n"                                               \
    "#pragma omp parallel num_threads(step->threads)\n" \
    "    mf_measure_peaks(step, " #paired ");\n"        \
    "}\n"                                               \
    "const mf_program probe = {.version = MF_PROGRAM_VERSION, .run = run};\n"

bool mf_measure_cpu(const mf_settings *settings, int threads, double memory_bytes, mf_peaks *peaks,
                    mf_error *error)
{
    const double least_bytes = 0x1p18 * threads, past_any_cache_bytes = 0x1p29;
    const bool paired = settings->precision == MF_BF16 && mf_isa_has_bf16(settings->isa);
    const mf_source source = {paired ? PROBE(1) : PROBE(0), "probe", false};
    const int64_t count =
        (int64_t)(fmax(least_bytes, fmin(memory_bytes, past_any_cache_bytes)) / sizeof(float));
    const mf_program *probe = NULL;
    void *memory = mf_build_and_load(&source, 1, settings, &probe, error)
                       ? mf_allocate_zeros(count, sizeof(float), error)
                       : NULL;
    if (!memory)
        return false;
    double seconds[2] = {0};
    probe->run(
        &(mf_step){.buffers = &memory, .sizes.rows = {count}, .threads = threads, .kernel_seconds = seconds});
    free(memory);
    *peaks = (mf_peaks){1 / seconds[0], 1 / seconds[1]};
    return true;
}
