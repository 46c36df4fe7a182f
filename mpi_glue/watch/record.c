#include "watch/record.h"

#include "pmpi/timing.h"

#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

struct thread_list thread_list = {.lock = PTHREAD_MUTEX_INITIALIZER};
struct request_record request_records[1 << REQUEST_BITS];
struct watch_flags watch_flags;
WATCH_THREAD_LOCAL struct thread_record *own_record, *fast_record;
WATCH_THREAD_LOCAL const void *passed_site;
#ifdef MPICH_VERSION
WATCH_THREAD_LOCAL const void *fortran_site;
#endif

static pthread_key_t exit_key;

static void forget_thread(void *record)
{
    struct thread_record **link = &thread_list.first;

    fast_record = own_record = NULL;
    pthread_mutex_lock(&thread_list.lock);
    while (*link != record)
        link = &(*link)->next;
    *link = (*link)->next;
    pthread_mutex_unlock(&thread_list.lock);
    PUT(watch_flags.thread_exited, true); /* the monitor may not have seen its last calls */
    free(record);
}

static void lock_list(void)
{
    pthread_mutex_lock(&thread_list.lock);
}

static void unlock_list(void)
{
    pthread_mutex_unlock(&thread_list.lock);
}

static void prepare_list(void)
{
    pthread_key_create(&exit_key, forget_thread);
    pthread_atfork(lock_list, unlock_list, unlock_list);
}

static void add_own_record(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    struct thread_record *record = aligned_alloc(LINE_PAIR, sizeof *record);

    if (!record)
        return;
    memset(record, 0, sizeof *record);
    record->state = CALL_NONE | STATE_RETURNED;
    record->finished = true;
    record->thread_id = (int)syscall(SYS_gettid);
    pthread_getcpuclockid(pthread_self(), &record->cpu_clock);
    pthread_once(&once, prepare_list);
    pthread_setspecific(exit_key, record);
    lock_list();
    record->next = thread_list.first;
    thread_list.first = own_record = record;
    unlock_list();
}

void watch_forget_own_record(void)
{
    if (!own_record)
        return;
    pthread_setspecific(exit_key, NULL);
    forget_thread(own_record);
}

struct thread_record *watch_own_record(void)
{
    if (unlikely(!own_record) && GET(watch_flags.on))
        add_own_record();
    return own_record;
}

/* An error handler may have left the outer call by an exception or a longjmp. Stacks grow down, so
 * a call that is no deeper than that one shows it. */
struct thread_record *watch_enter(struct watch_scope *scope, const void *site)
{
    static struct thread_record unread;
    struct thread_record *thread = watch_own_record();
    bool is_nested = thread && (uintptr_t)thread->outer > (uintptr_t)scope;

    *scope = (struct watch_scope){.is_recorded = thread && !is_nested, .site = site};
    if (!scope->is_recorded)
        return scope->thread = &unread;
    fast_record = NULL;
    thread->outer = scope;
    return scope->thread = thread;
}

void watch_begin(struct watch_scope *scope, unsigned state)
{
    scope->state = state;
    if (!(call_info(state & STATE_CALL).traits & STARTS_REQUEST))
        record_begin(scope->thread, state, scope->site);
    if (unlikely(interposer.reporting))
        timing_begin(scope);
}

void watch_leave(struct watch_scope *scope)
{
    if (unlikely(scope->started != 0))
        timing_end(scope);
    if (scope->is_recorded) {
        scope->thread->outer = NULL;
        fast_record = interposer.reporting ? NULL : scope->thread;
    } else if (own_record && !(call_info(scope->state & STATE_CALL).traits & POLLS)) {
        PUT(own_record->finished, true);
    }
}

void watch_before_handler(void)
{
    if (!own_record || (GET(own_record->state) & STATE_CALL) == CALL_FINALIZE)
        return;
    record_end(own_record, GET(own_record->state));
    own_record->outer = NULL;
}
