/* Teams of threads. A step borrows an idle team, or forms one, and the calling thread is its first member.
 *
 * These are not OpenMP's threads, because a library cannot say how long those spin, cannot use them after a
 * fork, and ends the process when it cannot have one. */
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <time.h>

#include "../core/internal.h"
#include "moonfuse/threads.h"
#include "waiting.h"

typedef struct {
    mf_event called;
    struct team *team;
    int member;
    pthread_t thread;
} worker;

typedef struct team {
    mf_team_state shared; /* first, so that kernels' pointer to it is one to the team */
    struct team *next_idle;
    bool is_passive;
    int size;                         /* the calling thread, and the workers that have been started */
    worker *workers[MF_MOST_THREADS]; /* by member, from 1 */

    /* The current step, which may need only the first members. With no `run`, workers end. */
    void (*run)(mf_step *step);
    mf_step step;

    _Alignas(MF_CACHE_LINE_BYTES) atomic_int arrived;
    mf_event released, finished;
    _Alignas(MF_CACHE_LINE_BYTES) atomic_int cores[MF_MOST_THREADS]; /* where each member was last seen */
} team;

static pthread_mutex_t idle_lock = PTHREAD_MUTEX_INITIALIZER;
static team *idle_teams;

/* Waiting */

static int note_core(team *all, int member)
{
    const int core = sched_getcpu();
    if (all->cores[member] != core)
        all->cores[member] = core;
    return core;
}

/* Spinning is useless while it keeps another member off this core. */
static mf_spinning choose_spinning(team *all, int member, int members, mf_spinning usual)
{
    const int core = note_core(all, member);
    bool is_crowded = false;
    for (int other = 0; other < members; other++)
        is_crowded |= other != member && core >= 0 && all->cores[other] == core;
    return is_crowded || all->is_passive ? MF_NEVER_SPIN : usual;
}

/* The last to arrive signals the event. */
static bool arrive(team *all, int members, mf_event *event)
{
    if (++all->arrived < members)
        return false;
    all->arrived = 0;
    mf_signal(event);
    return true;
}

static void meet(team *all, const mf_step *step, mf_event *event)
{
    const unsigned seen = event->count;
    if (!arrive(all, step->threads, event))
        mf_await(event, seen, choose_spinning(all, step->member, step->threads, MF_SPIN_IN_STEP));
    note_core(all, step->member);
}

static void wait_at_barrier(const mf_step *step)
{
    team *all = (team *)step->team;
    if (step->threads > 1)
        meet(all, step, &all->released);
}

/* Running */

static double seconds_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

static void run_share(team *all, int member)
{
    mf_step own = all->step;
    own.member = member;
    note_core(all, member);
    all->run(&own);
    if (own.faults)
        __atomic_fetch_or(&all->shared.faults, own.faults, __ATOMIC_RELAXED);
}

static void *work(void *context)
{
    worker *self = context;
    team *all = self->team;
    mf_spinning spinning = MF_NEVER_SPIN;
    for (unsigned calls = 0;; calls++) {
        mf_await(&self->called, calls, spinning);
        if (!all->run)
            return NULL;
        const int members = all->step.threads;
        run_share(all, self->member);
        spinning = choose_spinning(all, self->member, members, MF_SPIN_BETWEEN_STEPS);
        arrive(all, members, &all->finished);
    }
}

static bool lead(void *context, mf_error *error)
{
    (void)error;
    team *all = context;
    note_core(all, 0);
    for (int member = 1; member < all->step.threads; member++)
        mf_signal(&all->workers[member]->called);
    run_share(all, 0);
    meet(all, &all->step, &all->finished);
    return true;
}

/* Forming and ending */

/* A worker takes only the signals that it causes, so that the program's own threads get the others. */
static int start_without_signals(worker *fresh)
{
    static const int own[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS, SIGPROF};
    sigset_t blocked, before;
    sigfillset(&blocked);
    for (size_t at = 0; at < sizeof own / sizeof *own; at++)
        sigdelset(&blocked, own[at]);
    pthread_sigmask(SIG_BLOCK, &blocked, &before);
    const int failure = mf_start_thread(&fresh->thread, work, fresh);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return failure;
}

static bool add_worker(team *all, mf_error *error)
{
    worker *fresh = mf_allocate_zeros(1, sizeof *fresh, error);
    if (!fresh)
        return false;
    fresh->team = all;
    fresh->member = all->size;
    all->cores[all->size] = -1;
    const int failure = start_without_signals(fresh);
    if (failure) {
        free(fresh);
        return mf_fail(error, "%s", strerror(failure));
    }
    all->workers[all->size++] = fresh;
    return true;
}

static void end_workers(team *all, int kept_size)
{
    all->run = NULL;
    while (all->size > kept_size) {
        worker *last = all->workers[--all->size];
        mf_signal(&last->called);
        pthread_join(last->thread, NULL);
        free(last);
    }
}

/* A refusal means that threads or memory have run out, and the rest of the program needs some too. So half
 * the new workers end again, or all of them if the step will not run. */
static bool grow(team *all, mf_step *step, bool accepts_fewer, mf_error *error)
{
    const int before = all->size;
    while (all->size < step->threads && add_worker(all, error))
        continue;
    if (all->size >= step->threads)
        return true;
    const int allowed = all->size;
    end_workers(all, accepts_fewer ? (before + allowed) / 2 : before);
    if (!accepts_fewer)
        return mf_fail(error, "only %d of %d threads could start (%s): ask for fewer", allowed, step->threads,
                       error->message);
    step->threads = all->size;
    return true;
}

static team *form_team(mf_error *error)
{
    team *fresh = mf_allocate_zeros(1, sizeof *fresh, error);
    if (!fresh)
        return NULL;
    const char *policy = getenv("OMP_WAIT_POLICY");
    fresh->shared = (mf_team_state){.wait = wait_at_barrier, .now = seconds_now};
    fresh->is_passive = policy && strcasecmp(policy, "passive") == 0;
    fresh->size = 1;
    return fresh;
}

static team *take_idle_team(void)
{
    pthread_mutex_lock(&idle_lock);
    team *taken = idle_teams;
    idle_teams = taken ? taken->next_idle : NULL;
    pthread_mutex_unlock(&idle_lock);
    return taken;
}

static void return_team(team *all)
{
    pthread_mutex_lock(&idle_lock);
    all->next_idle = idle_teams;
    idle_teams = all;
    pthread_mutex_unlock(&idle_lock);
}

/* A child of fork has none of the workers, nor any thread that held the lock. The list is whole at every
 * instant, but may just have lost or not yet gained a team. */
static void forget_workers(void)
{
    pthread_mutex_init(&idle_lock, NULL);
    for (team *all; (all = take_idle_team());) {
        while (all->size > 1)
            free(all->workers[--all->size]);
        free(all);
    }
}

__attribute__((constructor)) static void watch_for_forks(void)
{
    pthread_atfork(NULL, NULL, forget_workers);
}

/* Idle workers must end when the library is unloaded, or they would run code that is gone. */
__attribute__((destructor)) static void end_idle_teams(void)
{
    for (team *all; (all = take_idle_team());) {
        end_workers(all, 1);
        free(all);
    }
}

bool mf_run_on_threads(void (*run)(mf_step *step), mf_step *step, bool accepts_fewer, mf_error *error)
{
    if (step->threads < 1 || step->threads > MF_MOST_THREADS)
        return mf_fail(error, "a step takes from 1 to %d threads, not %d", MF_MOST_THREADS, step->threads);
    team *all = take_idle_team();
    if (!all && !(all = form_team(error)))
        return false;
    bool ok = grow(all, step, accepts_fewer, error);
    all->run = run;
    all->step = *step;
    all->step.team = &all->shared;
    all->shared.faults = 0;
    ok = ok && mf_call_with_stack(MF_STEP_STACK_BYTES, lead, all, error);
    step->faults |= all->shared.faults;
    return_team(all);
    return ok;
}
