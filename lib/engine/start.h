/* The one place where operations start: at once, or at the end of the thread's open group. */
#ifndef TUTTI_ENGINE_START_H
#define TUTTI_ENGINE_START_H

#include "engine/operation.h"

/* An operation's `then` and its context. Once it is accepted, `then` is sure to be called. */
struct continuation {
    bool (*then)(struct operation *operation);
    void *context;
    int collectives; /* that the operation runs in all, if none fails */
    bool accepted;
};

/* `continuation` may be NULL. */
tutti_status start_request(const struct request *request, tutti_comm *comm, tutti_stream stream,
                           tutti_work **work, struct continuation *continuation);

/* Adds the creation of a pending communicator to the open group, whose end calls `create`. That
 * must not wait, and has some thread set the operation's status and call work_complete(). */
tutti_status record_creation(tutti_comm *comm, void (*create)(struct operation *operation),
                             void *context);

bool group_is_open(void);

#endif
