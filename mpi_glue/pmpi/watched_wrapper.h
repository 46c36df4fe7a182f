/* Builds a wrapper from a row of watched_table.h.
 *
 * Each RECORD has a macro BEFORE_, which fills in the record `thread`, and a macro AFTER_, which
 * records the outcome. They may use `state`, `result` and the call's parameters, and on the slow
 * path `scope`. The binding defines how a parameter is read: INT_OF, COUNT_OF, KEY_OF_HANDLE,
 * KEY_OF_REQUEST, ADDRESS_OF, COMM_OF, FILE_OF, WIN_OF, MADE and PATH_LENGTH. */
#ifndef TUTTI_PMPI_WATCHED_WRAPPER_H
#define TUTTI_PMPI_WATCHED_WRAPPER_H

#include "interposer.h"
#include "linkage.h"
#include "watch/group.h"

#include <string.h>

/* clang-format off */

#define AS_ARGUMENT(type, name) , name

#define ENVELOPE \
    PUT(thread->handle, KEY_OF_HANDLE(comm)); \
    PUT(thread->peer, INT_OF(peer)); \
    PUT(thread->tag, INT_OF(tag))
#define ARRAY(array, length) PUT(thread->requests, array); PUT(thread->count, length)
#define ONE_REQUEST(key) PUT(thread->requests, NULL); PUT(thread->handle, key)
#define IS_FORTRAN ((state & STATE_FORTRAN) != 0)
#define RETURNED record_end(thread, state)
#define TESTED(succeeded, object) \
    if (result != MPI_SUCCESS || (succeeded)) \
        RETURNED; \
    else \
        record_failed_test(thread, state, (uintptr_t)(object))
#define STARTED(...) \
    if (likely(result == MPI_SUCCESS)) \
        record_request(KEY_OF_REQUEST(request), state, __VA_ARGS__)

/* These have a fast path. */
#define FAST_SEND true
#define BEFORE_SEND ENVELOPE
#define AFTER_SEND RETURNED
#define FAST_RECV true
#define BEFORE_RECV ENVELOPE
#define AFTER_RECV RETURNED
#define FAST_EXCHANGE true
#define BEFORE_EXCHANGE \
    ENVELOPE; \
    PUT(thread->dest, INT_OF(dest)); \
    PUT(thread->send_tag, INT_OF(sendtag)); \
    PUT(thread->count, COUNT_OF(count))
#define AFTER_EXCHANGE RETURNED
#define FAST_IPROBE true
#define BEFORE_IPROBE ENVELOPE
#define AFTER_IPROBE TESTED(*(int *)flag, GET(thread->handle) * 31 + (unsigned)GET(thread->peer))
#define FAST_TRANSFER true
#define BEFORE_TRANSFER
#define AFTER_TRANSFER RETURNED
#define FAST_WAIT_ONE true
#define BEFORE_WAIT_ONE ARRAY(request, 1)
#define AFTER_WAIT_ONE RETURNED
#define FAST_WAIT_MANY true
#define BEFORE_WAIT_MANY ARRAY(requests, INT_OF(count))
#define AFTER_WAIT_MANY RETURNED

#define LISTED_COMPLETE(list, length) \
    if (result == MPI_SUCCESS) \
        record_listed(requests, INT_OF(count), IS_FORTRAN, list, length)
#define FAST_WAIT_ANY true
#define BEFORE_WAIT_ANY BEFORE_WAIT_MANY
#define AFTER_WAIT_ANY RETURNED; LISTED_COMPLETE(index, 1)
#define FAST_WAIT_SOME true
#define BEFORE_WAIT_SOME BEFORE_WAIT_MANY
#define AFTER_WAIT_SOME RETURNED; LISTED_COMPLETE(indices, *(int *)outcount)
#define FAST_START_ONE true
#define BEFORE_START_ONE BEFORE_WAIT_ONE
#define AFTER_START_ONE RETURNED; record_completions(request, 1, IS_FORTRAN, false)
#define FAST_START_MANY true
#define BEFORE_START_MANY BEFORE_WAIT_MANY
#define AFTER_START_MANY RETURNED; record_completions(requests, INT_OF(count), IS_FORTRAN, false)

/* A test of requests that were complete already succeeds, but is no progress. */
#define TESTED_ALL(array, length, had_pending, object) \
    const bool are_complete = result == MPI_SUCCESS && *(int *)flag; \
    TESTED(are_complete && (had_pending), object); \
    if (are_complete) \
        record_completions(array, length, IS_FORTRAN, true)
#define TESTED_ONE(address) \
    TESTED_ALL(address, 1, request_is_pending(GET(thread->handle), IS_FORTRAN), GET(thread->handle))
#define FAST_TEST_ONE true
#define BEFORE_TEST_ONE ONE_REQUEST(request ? KEY_OF_REQUEST(request) : null_request(IS_FORTRAN))
#define AFTER_TEST_ONE TESTED_ONE(request)
#define FAST_GET_STATUS true
#define BEFORE_GET_STATUS ONE_REQUEST(KEY_OF_HANDLE(handle))
#define AFTER_GET_STATUS TESTED_ONE(ADDRESS_OF(handle))
#define FAST_TEST_ALL true
#define BEFORE_TEST_ALL \
    BEFORE_WAIT_MANY; \
    const bool had_pending = has_pending_request(requests, INT_OF(count), IS_FORTRAN)
#define AFTER_TEST_ALL TESTED_ALL(requests, INT_OF(count), had_pending, GET(thread->requests))
#define FAST_TEST_ANY true
#define BEFORE_TEST_ANY BEFORE_WAIT_MANY
#define AFTER_TEST_ANY \
    TESTED(*(int *)flag && *(int *)index >= 0, GET(thread->requests)); \
    LISTED_COMPLETE(index, *(int *)flag != 0)
#define FAST_TEST_SOME true
#define BEFORE_TEST_SOME BEFORE_WAIT_MANY
#define AFTER_TEST_SOME \
    TESTED(*(int *)outcount > 0, GET(thread->requests)); \
    LISTED_COMPLETE(indices, *(int *)outcount)

#define FAST_EPOCH FAST_WINDOWS
#define BEFORE_EPOCH PUT(thread->handle, WIN_OF(win))
#define AFTER_EPOCH RETURNED
#define FAST_TEST_EPOCH FAST_WINDOWS
#define BEFORE_TEST_EPOCH BEFORE_EPOCH
#define AFTER_TEST_EPOCH TESTED(*(int *)flag, GET(thread->handle))
#define FAST_LOCK FAST_WINDOWS
#define BEFORE_LOCK BEFORE_EPOCH; PUT(thread->peer, INT_OF(peer))
#define AFTER_LOCK RETURNED
#define FAST_FLUSH FAST_WINDOWS
#define BEFORE_FLUSH BEFORE_LOCK
#define AFTER_FLUSH RETURNED
#define FAST_FLUSH_ALL FAST_WINDOWS
#define BEFORE_FLUSH_ALL BEFORE_EPOCH
#define AFTER_FLUSH_ALL RETURNED

/* These start a request or an access to a window. They count as progress, and leave the rest of the
 * thread's record alone. */
#define FAST_ISEND STARTS
#define BEFORE_ISEND PUT(thread->finished, true)
#define AFTER_ISEND STARTED(KEY_OF_HANDLE(comm), INT_OF(peer), INT_OF(tag), COUNT_OF(count))
#define FAST_IRECV STARTS
#define BEFORE_IRECV BEFORE_ISEND
#define AFTER_IRECV AFTER_ISEND
#define FAST_ACCESS STARTS
#define BEFORE_ACCESS BEFORE_ISEND
#define AFTER_ACCESS

/* MPI may make further calls inside these. */
#define FAST_ITRANSFER false
#define BEFORE_ITRANSFER BEFORE_ISEND
#define AFTER_ITRANSFER STARTED(NO_HANDLE, 0, 0, 0)
#define FAST_ANYONE false
#define BEFORE_ANYONE
#define AFTER_ANYONE RETURNED
#define FAST_ALONE false
#define BEFORE_ALONE PUT(thread->handle, NO_HANDLE)
#define AFTER_ALONE RETURNED
#define FAST_FILE_ACCESS false
#define BEFORE_FILE_ACCESS PUT(thread->handle, FILE_OF(file))
#define AFTER_FILE_ACCESS RETURNED

#define COLLECTIVE_ON(handle) group_record_scope(&scope, (uintptr_t)(handle), state & STATE_CALL)
#define FAST_ON_FILE false
#define BEFORE_ON_FILE COLLECTIVE_ON(FILE_OF(file))
#define AFTER_ON_FILE RETURNED
#define FAST_OPEN_FILE false
#define BEFORE_OPEN_FILE COLLECTIVE_ON(COMM_OF(comm))
#define AFTER_OPEN_FILE \
    RETURNED; \
    if (result == MPI_SUCCESS) { \
        group_add_copy(FILE_GROUP, FILE_OF(MADE(made)), COMM_OF(comm), scope.site); \
        group_rename(FILE_OF(MADE(made)), path, PATH_LENGTH); \
    }
#define FAST_ON_WINDOW false
#define BEFORE_ON_WINDOW COLLECTIVE_ON(WIN_OF(win))
#define AFTER_ON_WINDOW RETURNED
#define FAST_MAKE_WINDOW false
#define BEFORE_MAKE_WINDOW COLLECTIVE_ON(COMM_OF(comm))
#define AFTER_MAKE_WINDOW \
    RETURNED; \
    if (result == MPI_SUCCESS) \
        group_add_copy(WINDOW_GROUP, WIN_OF(MADE(made)), COMM_OF(comm), scope.site)

/* Another thread may get the same handle before this call returns, so the group goes by its ID. */
#define FREEING(object) \
    const uintptr_t old = freed ? (object) : NO_HANDLE; \
    const uint64_t id = group_id_of(old)
#define FREED \
    RETURNED; \
    if (result == MPI_SUCCESS) \
        group_remove(old, id)
#define FAST_CLOSE_FILE false
#define BEFORE_CLOSE_FILE FREEING(FILE_OF(MADE(freed))); COLLECTIVE_ON(old)
#define AFTER_CLOSE_FILE FREED
#define FAST_FREE_WINDOW false
#define BEFORE_FREE_WINDOW FREEING(WIN_OF(MADE(freed))); COLLECTIVE_ON(old)
#define AFTER_FREE_WINDOW FREED
#define FAST_FREE_COMM false
#define BEFORE_FREE_COMM FREEING((uintptr_t)COMM_OF(MADE(freed))); PUT(thread->handle, old)
#define AFTER_FREE_COMM FREED

#define FAST_MAKE_INTERCOMM false
#define BEFORE_MAKE_INTERCOMM
#define AFTER_MAKE_INTERCOMM \
    RETURNED; \
    if (result == MPI_SUCCESS) \
        group_add_comm(COMM_OF(MADE(made)), MPI_COMM_NULL, scope.site)
#define FAST_CONNECT false
#define BEFORE_CONNECT PUT(watch_flags.has_other_jobs, true)
#define AFTER_CONNECT RETURNED

enum { STARTS = 2 };

/* `function` calls `callee`, which is an expression that may use next_<function>: the definition
 * that the program would call without Tutti. The binding defines RESULT_TYPE, INVOKE, which sets
 * `result`, and RETURN_RESULT. The slow path is a function of its own, so that the fast one saves
 * few registers. */
#define WATCHED(function, state_, RECORD, parameters, arguments, invocation) \
    RESULT_TYPE function parameters; \
    static RESULT_TYPE first_##function parameters; \
    static __typeof__(&function) _Atomic next_##function = first_##function; \
    \
    __attribute__((cold)) static RESULT_TYPE first_##function parameters \
    { \
        PUT(next_##function, NEXT(function)); \
        return GET(next_##function) arguments; \
    } \
    \
    __attribute__((noinline)) static RESULT_TYPE slow_##function parameters \
    { \
        const unsigned state = state_; \
        struct watch_scope scope; \
        int result; \
        \
        if (!GET(watch_flags.on)) { \
            invocation; \
            RETURN_RESULT; \
        } \
        struct thread_record *thread = watch_enter(&scope, passed_site); \
        (void)thread; \
        BEFORE_##RECORD; \
        watch_begin(&scope, state); \
        invocation; \
        AFTER_##RECORD; \
        watch_leave(&scope); \
        RETURN_RESULT; \
    } \
    \
    RESULT_TYPE function parameters \
    { \
        const unsigned state = state_; \
        struct thread_record *thread = fast_record; \
        __attribute__((unused)) struct watch_scope scope; \
        int result; \
        \
        if (!FAST_##RECORD || unlikely(!thread)) { \
            passed_site = CALL_SITE; \
            return slow_##function arguments; \
        } \
        BEFORE_##RECORD; \
        if (FAST_##RECORD != STARTS) \
            record_begin(thread, state, CALL_SITE); \
        invocation; \
        AFTER_##RECORD; \
        RETURN_RESULT; \
    }
/* clang-format on */

#endif
