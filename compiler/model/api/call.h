/* What every function of moonfuse.h does around its work, to keep the promises that the header makes. */
#ifndef MF_MODEL_API_CALL_H
#define MF_MODEL_API_CALL_H

#include <pthread.h>
#include <sys/types.h>

#include "base/pool.h"
#include "model/outcome.h"
#include "moonfuse.h"

/* The first member of a moonfuse_graph or a moonfuse_model. */
typedef struct {
    pthread_mutex_t lock;
    _Atomic pid_t process; /* that last held the lock, which after a fork is not this one */
    bool is_abandoned;     /* memory ran out in the middle of a call */
    moonfuse_callbacks callbacks;
    mf_pool pool; /* its options */
} mf_handle;

typedef struct mf_api_call mf_api_call;
struct mf_api_call {
    mf_outcome (*work)(mf_api_call *call, mf_error *error);
    mf_handle *handle;                   /* that the work uses, or NULL */
    const moonfuse_callbacks *callbacks; /* without a handle. It may be NULL */

    /* The caller's arguments, as far as the work has them. */
    const char *subject, *input, *out; /* such as a graph, its corpus, and the folder to write */
    const char *const *options;
    FILE *stream;
    void *others;

    mf_pool pool;       /* freed when the call ends */
    char *text;         /* a result for moonfuse_free, which is NULL after a failure */
    bool keeps_message; /* that the work leaves though it succeeds */
};

/* Does the work with enough stack, the handle's lock, the C locale, a reserve of memory, and the callbacks as
 * the thread's listener. */
bool mf_serve(mf_api_call *call, moonfuse_error *error);

/* Each fails with MOONFUSE_BAD_ARGUMENT if the argument is NULL, and the second also if it is empty. */
bool mf_require(const void *argument, const char *name, moonfuse_error *error);
bool mf_require_path(const char *path, const char *name, moonfuse_error *error);

/* Zeros of that size, which start with an mf_handle; or NULL. */
void *mf_new_handle(size_t size_bytes, const moonfuse_callbacks *callbacks, moonfuse_error *error);

/* Calls `close` on it, and frees it. It accepts NULL, and cannot fail. */
void mf_free_handle(mf_handle *handle, void (*close)(mf_handle *handle));

/* Makes a copy the call's result. */
mf_outcome mf_give_text(mf_api_call *call, const char *text, mf_error *error);

#endif
