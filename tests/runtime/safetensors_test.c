/* Reading and writing safetensors files. */
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "moonfuse/files.h"
#include "moonfuse/runner.h"
#include "runtime/toy.h"
#include "support/test.h"

static mf_error error;

/* Writes a file by hand. The header has ' for ". */
static const char *file_of(const char *header, const void *data, size_t data_bytes)
{
    const char *path = scratch_path("by-hand.safetensors");
    FILE *file = fopen(path, "wb");
    assert_non_null(file);
    fwrite(&(uint64_t){strlen(header)}, sizeof(uint64_t), 1, file);
    for (; *header; header++)
        fputc(*header == '\'' ? '"' : *header, file);
    fwrite(data, 1, data_bytes, file);
    fclose(file);
    return path;
}

static void assert_read_as(const char *type, const void *data, size_t data_bytes, mf_dtype dtype,
                           const double *values)
{
    char header[100];
    snprintf(header, sizeof header, "{'x':{'dtype':'%s','shape':[4],'data_offsets':[0,%zu]}}", type,
             data_bytes);
    mf_tensors tensors = {0};
    assert_succeeds(mf_read_tensors(&tensors, file_of(header, data, data_bytes), &error), error);
    assert_int_equal(tensors.items[0]->dtype, dtype);
    assert_elements(&tensors, "x", values, 4);
    mf_free_tensors(&tensors);
}

static void every_stored_type_is_read(void **state)
{
    (void)state;
    assert_read_as("F64", (double[]){1, -2.5, 0.1, 1e300}, 32, MF_FLOAT, VALUES(1, -2.5, 0.1F, INFINITY));
    assert_read_as("F32", (float[]){1, -2.5F, 0.1F, 0}, 16, MF_FLOAT, VALUES(1, -2.5, 0.1F, 0));
    assert_read_as("F16", (uint16_t[]){0x3C00, 0x7BFF, 0x8001, 0xFC00}, 8, MF_FLOAT,
                   VALUES(1, 65504, -0x1p-24, -INFINITY));
    assert_read_as("BF16", (uint16_t[]){0x3F80, 0xC049, 0, 0x7F80}, 8, MF_FLOAT,
                   VALUES(1, -3.140625, 0, INFINITY));
    assert_read_as("I64", (int64_t[]){1, -2, 0x100000001, 4}, 32, MF_INT, VALUES(1, -2, 0x100000001, 4));
    assert_read_as("I32", (int32_t[]){1, -2, INT32_MAX, INT32_MIN}, 16, MF_INT,
                   VALUES(1, -2, INT32_MAX, INT32_MIN));
    assert_read_as("I16", (int16_t[]){1, -2, 300, 0}, 8, MF_INT, VALUES(1, -2, 300, 0));
    assert_read_as("I8", (int8_t[]){1, -128, 127, 0}, 4, MF_INT, VALUES(1, -128, 127, 0));
    assert_read_as("U64", (uint64_t[]){1, 0x100000001, UINT64_MAX, 0}, 32, MF_INT,
                   VALUES(1, 0x100000001, 0x1p63, 0));
    assert_read_as("U32", (uint32_t[]){1, UINT32_MAX, 7, 0}, 16, MF_INT, VALUES(1, UINT32_MAX, 7, 0));
    assert_read_as("U16", (uint16_t[]){1, 65535, 7, 0}, 8, MF_INT, VALUES(1, 65535, 7, 0));
    assert_read_as("U8", (uint8_t[]){1, 255, 128, 0}, 4, MF_INT, VALUES(1, 255, 128, 0));
    assert_read_as("BOOL", (uint8_t[]){1, 0, 255, 0}, 4, MF_INT, VALUES(1, 0, 1, 0));
}

static void another_type_is_an_error_only_when_it_is_wanted(void **state)
{
    (void)state;
    const char *header = "{'z':{'dtype':'C64','shape':[1],'data_offsets':[0,8]},"
                         "'x':{'dtype':'F32','shape':[1],'data_offsets':[8,12]}}";
    mf_tensors tensors = {0};
    assert_succeeds(mf_read_tensors(&tensors, file_of(header, (float[]){1, 2, 3}, 12), &error), error);
    assert_elements(&tensors, "x", VALUES(3), 1);
    const mf_program program = {.buffers = &(mf_buffer){"z", MF_PARAMETER, .shape = SHAPE(1)},
                                .buffer_count = 1};
    assert_refused(mf_check_weights(&program, &tensors, &error), error, "type C64 is not supported");
    mf_free_tensors(&tensors);
}

static void what_is_written_is_read_back(void **state)
{
    (void)state;
    mf_tensors written = {0}, read = {0};
    add_values(&written, "a \"quoted\" naïve name", MF_FLOAT, SHAPE(3), VALUES(1, 2, -0.5));
    add_values(&written, "scalar", MF_INT, (mf_shape){0}, VALUES(-7));
    add_values(&written, "empty", MF_FLOAT, SHAPE(2, 0), NULL);
    const mf_tensor *large = mf_add_tensor(&written, "large", MF_INT, SHAPE(3, 1667), &error);
    for (int at = 0; at < large->count; at++)
        ((int32_t *)large->data)[at] = at;
    assert_succeeds(mf_set_metadata(&written, "note", "two\nlines", &error), error);
    assert_succeeds(mf_write_tensors(&written, scratch_path("file"), &error), error);

    assert_succeeds(mf_read_tensors(&read, scratch_path("file"), &error), error);
    assert_int_equal(read.count, written.count);
    for (int at = 0; at < written.count; at++) {
        const mf_tensor *before = written.items[at], *after = mf_find_tensor(&read, before->name);
        assert_non_null(after);
        assert_true(after->dtype == before->dtype && mf_same_shape(&after->shape, &before->shape));
        assert_memory_equal(after->data, before->data, mf_tensor_bytes(before));
        assert_int_equal((uintptr_t)after->data % MF_ALIGNMENT, 0);
    }
    assert_string_equal(mf_get_metadata(&read, "note"), "two\nlines");
    mf_free_tensors(&written);
    mf_free_tensors(&read);
}

static void integers_are_written_first_and_as_64_bits(void **state)
{
    (void)state;
    mf_tensors tensors = {0};
    add_values(&tensors, "a", MF_FLOAT, SHAPE(1), VALUES(1));
    add_values(&tensors, "b", MF_INT, SHAPE(1), VALUES(-2));
    assert_succeeds(mf_write_tensors(&tensors, scratch_path("file"), &error), error);
    size_t size_bytes = 0;
    char *bytes = mf_read_file(scratch_path("file"), &size_bytes, &error);
    assert_contains(bytes + 8, "\"b\":{\"data_offsets\":[0,8],\"dtype\":\"I64\",\"shape\":[1]}");
    assert_int_equal((size_bytes - 12) % 8, 0);
    assert_memory_equal(bytes + size_bytes - 12, &(int64_t){-2}, 8);
    free(bytes);
    mf_free_tensors(&tensors);
}

static void assert_unreadable(const char *path, const char *cause)
{
    mf_tensors tensors = {0};
    assert_refused(mf_read_tensors(&tensors, path, &error), error, cause);
    assert_contains(error.message, path);
    mf_free_tensors(&tensors);
}

static void a_truncated_file_names_the_tensor(void **state)
{
    (void)state;
    const char *header = "{'late':{'dtype':'F32','shape':[2],'data_offsets':[8,16]},"
                         "'early':{'dtype':'F32','shape':[2],'data_offsets':[0,8]}}";
    const float data[4] = {0};
    assert_unreadable(file_of(header, data, 15), "truncated: tensor \"late\"");
    const char *path = file_of(header, data, 7);
    assert_unreadable(path, "truncated: tensor \"early\"");
    for (off_t size = (off_t)strlen(header) + 7; size >= 0; size--) {
        assert_int_equal(truncate(path, size), 0);
        assert_unreadable(path, size > 8 ? "truncated" : "not a safetensors file");
    }
}

static void malformed_headers_are_refused(void **state)
{
    (void)state;
    assert_unreadable(scratch_file("pointer", "version https://git-lfs.github.com/spec/v1\n"), "Git LFS");
    static const char *const cases[][2] = {
        {"[1]", "not a safetensors file"},
        {"{'x':", "cannot read the header"},
        {"{'x':1}", "tensor \"x\": its description is malformed"},
        {"{'x':{'dtype':'F32','shape':[2],'data_offsets':[0,8,8]}}", "malformed"},
        {"{'x':{'dtype':'C64','shape':[1],'data_offsets':[8,0]}}", "malformed"},
        {"{'x':{'dtype':'F32','shape':[-2],'data_offsets':[0,8]}}", "not a whole number"},
        {"{'x':{'dtype':'F32','shape':[2.0],'data_offsets':[0,8]}}", "not a whole number"},
        {"{'x':{'dtype':'F32','shape':[0,1099511627776],'data_offsets':[0,0]}}", "not a whole number"},
        {"{'x':{'dtype':'F32','shape':[1,1,1,1,1,1,1,1,2],'data_offsets':[0,8]}}", "at most 8 sizes"},
        {"{'x':{'dtype':'F32','shape':[3],'data_offsets':[0,8]}}", "do not match"},
        {"{'x':{'dtype':'F32','shape':[2],'data_offsets':[-8,0]}}", "do not match"},
        {"{'x':{'dtype':'F32','shape':[65536,65536,65536,65536],'data_offsets':[0,0]}}", "do not match"},
        {"{'x':{'dtype':'F32','shape':[1048576,1048576],'data_offsets':[0,4398046511104]}}", "truncated"},
        {"{'x':{'dtype':'F32','shape':[1],'data_offsets':[4,8]}}", "does not start where"},
        {"{'x':{'dtype':'F32','shape':[1],'data_offsets':[0,4]}}", "4 bytes after the last tensor"},
        {"{'x':{'dtype':'F64','shape':[],'data_offsets':[0,8]},'y':{'dtype':'F64','shape':[],'data_offsets':["
         "0,8]}}",
         "does not start where"},
        {"{'x':{'dtype':'F64','shape':[],'data_offsets':[0,8]},'x':{}}", "duplicate"},
        {"{'__metadata__':{'step':1}}", "\"step\" is not a string"},
    };
    for (size_t at = 0; at < sizeof cases / sizeof *cases; at++)
        assert_unreadable(file_of(cases[at][0], "12345678", 8), cases[at][1]);
    assert_unreadable(scratch_file("huge", "\xff\xff\xff\xff\xff\xff\xff\x7f{}"), "header is over 16 MB");
    assert_unreadable(scratch_file("text", "A line of text.\n"), "not a safetensors file");
    assert_unreadable(scratch_path("."), "not a regular file");
}

static void integers_past_32_bits_matter_only_outside_padding(void **state)
{
    (void)state;
    const char *header = "{'length':{'dtype':'I64','shape':[2],'data_offsets':[0,16]},"
                         "'target':{'dtype':'I64','shape':[2],'data_offsets':[16,32]},"
                         "'words':{'dtype':'I64','shape':[2,2],'data_offsets':[32,64]}}";
    for (int64_t length = 1; length <= 2; length++) {
        const int64_t data[] = {1, length, 0, 0, 3, INT64_MIN, 4, 0x100000001};
        mf_tensors file = {0};
        mf_batch batch = {0};
        assert_succeeds(mf_read_tensors(&file, file_of(header, data, sizeof data), &error), error);
        assert_int_equal(mf_pack_inputs(&batch, &toy_evaluate, &file, &error), length == 1);
        if (length == 1)
            assert_values(&batch.columns, "words", 3, 4);
        else
            assert_contains(error.message, "input \"words\", example 1: 4294967297 does not fit");
        mf_free_batch(&batch);
        mf_free_tensors(&file);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_stored_type_is_read),
        cmocka_unit_test(another_type_is_an_error_only_when_it_is_wanted),
        cmocka_unit_test(what_is_written_is_read_back),
        cmocka_unit_test(integers_are_written_first_and_as_64_bits),
        cmocka_unit_test(a_truncated_file_names_the_tensor),
        cmocka_unit_test(malformed_headers_are_refused),
        cmocka_unit_test(integers_past_32_bits_matter_only_outside_padding),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
