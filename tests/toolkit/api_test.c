/* Holds the runtime's own declarations of the driver and cuBLAS against the toolkit's headers and libraries.
 */
#include <assert.h>
#include <cublas_v2.h>
#include <cuda.h>
#include <dlfcn.h>
#include <string.h>
#if __has_include(<nccl.h>) /* which the toolkit does not always bring */
#include <nccl.h>
#endif

#include "../../runtime/cuda/api.h"
#include "moonfuse/cuda/program.h"
#include "support/test.h"

#define SAME_VALUE(name, value) static_assert(name == value, #name);
#define SAME_TYPE(name, ...) \
    static_assert(__builtin_types_compatible_p(__typeof__(name), mf_cuda_status(__VA_ARGS__)), #name);

MF_CUDA_CONSTANTS(SAME_VALUE)
MF_DRIVER_FUNCTIONS(SAME_TYPE)
MF_CUBLAS_FUNCTIONS(SAME_TYPE)
#ifdef NCCL_UNIQUE_ID_BYTES
MF_NCCL_CONSTANTS(SAME_VALUE)
MF_NCCL_FUNCTIONS(SAME_TYPE)
SAME_VALUE(NCCL_UNIQUE_ID_BYTES, 128)
#endif

/* A header may turn a name into that of a later version, and the types above are then the later one's. */
typedef struct {
    const char *declared, *current;
} symbol;

#define TEXT_OF(name) #name
#define AS_SYMBOL(name, ...) {#name, TEXT_OF(name)},

static void assert_exported(const char *path, const symbol *symbols)
{
    void *library = dlopen(path, RTLD_LAZY); /* left open, since cuBLAS leaks when it is closed */
    assert_non_null(library);
    for (; symbols->declared; symbols++) {
        if (!dlsym(library, symbols->declared))
            fail_msg("%s lacks %s", path, symbols->declared);
        /* Its second version has the same type, but drivers before 12.8 lack it. */
        if (strcmp(symbols->declared, "cuEventElapsedTime") != 0)
            assert_string_equal(symbols->declared, symbols->current);
    }
}

static void the_driver_exports_each_function_in_its_current_version(void **state)
{
    (void)state;
    assert_exported(DRIVER_STUB, (const symbol[]){MF_DRIVER_FUNCTIONS(AS_SYMBOL){0}});
}

static void cublas_exports_each_function_in_its_current_version(void **state)
{
    (void)state;
    assert_exported(CUBLAS_LIBRARY, (const symbol[]){MF_CUBLAS_FUNCTIONS(AS_SYMBOL){0}});
}

static void element_types_have_cublas_numbers(void **state)
{
    (void)state;
    assert_int_equal(mf_cublas_type(MF_FLOAT), CUDA_R_32F);
    assert_int_equal(mf_cublas_type(MF_BFLOAT16), CUDA_R_16BF);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(element_types_have_cublas_numbers),
        cmocka_unit_test(the_driver_exports_each_function_in_its_current_version),
        cmocka_unit_test(cublas_exports_each_function_in_its_current_version),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
