/* Narrows what a task reads to the records whose `id` a file lists. */
#ifndef MF_DATA_TASK_IDS_H
#define MF_DATA_TASK_IDS_H

#include "data/task/task.h"

/* It holds until the next call. NULL chooses all. */
bool mf_choose_ids(mf_task *task, const char *path, mf_error *error);

/* Chooses all the records but those. */
bool mf_leave_out_ids(mf_task *task, const char *path, mf_error *error);

/* How many of the chosen ids an earlier `task->ids` had too. Ask before reading. */
int64_t mf_count_shared_ids(const mf_task *task, int earlier);

/* Of the record on top of the stack. */
bool mf_is_chosen(const mf_task *task, lua_State *lua);

/* After reading a corpus: whether it had every id. */
bool mf_check_all_found(const mf_task *task, const char *corpus, mf_error *error);

#endif
