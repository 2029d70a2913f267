/* The parts of the stand-in driver. One thread at a time may call it. */
#ifndef STAND_INS_DRIVER_DRIVER_H
#define STAND_INS_DRIVER_DRIVER_H

#include "api.h"
#include "gpu/protocol.h"

#define TRY(call)                       \
    do {                                \
        const CUresult result = (call); \
        if (result != CUDA_SUCCESS)     \
            return result;              \
    } while (0)

/* A piece of work on a stream. */
typedef struct {
    gpu_request request;
    void *host;       /* the request's payload, or where the bytes that it reads go */
    bool owns_host;   /* whether that was copied when the work was issued */
    bool is_record;   /* then there is no request */
    CUevent event;    /* NULL if it has since been destroyed or recorded again */
    CUstream awaited; /* if not NULL there is no request, but a wait for so much of that stream's work: */
    size_t awaited_count;
} operation;

typedef struct {
    operation *items;
    size_t count, capacity;
} operation_list;

/* device.c */
long setting(const char *name, long otherwise);
int device_architecture(void);
CUresult check_context(void); /* also gives the fault that ended the GPU, if one has */
CUresult ask_gpu(const gpu_request *request, void *host, gpu_reply *reply);
void *checked(void *allocated);

/* Explains a misuse of the interface on standard error, and gives `result`. */
CUresult refuse(CUresult result, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* memory.c */
void add_module_range(CUmodule module, uint64_t address, size_t size_bytes);
void forget_module_ranges(CUmodule module);

/* streams.c. The operation's `host` is copied if it is to be owned. */
void append_operation(operation_list *list, const operation *added);
void free_operations(operation_list *list);
CUresult issue(CUstream stream, const operation *issued);
CUresult finish_all_streams(void);
CUresult forbid_during_capture(const char *call);
CUresult begin_capture(CUstream stream, CUstreamCaptureMode mode);
CUresult end_capture(CUstream stream, operation_list *captured);
CUresult replay(CUstream stream, const operation_list *captured);

/* For the stand-in cuBLAS. */
__attribute__((visibility("default"))) CUresult issue_product(CUstream stream, const gpu_product *product);

#endif
