/* Loops in C, and how threads share them. */
#include <string.h>

#include "backend/cpu/cpu.h"

/* Whether all its vectors have as many lanes, whatever the instruction set. The C compiler then needs no
 * masks. */
static bool has_equal_vectors(const mf_loop *loop)
{
    enum { WIDEST_VECTOR = 16 };
    const int64_t size = mf_is_constant_index(loop->extent) ? loop->extent->number : 0;
    return size > 0 && (size % WIDEST_VECTOR == 0 || WIDEST_VECTOR % size == 0);
}

mf_scope mf_open_c_loop(mf_printer *printer, const mf_loop *loop, const char *name_hint, const char *first,
                        const char *end)
{
    const mf_scope scope = mf_enter_scope(printer);
    const char *name = mf_open_loop(printer, loop, name_hint);
    const bool by_vectors = loop->variable == printer->vector;
    mf_open_block(printer->writer, "for (int64_t %s = %s; %s < %s; %s%s)", name, first, name, end, name,
                  by_vectors ? " += MF_LANES" : "++");
    if (by_vectors && strcmp(first, "0") == 0 && loop != printer->passed_loop && has_equal_vectors(loop))
        mf_line(printer->writer, "const int lanes = mf_lanes(%s);", end);
    else if (by_vectors)
        mf_line(printer->writer, "const int lanes = mf_lanes(%s - %s);", end, name);
    return scope;
}

void mf_close_c_loop(mf_printer *printer, mf_scope scope)
{
    mf_close_block(printer->writer, "");
    mf_leave_scope(printer, scope);
}

const char *mf_write_share(mf_printer *printer, const char *end, const char *grain)
{
    const char *name = mf_new_name(printer->pool, &printer->names, "part");
    mf_line(printer->writer, "const mf_range %s = mf_share(%s, %s, mf_whole_team(step));", name, end, grain);
    return name;
}

mf_scope mf_open_shared_loop(mf_printer *printer, const mf_loop *loop, const char *name_hint, const char *end)
{
    const char *part = mf_write_share(printer, end, loop->variable == printer->vector ? "MF_LANES" : "1");
    return mf_open_c_loop(printer, loop, name_hint, mf_format(printer->pool, "%s.first", part),
                          mf_format(printer->pool, "%s.end", part));
}

mf_scope mf_open_outer_loop(mf_printer *printer)
{
    const mf_cpu_schedule *schedule = &printer->kernel->schedule.cpu;
    const mf_loop *outer = &printer->kernel->outer;
    const char *name_hint = mf_loop_name_hint(printer, outer, false);
    const char *end = mf_spell(printer, outer->extent);
    if (schedule->balanced_by >= 0) {
        mf_line(printer->writer, "const mf_range share = mf_share_examples(&step->packings[%s], %s, step);",
                printer->source->packings[schedule->balanced_by], end);
        return mf_open_c_loop(printer, outer, name_hint, "share.first", "share.end");
    }
    return schedule->share == MF_SHARE_OUTER ? mf_open_shared_loop(printer, outer, name_hint, end)
                                             : mf_open_c_loop(printer, outer, name_hint, "0", end);
}
