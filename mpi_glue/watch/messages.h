/* What the monitors of a job send each other. None of it holds pointers. */
#ifndef TUTTI_WATCH_MESSAGES_H
#define TUTTI_WATCH_MESSAGES_H

#include "watch/group.h"
#include "watch/protocol.h"
#include "watch/site.h"

enum question {
    ASK_STATE = ASK_STATUS + 1, /* with the IDs of groups; the answer is a rank_state */
    ASK_GROUP,                  /* with an ID; the answer is a group_description */
    ASK_CALL,                   /* with a call_number; the answer is a made_call */
    ASK_TO_CHECK,               /* the sender has a long wait, and wants this rank to coordinate */
    ASK_TO_PRINT,  /* with a failure_notice; the answer is empty until that has been printed */
    ASK_TO_RECORD, /* with the diagnosis, for the flight record */
    ASK_TO_EXPIRE, /* with an expiry */
    ASK_TO_STOP_CHECKING, /* since the job is about to end */
    ASK_TO_EXIT
};

enum { DIAGNOSIS_BYTES = 8192, FAILURE_TEXT_BYTES = 1024 };

/* One thing that a call waits for. */
enum dependency_kind {
    ON_SENDER,
    ON_RECEIVER,
    ON_TARGET,
    ON_ARRIVALS,
    ON_MEMBER,
    ON_ANYONE,
    ON_FINALIZE,
    ON_OTHER_JOB,
    ON_NOBODY
};

enum { ANY_PEER = -2, ANY_TAG = -1 };

struct dependency {
    uint64_t group; /* or 0 */
    uint8_t kind, by_tutti;
    uint16_t call; /* that started it */
    int32_t peer;  /* a world rank, ANY_PEER or OTHER_JOB; of a collective, its root */
    int32_t tag;
    uint32_t sequence; /* of a collective */
};

enum { MOST_DEPENDENCIES = 32, MOST_WAITS = 64 };

/* A thread that is in a call, or in a loop of tests. */
struct wait {
    double seconds;
    double transfer_seconds; /* that its messages might take on a slow network */
    uint16_t call;
    uint8_t is_loop, may_be_working;
    uint32_t requests;         /* that may be pending */
    uint32_t dependency_count; /* any of them may be over already, unless it is the only one */
    struct dependency dependencies[MOST_DEPENDENCIES];
    struct site site;
};

/* How far a rank has come with the collectives of a group. */
struct position {
    uint64_t group;
    uint32_t sequence;
    uint32_t signatures[GROUP_HISTORY];
};

/* The waits are followed by the positions, for those of the groups asked about that it knows. */
struct rank_state {
    double idle_seconds; /* since any thread last began or finished a call */
    uint32_t wait_count, position_count;
    uint8_t has_free_thread;  /* one that could still make an MPI call */
    uint8_t last_test_failed; /* it computes between tests */
    uint16_t last_call;       /* of a thread that is outside MPI */
    int32_t last_thread;
    struct site last_site;
    struct wait waits[];
};

static inline struct position *positions_of(const struct rank_state *state)
{
    return (struct position *)(state->waits + state->wait_count);
}

static inline size_t rank_state_bytes(size_t waits, size_t positions)
{
    return sizeof(struct rank_state) + waits * sizeof(struct wait) +
           positions * sizeof(struct position);
}

struct group_description {
    uint64_t id;
    uint32_t kind, size;
    char name[GROUP_NAME_BYTES];
    struct site origin;
    int32_t ranks[];
};

struct call_number {
    uint64_t group;
    uint32_t sequence;
};

struct made_call {
    uint32_t signature;
    struct site site;
};

struct failure_notice {
    struct call_number call; /* in which the sender met the failure */
    uint32_t status;         /* a tutti_status */
    char text[FAILURE_TEXT_BYTES];
};

struct expiry {
    uint64_t group;
    char text[FAILURE_TEXT_BYTES];
};

#endif
