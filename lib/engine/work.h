/* Work handles: a list of operations that do not block, with one deadline. */
#ifndef TUTTI_ENGINE_WORK_H
#define TUTTI_ENGINE_WORK_H

#include "engine/operation.h"

/* The list changes only while `grouping`. */
struct tutti_work {
    atomic_int references; /* the program's, and those of the operations that name it */
    atomic_bool grouping;
    bool has_captured;
    int count, capacity;
    struct operation **operations; /* a reference to each */
    struct scratch *memory, *list;
    struct operation *only;
};

/* These return NULL or fail, and set the last error, if there is no memory. */
tutti_work *work_create(void);
tutti_status work_add(tutti_work *work, struct operation *operation);
void work_release(tutti_work *work);

/* An operation that outlives the call that makes it, with one reference. It keeps its communicator,
 * types and op alive. */
struct operation *operation_create(tutti_comm *comm, const struct request *request);
void operation_release(struct operation *operation);

/* The one place where the allocator learns of a described operation's inputs and outputs. A failure
 * fails its communicator. */
tutti_status operation_hold(const struct operation *operation, struct holds *holds);

/* Checks its request, once its communicator is ready. */
tutti_status operation_prepare(struct operation *operation);

/* Marks an operation that is over as done. */
void work_report(struct operation *operation);

/* For one without a stream: lets its buffers go, reports it, and drops the engine's reference. */
void work_complete(struct operation *operation);

/* Fails clearly for NULL, and for work that an open group holds back. */
tutti_status work_check_started(const tutti_work *work, const char *caller);

/* The first failure among the operations that are done. */
tutti_status work_result(const tutti_work *work);

/* Waits for the operations that have no stream. */
tutti_status work_wait_for_unordered(tutti_work *work);

/* Fails every communicator of the work, which may be NULL. */
void work_fail_comms(tutti_work *work, tutti_status status, const char *text);

#endif
