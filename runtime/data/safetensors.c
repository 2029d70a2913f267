/* Safetensors files: eight bytes of length, a JSON header of that length, then the tensors end to end.
 *
 * The whole header is checked against the file's size before any tensor is allocated, and data goes through a
 * small buffer, so that reading takes no more memory than the tensors themselves. */
#include <errno.h>
#include <inttypes.h>
#include <jansson.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "../core/internal.h"
#include "moonfuse/files.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "safetensors files are little-endian");

enum { MAX_HEADER_BYTES = 16 << 20, CHUNK = 2048 };
static const char metadata_key[] = "__metadata__";

typedef enum { F64, F32, F16, BF16, I64, I32, I16, I8, U64, U32, U16, U8, BOOL, FOREIGN } stored_type;
static const struct {
    const char *name;
    int64_t size_bytes;
} types[FOREIGN] = {{"F64", 8}, {"F32", 4}, {"F16", 2}, {"BF16", 2}, {"I64", 8}, {"I32", 4}, {"I16", 2},
                    {"I8", 1},  {"U64", 8}, {"U32", 4}, {"U16", 2},  {"U8", 1},  {"BOOL", 1}};

typedef union {
    double f64[CHUNK];
    uint32_t u32[CHUNK];
    uint16_t u16[CHUNK];
    int64_t i64[CHUNK];
    int32_t i32[CHUNK];
    int16_t i16[CHUNK];
    int8_t i8[CHUNK];
    uint8_t u8[CHUNK];
} chunk;

/* A tensor as the header describes it. */
typedef struct {
    const char *name, *type_name;
    stored_type type;
    mf_shape shape;
    json_int_t begin, end;
} entry;

static float from_half(uint16_t bits)
{
    const int exponent = bits >> 10 & 31, fraction = bits & 1023;
    float size = ldexpf((float)(exponent ? fraction + 1024 : 2 * fraction), exponent - 25);
    if (exponent == 31)
        size = fraction ? NAN : INFINITY;
    return bits >> 15 ? -size : size;
}

static float float_at(const chunk *stored, stored_type type, size_t at)
{
    switch (type) {
    case F64:
        return (float)stored->f64[at];
    case F16:
        return from_half(stored->u16[at]);
    default:
        return (float)mf_type_of(MF_BFLOAT16)->read(stored->u16, (int64_t)at);
    }
}

static int64_t integer_at(const chunk *stored, stored_type type, size_t at)
{
    switch (type) {
    case I64:
        return stored->i64[at];
    case I32:
        return stored->i32[at];
    case I16:
        return stored->i16[at];
    case I8:
        return stored->i8[at];
    case U64:
        return stored->i64[at] < 0 ? INT64_MAX : stored->i64[at]; /* out of range either way */
    case U32:
        return stored->u32[at];
    case U16:
        return stored->u16[at];
    default:
        return type == BOOL ? stored->u8[at] != 0 : stored->u8[at];
    }
}

/* A value past 32 bits may be mere padding, so it is kept for whoever knows. */
static bool store_integer(mf_tensor *tensor, int64_t at, int64_t value, mf_error *error)
{
    int32_t *narrow = tensor->data;
    const int32_t nearest = value < 0 ? INT32_MIN : INT32_MAX;
    narrow[at] = value < INT32_MIN || value > INT32_MAX ? nearest : (int32_t)value;
    if (narrow[at] != value && !tensor->wide) {
        tensor->wide = mf_allocate_aligned(tensor->count, sizeof(int64_t), error);
        if (!tensor->wide)
            return false;
        for (int64_t earlier = 0; earlier < at; earlier++)
            tensor->wide[earlier] = narrow[earlier];
    }
    if (tensor->wide)
        tensor->wide[at] = value;
    return true;
}

static bool fail_to_read(FILE *stream, mf_error *error)
{
    return mf_fail(error, "%s", ferror(stream) ? strerror(errno) : "the file is truncated");
}

static bool read_data(mf_tensor *tensor, stored_type type, FILE *stream, mf_error *error)
{
    if (type == F32) /* which needs no conversion, and is most of a large file */
        return fread(tensor->data, sizeof(float), (size_t)tensor->count, stream) == (size_t)tensor->count ||
               fail_to_read(stream, error);
    chunk stored;
    for (int64_t first = 0; first < tensor->count; first += CHUNK) {
        const size_t count = tensor->count - first < CHUNK ? (size_t)(tensor->count - first) : CHUNK;
        if (fread(&stored, (size_t)types[type].size_bytes, count, stream) != count)
            return fail_to_read(stream, error);
        for (size_t at = 0; at < count; at++) {
            if (tensor->dtype == MF_FLOAT)
                ((float *)tensor->data)[first + (int64_t)at] = float_at(&stored, type, at);
            else if (!store_integer(tensor, first + (int64_t)at, integer_at(&stored, type, at), error))
                return false;
        }
    }
    return true;
}

static bool parse_shape(mf_shape *shape, const json_t *sizes, mf_error *error)
{
    if (!json_is_array(sizes) || json_array_size(sizes) > MF_MAX_RANK)
        return mf_fail(error, "its shape is not a list of at most %d sizes", MF_MAX_RANK);
    *shape = (mf_shape){.rank = (int)json_array_size(sizes)};
    for (int at = 0; at < shape->rank; at++) {
        const json_t *size = json_array_get(sizes, (size_t)at);
        shape->axes[at] = json_integer_value(size);
        if (!json_is_integer(size) || shape->axes[at] < 0 || shape->axes[at] > INT32_MAX)
            return mf_fail(error, "a size in its shape is not a whole number from 0 to %d", INT32_MAX);
    }
    return true;
}

static bool parse_entry(entry *parsed, json_t *description, mf_error *error)
{
    json_t *sizes = NULL;
    json_error_t problem;
    if (json_unpack_ex(description, &problem, 0, "{s:s, s:o, s:[II!]}", "dtype", &parsed->type_name, "shape",
                       &sizes, "data_offsets", &parsed->begin, &parsed->end) != 0)
        return mf_fail(error, "its description is malformed: %s", problem.text);
    parsed->type = F64;
    while (parsed->type < FOREIGN && strcmp(types[parsed->type].name, parsed->type_name) != 0)
        parsed->type++;
    if (parsed->type == FOREIGN)
        return (parsed->type_name[0] && parsed->begin >= 0 && parsed->end >= parsed->begin) ||
               mf_fail(error, "its description is malformed");
    if (!parse_shape(&parsed->shape, sizes, error))
        return false;
    int64_t size_bytes = 0;
    if (__builtin_mul_overflow(mf_element_count(NULL, NULL, &parsed->shape), types[parsed->type].size_bytes,
                               &size_bytes) ||
        parsed->begin < 0 || parsed->end < parsed->begin || parsed->end - parsed->begin != size_bytes)
        return mf_fail(error, "bytes %lld to %lld do not match its shape and type", parsed->begin,
                       parsed->end);
    return true;
}

static int by_offset(const void *first, const void *second)
{
    const entry *a = first, *b = second;
    return a->begin != b->begin ? (a->begin > b->begin) - (a->begin < b->begin)
                                : (a->end > b->end) - (a->end < b->end);
}

/* Fills `entries` in the order of their data, which must cover `data_bytes` exactly. */
static bool parse_entries(entry *entries, json_t *header, int64_t data_bytes, mf_error *error)
{
    size_t count = 0;
    const char *name = NULL;
    json_t *description = NULL;
    json_object_foreach (header, name, description) {
        entries[count].name = name;
        if (!parse_entry(&entries[count++], description, error))
            return mf_fail_in(error, "tensor \"%s\"", name);
    }
    qsort(entries, count, sizeof *entries, by_offset);
    int64_t covered = 0;
    for (const entry *next = entries; next < entries + count; covered = next++->end) {
        if (next->begin != covered)
            return mf_fail(error, "tensor \"%s\" does not start where the one before it ends", next->name);
        if (next->end > data_bytes)
            return mf_fail(error, "the file is truncated: tensor \"%s\" lacks its last %lld bytes",
                           next->name, next->end - data_bytes);
    }
    return covered == data_bytes ||
           mf_fail(error, "%" PRId64 " bytes after the last tensor belong to none", data_bytes - covered);
}

/* It gets a shape that fits nothing, so that no reader can take it for an empty tensor. */
static bool skip_entry(mf_tensors *tensors, const entry *next, FILE *stream, mf_error *error)
{
    mf_tensor *tensor = mf_add_tensor(tensors, next->name, MF_INT, (mf_shape){.rank = MF_MAX_RANK}, error);
    if (!tensor)
        return false;
    snprintf(tensor->foreign_type, sizeof tensor->foreign_type, "%s", next->type_name);
    return fseeko(stream, next->end - next->begin, SEEK_CUR) == 0 || mf_fail(error, "%s", strerror(errno));
}

static bool read_entry(mf_tensors *tensors, const entry *next, FILE *stream, mf_error *error)
{
    if (next->type == FOREIGN)
        return skip_entry(tensors, next, stream, error);
    const mf_dtype dtype = next->type < I64 ? MF_FLOAT : MF_INT;
    mf_tensor *tensor = mf_add_tensor(tensors, next->name, dtype, next->shape, error);
    if (!tensor)
        return false;
    tensor->file_type = types[next->type].name;
    return read_data(tensor, next->type, stream, error) || mf_fail_in(error, "tensor \"%s\"", next->name);
}

static bool read_entries(mf_tensors *tensors, json_t *header, FILE *stream, int64_t data_bytes,
                         mf_error *error)
{
    const size_t count = json_object_size(header);
    entry *entries = mf_allocate_aligned((int64_t)count, sizeof *entries, error);
    bool ok = entries && parse_entries(entries, header, data_bytes, error);
    for (size_t at = 0; ok && at < count; at++)
        ok = read_entry(tensors, &entries[at], stream, error);
    free(entries);
    return ok;
}

/* Moves the metadata from the header to the set. */
static bool take_metadata(mf_tensors *tensors, json_t *header, mf_error *error)
{
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach (json_object_get(header, metadata_key), key, value) {
        if (!json_is_string(value))
            return mf_fail(error, "metadata \"%s\" is not a string", key);
        if (!mf_set_metadata(tensors, key, json_string_value(value), error))
            return false;
    }
    json_object_del(header, metadata_key);
    return true;
}

static bool read_header(json_t **header, int64_t *data_bytes, FILE *stream, mf_error *error)
{
    struct stat status;
    uint64_t size_bytes = 0;
    if (fstat(fileno(stream), &status) != 0 || !S_ISREG(status.st_mode))
        return mf_fail(error, "not a regular file");
    const bool has_size = fread(&size_bytes, sizeof size_bytes, 1, stream) == 1;
    if (memcmp(&size_bytes, "version ", sizeof size_bytes) == 0)
        return mf_fail(error, "this is a Git LFS pointer, and not the file itself: run `git lfs pull`");
    if (!has_size || ungetc(getc(stream), stream) != '{')
        return mf_fail(error, "not a safetensors file");
    if (size_bytes > MAX_HEADER_BYTES)
        return mf_fail(error, "not a safetensors file, or its header is over %d MB", MAX_HEADER_BYTES >> 20);
    char *text = mf_allocate_aligned((int64_t)size_bytes, 1, error);
    if (!text)
        return false;
    json_error_t problem = {.text = "the file is truncated"};
    if (fread(text, 1, size_bytes, stream) == size_bytes)
        *header = json_loadb(text, size_bytes, JSON_REJECT_DUPLICATES, &problem);
    free(text);
    *data_bytes = status.st_size - (int64_t)(sizeof size_bytes + size_bytes);
    return *header || mf_fail(error, "cannot read the header: %s", problem.text);
}

static bool read_file(mf_tensors *tensors, const char *path, bool with_data, mf_error *error)
{
    FILE *stream = fopen(path, "rbe");
    if (!stream)
        return mf_fail(error, "cannot read %s: %s", path, strerror(errno));
    json_t *header = NULL;
    int64_t data_bytes = 0;
    const bool ok = read_header(&header, &data_bytes, stream, error) &&
                    take_metadata(tensors, header, error) &&
                    (!with_data || read_entries(tensors, header, stream, data_bytes, error));
    json_decref(header);
    fclose(stream);
    return ok || mf_fail_in(error, "%s", path);
}

bool mf_read_tensors(mf_tensors *tensors, const char *path, mf_error *error)
{
    return read_file(tensors, path, true, error);
}

bool mf_read_metadata(mf_tensors *tensors, const char *path, mf_error *error)
{
    return read_file(tensors, path, false, error);
}

static stored_type written_type(const mf_tensor *tensor)
{
    return tensor->dtype == MF_FLOAT ? F32 : tensor->dtype == MF_INT8 ? I8 : I64;
}

/* The wider type goes first, so that every tensor is aligned for readers that map the file. */
static int by_type_and_name(const void *first, const void *second)
{
    const mf_tensor *a = first, *b = second;
    const int64_t narrower = types[written_type(b)].size_bytes - types[written_type(a)].size_bytes;
    return narrower ? (int)narrower : strcmp(a->name, b->name);
}

static bool describe(json_t *header, const mf_tensor *tensor, json_int_t *offset, mf_error *error)
{
    const stored_type type = written_type(tensor);
    const json_int_t begin = *offset;
    *offset += tensor->count * types[type].size_bytes;
    json_t *sizes = json_array();
    for (int at = 0; at < tensor->shape.rank; at++)
        json_array_append_new(sizes, json_integer(tensor->shape.axes[at]));
    json_t *description = json_pack("{s:s, s:o, s:[II]}", "dtype", types[type].name, "shape", sizes,
                                    "data_offsets", begin, *offset);
    if (json_object_set_new(header, tensor->name, description) != 0 ||
        strcmp(tensor->name, metadata_key) == 0)
        return mf_fail(error, "a safetensors file cannot hold the name \"%s\"", tensor->name);
    return !mf_has_count(&tensor->shape) ||
           mf_fail(error, "tensor \"%s\" must be padded first", tensor->name);
}

static bool describe_metadata(json_t *header, const mf_metadata *metadata, mf_error *error)
{
    if (metadata->count > 0)
        json_object_set_new(header, metadata_key, json_object());
    json_t *texts = json_object_get(header, metadata_key);
    for (int at = 0; at < metadata->count; at++)
        if (json_object_set_new(texts, metadata->items[at]->key, json_string(metadata->items[at]->value)) !=
            0)
            return mf_fail(error, "metadata \"%s\" is not UTF-8 text", metadata->items[at]->key);
    return true;
}

static bool write_header(const mf_tensors *tensors, const mf_tensor *sorted, FILE *stream, mf_error *error)
{
    json_t *header = json_object();
    json_int_t offset = 0;
    bool ok = true;
    for (int at = 0; ok && at < tensors->count; at++)
        ok = describe(header, &sorted[at], &offset, error);
    ok = ok && describe_metadata(header, &tensors->metadata, error);
    char *text = ok ? json_dumps(header, JSON_COMPACT | JSON_SORT_KEYS) : NULL;
    json_decref(header);
    if (!text)
        return ok && mf_fail(error, "no memory is left for the header");
    const uint64_t size_bytes = (strlen(text) + 7) / 8 * 8;
    fwrite(&size_bytes, sizeof size_bytes, 1, stream);
    fprintf(stream, "%-*s", (int)size_bytes, text);
    free(text);
    return true;
}

static void write_data(const mf_tensor *tensor, FILE *stream)
{
    if (written_type(tensor) != I64) {
        fwrite(tensor->data, 1, mf_tensor_bytes(tensor), stream);
        return;
    }
    for (int64_t at = 0; at < tensor->count; at++) {
        const int64_t value = tensor->wide ? tensor->wide[at] : ((const int32_t *)tensor->data)[at];
        fwrite(&value, sizeof value, 1, stream);
    }
}

bool mf_print_tensors(const mf_tensors *tensors, FILE *stream, mf_error *error)
{
    mf_tensor *sorted =
        mf_fetch_tensors(tensors, error) ? mf_allocate_aligned(tensors->count, sizeof *sorted, error) : NULL;
    if (!sorted)
        return false;
    for (int at = 0; at < tensors->count; at++)
        sorted[at] = *tensors->items[at];
    qsort(sorted, (size_t)tensors->count, sizeof *sorted, by_type_and_name);
    const bool ok = write_header(tensors, sorted, stream, error);
    for (int at = 0; ok && at < tensors->count; at++)
        write_data(&sorted[at], stream);
    free(sorted);
    return ok;
}

bool mf_write_tensors(const mf_tensors *tensors, const char *path, mf_error *error)
{
    mf_atomic_file file;
    if (!mf_begin_file(&file, path, error))
        return false;
    if (mf_print_tensors(tensors, file.stream, error))
        return mf_commit_file(&file, error);
    mf_abandon_file(&file);
    return mf_fail_in(error, "cannot write %s", path);
}
