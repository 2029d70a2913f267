/* Grouped products in C: see moonfuse/kernel/groups.h. */
#include <inttypes.h>

#include "backend/cpu/cpu.h"

void mf_write_c_grouped(mf_printer *printer)
{
    const mf_grouped *grouped = &printer->kernel->grouped;
    const char *const *names = printer->arguments;
    mf_line(printer->writer,
            "const mf_groups grouping = {%s, .rows = %s, .count = %" PRId64 ", .depth = %" PRId64
            ", .columns = %" PRId64 "%s};",
            names[grouped->groups], mf_spell(printer, grouped->rows.extent), grouped->count, grouped->depth,
            grouped->columns, grouped->watched ? ", .is_watched = true" : "");
    mf_line(printer->writer, "mf_%s_groups(%s, %s, %s, %sgrouping, step);",
            grouped->sums ? "sum" : "multiply", names[grouped->result], names[grouped->left],
            names[grouped->right],
            grouped->sums         ? ""
            : grouped->transposed ? "true, "
                                  : "false, ");
}
