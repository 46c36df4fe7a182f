/* Implements split and dup. The exchanges are allgathers on the parent, so they do not block inside
 * a group, and are checked for stalls like any other call. The first carries no data. It only gives
 * the operation its place in the parent's order of calls, by when the parent is ready even if the
 * same group created it. */
#include "api/creation.h"
#include "base/error.h"
#include "comm/failure.h"
#include "engine/start.h"
#include "tutti_private.h"

#include <stdlib.h>

struct split_state {
    tutti_comm *child; /* a reference; NULL on a rank that opts out */
    tutti_status status;
    int color, key;
    struct creation creation;
    struct creation_record *records; /* followed by every rank's result */
    char result;
    int failed_rank; /* the first rank that failed, whose text is broadcast; or -1 */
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

static void record_status(struct split_state *state, tutti_status status)
{
    if (state->status == TUTTI_OK && status != TUTTI_OK) {
        state->status = status;
        snprintf(state->text, sizeof state->text, "%s", error_text());
    }
}

static char *results_of(const struct operation *operation)
{
    const struct split_state *state = operation->context;

    return (char *)(state->records + operation->comm->team.size);
}

static bool finish(struct operation *operation)
{
    struct split_state *state = operation->context;

    state->creation.comm = state->child;
    if (operation->status != TUTTI_OK) {
        creation_interrupt(&state->creation, operation_result(operation));
    } else {
        if (state->failed_rank >= 0) {
            operation->status = (tutti_status)results_of(operation)[state->failed_rank];
            error_set("set-up failed on rank %d: %s", state->failed_rank, state->text);
            operation->error = strdup(error_text());
        }
        creation_end(&state->creation, operation->status);
    }
    if (state->child) {
        failure_end_creation(state->child);
        comm_release(state->child);
    }
    free(state->records);
    free(state);
    return false;
}

static bool share_error(struct operation *operation)
{
    struct split_state *state = operation->context;

    for (int rank = operation->comm->team.size - 1; rank >= 0; rank--)
        if (results_of(operation)[rank] != TUTTI_OK)
            state->failed_rank = rank;
    if (operation->status != TUTTI_OK || state->failed_rank < 0)
        return finish(operation);

    struct tutti_private_side text = {
        .buffer = state->text, .count = sizeof state->text, .type = TUTTI_BYTE};
    struct request request = {
        .collective = BROADCAST, .send = text, .recv = text, .root = state->failed_rank};
    operation->then = finish;
    return operation_describe(operation, &request) == TUTTI_OK;
}

static bool build(struct operation *operation)
{
    struct split_state *state = operation->context;
    int size = operation->comm->team.size;

    if (operation->status != TUTTI_OK)
        return finish(operation);
    record_status(state, creation_build(&state->creation, state->records, size));
    state->result = (char)state->status;
    return gather(operation, &state->result, results_of(operation), 1, share_error);
}

static bool begin(struct operation *operation)
{
    struct split_state *state = operation->context;
    tutti_comm *parent = operation->comm;
    int rank = parent->team.rank;

    if (operation->status != TUTTI_OK)
        return finish(operation);
    state->records = calloc((size_t)parent->team.size, sizeof(struct creation_record) + 1);
    if (!state->records) {
        operation->status = fail(TUTTI_ERR_NO_MEMORY, "no memory to split a communicator");
        watch_raise_fault(operation);
        return finish(operation);
    }
    if (state->child)
        state->child->timeout = parent->timeout;
    creation_begin(&state->creation, state->status, state->child, parent->world,
                   parent->members[rank], rank, state->color, state->key);
    record_status(state, state->creation.own.status);
    return gather(operation, &state->creation.own, state->records, sizeof(struct creation_record),
                  build);
}

/* Fails the parent when this rank cannot even join the exchange, as the others would wait in it for
 * ever. */
static tutti_status fail_parent(tutti_comm *parent, tutti_status status)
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
    struct split_state *state = calloc(1, sizeof *state);
    if (!state)
        return fail_parent(parent,
                           fail(TUTTI_ERR_NO_MEMORY, "%s: a rank is out of memory", caller));
    state->failed_rank = -1;
    state->color = color;
    state->key = key;
    if (color < TUTTI_NO_COLOR)
        record_status(state, fail(TUTTI_ERR_INVALID,
                                  "%s: the colour is %d; it must not be negative", caller, color));
    else if (color != TUTTI_NO_COLOR && !(state->child = engine_allocate_comm(0, NULL)))
        record_status(state, TUTTI_ERR_NO_MEMORY);

    tutti_comm *child = state->child;
    struct continuation continuation = {begin, state, 3, false};
    if (child) {
        child->parent = parent;
        comm_retain(child);
    }
    tutti_status status = start_request(&(struct request){.collective = ALLGATHER}, parent,
                                        TUTTI_NO_STREAM, work, &continuation);
    if (!continuation.accepted) {
        fail_parent(parent, status);
        if (child)
            comm_release(child);
        free(state);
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
