/* Writes a step's upload: the mf_device_step, its tables, any inputs that the GPU lacks, and last the pieces.
 *
 * mf_load_batch follows the pieces to fill the inputs and the packings' owners, with zeros up to the bucket.
 */
#include "upload.h"

#include <assert.h>
#include <string.h>

#include "../core/backend.h"
#include "../core/internal.h"
#include "moonfuse/cuda/step.h"

static_assert((int)MF_DEVICE_COUNTS == (int)MF_MAX_COUNTS, "both sides have the same table of counts");

enum { TABLE_ALIGNMENT = 16 };

/* Where a step's inputs are found. */
typedef enum { SENT, HELD_WHOLE, HELD_BY_EXAMPLE } input_source;

static input_source source_of(const mf_upload *upload)
{
    const mf_dataset *dataset = upload->batch->source.dataset;
    if (upload->batch == upload->held->batch)
        return HELD_WHOLE;
    return dataset && &dataset->all == upload->held->batch ? HELD_BY_EXAMPLE : SENT;
}

static int64_t rows_of(const mf_upload *upload, mf_axis count)
{
    return upload->batch->sizes.rows[mf_count_index(count)];
}

static int64_t bucket_of(const mf_upload *upload, mf_axis count)
{
    return mf_bucket_size(upload->buckets, &(mf_shape){1, {count}});
}

static int64_t take(int64_t *used_bytes, int64_t count, size_t item_bytes)
{
    return mf_take_room(used_bytes, mf_capped_product(count, (int64_t)item_bytes), TABLE_ALIGNMENT);
}

/* For a buffer that is filled in some runs, and then with zeros. */
static void take_pieces(int64_t *used_bytes, int64_t runs, int64_t elements)
{
    take(used_bytes, runs + 1 + elements / MF_PIECE_ELEMENTS, sizeof(mf_device_piece));
}

int64_t mf_upload_limit(const mf_upload *upload)
{
    const mf_program *program = upload->program;
    const input_source source = source_of(upload);
    int64_t used = 0;
    take(&used, 1, sizeof(mf_device_step));
    for (int at = 0; at < program->counts->count; at++)
        if (program->counts->items[at].parent)
            take(&used, bucket_of(upload, program->counts->items[at].parent), sizeof(int32_t));
    take(&used, program->packing_count, sizeof(mf_device_packing));
    for (int at = 0; at < program->packing_count; at++) {
        const mf_shape *shape = &program->packings[at].shape;
        take(&used, bucket_of(upload, shape->axes[0]) + 1, sizeof(int64_t));
        if (program->packings[at].needs_owners)
            take_pieces(&used, rows_of(upload, shape->axes[0]), mf_bucket_size(upload->buckets, shape));
    }
    for (int at = 0; at < program->buffer_count; at++) {
        if (program->buffers[at].role != MF_INPUT)
            continue;
        const int64_t elements = mf_bucket_size(upload->buckets, &program->buffers[at].shape);
        take(&used, source == SENT ? elements : 0, MF_INPUT_BYTES);
        take_pieces(&used, source == HELD_BY_EXAMPLE ? 1 + upload->batch->source.count : 1, elements);
    }
    return used;
}

typedef struct {
    const mf_upload *upload;
    const mf_gpu_places *places;
    char *memory;
    int64_t used_bytes;
    mf_device_piece *pieces;
    int64_t piece_count;
} writer;

static void *add_table(writer *out, int64_t count, size_t item_bytes)
{
    return out->memory + take(&out->used_bytes, count, item_bytes);
}

/* Where a part of the upload will be. */
static mf_address on_gpu(const writer *out, const void *part)
{
    return out->places->upload + (mf_address)((const char *)part - out->memory);
}

static const int32_t *add_lengths(writer *out, int index)
{
    const mf_axis parent = out->upload->program->counts->items[index].parent;
    const int64_t rows = rows_of(out->upload, parent), bucket = bucket_of(out->upload, parent);
    int32_t *lengths = add_table(out, bucket, sizeof *lengths);
    for (int64_t row = 0; row < bucket; row++)
        lengths[row] = row < rows ? out->upload->batch->sizes.lengths[index][row] : 0;
    return mf_as_pointer(on_gpu(out, lengths));
}

static mf_device_packing add_packing(writer *out, int index)
{
    const mf_upload *upload = out->upload;
    const mf_packing_request *request = &upload->program->packings[index];
    const int64_t rows = rows_of(upload, request->shape.axes[0]),
                  bucket = bucket_of(upload, request->shape.axes[0]);
    int64_t *starts = add_table(out, bucket + 1, sizeof *starts);
    starts[0] = 0;
    for (int64_t row = 0; row < bucket; row++)
        starts[row + 1] =
            starts[row] +
            (row < rows ? mf_block_size(upload->batch->counts, &upload->batch->sizes, &request->shape, row)
                        : 0);
    return (mf_device_packing){
        .total = starts[rows],
        .bucket = mf_bucket_size(upload->buckets, &request->shape),
        .starts = mf_as_pointer(on_gpu(out, starts)),
        .owners = request->needs_owners ? mf_as_pointer(out->places->owners[index]) : NULL,
    };
}

static void add_sizes(writer *out, mf_device_step *step)
{
    const mf_program *program = out->upload->program;
    for (int at = 0; at < program->counts->count; at++) {
        if (program->counts->items[at].parent) {
            step->sizes.lengths[at] = add_lengths(out, at);
        } else {
            step->sizes.rows[at] = rows_of(out->upload, MF_COUNT(at));
            step->sizes.buckets[at] = bucket_of(out->upload, MF_COUNT(at));
        }
    }
    mf_device_packing *packings = add_table(out, program->packing_count, sizeof *packings);
    for (int at = 0; at < program->packing_count; at++)
        packings[at] = add_packing(out, at);
    step->packings = mf_as_pointer(on_gpu(out, packings));
}

/* Elements to put at `*to`, which moves past them. */
typedef struct {
    mf_address from; /* 0 for zeros */
    bool repeats;    /* every piece starts at `from` */
    int64_t count, added;
} element_run;

static void add_pieces(writer *out, mf_address *to, element_run run)
{
    while (run.count > 0) {
        const int32_t count = run.count < MF_PIECE_ELEMENTS ? (int32_t)run.count : MF_PIECE_ELEMENTS;
        out->pieces[out->piece_count++] =
            (mf_device_piece){mf_as_pointer(*to), mf_as_pointer(run.from), count, (int32_t)run.added};
        *to += (mf_address)count * MF_INPUT_BYTES;
        run.from += run.repeats ? 0 : (mf_address)count * MF_INPUT_BYTES;
        run.count -= count;
    }
}

static void add_zeros(writer *out, mf_address to, const mf_shape *shape, int64_t filled)
{
    add_pieces(out, &to,
               (element_run){.repeats = true, .count = mf_bucket_size(out->upload->buckets, shape) - filled});
}

/* An example's owners are zeros plus its number, so that the upload does not grow with the packing. */
static void add_owners(writer *out, int index)
{
    const mf_batch *batch = out->upload->batch;
    const mf_shape *shape = &out->upload->program->packings[index].shape;
    mf_address to = out->places->owners[index];
    int64_t total = 0;
    for (int64_t row = 0; row < rows_of(out->upload, shape->axes[0]); row++) {
        const int64_t count = mf_block_size(batch->counts, &batch->sizes, shape, row);
        add_pieces(out, &to, (element_run){out->places->zeros, true, count, row});
        total += count;
    }
    add_zeros(out, to, shape, total);
}

/* Does on the GPU what mf_gather_examples did on the host. */
static void gather_examples(writer *out, mf_address *to, int buffer, const mf_tensor *column)
{
    const mf_batch *batch = out->upload->batch;
    int place = 0;
    while (batch->columns.items[place] != column)
        place++;
    int64_t rows_before = 0; /* of the count that the column's values point into */
    for (int64_t at = 0; at < batch->source.count; at++) {
        const int64_t number = mf_example_number(batch->source, at);
        const mf_span elements = mf_elements_of_example(batch->source.dataset, number, place);
        const mf_span rows =
            column->into ? mf_rows_of_example(batch->source.dataset, number, column->into) : (mf_span){0};
        add_pieces(out, to,
                   (element_run){mf_held_address(out->upload->held, buffer, elements.first),
                                 .count = elements.count, .added = rows_before - rows.first});
        rows_before += rows.count;
    }
}

/* `sent` is where the next input that came with this upload is. */
static void add_input(writer *out, int buffer, mf_address *sent)
{
    const mf_buffer *input = &out->upload->program->buffers[buffer];
    const mf_tensor *column = mf_find_tensor(&out->upload->batch->columns, input->name);
    const input_source source = source_of(out->upload);
    mf_address to = out->places->buffers[buffer];
    if (source == SENT) {
        add_pieces(out, &to, (element_run){*sent, .count = column->count});
        *sent += (mf_address)column->count * MF_INPUT_BYTES;
    } else if (source == HELD_BY_EXAMPLE && mf_has_count(&input->shape)) {
        gather_examples(out, &to, buffer, column);
    } else {
        add_pieces(out, &to,
                   (element_run){mf_held_address(out->upload->held, buffer, 0), .count = column->count});
    }
    add_zeros(out, to, &input->shape, column->count);
}

/* Copies the inputs in, end to end, unless they are held. Gives the address of the first. */
static mf_address add_sent_inputs(writer *out)
{
    const mf_program *program = out->upload->program;
    int32_t *first = add_table(out, 0, sizeof *first), *next = first;
    for (int at = 0; at < program->buffer_count; at++) {
        if (program->buffers[at].role != MF_INPUT || source_of(out->upload) != SENT)
            continue;
        const mf_tensor *column = mf_find_tensor(&out->upload->batch->columns, program->buffers[at].name);
        if (column->count > 0)
            memcpy(next, column->data, (size_t)column->count * sizeof *next);
        next += column->count;
    }
    return on_gpu(out, add_table(out, next - first, sizeof *first));
}

int64_t mf_write_upload(const mf_upload *upload, const mf_gpu_places *places, void *memory)
{
    const mf_program *program = upload->program;
    writer out = {upload, places, .memory = memory};
    mf_device_step *step = add_table(&out, 1, sizeof *step);
    *step = (mf_device_step){.seed = upload->step->seed,
                             .number = upload->step->number,
                             .total_steps = upload->step->total_steps,
                             .faults = mf_as_pointer(places->faults)};
    add_sizes(&out, step);
    mf_address sent = add_sent_inputs(&out);

    out.pieces = add_table(&out, 0, sizeof *out.pieces);
    for (int at = 0; at < program->buffer_count; at++)
        if (program->buffers[at].role == MF_INPUT)
            add_input(&out, at, &sent);
    for (int at = 0; at < program->packing_count; at++)
        if (program->packings[at].needs_owners)
            add_owners(&out, at);
    step->pieces = mf_as_pointer(on_gpu(&out, out.pieces));
    step->piece_count = out.piece_count;
    return out.used_bytes + out.piece_count * (int64_t)sizeof *out.pieces;
}
