#include "model/api/call.h"

#include <jansson.h>
#include <locale.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "backend/toolchain/home.h"
#include "base/listener.h"
#include "base/reserve.h"
#include "base/terminal.h"
#include "moonfuse/threads.h"

enum { STACK_BYTES = 7 << 20 }; /* nearly all of the usual stack, which the compiler's limits assume */

/* A call while it is being served. */
typedef struct service {
    mf_api_call *call;
    struct service *outer;   /* the call from whose callback this one was made, or NULL */
    moonfuse_callbacks host; /* the caller's own */
    locale_t host_locale, own_locale;
    bool is_in_host, was_stopped;
    mf_outcome outcome;
} service;

static _Thread_local service *current;

/* Errors */

static bool report(moonfuse_error *error, moonfuse_status status, const char *subject, const char *message)
{
    if (error) {
        error->status = status;
        snprintf(error->message, sizeof error->message, "%s%s", subject, message);
        mf_mask_controls(error->message);
    }
    return status == MOONFUSE_OK;
}

bool mf_require(const void *argument, const char *name, moonfuse_error *error)
{
    return argument || report(error, MOONFUSE_BAD_ARGUMENT, name, " is NULL");
}

bool mf_require_path(const char *path, const char *name, moonfuse_error *error)
{
    return mf_require(path, name, error) &&
           (*path || report(error, MOONFUSE_BAD_ARGUMENT, name, " is empty"));
}

/* The host's callbacks, which run in its own locale */

static void enter_host(service *serving, bool is_entering)
{
    serving->is_in_host = is_entering;
    uselocale(is_entering ? serving->host_locale : serving->own_locale);
}

static void pass_note(void *context, const char *text)
{
    service *serving = context;
    enter_host(serving, true);
    serving->host.note(serving->host.context, text);
    enter_host(serving, false);
}

static void pass_progress(void *context, const moonfuse_progress *progress)
{
    service *serving = context;
    enter_host(serving, true);
    serving->host.progress(serving->host.context, progress);
    enter_host(serving, false);
}

static void pass_deadline(void *context, const char *script, int64_t nanoseconds)
{
    service *serving = context;
    enter_host(serving, true);
    serving->host.deadline(serving->host.context, script, nanoseconds);
    enter_host(serving, false);
}

/* The host need say so only once. */
static bool ask_to_stop(void *context)
{
    service *serving = context;
    enter_host(serving, true);
    serving->was_stopped = serving->was_stopped || serving->host.should_stop(serving->host.context);
    enter_host(serving, false);
    return serving->was_stopped;
}

static moonfuse_callbacks listener_for(service *serving)
{
    const moonfuse_callbacks *host = &serving->host;
    return (moonfuse_callbacks){serving, host->note ? pass_note : NULL, host->progress ? pass_progress : NULL,
                                host->should_stop ? ask_to_stop : NULL,
                                host->deadline ? pass_deadline : NULL};
}

/* Jansson's memory */

static json_malloc_t allocate_as_before;

/* Jansson leaves out of a document whatever it has no room for, so that must not happen to ours. It has one
 * allocator for the whole process, so this one changes nothing for the host's own documents. */
static void *allocate_json(size_t size_bytes)
{
    void *memory = allocate_as_before(size_bytes);
    while (!memory && current && !current->is_in_host) {
        mf_find_more_memory();
        memory = allocate_as_before(size_bytes);
    }
    return memory;
}

static void watch_json_allocations(void)
{
    json_free_t release = NULL;
    json_get_alloc_funcs(&allocate_as_before, &release);
    json_set_alloc_funcs(allocate_json, release);
}

/* Handles */

void *mf_new_handle(size_t size_bytes, const moonfuse_callbacks *callbacks, moonfuse_error *error)
{
    mf_handle *handle = calloc(1, size_bytes);
    if (!handle) {
        report(error, MOONFUSE_FAILED, "", "out of memory");
        return NULL;
    }
    pthread_mutex_init(&handle->lock, NULL);
    handle->process = getpid();
    handle->callbacks = callbacks ? *callbacks : (moonfuse_callbacks){0};
    return handle;
}

/* A fork copies a lock that another thread holds, but not that thread. So the first call in a child waits
 * only long enough for another of the child's own threads to say that the lock is now theirs. */
static bool take_lock(mf_handle *handle)
{
    const pid_t self = getpid();
    if (handle->process != self) {
        struct timespec limit;
        clock_gettime(CLOCK_REALTIME, &limit);
        limit.tv_sec++;
        if (pthread_mutex_timedlock(&handle->lock, &limit) == 0) {
            handle->process = self;
            return true;
        }
    }
    return handle->process == self && pthread_mutex_lock(&handle->lock) == 0;
}

static bool is_being_served(const mf_handle *handle)
{
    for (const service *serving = current; serving; serving = serving->outer)
        if (serving->call->handle == handle)
            return true;
    return false;
}

/* One that a fork caught in the middle of a call is half changed, and is left as it is. */
void mf_free_handle(mf_handle *handle, void (*close)(mf_handle *handle))
{
    if (!handle || is_being_served(handle) || !take_lock(handle))
        return;
    const moonfuse_callbacks deaf = {0}, *earlier = mf_listen(&deaf);
    close(handle);
    mf_listen(earlier);
    pthread_mutex_unlock(&handle->lock);
    pthread_mutex_destroy(&handle->lock);
    mf_free_pool(&handle->pool);
    free(handle);
}

/* Serving */

static mf_outcome do_work(void *call, mf_error *error)
{
    return ((mf_api_call *)call)->work(call, error);
}

static bool attempt_work(void *context, mf_error *error)
{
    service *serving = context;
    serving->outcome = mf_attempt(do_work, serving->call, error);
    return true;
}

/* Numbers are printed into C and read from Lua and JSON, so the host's decimal comma must not apply. */
static bool serve_on_this_thread(void *context, mf_error *error)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_json_allocations);
    service *serving = context, *const earlier = current;
    if (!(serving->own_locale = newlocale(LC_ALL_MASK, "C", (locale_t)0)))
        return mf_fail(error, "out of memory");
    serving->host_locale = uselocale(serving->own_locale);
    const moonfuse_callbacks listener = listener_for(serving), *earlier_listener = mf_listen(&listener);
    current = serving;
    const bool ok = mf_call_with_reserve(attempt_work, serving, error);
    mf_send_deadline("", 0); /* in case a script was abandoned */
    current = earlier;
    mf_listen(earlier_listener);
    uselocale(serving->host_locale);
    freelocale(serving->own_locale);
    return ok;
}

static bool serve(mf_api_call *call, const moonfuse_callbacks *callbacks, moonfuse_error *error)
{
    service serving = {call, current, callbacks ? *callbacks : (moonfuse_callbacks){0}, .outcome = MF_FAILED};
    mf_error failure;
    failure.message[0] = '\0';
    mf_call_with_stack(STACK_BYTES, serve_on_this_thread, &serving, &failure);
    mf_free_pool(&call->pool);
    if (serving.outcome == MF_DONE)
        return report(error, MOONFUSE_OK, "", call->keeps_message ? failure.message : "");
    if (call->handle && serving.outcome == MF_EXHAUSTED)
        call->handle->is_abandoned = true;
    free(call->text);
    call->text = NULL;
    return report(error,
                  serving.outcome == MF_MISUSED ? MOONFUSE_BAD_ARGUMENT
                  : serving.was_stopped         ? MOONFUSE_STOPPED
                                                : MOONFUSE_FAILED,
                  "", failure.message);
}

bool mf_serve(mf_api_call *call, moonfuse_error *error)
{
    mf_handle *handle = call->handle;
    if (!handle)
        return serve(call, call->callbacks, error);
    if (is_being_served(handle))
        return report(error, MOONFUSE_BAD_ARGUMENT, "",
                      "a callback cannot use the handle that it was called for");
    if (!take_lock(handle))
        return report(error, MOONFUSE_FAILED, "",
                      "the handle was in use when the process forked: open it again");
    const bool ok = handle->is_abandoned ? report(error, MOONFUSE_FAILED, "",
                                                  "the handle ran out of memory earlier: open it again")
                                         : serve(call, &handle->callbacks, error);
    pthread_mutex_unlock(&handle->lock);
    return ok;
}

mf_outcome mf_give_text(mf_api_call *call, const char *text, mf_error *error)
{
    call->text = strdup(text);
    return mf_outcome_of(call->text || mf_fail(error, "out of memory"));
}

/* The library itself */

void moonfuse_free(char *text)
{
    free(text);
}

const char *moonfuse_version(void)
{
    return MF_VERSION;
}

const char *moonfuse_home(void)
{
    return mf_home();
}
