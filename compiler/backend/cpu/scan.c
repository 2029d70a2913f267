/* Scan kernels in C: see moonfuse/kernel/scan.h. The nests between two products make one loop over the
 * current sequences. */
#include "backend/cpu/cpu.h"

static void write_offers(mf_printer *printer)
{
    const mf_sequences *sequences = &printer->kernel->sequences;
    const mf_scope scope = mf_enter_scope(printer);
    mf_open_block(printer->writer, "while (mf_has_room(&scan))");
    mf_bind(printer, mf_loop_variable(printer->kernel->exprs, MF_SEQUENCE_VARIABLE), "scan.next");
    printer->open |= 1U << MF_SEQUENCE_VARIABLE;
    mf_take_roots(printer, mf_sequence_roots(printer->pool, sequences));
    mf_write_ready(printer);
    mf_line(printer->writer, "mf_offer_sequence(&scan, %s, %s);", mf_spell(printer, sequences->first_row),
            mf_spell(printer, sequences->length));
    mf_close_c_loop(printer, scope);
}

static void write_phase(mf_printer *printer, mf_nest_range phase, const char *const *stores)
{
    const mf_scope scope = mf_enter_scope(printer);
    const char *sequence = mf_new_name(printer->pool, &printer->names, "sequence");
    mf_open_block(printer->writer,
                  "for (const mf_sequence *%s = scan.active; %s < scan.active + scan.count; %s++)", sequence,
                  sequence, sequence);
    mf_start_step(printer, phase, mf_format(printer->pool, "%s->row", sequence),
                  mf_format(printer->pool, "%s->slot", sequence), stores);
    mf_write_c_nests(printer, phase);
    mf_close_c_loop(printer, scope);
}

void mf_write_c_scan(mf_printer *printer)
{
    const mf_kernel *kernel = printer->kernel;
    const int slots = kernel->schedule.cpu.slots;
    mf_take_roots(printer, mf_kernel_roots(kernel));
    mf_write_ready(printer);
    const char *const *stores = mf_write_slots(printer, "_Alignas(mf_vec) ", slots);
    mf_open_block(printer->writer,
                  "for (mf_scan scan = mf_start_scan(%s, %s, %d, %d, step); mf_next_step(&scan);)",
                  mf_spell(printer, kernel->sequences.loop.extent), mf_spell(printer, kernel->outer.extent),
                  kernel->sequences.backward ? -1 : 1, slots);
    write_offers(printer);
    for (mf_nest_range phase = {0}; mf_next_phase(kernel, &phase);) {
        mf_blank_line(printer->writer);
        if (phase.first->product)
            mf_write_step_product(printer, phase.first, "(mf_step_rows)", stores,
                                  printer->arguments[phase.first->product->right]);
        else
            write_phase(printer, phase, stores);
    }
    mf_close_block(printer->writer, "");
}
