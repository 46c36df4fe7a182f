/* Implements the requests of nonblocking and persistent collectives.
 *
 * Each run is a generalized request, which the wrappers of the wait and test calls complete on the
 * program's thread. A nonblocking call hands it to the program. A persistent one hands out a
 * placeholder instead: a receive that is never started, so that MPI takes it for inactive. */
#ifndef TUTTI_PMPI_REQUEST_H
#define TUTTI_PMPI_REQUEST_H

#include "arguments.h"
#include "base/spinlock.h"

struct interposed_request {
    MPI_Request handle; /* the program's */
    MPI_Request run;    /* MPI_REQUEST_NULL while it is inactive */
    bool finished;      /* `run` is complete, and `result` is final */
    int result;
    spinlock status_lock; /* held by MPI_Request_get_status */
    struct communicator *comm;
    tutti_work *work;
    double seconds; /* spent in Tutti on this run; only for the report */

    unsigned sequence; /* of its call in the communicator's group, or 0 */
    enum table_row row;
    enum collective collective;
    enum form form;
    struct arguments arguments;
    void *arrays;

    /* A persistent request's own communicator, which lets it start in any order, or the one that
     * MPI_Comm_idup is making. */
    tutti_comm *own;
    struct {
        MPI_Comm handle; /* MPI_COMM_NULL in a collective's request */
        MPI_Request request;
        tutti_status status;
    } idup;

    /* While it is in a wait or a test: its place in the array, or else -1, and the next there. */
    int index;
    struct interposed_request *next;
};

extern struct handle_map requests;

/* While it is 0, waits and tests go straight to MPI. A thread that was handed an active request
 * sees it counted, by whatever handed it over. */
extern atomic_int active_requests;

static inline struct interposed_request *request_find(MPI_Request handle)
{
    return handle_map_find(&requests, KEY_OF(handle));
}

static inline bool any_request_is_active(void)
{
    return unlikely(atomic_load_explicit(&active_requests, memory_order_relaxed));
}

/* request_make() returns this on all ranks if a persistent request gets no communicator. */
enum { LEFT_TO_MPI = -1 };

/* These two return an MPI error class, which has been printed but not raised. The first takes
 * `arrays` over, and starts the call unless it is persistent. */
int request_make(const struct interposed_call *call, struct communicator *comm,
                 const struct arguments *arguments, void *arrays);
int request_start(struct interposed_request *request);

/* Replaces the request of an MPI_Comm_idup by one that also waits for Tutti's duplicate. */
int request_wrap_idup(MPI_Comm original, MPI_Comm copy, MPI_Request *handle);

/* A test advances the process's other work too, so the next few requests need only a query, which
 * advances nothing. */
enum advance_mode { QUERY, TEST, WAIT };

/* Returns whether an active request has finished. */
bool request_advance(struct interposed_request *request, enum advance_mode mode);

/* Leaves a persistent request inactive and destroys any other, once MPI has freed `run`. */
void request_retire(struct interposed_request *request);

/* Frees an inactive or a finished request. */
void request_free(struct interposed_request *request);

void requests_stop(void);

#endif
