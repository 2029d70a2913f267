/* The CUDA back end: how the loop IR is given to threads, warps and blocks. */
#ifndef MF_BACKEND_CUDA_CUDA_H
#define MF_BACKEND_CUDA_CUDA_H

#include "backend/common/printer.h"
#include "backend/compile.h"
#include "moonfuse/cuda/program.h"

/* schedule.c */

enum {
    MF_WARP = 32,
    MF_MOST_THREADS = 512, /* MF_MOST_WARPS of them, which leaves each thread 128 registers */
    MF_MANY_BLOCKS = 256,  /* enough for every multiprocessor of a large GPU */
};

/* What the passes need to know of this target. */
extern const mf_target mf_cuda_target;

/* One way to share a nest out. The names are those in moonfuse/cuda/kernel/. */
typedef struct {
    const char *results;       /* who takes the iterations of the free loop, or of a scatter's ordered one */
    const char *terms;         /* who takes those of the loop inside it */
    const char *join;          /* brings the shares of a reduction together; NULL if one thread has all */
    const char *storer;        /* the condition on which a thread then stores */
    int threads_per_iteration; /* of the first loop; 0 for a whole block */
    int block_threads;         /* that it needs; 0 if any number will do */
    const char *owners; /* the blocks that share a scatter's rows; NULL if one warp takes every iteration */
} mf_sharing;

typedef struct {
    int threads;     /* in a block */
    bool whole_grid; /* every nest is shared by the whole grid. Otherwise a block takes an iteration of the
                        outer loop */
    bool *waits;     /* by nest: whether it needs what other threads stored in earlier ones */
    mf_sharing *sharings; /* by nest */
    int slots;            /* of a scan: the sequences that a block runs at once */
    int team;             /* the threads that each of them has for its nests */
    bool lanes_meet;      /* after each nest, which they can since the team is one warp */
    int spare_registers;  /* of each thread, in which each product may keep weights */
    int widest;           /* of attention's results */
    int tile_side;        /* of a product */

    /* The grid to ask for, as in mf_launch. */
    const mf_expr *work;
    int work_per_block, grid_y;
} mf_schedule;

mf_schedule mf_schedule_kernel(mf_pool *pool, const mf_kernel *kernel);

/* schedule_nests.c */

void mf_schedule_nests(mf_pool *pool, const mf_kernel *kernel, mf_schedule *schedule);

double mf_iterations_of(const mf_nest *nest, mf_loop_kind kind); /* typically; 1 if it has no such loop */
mf_expr_list mf_exprs_of(const mf_kernel *kernel, const mf_nest *nest);

/* In a scan one team has a whole nest. It is one warp, unless all the nests are maps. */
mf_sharing mf_share_in_team(const mf_kernel *kernel, const mf_nest *nest);

/* schedule_scan.c */

void mf_schedule_scan(mf_pool *pool, const mf_kernel *kernel, mf_schedule *schedule);

/* syntax.c */

/* Opens `for (const int64_t NAME : ITERATIONS)`. */
mf_scope mf_open_cuda_loop(mf_printer *printer, const mf_loop *loop, const char *name_hint,
                           const char *iterations);
void mf_close_cuda_block(mf_printer *printer, mf_scope scope);

/* A lambda's parameter that stands for a loop's variable. A list of them ends with {0}. */
typedef struct {
    const mf_loop *loop;
    const char *name_hint;
} mf_lambda_parameter;

/* Names the variables, and counts their loops as open. Returns the parameter list. */
const char *mf_open_parameters(mf_printer *printer, const mf_lambda_parameter *parameters);

typedef struct {
    const char *name;
    mf_scope scope;
} mf_lambda;

/* Starts to declare a lambda, and makes the roots current, up to a NULL. `more` ends its parameter list. */
mf_lambda mf_open_lambda(mf_printer *printer, const char *name_hint, const mf_lambda_parameter *parameters,
                         const char *more, mf_expr *const *roots);
const char *mf_close_lambda(mf_printer *printer, mf_lambda lambda); /* returns its name */

/* Declares a lambda that gives `result`, and returns its name. */
const char *mf_write_lambda(mf_printer *printer, const char *name_hint, const mf_lambda_parameter *parameters,
                            mf_expr *result);

/* Opens the kernel's outer loop, if it has one, and leaves all the kernel's roots current. */
mf_scope mf_open_cuda_outer(mf_printer *printer);
void mf_close_cuda_outer(mf_printer *printer, mf_scope scope);

/* The bodies of kernels, a file each. */

void mf_write_cuda_nest(mf_printer *printer, const mf_schedule *schedule, int index);
void mf_write_cuda_nests(mf_printer *printer, const mf_schedule *schedule);
void mf_write_cuda_scatter(mf_printer *printer, const mf_nest *nest, const mf_sharing *sharing);
void mf_write_cuda_product(mf_printer *printer, const mf_schedule *schedule);
void mf_write_cuda_scan(mf_printer *printer, const mf_schedule *schedule);
void mf_write_cuda_attention(mf_printer *printer, const mf_schedule *schedule);

/* launches.c */

/* All that a step launches, in the source's pool. It has no image yet. */
mf_cuda_program mf_list_launches(const mf_source_text *source);

/* streams.c: fills in each launch's stream and waits. */
void mf_assign_streams(mf_pool *pool, const mf_plan *plan, mf_launch *launches, int count);

/* load.c: as mf_load_plans. */
bool mf_load_cuda_plans(mf_plan *const *plans, int count, const mf_program **programs, mf_error *error);

#endif
