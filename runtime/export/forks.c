#include "forks.h"

#include <pthread.h>

#include "moonfuse/threads.h"

/* Calls share the second lock. A fork holds the first as it waits, so that new calls cannot starve it. */
static pthread_mutex_t entrance = PTHREAD_MUTEX_INITIALIZER;
static pthread_rwlock_t calls = PTHREAD_RWLOCK_INITIALIZER;

static void await_calls(void)
{
    pthread_mutex_lock(&entrance);
    pthread_rwlock_wrlock(&calls);
}

static void admit_calls(void)
{
    pthread_rwlock_unlock(&calls);
    pthread_mutex_unlock(&entrance);
}

/* The child's thread has another id, so the locks are not its own to release. */
static void renew_locks(void)
{
    pthread_rwlock_init(&calls, NULL);
    pthread_mutex_init(&entrance, NULL);
}

__attribute__((constructor)) static void watch_for_forks(void)
{
    pthread_atfork(await_calls, admit_calls, renew_locks);
}

bool mf_call_between_forks(mf_call *call, void *context, mf_error *error)
{
    pthread_mutex_lock(&entrance);
    pthread_rwlock_rdlock(&calls);
    pthread_mutex_unlock(&entrance);
    const bool ok = mf_call_with_stack(MF_STEP_STACK_BYTES, call, context, error);
    pthread_rwlock_unlock(&calls);
    return ok;
}
