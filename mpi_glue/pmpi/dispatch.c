#include "dispatch.h"

#include "arguments.h"
#include "caller.h"
#include "failure.h"
#include "init.h"
#include "interposer.h"
#include "reproducible.h"
#include "request.h"

#include <limits.h>

static int print_argument_error(const struct interposed_call *call, enum fault fault)
{
#define AS_ENTRY(id, error_class, text) [id] = {error_class, text},
    static const struct {
        int error_class;
        const char *text;
    } faults[] = {FAULTS(AS_ENTRY)};
#undef AS_ENTRY
    const char *detail = fault == UNTRANSLATED_TYPE ? tutti_private_error_text() : "";
    int rank;

    PMPI_Comm_rank(call->comm, &rank);
    print_error("%s on rank %d: %s%s%s", function_name(call->row, call->form), rank,
                faults[fault].text, *detail ? ": " : "", detail);
    return faults[fault].error_class;
}

static enum reason reason_for_unknown_comm(MPI_Comm handle)
{
    int inter = 0;

    if ((interposer.reporting || interposer.reproducible) && handle && handle != MPI_COMM_NULL)
        PMPI_Comm_test_inter(handle, &inter);
    return inter ? INTERCOMMUNICATOR : UNSEEN_COMMUNICATOR;
}

/* The progress thread runs nonblocking work, and may not call MPI or the program's code. */
static enum reason reason_for_op(const struct interposed_call *call)
{
    const struct predefined_op *op = predefined_op_of(call->op);

    if (!op)
        return USER_OP;

    const struct datatype *datatype = datatype_of(call->output.type);
    return datatype && datatype->derived && (datatype->ops & op->group) ? MPI_ARITHMETIC : HANDLED;
}

static enum reason reason_to_pass(const struct interposed_call *call,
                                  const struct communicator *comm)
{
    if (interposer.disabled[call->form] >> call->row & 1)
        return DISABLED;
    if (!comm)
        return reason_for_unknown_comm(call->comm);
    if (!comm->tutti)
        return SETUP_FAILED;
    if (call->form == BLOCKING)
        return HANDLED;
    if (interposer.waits_preempted)
        return OTHER_TOOL;
    return collective_is(call->collective, REDUCES) ? reason_for_op(call) : HANDLED;
}

/* MPI can call an op of any language, so the calls that make ops need no wrappers. */
static void apply_mpi_op(const void *left, void *right, size_t count, void *context)
{
    const struct mpi_op *mpi_op = context;

    for (size_t done = 0; done < count; done += INT_MAX) {
        uintptr_t offset = done * mpi_op->extent;

        PMPI_Reduce_local((void *)((uintptr_t)left + offset), (void *)((uintptr_t)right + offset),
                          (int)min_size(count - done, INT_MAX), mpi_op->type, mpi_op->op);
    }
}

static tutti_status launch_with_mpi_op(const struct interposed_call *call,
                                       struct arguments *arguments, struct communicator *comm)
{
    struct mpi_op *mpi_op = &comm->mpi_op;
    int commutative = 0;

    PMPI_Op_commutative(call->op, &commutative);
    tutti_op *caller = &mpi_op->callers[commutative != 0];
    tutti_status status =
        *caller ? TUTTI_OK : tutti_op_create(apply_mpi_op, mpi_op, commutative, caller);
    if (status != TUTTI_OK)
        return status;
    mpi_op->op = call->op;
    mpi_op->type = call->output.type;
    mpi_op->extent = arguments->output.datatype->extent;
    arguments->op = *caller;
    return launch(call->collective, arguments, comm->tutti, NULL);
}

static int run_blocking(const struct interposed_call *call, struct communicator *comm,
                        struct arguments *arguments, double started)
{
    bool needs_mpi_op = collective_is(call->collective, REDUCES) && !arguments->op;
    tutti_status status =
        WITHIN_MPI_CALL(call->comm, comm->tutti,
                        needs_mpi_op ? launch_with_mpi_op(call, arguments, comm)
                                     : launch(call->collective, arguments, comm->tutti, NULL));

    if (interposer.reporting)
        report_handled(call->row, BLOCKING, &comm->usage, bytes_of(arguments), now() - started);
    return status == TUTTI_OK ? MPI_SUCCESS : print_failure(call->comm, status);
}

static int run(const struct interposed_call *call, struct communicator *comm, double started)
{
    bool blocking = call->form == BLOCKING;

    if (collective_is(call->collective, NEIGHBORS) && !comm->topology) {
        int result = topology_learn(call, comm);

        if (result != MPI_SUCCESS)
            return result;
    }

    struct arguments arguments;
    void *arrays = NULL;
    enum fault fault =
        !blocking && !call->request
            ? NULL_REQUEST
            : translate_arguments(call, comm, blocking ? blocking_arrays(call, comm) : &arrays,
                                  &arguments);

    if (fault) {
        free(arrays);
        if (comm->group && !is_no_call(call))
            comm->group->sequence--; /* the program must make the call again */
        return print_argument_error(call, fault);
    }
    return blocking ? run_blocking(call, comm, &arguments, started)
                    : request_make(call, comm, &arguments, arrays);
}

/* The two groups of an intercommunicator name the root differently. */
static int root_of(const struct interposed_call *call, const struct watched_group *group)
{
    return group && group->members->peer_count == group->members->count ? call->root : 0;
}

static void begin_call(const struct interposed_call *call, bool by_tutti, struct watch_scope *scope)
{
    struct watched_group *group = group_find((uintptr_t)call->comm);
    unsigned id = COLLECTIVE_CALL(call->row, call->form);
    struct thread_record *thread = watch_enter(scope, call->site);

    if (is_no_call(call))
        PUT(thread->handle, NO_HANDLE);
    else
        group_record_call(group, thread, (uintptr_t)call->comm, id, root_of(call, group),
                          call->site);
    watch_begin(scope, id | (by_tutti ? STATE_BY_TUTTI : 0));
}

void end_call(const struct interposed_call *call, struct watch_scope *scope, uintptr_t request)
{
    const struct watched_group *group = is_no_call(call) ? NULL : group_find((uintptr_t)call->comm);

    if (request != NO_REQUEST)
        record_request(request, scope->state, group ? group->handle : NO_HANDLE,
                       root_of(call, group), 0, group ? GET(group->sequence) : 0);
    record_end(scope->thread, scope->state);
    watch_leave(scope);
}

bool dispatch_call(const struct interposed_call *call, struct watch_scope *scope, int *outcome)
{
    if (interposer.world == WAITING && call->form == BLOCKING && call->comm == MPI_COMM_WORLD)
        interposer_start_late();

    struct communicator *comm = communicator_find(call->comm);
    enum reason reason = reason_to_pass(call, comm);
    begin_call(call, reason == HANDLED, scope);

    double started = report_clock();
    int result = comm && reason == HANDLED ? run(call, comm, started) : LEFT_TO_MPI;

    if (result != LEFT_TO_MPI && result != MPI_SUCCESS)
        raise_error(call->comm, abort_on_failure(comm->tutti, result));
    if (result == LEFT_TO_MPI && reason == HANDLED) {
        reason = SETUP_FAILED;
        record_begin(scope->thread, scope->state &= ~STATE_BY_TUTTI, call->site);
    }
    if (result == LEFT_TO_MPI && reason != DISABLED && needs_fixed_order(call))
        result = raise_error(call->comm, refuse_other_order(call, reason));
    if (result == LEFT_TO_MPI && interposer.reporting)
        report_passed(call->row, call->form, comm ? &comm->usage : NULL, reason);
    *outcome = result;
    return result != LEFT_TO_MPI;
}
