/* What the library's tests share: a tiny graph, a tiny corpus, and the watch that a host would keep. */
#ifndef MF_TESTS_LIBRARY_HOST_H
#define MF_TESTS_LIBRARY_HOST_H

#include "moonfuse.h"
#include "support/test.h"

#define OPTIONS(...) ((const char *const[]){__VA_ARGS__, NULL})

#define SENTENCE_GRAPH "tests/task/tiny.lua"
#define SENTENCE "The <e1>lid</e1> is on the <e2>pot</e2>."

/* It fits y = slope x, with slope starting at 0. Its options are `rate`, `decays` and `talks`. */
const char *line_graph(void);

/* x and y of four points on y = 3 x. */
extern const moonfuse_tensor line_points[2];

const char *sentence_corpus(void);

/* A test's setup and teardown. The second fails if anything was printed, a signal's handler or mask changed,
 * or a file or a child process was left over. */
int start_watching(void **state);
int stop_watching(void **state);
extern char may_leave_files; /* a test that is allowed to points its state at this */

#endif
