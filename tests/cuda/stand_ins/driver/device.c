/* The device and its one context: what they say of themselves, and the process that does their work. */
#include <spawn.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "driver/driver.h"

static struct CUctx_st {
    pid_t gpu, host;
    int socket;
    CUdevice device;
    CUresult fault; /* as in CUDA, every later call fails with it */
} primary;

static bool is_initialised;
static _Thread_local CUcontext current;

long setting(const char *name, long otherwise)
{
    const char *text = getenv(name);
    return text && *text ? strtol(text, NULL, 10) : otherwise;
}

int device_architecture(void)
{
    return (int)setting("EMULATED_GPU_ARCHITECTURE", 90);
}

void *checked(void *allocated)
{
    if (!allocated)
        abort();
    return allocated;
}

CUresult refuse(CUresult result, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    fputs("emulated driver: ", stderr);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    return result;
}

CUresult check_context(void)
{
    if (!is_initialised || (current && current->host != getpid())) /* CUDA does not survive a fork */
        return CUDA_ERROR_NOT_INITIALIZED;
    return current ? current->fault : CUDA_ERROR_INVALID_CONTEXT;
}

static CUresult start_gpu(void)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return refuse(CUDA_ERROR_OPERATING_SYSTEM, "socketpair: %s", strerror(errno));
    posix_spawn_file_actions_t streams;
    posix_spawn_file_actions_init(&streams);
    posix_spawn_file_actions_adddup2(&streams, ends[1], STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&streams, STDERR_FILENO, STDOUT_FILENO);
    const int failure =
        posix_spawn(&primary.gpu, GPU_PROGRAM, &streams, NULL, (char *[]){GPU_PROGRAM, NULL}, environ);
    posix_spawn_file_actions_destroy(&streams);
    close(ends[1]);
    primary.socket = ends[0];
    primary.host = getpid();
    return failure ? refuse(CUDA_ERROR_OPERATING_SYSTEM, GPU_PROGRAM ": %s", strerror(failure))
                   : CUDA_SUCCESS;
}

/* Gives its status. */
static int stop_gpu(void)
{
    int status = 0;
    shutdown(primary.socket, SHUT_RDWR);
    waitpid(primary.gpu, &status, 0);
    return status;
}

/* So that it never outlives the host, and `time` counts its work. */
__attribute__((destructor)) static void stop_gpu_at_exit(void)
{
    if (primary.host == getpid() && !primary.fault)
        stop_gpu();
}

CUresult ask_gpu(const gpu_request *request, void *host, gpu_reply *reply)
{
    TRY(primary.fault);
    const int socket = primary.socket;
    if (send_bytes(socket, request, sizeof *request) && send_bytes(socket, host, request->payload_bytes) &&
        receive_bytes(socket, reply ? reply : &(gpu_reply){0}, sizeof *reply) &&
        (request->verb != GPU_READ || receive_bytes(socket, host, request->size_bytes)))
        return CUDA_SUCCESS;

    const bool was_host_fault = errno == EFAULT;
    const int status = stop_gpu();
    if (was_host_fault)
        return primary.fault = refuse(CUDA_ERROR_ILLEGAL_ADDRESS, "%p is not host memory", host);
    const bool was_address = WIFEXITED(status) && WEXITSTATUS(status) == GPU_ILLEGAL_ADDRESS;
    return primary.fault = was_address ? CUDA_ERROR_ILLEGAL_ADDRESS : CUDA_ERROR_LAUNCH_FAILED;
}

static CUresult check_device(CUdevice device)
{
    if (!is_initialised)
        return CUDA_ERROR_NOT_INITIALIZED;
    return device >= 0 && device < setting("EMULATED_GPU_COUNT", 1) ? CUDA_SUCCESS
                                                                    : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuInit(unsigned flags)
{
    if (flags)
        return CUDA_ERROR_INVALID_VALUE;
    is_initialised = !setting("EMULATED_GPU_ABSENT", 0);
    return is_initialised ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}

CUresult cuGetErrorName(CUresult result, const char **name)
{
#define AS_CASE(enumerator, value) \
    case enumerator:               \
        *name = #enumerator;       \
        return CUDA_SUCCESS;
    switch (result) {
        CUDA_RESULTS(AS_CASE)
    }
    *name = NULL;
    return CUDA_ERROR_INVALID_VALUE;
}

CUresult cuDriverGetVersion(int *version)
{
    *version = (int)setting("EMULATED_GPU_DRIVER", 13000);
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int *count)
{
    TRY(check_device(0));
    *count = (int)setting("EMULATED_GPU_COUNT", 1);
    return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal)
{
    TRY(check_device(ordinal));
    *device = ordinal;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char *name, int size_bytes, CUdevice device)
{
    TRY(check_device(device));
    snprintf(name, (size_t)size_bytes, "Emulated GPU");
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device)
{
    TRY(check_device(device));
    switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: /* few, so that kernels have to stride over their grids */
        *value = (int)setting("EMULATED_GPU_MULTIPROCESSORS", 2);
        return CUDA_SUCCESS;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR:
        *value = device_architecture() / 10;
        return CUDA_SUCCESS;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR:
        *value = device_architecture() % 10;
        return CUDA_SUCCESS;
    }
    return refuse(CUDA_ERROR_NOT_SUPPORTED, "device attribute %d is not emulated", attribute);
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device)
{
    TRY(check_device(device));
    if (!primary.gpu)
        TRY(start_gpu());
    primary.device = device;
    *context = &primary;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice *device)
{
    TRY(check_context());
    *device = primary.device;
    return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context)
{
    TRY(check_device(0));
    if (context && context != &primary)
        return CUDA_ERROR_INVALID_CONTEXT;
    current = context;
    return CUDA_SUCCESS;
}
