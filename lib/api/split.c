/* Split and dup. The exchanges are allgathers on the parent, so they wait for nobody in a group,
 * and are watched like any other call. The first has no data: it only gets the operation its turn,
 * by when the parent is ready even if the same group made it. */
#include "api/creation.h"
#include "base/error.h"
#include "comm/failure.h"
#include "engine/start.h"
#include "tutti_private.h"

#include <stdlib.h>

struct splitting {
    tutti_comm *child; /* a reference; NULL on a rank that opts out */
    tutti_status status;
    int color, key;
    struct creation creation;
    struct creation_record *records; /* followed by every rank's result */
    char result;
    int culprit; /* the first rank that failed, whose text all come to hold; or -1 */
    char text[FAILURE_BYTES];
};

static bool gather(struct operation *operation, const void *mine, void *all, size_t bytes,
                   bool (*then)(struct operation *))
{
    struct request request = {
        .collective = ALLGATHER,
        .send = {.buffer = mine, .count = bytes, .type = TUTTI_BYTE},
        .recv = {.buffer = all, .count = bytes, .type = TUTTI_BYTE},
    };

    operation->then = then;
    return operation_describe(operation, &request) == TUTTI_OK;
}

static void note_status(struct splitting *splitting, tutti_status status)
{
    if (splitting->status == TUTTI_OK && status != TUTTI_OK) {
        splitting->status = status;
        snprintf(splitting->text, sizeof splitting->text, "%s", error_text());
    }
}

static char *results_of(const struct operation *operation)
{
    const struct splitting *splitting = operation->context;

    return (char *)(splitting->records + operation->comm->team.size);
}

static bool finish(struct operation *operation)
{
    struct splitting *splitting = operation->context;

    splitting->creation.comm = splitting->child;
    if (operation->status != TUTTI_OK) {
        creation_interrupt(&splitting->creation, operation_result(operation));
    } else {
        if (splitting->culprit >= 0) {
            operation->status = (tutti_status)results_of(operation)[splitting->culprit];
            error_set("set-up failed on rank %d: %s", splitting->culprit, splitting->text);
            operation->error = strdup(error_text());
        }
        creation_end(&splitting->creation, operation->status);
    }
    if (splitting->child) {
        failure_end_split(splitting->child);
        comm_release(splitting->child);
    }
    free(splitting->records);
    free(splitting);
    return false;
}

static bool share_cause(struct operation *operation)
{
    struct splitting *splitting = operation->context;

    for (int rank = operation->comm->team.size - 1; rank >= 0; rank--)
        if (results_of(operation)[rank] != TUTTI_OK)
            splitting->culprit = rank;
    if (operation->status != TUTTI_OK || splitting->culprit < 0)
        return finish(operation);

    struct request_side text = {
        .buffer = splitting->text, .count = sizeof splitting->text, .type = TUTTI_BYTE};
    struct request request = {
        .collective = BROADCAST, .send = text, .recv = text, .root = splitting->culprit};
    operation->then = finish;
    return operation_describe(operation, &request) == TUTTI_OK;
}

static bool build(struct operation *operation)
{
    struct splitting *splitting = operation->context;
    int size = operation->comm->team.size;

    if (operation->status != TUTTI_OK)
        return finish(operation);
    note_status(splitting, creation_build(&splitting->creation, splitting->records, size));
    splitting->result = (char)splitting->status;
    return gather(operation, &splitting->result, results_of(operation), 1, share_cause);
}

static bool begin(struct operation *operation)
{
    struct splitting *splitting = operation->context;
    tutti_comm *parent = operation->comm;
    int rank = parent->team.rank;

    if (operation->status != TUTTI_OK)
        return finish(operation);
    splitting->records = calloc((size_t)parent->team.size, sizeof(struct creation_record) + 1);
    if (!splitting->records) {
        operation->status = fail(TUTTI_ERR_NO_MEMORY, "no memory to split a communicator");
        watch_raise_fault(operation);
        return finish(operation);
    }
    if (splitting->child)
        splitting->child->timeout = parent->timeout;
    creation_begin(&splitting->creation, splitting->status, splitting->child, parent->world,
                   parent->members[rank], rank, splitting->color, splitting->key);
    note_status(splitting, splitting->creation.own.status);
    return gather(operation, &splitting->creation.own, splitting->records,
                  sizeof(struct creation_record), build);
}

/* For a rank that cannot even join the exchange, in which the others would wait for ever. */
static tutti_status stay_away(tutti_comm *parent, tutti_status status)
{
    if (atomic_load(&parent->state) == COMM_READY)
        failure_raise(parent, status, error_text());
    return status;
}

static tutti_status split(const char *caller, tutti_comm *parent, int color, int key,
                          tutti_comm **result, tutti_work **work)
{
    if (!parent || !result)
        return fail(TUTTI_ERR_INVALID, "%s: %s is NULL", caller,
                    parent ? "the result" : "the communicator");
    *result = NULL;
    struct splitting *splitting = calloc(1, sizeof *splitting);
    if (!splitting)
        return stay_away(parent, fail(TUTTI_ERR_NO_MEMORY, "%s: a rank is out of memory", caller));
    splitting->culprit = -1;
    splitting->color = color;
    splitting->key = key;
    if (color < TUTTI_NO_COLOR)
        note_status(splitting,
                    fail(TUTTI_ERR_INVALID, "%s: the colour is %d; it must not be negative", caller,
                         color));
    else if (color != TUTTI_NO_COLOR && !(splitting->child = engine_allocate_comm(0, NULL)))
        note_status(splitting, TUTTI_ERR_NO_MEMORY);

    tutti_comm *child = splitting->child;
    struct continuation continuation = {begin, splitting, 3, false};
    if (child) {
        child->parent = parent;
        comm_retain(child);
    }
    tutti_status status = start_request(&(struct request){.collective = ALLGATHER}, parent,
                                        TUTTI_NO_STREAM, work, &continuation);
    if (!continuation.accepted) {
        stay_away(parent, status);
        if (child)
            comm_release(child);
        free(splitting);
    }
    if (status == TUTTI_OK)
        *result = child;
    else if (child)
        comm_release(child);
    return status;
}

tutti_status tutti_comm_split(tutti_comm *comm, int color, int key, tutti_comm **part)
{
    return split("tutti_comm_split", comm, color, key, part, NULL);
}

tutti_status tutti_comm_dup(tutti_comm *comm, tutti_comm **copy)
{
    return split("tutti_comm_dup", comm, 0, 0, copy, NULL);
}

tutti_status tutti_private_idup(tutti_comm *comm, tutti_comm **copy, tutti_work **work)
{
    return split("tutti_comm_dup", comm, 0, 0, copy, work);
}
