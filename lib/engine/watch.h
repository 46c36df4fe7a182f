/* Watches an operation that is taking a while: its deadline, stall warnings, and peers that have
 * died or made another call. None of this runs in an operation that finishes promptly. */
#ifndef TUTTI_ENGINE_WATCH_H
#define TUTTI_ENGINE_WATCH_H

#include <stdatomic.h>
#include <stdbool.h>

struct status_query;
struct operation;

/* Why a status query is under way. A later purpose replaces an earlier one. */
enum purpose { NO_PURPOSE, ROUTINE, SEARCH, WARNING, EXPIRY, MISMATCH };

/* Zeroed at first. Any thread may call watch_set_deadline(); the rest is the advancing thread's. */
struct watch {
    _Atomic double deadline,
        limit; /* until set, the communicator's timeout counts from `started` */
    double started, last_time, next_routine, warn_after;
    double peer_freed_at; /* when it first saw that a rank it needs has left */
    int searches;
    bool has_record; /* its warning has left a flight record */
    enum purpose purpose;
    struct status_query *status_query;
    char *first_mismatch; /* a mismatch as it was first seen */
};

void watch_set_deadline(struct watch *watch, double time, double seconds);
void watch_operation(struct operation *operation, double time);

/* These take the fault's text from the last error. */
void watch_suspect_mismatch(struct operation *operation);
void watch_raise_fault(struct operation *operation);
void watch_raise_own_mismatch(struct operation *operation); /* of one that will not start */

void watch_end(struct operation *operation);

#endif
