/* Calls that need more stack than their caller may have. */
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "../core/internal.h"
#include "moonfuse/threads.h"

typedef struct {
    bool is_measured;
    uintptr_t low, high; /* both 0 if the stack cannot be relied on */
} bounds;

int mf_start_thread(pthread_t *thread, void *(*start)(void *context), void *context)
{
    enum { GUARD_BYTES = 1 << 20 }; /* kernels' frames would step over a single page */
    pthread_attr_t settings;
    pthread_attr_init(&settings);
    pthread_attr_setstacksize(&settings, MF_THREAD_STACK_BYTES);
    pthread_attr_setguardsize(&settings, GUARD_BYTES);
    const int failure = pthread_create(thread, &settings, start, context);
    pthread_attr_destroy(&settings);
    return failure;
}

/* The main thread's stack is mapped as it grows, which `ulimit -v` may then forbid. */
static bool may_fail_to_grow(void)
{
    struct rlimit limit;
    return syscall(SYS_gettid) == getpid() && getrlimit(RLIMIT_AS, &limit) == 0 &&
           limit.rlim_cur != RLIM_INFINITY;
}

static bounds measure_stack(void)
{
    pthread_attr_t settings;
    void *low = NULL;
    size_t size_bytes = 0;
    if (!may_fail_to_grow() && pthread_getattr_np(pthread_self(), &settings) == 0) {
        pthread_attr_getstack(&settings, &low, &size_bytes);
        pthread_attr_destroy(&settings);
    }
    return (bounds){true, (uintptr_t)low, (uintptr_t)low + size_bytes};
}

/* A coroutine runs outside its thread's stack, on one of unknown size. */
static size_t stack_left_bytes(void)
{
    static _Thread_local bounds stack;
    if (!stack.is_measured)
        stack = measure_stack();
    const uintptr_t here = (uintptr_t)__builtin_frame_address(0);
    return here > stack.low && here < stack.high ? here - stack.low : 0;
}

typedef struct {
    mf_call *call;
    void *context;
    mf_error *error;
    bool succeeded;
} moved_call;

static void *make_call(void *context)
{
    moved_call *moved = context;
    moved->succeeded = moved->call(moved->context, moved->error);
    return NULL;
}

bool mf_call_with_stack(size_t size_bytes, mf_call *call, void *context, mf_error *error)
{
    if (stack_left_bytes() >= size_bytes)
        return call(context, error);
    moved_call moved = {call, context, error, false};
    pthread_t thread;
    const int failure = mf_start_thread(&thread, make_call, &moved);
    if (failure) { /* mf_fail would take 4 KiB of this stack */
        snprintf(error->message, sizeof error->message, "cannot start a thread with enough stack: %s",
                 strerror(failure));
        return false;
    }
    pthread_join(thread, NULL);
    return moved.succeeded;
}
