/* What is said of the driver's failures that the emulated GPU has no setting for. */
#include "../../runtime/cuda/driver.h"
#include "support/test.h"

static void assert_explained(mf_cuda_status status, const char *remedy)
{
    mf_error error;
    assert_succeeds(mf_find_gpu(&error), error);
    assert_false(mf_check_driver(status, "cuInit", &error));
    assert_contains(error.message, remedy);
    assert_contains(error.message, "(cuInit gave ");
}

static void each_known_failure_has_its_own_remedy(void **state)
{
    (void)state;
    assert_explained(MF_CUDA_ERROR_STUB_LIBRARY, "off LD_LIBRARY_PATH");
    assert_explained(MF_CUDA_ERROR_DEVICE_UNAVAILABLE, "CUDA_VISIBLE_DEVICES");
    assert_explained(MF_CUDA_ERROR_UNSUPPORTED_PTX_VERSION, "update it");
    assert_explained(MF_CUDA_ERROR_ILLEGAL_ADDRESS, "compute-sanitizer");
    assert_explained(MF_CUDA_ERROR_LAUNCH_TIMEOUT, "smaller batch");
    assert_explained(MF_CUDA_ERROR_SYSTEM_NOT_READY, "nvidia-fabricmanager");
    assert_explained(MF_CUDA_ERROR_SYSTEM_DRIVER_MISMATCH, "reinstall");
    assert_explained(MF_CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE, "compat folder");
}

static void an_unknown_failure_gives_its_number(void **state)
{
    (void)state;
    assert_explained(12345, "gave error 12345");
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(each_known_failure_has_its_own_remedy),
                                       cmocka_unit_test(an_unknown_failure_gives_its_number)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
