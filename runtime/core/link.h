/* Sums between the devices of several ranks, which never pass through the host. */
#ifndef MOONFUSE_LINK_H
#define MOONFUSE_LINK_H

#include "backend.h"
#include "moonfuse/cluster.h"

/* Starts as {0}. */
typedef struct {
    void *communicator; /* NULL unless linked */
    mf_batch sums;      /* held by the receiver. Only its copy on the device has the values */
} mf_link;

typedef struct {
    /* Every rank calls this together, and all get the same answer. Close the link even if it fails, and after
     * the receiver. */
    bool (*open)(mf_link *link, const mf_cluster *cluster, mf_cluster_place place, mf_runner *receiver,
                 mf_error *error);
    void (*close)(mf_link *link);

    /* Sets each of the receiver's inputs to the sum, over the ranks, of the sender's output of that name. */
    bool (*add)(const mf_link *link, const mf_runner *sender, const mf_runner *receiver, mf_error *error);
} mf_linker;

#endif
