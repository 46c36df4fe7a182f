/* Numbers and describes every MPI call that Tutti watches. */
#ifndef TUTTI_WATCH_CALLS_H
#define TUTTI_WATCH_CALLS_H

#include "pmpi/constructor_table.h"
#include "pmpi/watched_table.h"

#include <stdbool.h>

#define AS_CALL(NAME, ...) CALL_##NAME,
/* The collectives come first, with a number for each row and form. */
enum mpi_call_id {
    CALL_NONE = ROW_COUNT * FORM_COUNT,
    CALL_FINALIZE,
    CALL_COMM_CREATE_FROM_GROUP,
    CALL_COMM_SHRINK,
    CALL_UNSEEN, /* a wait that went straight to PMPI_* */
    /* clang-format off */
    CONSTRUCTORS(AS_CALL)
    NONBLOCKING_CONSTRUCTORS(AS_CALL)
    COMPLETION_CALLS(AS_CALL)
    START_CALLS(AS_CALL)
    PASSED_CALLS(AS_CALL)
    CALL_COUNT
    /* clang-format on */
};
#undef AS_CALL

#define COLLECTIVE_CALL(row, form) ((enum mpi_call_id)((row)*FORM_COUNT + (form)))
#define ROW_OF(call) ((enum table_row)((call) / FORM_COUNT))
#define FORM_OF(call) ((enum form)((call) % FORM_COUNT))

/* What a call waits for, or a request that it has started. */
enum awaits {
    AWAITS_NOBODY, /* a file system */
    AWAITS_RECEIVER,
    AWAITS_SENDER,
    AWAITS_BOTH,     /* a sender and a receiver */
    AWAITS_REQUESTS, /* whatever those wait for */
    AWAITS_ARRIVALS, /* the members that have not made this collective call */
    AWAITS_MEMBER,   /* some member of its communicator or window */
    AWAITS_TARGET,   /* a rank, whose memory it accesses */
    AWAITS_ANYONE,   /* this and the next two have no handle */
    AWAITS_FINALIZE,
    AWAITS_OTHER_JOB
};

enum call_trait {
    POLLS = 1,          /* it is a test or a probe that returns at once */
    STARTS_REQUEST = 2, /* it does not block, and `awaits` is that of its request */
    NEEDS_ALL = 4,      /* no rank can leave it before all have come */
    MAY_BE_WORKING = 8, /* it can take long while all its peers wait, so it shows no deadlock */
    NAMES_TARGET = 16
};

struct call_info {
    const char *function; /* such as "MPI_Waitall" */
    const char *key;      /* such as "waitall"; NULL if the report leaves it out of `mpi_calls` */
    enum awaits awaits;
    unsigned traits;
};

/* Any number is safe, since some come from other processes. */
struct call_info call_info(unsigned call);

static inline bool is_collective_call(unsigned call)
{
    return call < CALL_NONE;
}

/* Whether programs are known to break MPI's rules for this collective, in ways that MPI allows. */
bool call_has_lenient_users(unsigned call);

bool call_has_root(unsigned call);

#endif
