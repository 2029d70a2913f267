/* libmoonfuse: compiles graphs, trains them, and answers with trained models. docs/library.md is the guide.
 *
 * Errors     A function that fails returns false or NULL, and says why in `error`, which may be NULL.
 * Options    `options` is NULL, or a list that ends with NULL, such as {"epochs=5", "overwrite", NULL}. Each
 *            is a flag of the `moonfuse` command without its dashes. They are copied.
 * Callbacks  `callbacks` may be NULL, and so may each member. The library prints nothing by itself.
 * Threads    Any thread may call any function. Calls on one handle run one at a time, and all others run side
 *            by side. A handle must not be closed while it is in use. */
#ifndef MOONFUSE_H
#define MOONFUSE_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Errors */

typedef enum {
    MOONFUSE_OK,
    MOONFUSE_FAILED,       /* because of a file, a script, the data or the machine */
    MOONFUSE_BAD_ARGUMENT, /* such as NULL, an unknown option, or a tensor of the wrong shape */
    MOONFUSE_STOPPED,      /* because `should_stop` asked */
} moonfuse_status;

typedef struct {
    moonfuse_status status;
    char message[4096];
} moonfuse_error;

/* Callbacks */

typedef enum {
    MOONFUSE_TRAINING_BEGINS, /* a training loop, which saves its work if it is asked to stop */
    MOONFUSE_STEP_DONE,
    MOONFUSE_EPOCH_DONE,
    MOONFUSE_TRAINING_ENDS, /* for any reason. A pipeline runs a loop for each stage */
    MOONFUSE_FOLLOWING,     /* this process is a later MPI rank: the first one reports, saves and stops */
    MOONFUSE_DOWNLOADING,
    MOONFUSE_DOWNLOAD_ENDS,  /* for any reason */
    MOONFUSE_FILES_ANSWERED, /* some more of a folder's */
    MOONFUSE_FOLDER_ENDS,    /* for any reason */
} moonfuse_event;

/* The members that an event has no use for are 0. */
typedef struct {
    moonfuse_event event;
    int64_t done, total; /* the steps of this epoch, the bytes of a download, or the files of a folder */
    const char *file;    /* that is downloaded */

    /* After a step or an epoch. */
    int64_t epoch, epochs; /* the first is 1 */
    double loss;           /* the mean over the epoch so far */

    /* After a step, or some files. */
    double seconds_left; /* in the whole loop */
    bool may_end_early;  /* because of "patience", so that the time left is an upper bound */

    /* After an epoch. */
    bool is_best;
    double score, seconds;
    double dev_loss; /* NaN if it cannot be measured */
    double replayed; /* the share of steps that a GPU replayed from CUDA graphs, or NaN on the CPU */

    /* After an epoch: the graph's own metrics on the development data. One that counted nothing is NaN. The
     * arrays last until the callback returns. */
    int metric_count;
    const char *const *metric_names;
    const double *metric_values;
} moonfuse_progress;

/* They are made during a call, one at a time: on the caller's thread, or, if that has under 7 MiB of stack
 * left, on one for which it waits. They may call the library, but not on the handle that is in use. */
typedef struct {
    void *context; /* the first argument of each */

    /* A remark for a person, or what a script printed. It has no final line feed. */
    void (*note)(void *context, const char *text);

    void (*progress)(void *context, const moonfuse_progress *progress);

    /* Asked between steps of training, and after each batch of answers. */
    bool (*should_stop)(void *context);

    /* For a watchdog. The library ends a script that passes its limits, but cannot interrupt a single Lua
     * operation. This gives the time, on the current thread's CPU clock, by which the running script must
     * have ended, or 0 once none is running. It is called very often. */
    void (*deadline)(void *context, const char *script, int64_t nanoseconds);
} moonfuse_callbacks;

/* Tensors */

enum { MOONFUSE_MAX_RANK = 8 };

typedef enum { MOONFUSE_FLOAT32, MOONFUSE_INT32 } moonfuse_type;

/* In row-major order. A ragged axis is padded, and its lengths are a tensor of their own, named after it. */
typedef struct {
    const char *name;
    moonfuse_type type;
    int rank;
    int64_t shape[MOONFUSE_MAX_RANK];
    const void *data;
} moonfuse_tensor;

/* Tensors that the library made. They are copies, which last until they are freed. */
typedef struct moonfuse_tensors moonfuse_tensors;

int moonfuse_count_tensors(const moonfuse_tensors *tensors);
const moonfuse_tensor *moonfuse_list_tensors(const moonfuse_tensors *tensors);                  /* an array */
const moonfuse_tensor *moonfuse_find_tensor(const moonfuse_tensors *tensors, const char *name); /* or NULL */
void moonfuse_free_tensors(moonfuse_tensors *tensors);

/* Graphs. `graph` is a script's path, a shipped graph's name or a model folder. */

typedef struct moonfuse_graph moonfuse_graph;

/* The weights are the model folder's, or else drawn from the seed. The handle keeps the callbacks. */
moonfuse_graph *moonfuse_compile(const char *graph, const char *const *options,
                                 const moonfuse_callbacks *callbacks, moonfuse_error *error);
void moonfuse_close_graph(moonfuse_graph *graph);

/* Makes one update on a batch, and gives its loss unless `loss` is NULL. A failed step changes nothing. */
bool moonfuse_step(moonfuse_graph *graph, const moonfuse_tensor *inputs, int count, double *loss,
                   moonfuse_error *error);

/* The graph's outputs for a batch, without dropout, and padded with zeros. */
moonfuse_tensors *moonfuse_run(moonfuse_graph *graph, const moonfuse_tensor *inputs, int count,
                               moonfuse_error *error);

/* The parameters, and the states that inference reads. Setting replaces all that are given, or none. */
moonfuse_tensors *moonfuse_get_weights(moonfuse_graph *graph, moonfuse_error *error);
bool moonfuse_set_weights(moonfuse_graph *graph, const moonfuse_tensor *weights, int count,
                          moonfuse_error *error);

/* Model folders. These two write one at `out`, and give a line about it unless `summary` is NULL.
 * `weights` may be NULL if the option "pretrained" names a model that has them all. */

bool moonfuse_train(const char *graph, const char *corpus, const char *out, const char *const *options,
                    const moonfuse_callbacks *callbacks, char **summary, moonfuse_error *error);
bool moonfuse_import(const char *graph, const char *weights, const char *out, const char *const *options,
                     const moonfuse_callbacks *callbacks, char **summary, moonfuse_error *error);

/* Trained models */

typedef struct moonfuse_model moonfuse_model;

/* The handle keeps the callbacks. */
moonfuse_model *moonfuse_open(const char *folder, const char *const *options,
                              const moonfuse_callbacks *callbacks, moonfuse_error *error);
void moonfuse_close_model(moonfuse_model *model);

/* Answers text in any form that `moonfuse predict` reads, with a line of JSON for each entry. An entry that
 * cannot be read gets the line {"error": "..."}, and its message is also left in `error`, whose status is
 * still MOONFUSE_OK. The call fails if no entry can be read, or if any cannot and the format is not JSON. */
char *moonfuse_predict(moonfuse_model *model, const char *text, const char *const *options,
                       moonfuse_error *error);

/* Answers a file, a folder, or standard input for "-", as it is read. An entry that cannot be read gets a
 * note, and fails the call once the others have been answered. "report=FILE" also writes a page of the
 * answers. */
bool moonfuse_predict_file(moonfuse_model *model, const char *path, const char *const *options, FILE *out,
                           moonfuse_error *error);

/* The scores on a labelled file, as JSON. They are also written to `table` for a person, unless it is NULL.
 */
char *moonfuse_score(moonfuse_model *model, const char *path, const char *const *options, FILE *table,
                     moonfuse_error *error);

/* Exports */

bool moonfuse_export(const char *model, const char *out, const char *const *options,
                     const moonfuse_callbacks *callbacks, moonfuse_error *error);

/* For the code in an export: opens its folder with the program that was built there, and compiles nothing. */
struct mf_program;
moonfuse_model *moonfuse_open_export(const char *folder, const struct mf_program *program, const char *layout,
                                     int threads, const moonfuse_callbacks *callbacks, moonfuse_error *error);

/* The developers' tools: the verbs gen, run, check, explain and bench */

bool moonfuse_generate(const char *graph, const char *const *options, const moonfuse_callbacks *callbacks,
                       moonfuse_error *error);
bool moonfuse_run_file(const char *graph, const char *in, const char *out, const char *const *options,
                       const moonfuse_callbacks *callbacks, moonfuse_error *error);
bool moonfuse_check(const char *graph, const char *const *options, const moonfuse_callbacks *callbacks,
                    FILE *out, moonfuse_error *error);
bool moonfuse_explain(const char *graph, const char *const *options, const moonfuse_callbacks *callbacks,
                      FILE *out, moonfuse_error *error);
bool moonfuse_bench(const char *graph, const char *const *options, const moonfuse_callbacks *callbacks,
                    FILE *out, moonfuse_error *error);

/* The library itself */

void moonfuse_free(char *text); /* frees any `char *` that a function above gave */
const char *moonfuse_version(void);
const char *moonfuse_home(void); /* the folder that holds graphs/ and runtime/ */

#ifdef __cplusplus
}
#endif

#endif
