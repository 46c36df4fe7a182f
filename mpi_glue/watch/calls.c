#include "watch/calls.h"

#include "pmpi/caller.h"

/* What each RECORD of the table awaits, and its traits. */
#define IS_SEND AWAITS_RECEIVER, 0
#define IS_RECV AWAITS_SENDER, 0
#define IS_EXCHANGE AWAITS_BOTH, 0
#define IS_IPROBE AWAITS_SENDER, POLLS
#define IS_TRANSFER AWAITS_ANYONE, MAY_BE_WORKING
#define IS_ANYONE AWAITS_ANYONE, 0
#define IS_ISEND AWAITS_RECEIVER, STARTS_REQUEST
#define IS_IRECV AWAITS_SENDER, STARTS_REQUEST
#define IS_ITRANSFER AWAITS_ANYONE, STARTS_REQUEST | MAY_BE_WORKING
#define IS_ACCESS IS_ITRANSFER
#define IS_WAIT_ONE AWAITS_REQUESTS, 0
#define IS_WAIT_MANY AWAITS_REQUESTS, 0
#define IS_WAIT_ANY IS_WAIT_ONE
#define IS_WAIT_SOME IS_WAIT_ONE
#define IS_START_ONE IS_WAIT_ONE
#define IS_START_MANY IS_WAIT_ONE
#define IS_TEST_ONE AWAITS_REQUESTS, POLLS
#define IS_TEST_ALL AWAITS_REQUESTS, POLLS
#define IS_TEST_ANY AWAITS_REQUESTS, POLLS
#define IS_TEST_SOME AWAITS_REQUESTS, POLLS
#define IS_GET_STATUS AWAITS_REQUESTS, POLLS
#define IS_ALONE AWAITS_NOBODY, MAY_BE_WORKING
#define IS_FILE_ACCESS AWAITS_NOBODY, MAY_BE_WORKING
#define IS_OPEN_FILE AWAITS_ARRIVALS, 0
#define IS_ON_FILE AWAITS_ARRIVALS, 0
#define IS_CLOSE_FILE AWAITS_ARRIVALS, 0
#define IS_MAKE_WINDOW AWAITS_ARRIVALS, 0
#define IS_ON_WINDOW AWAITS_ARRIVALS, 0
#define IS_FREE_WINDOW AWAITS_ARRIVALS, 0
#define IS_EPOCH AWAITS_MEMBER, 0
#define IS_TEST_EPOCH AWAITS_MEMBER, POLLS
#define IS_LOCK AWAITS_MEMBER, NAMES_TARGET
#define IS_FLUSH AWAITS_TARGET, NAMES_TARGET | MAY_BE_WORKING
#define IS_FLUSH_ALL AWAITS_MEMBER, MAY_BE_WORKING
#define IS_FREE_COMM AWAITS_MEMBER, MAY_BE_WORKING
#define IS_MAKE_INTERCOMM AWAITS_ANYONE, 0
#define IS_CONNECT AWAITS_OTHER_JOB, MAY_BE_WORKING

#define AS_INFO(NAME, Name, name, RECORD, ...) [CALL_##NAME] = {"MPI_" #Name, #name, IS_##RECORD},
#define AS_CONSTRUCTOR(NAME, Name, name, ...)                                                      \
    [CALL_##NAME] = {"MPI_" #Name, #name, AWAITS_ARRIVALS, NEEDS_ALL},
#define AS_IDUP(NAME, Name, name, ...)                                                             \
    [CALL_##NAME] = {"MPI_" #Name, #name, AWAITS_ARRIVALS, STARTS_REQUEST},

/* clang-format off */
static const struct call_info table[CALL_COUNT] = {
    [CALL_NONE] = {"MPI_Init", NULL, AWAITS_NOBODY, MAY_BE_WORKING},
    [CALL_FINALIZE] = {"MPI_Finalize", "finalize", AWAITS_FINALIZE, NEEDS_ALL},
    [CALL_COMM_CREATE_FROM_GROUP] =
        {"MPI_Comm_create_from_group", "comm_create_from_group", AWAITS_ARRIVALS, NEEDS_ALL},
    [CALL_COMM_SHRINK] = {"MPIX_Comm_shrink", "comm_shrink", AWAITS_MEMBER, MAY_BE_WORKING},
    [CALL_UNSEEN] = {"PMPI_Wait or its like", NULL, AWAITS_ANYONE, POLLS},
    CONSTRUCTORS(AS_CONSTRUCTOR)
    NONBLOCKING_CONSTRUCTORS(AS_IDUP)
    COMPLETION_CALLS(AS_INFO)
    START_CALLS(AS_INFO)
    PASSED_CALLS(AS_INFO)
};
/* clang-format on */

static enum collective collective_of(unsigned call)
{
#define AS_COLLECTIVE(NAME, Name, name, collective, PARAMETERS) collective,
    static const enum collective collectives[] = {MPI_COLLECTIVES(AS_COLLECTIVE)};

    return collectives[ROW_OF(call)];
}

bool call_has_lenient_users(unsigned call)
{
    if (!is_collective_call(call))
        return false;

    enum collective collective = collective_of(call);
    return collective_is(collective, FROM_ROOT | TO_ROOT | VARIES | NEIGHBORS) ||
           collective == SCAN || collective == EXSCAN || FORM_OF(call) == PERSISTENT;
}

bool call_has_root(unsigned call)
{
    return is_collective_call(call) && collective_is(collective_of(call), FROM_ROOT | TO_ROOT);
}

struct call_info call_info(unsigned call)
{
    if (is_collective_call(call))
        return (struct call_info){function_name(ROW_OF(call), FORM_OF(call)), NULL, AWAITS_ARRIVALS,
                                  call_has_lenient_users(call) ? 0 : NEEDS_ALL};
    return table[call < CALL_COUNT ? call : CALL_NONE];
}
