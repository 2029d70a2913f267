/* When a task encodes for training it may draw random numbers, add to its state, change the record and print
 * notes. None of that may reach the run or its scores. So a child process encodes the development records,
 * and only the examples come back, through a pipe. */
#include "model/training/dev_loss.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <signal.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "base/listener.h"

/* An example travels as its counts' rows, the lengths of each ragged count, and then each input. */

static bool send_column(const mf_batch *example, const char *name, FILE *out)
{
    const mf_tensor *column = mf_find_tensor(&example->columns, name);
    return column->count == 0 || fwrite(column->data, mf_tensor_bytes(column), 1, out) == 1;
}

static bool send_example(const mf_batch *example, const mf_program *program, FILE *out)
{
    bool ok = fwrite(example->sizes.rows, sizeof example->sizes.rows, 1, out) == 1;
    for (int at = 0; ok && at < program->counts->count; at++)
        ok = !program->counts->items[at].parent || send_column(example, program->counts->items[at].name, out);
    for (int at = 0; ok && at < program->buffer_count; at++)
        ok = program->buffers[at].role != MF_INPUT || send_column(example, program->buffers[at].name, out);
    return ok;
}

static const mf_tensor *receive_column(mf_batch *example, const mf_buffer *declared, FILE *in,
                                       mf_error *error)
{
    const mf_tensor *column = mf_add_column(example, declared, error);
    const size_t size_bytes = column ? mf_tensor_bytes(column) : 0;
    return size_bytes == 0 || fread(column->data, size_bytes, 1, in) == 1 ? column : NULL;
}

static bool receive_lengths(mf_batch *example, int index, FILE *in, mf_error *error)
{
    const mf_count *count = &example->counts->items[index];
    const mf_buffer declared = {.name = count->name, .dtype = MF_INT, .shape = {1, {count->parent}}};
    const mf_tensor *lengths = receive_column(example, &declared, in, error);
    example->sizes.lengths[index] = lengths ? lengths->data : NULL;
    return lengths != NULL;
}

static bool receive_example(mf_dataset *examples, const mf_program *program, FILE *in, mf_error *error)
{
    mf_batch example = {.counts = program->counts};
    bool ok = fread(example.sizes.rows, sizeof example.sizes.rows, 1, in) == 1;
    for (int at = 0; ok && at < program->counts->count; at++)
        ok = !program->counts->items[at].parent || receive_lengths(&example, at, in, error);
    for (int at = 0; ok && at < program->buffer_count; at++)
        ok = program->buffers[at].role != MF_INPUT ||
             receive_column(&example, &program->buffers[at], in, error);
    ok = ok && mf_add_example(examples, &example, error);
    mf_free_batch(&example);
    return ok;
}

enum { PIPE_END = STDERR_FILENO + 1 }; /* in the child */

typedef struct {
    const mf_task *task;
    const mf_records *records;
    const mf_program *program;
} encoding;

/* In the child, which frees nothing. */
static bool encode_and_send(void *context, mf_error *error)
{
    const encoding *job = context;
    mf_records own = {0};
    mf_pick_records(job->task, job->records, NULL, job->records->count, &own);
    FILE *out = fdopen(PIPE_END, "w");
    bool ok = out && mf_encode_records(job->task, &own, job->program, true, error) &&
              fwrite(&own.examples.example_count, sizeof own.examples.example_count, 1, out) == 1;
    mf_batch example = {0};
    for (int64_t at = 0; ok && at < own.examples.example_count; at++)
        ok = mf_gather_examples(&example, mf_select_examples(mf_all_examples(&own.examples), at, 1), error) &&
             send_example(&example, job->program, out);
    return out && fclose(out) == 0 && ok;
}

/* Has the kernel kill the child if a script is stuck where its limits cannot end it. */
typedef struct {
    timer_t timer;
    time_t seconds; /* of the child's CPU time, at which it fires */
} kill_timer;

static void move_timer(void *context, const char *script, int64_t nanoseconds)
{
    enum { GRACE_SECONDS = 3 }; /* so that the script's own limit comes first, and the timer seldom moves */
    (void)script;
    kill_timer *killer = context;
    const time_t seconds = nanoseconds / 1000000000 + GRACE_SECONDS;
    if (nanoseconds == 0 || seconds == killer->seconds)
        return;
    killer->seconds = seconds;
    timer_settime(killer->timer, TIMER_ABSTIME, &(struct itimerspec){.it_value.tv_sec = seconds}, NULL);
}

static _Noreturn void be_the_child(encoding job, int pipe_end)
{
    dup2(pipe_end, PIPE_END);
    closefrom(PIPE_END + 1); /* or the folder would stay locked for a while after the run was killed */
    kill_timer killer = {0};
    struct sigevent death = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL};
    const bool has_timer = timer_create(CLOCK_THREAD_CPUTIME_ID, &death, &killer.timer) == 0;
    const moonfuse_callbacks deaf = {&killer, .deadline = has_timer ? move_timer : NULL};
    mf_listen(&deaf);
    mf_error unshown;
    _exit(!mf_catch_exhaustion(encode_and_send, &job, &unshown));
}

static bool receive_all(mf_dataset *examples, const mf_program *program, FILE *in)
{
    mf_error unshown;
    int64_t count = 0;
    bool ok = fread(&count, sizeof count, 1, in) == 1;
    while (ok && examples->example_count < count)
        ok = receive_example(examples, program, in, &unshown);
    return ok;
}

void mf_encode_for_loss(const mf_task *task, const mf_records *records, const mf_program *program,
                        mf_dataset *examples)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return;
    const pid_t child = fork();
    if (child == 0) {
        close(ends[0]);
        be_the_child((encoding){task, records, program}, ends[1]);
    }
    close(ends[1]);
    FILE *in = fdopen(ends[0], "r");
    if (!in || !receive_all(examples, program, in))
        mf_free_dataset(examples);
    if (in)
        fclose(in);
    else
        close(ends[0]);
    if (child > 0)
        TEMP_FAILURE_RETRY(waitpid(child, NULL, 0));
}

/* Its runner lasts for one call, so that training has the memory back. */
double mf_measure_loss(const mf_program *program, const mf_dataset *examples, const mf_training *training)
{
    if (examples->example_count == 0)
        return NAN;
    const mf_selection all = mf_all_examples(examples);
    mf_error unshown;
    mf_runner runner;
    mf_batch batch = {0};
    double sum = 0;
    bool ok = mf_open_runner(&runner, program, training->weights, training->threads, &unshown);
    for (int64_t first = 0; ok && first < all.count; first += training->batch_size) {
        const mf_selection some = mf_select_examples(all, first, training->batch_size);
        ok = mf_gather_examples(&batch, some, &unshown) && mf_run_step(&runner, &batch, &unshown);
        sum += ok ? mf_last_loss(&runner) * (double)some.count : 0;
    }
    mf_close_runner(&runner);
    mf_free_batch(&batch);
    return ok ? sum / (double)all.count : NAN;
}
