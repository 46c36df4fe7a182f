/* What the wrappers record of each thread's MPI call, and of the requests that it starts.
 *
 * A thread writes its own record with plain stores, and takes no lock, clock or system call. The
 * monitor thread reads it at any time; see sample.c. */
#ifndef TUTTI_WATCH_RECORD_H
#define TUTTI_WATCH_RECORD_H

#include "base/basics.h"
#include "pmpi/lateness.h"
#include "watch/calls.h"

#include <pthread.h>
#include <stdatomic.h>

#define PUT(field, value) atomic_store_explicit(&(field), value, memory_order_relaxed)
#define GET(field) atomic_load_explicit(&(field), memory_order_relaxed)

/* The wrappers then need no register for a variable's address. */
#define HIDDEN __attribute__((visibility("hidden")))

/* A state is an enum mpi_call_id and these bits. */
enum {
    STATE_CALL = 0x3ff,
    STATE_RETURNED = 1 << 10, /* of a request: it is known to be complete since its last start */
    STATE_BY_TUTTI = 1 << 11, /* Tutti runs this collective, and can make it return */
    STATE_FORTRAN = 1 << 12   /* `requests` is an array of Fortran's handles */
};
_Static_assert((int)CALL_COUNT <= (int)STATE_CALL, "a call's number must fit in a state");

/* What the monitor thread remembers of a thread from one look to the next. */
struct thread_history {
    unsigned state, tests, tests_at_start, changes_at_start;
    double since;     /* when it last finished or began a call; failed tests do not count */
    double last_test; /* when `tests` last rose */
    double cpu_seconds, cpu_per_test;
    int samples, inside, asleep;     /* in this loop of tests */
    long user_ticks, system_ticks;   /* of the processor, when the loop was first sampled */
    double first_io_bytes, io_bytes; /* read and written by then, and since then */
    bool is_in_kernel;               /* for much of its processor time since then */
};

/* The release store of `state` publishes the call's arguments. A call sets only those it has. */
struct thread_record {
    _Alignas(LINE_PAIR) atomic_uint state;
    atomic_bool finished; /* set by each call that gets somewhere, and cleared by the monitor */
    const void *_Atomic site;
    _Atomic uintptr_t handle;        /* of its communicator, file or window */
    atomic_int peer, tag;            /* in a collective, `peer` is the root */
    atomic_int dest, send_tag;       /* of MPI_Sendrecv */
    atomic_uint count;               /* of requests, or of MPI_Sendrecv's items */
    atomic_uint sequence;            /* of a collective */
    const void *_Atomic requests;    /* the program's array, or NULL for `handle` alone */
    atomic_uint tests, changes;      /* failed tests, and those on other objects than the last */
    _Atomic uintptr_t tested;        /* the objects of the last failed test */
    const struct watch_scope *outer; /* the slow wrapper that it is in, or NULL */

    /* Under `thread_list.lock`. */
    int thread_id;
    clockid_t cpu_clock;
    struct thread_history history;
    struct thread_record *next;
};

extern struct thread_list {
    pthread_mutex_t lock;
    struct thread_record *first;
} thread_list;

/* One entry for each hash of a handle, which the next request with that hash overwrites. */
struct request_record {
    _Alignas(32) _Atomic uintptr_t request;
    _Atomic uintptr_t comm;
    atomic_int peer, tag;
    atomic_uint count; /* of items; of a collective, its sequence number */
    atomic_uint state; /* of the call that made it */
};

enum { REQUEST_BITS = 13 };
extern HIDDEN struct request_record request_records[1 << REQUEST_BITS];

extern HIDDEN struct watch_flags {
    atomic_bool on;
    atomic_bool thread_exited;  /* since the monitor last cleared it */
    atomic_bool has_other_jobs; /* this process may talk to ranks that the monitor cannot ask */
    /* In C and in Fortran. `complete` is the one handle that MPI gives to all sends that finish at
     * once, or `null` if it has none. */
    struct {
        uintptr_t null, complete;
    } requests[2];
} watch_flags;

#define WATCH_THREAD_LOCAL _Thread_local __attribute__((tls_model("initial-exec")))

/* NULL before a thread's first call. */
extern WATCH_THREAD_LOCAL struct thread_record *own_record;

/* NULL where a wrapper must take its slow path: before a thread's first call, with a report, and
 * inside another slow wrapper. */
extern WATCH_THREAD_LOCAL struct thread_record *fast_record;

/* Where the program made the call, if a wrapper has passed it on to another. */
extern WATCH_THREAD_LOCAL const void *passed_site;

/* MPICH's Fortran bindings call the C wrappers; see fortran_sites.c. */
#ifdef MPICH_VERSION
extern WATCH_THREAD_LOCAL const void *fortran_site;
#define CALL_SITE (unlikely(fortran_site) ? fortran_site : __builtin_return_address(0))
#else
#define CALL_SITE __builtin_return_address(0)
#endif

static inline struct request_record *request_record_of(uintptr_t request)
{
    return &request_records[(uint32_t)request * 0x9e3779b1U >> (32 - REQUEST_BITS)];
}

static inline uintptr_t null_request(bool is_fortran)
{
    return watch_flags.requests[is_fortran].null;
}

/* A handle in the program's array. */
static inline uintptr_t request_in(const void *array, size_t index, bool is_fortran)
{
    return is_fortran ? (uintptr_t)((const int *)array)[index]
                      : (uintptr_t)((const MPI_Request *)array)[index];
}

/* Whether a request is not yet known to be complete. */
static inline bool request_is_pending(uintptr_t request, bool is_fortran)
{
    const struct request_record *record = request_record_of(request);

    return request != null_request(is_fortran) &&
           request != watch_flags.requests[is_fortran].complete &&
           !(GET(record->request) == request && GET(record->state) & STATE_RETURNED);
}

static inline bool has_pending_request(const void *array, int count, bool is_fortran)
{
    for (int i = 0; array && i < count; i++)
        if (request_is_pending(request_in(array, i, is_fortran), is_fortran))
            return true;
    return false;
}

/* For a handle that outlives its completion, as that of a persistent request does. */
static inline void record_completion(uintptr_t request, bool is_complete)
{
    struct request_record *record = request_record_of(request);
    unsigned state = GET(record->state);

    if (GET(record->request) == request && is_complete != ((state & STATE_RETURNED) != 0))
        PUT(record->state, state ^ STATE_RETURNED);
}

static inline void record_completions(const void *array, int count, bool is_fortran,
                                      bool is_complete)
{
    for (int i = 0; array && i < count; i++)
        record_completion(request_in(array, i, is_fortran), is_complete);
}

/* Likewise for the requests that a wait or a test has listed as complete. */
static inline void record_listed(const void *array, int count, bool is_fortran, const int *indices,
                                 int index_count)
{
    for (int i = 0; i < index_count; i++)
        if ((unsigned)indices[i] - is_fortran < (unsigned)count)
            record_completion(request_in(array, indices[i] - is_fortran, is_fortran), true);
}

static inline void record_request(uintptr_t request, unsigned state, uintptr_t comm, int peer,
                                  int tag, unsigned count)
{
    struct request_record *record = request_record_of(request);

    if (request == watch_flags.requests[(state & STATE_FORTRAN) != 0].complete)
        return;
    PUT(record->request, request);
    PUT(record->comm, comm);
    PUT(record->peer, peer);
    PUT(record->tag, tag);
    PUT(record->count, count);
    PUT(record->state, state);
}

static inline void record_begin(struct thread_record *thread, unsigned state, const void *site)
{
    PUT(thread->site, site);
    atomic_store_explicit(&thread->state, state, memory_order_release);
}

static inline void record_end(struct thread_record *thread, unsigned state)
{
    PUT(thread->state, state | STATE_RETURNED);
    PUT(thread->finished, true);
}

/* `tested` tells the objects of one test from those of another. */
static inline void record_failed_test(struct thread_record *thread, unsigned state,
                                      uintptr_t tested)
{
    PUT(thread->state, state | STATE_RETURNED);
    PUT(thread->tests, GET(thread->tests) + 1);
    if (GET(thread->tested) != tested) {
        PUT(thread->tested, tested);
        PUT(thread->changes, GET(thread->changes) + 1);
    }
}

/* A call on the slow path. A call that MPI or a callback makes inside it is not recorded. */
struct watch_scope {
    struct thread_record *thread; /* one that nobody reads, if the call is not recorded */
    bool is_recorded;
    unsigned state;
    const void *site;
    /* The rest is for the report; see timing.h. */
    double started, earlier_collective_seconds;
    int site_index;
    struct timed_collective own;
    struct awaited_collectives *collectives;
};

/* A slow wrapper enters, fills in the record, begins, calls MPI, records the end, and leaves. The
 * scope must lie on its stack. */
struct thread_record *watch_enter(struct watch_scope *scope, const void *site);
void watch_begin(struct watch_scope *scope, unsigned state);
void watch_leave(struct watch_scope *scope);

/* Ends the thread's call early, before an error handler that may never return to it. */
void watch_before_handler(void);

/* Returns this thread's record, which it makes if the monitor runs; or NULL. */
struct thread_record *watch_own_record(void);

/* Frees it early. The thread must be in no wrapper that uses it. */
void watch_forget_own_record(void);

#endif
