#include "watch/monitor.h"

#include "base/thread.h"
#include "pmpi/failure.h"
#include "pmpi/fortran.h"
#include "tutti_private.h"
#include "watch/coordinator.h"
#include "watch/flight_record.h"
#include "watch/job_setup.h"
#include "watch/sample.h"
#include "watch/status.h"
#include "watch/threads.h"

#include <fenv.h>
#include <locale.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>

#pragma weak tutti_private_decay_heap

#define LONGEST_TICK 0.25

/* The coordinator may have to read a large program's debug information before it prints. */
#define PRINTING_SECONDS 20.0
enum { PRINTING_RETRY_MS = 20 };

/* The runtime keeps a later deadline, for collectives that no thread waits for. */
#define RUNTIME_GRACE_SECONDS (RETURN_SECONDS + 3)

static struct {
    pthread_t thread;
    bool is_running;
    double last_tick, last_asked, longest_wait;
} monitor;

static struct payload describe_own_group(uint64_t id)
{
    struct group_description *description = NULL;
    const void *origin = NULL;
    size_t bytes = 0;

    groups_lock();
    const struct watched_group *group = group_with_id(id);
    if (group) {
        size_t rank_bytes = (size_t)group->members->count * sizeof *description->ranks;

        if ((description = calloc(1, bytes = sizeof *description + rank_bytes))) {
            description->id = id;
            description->kind = group->kind;
            description->size = (uint32_t)group->members->count;
            memcpy(description->name, group->name, sizeof group->name);
            memcpy(description->ranks, group->members->ranks, rank_bytes);
            origin = group->origin;
        }
    }
    groups_unlock();
    if (description)
        description->origin = site_of(origin);
    return (struct payload){description, bytes};
}

static struct payload describe_own_call(const struct call_number *number)
{
    struct made_call *call = NULL;
    const void *site = NULL;

    groups_lock();
    const struct watched_group *group = group_with_id(number->group);
    if (group && atomic_load(&group->sequence) - number->sequence < GROUP_HISTORY &&
        (call = calloc(1, sizeof *call))) {
        call->signature = GET(group->history[number->sequence % GROUP_HISTORY].signature);
        site = GET(group->history[number->sequence % GROUP_HISTORY].site);
    }
    groups_unlock();
    if (call)
        call->site = site_of(site);
    return (struct payload){call, sizeof *call};
}

/* A payload is followed by a zero byte, so a text at its end is terminated. */
static struct payload answer(unsigned question, const void *data, size_t bytes)
{
    if (question == ASK_STATUS && bytes == sizeof(double))
        return status_answer(*(const double *)data);
    if (question == ASK_GROUP && bytes == sizeof(uint64_t))
        return describe_own_group(*(const uint64_t *)data);
    if (question == ASK_CALL && bytes == sizeof(struct call_number))
        return describe_own_call(data);
    if (question == ASK_TO_PRINT && bytes == sizeof(struct failure_notice))
        return coordinator_print(data);
    if (question == ASK_STATE) {
        monitor.last_asked = now();
        return sample_state(data, bytes / sizeof(uint64_t));
    }
    if (question == ASK_TO_CHECK)
        coordinator_check();
    if (question == ASK_TO_RECORD && job.flight_folder)
        flight_record_write(data);
    if (question == ASK_TO_EXPIRE && bytes == sizeof(struct expiry))
        group_expire(((const struct expiry *)data)->group, ((const struct expiry *)data)->text);
    if (question == ASK_TO_STOP_CHECKING)
        coordinator_stop_checking();
    if (question == ASK_TO_EXIT)
        _exit(EXIT_FAILURE);
    return (struct payload){0};
}

static double tick_seconds(void)
{
    return shorter(job_check_interval() / 2, LONGEST_TICK);
}

static void tick(void)
{
    if (now() < monitor.last_tick + tick_seconds() / 2)
        return;
    monitor.last_tick = now();
    monitor.longest_wait = sample_threads();
    if (tutti_private_decay_heap)
        tutti_private_decay_heap();
}

/* The program may have chosen traps for floating-point exceptions, and a decimal comma. */
static void *run(void *unused)
{
    const struct server server = {answer, tick, tick_seconds()};
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);

    fesetenv(FE_DFL_ENV);
    uselocale(plain);
    sockets_set_server(&server);
    while (sockets_serve()) {
        status_prepare();
        coordinator_work(monitor.longest_wait, now() - monitor.last_asked);
    }
    status_release();
    coordinator_release();
    uselocale(LC_GLOBAL_LOCALE);
    if (plain)
        freelocale(plain);
    return unused;
}

/* A child that kept the sockets would hide its parent's exit. */
static void leave_in_child(void)
{
    monitor.is_running = false;
    PUT(watch_flags.on, false);
    sockets_close();
}

/* Two live requests have the same handle only if that stands for every complete one. */
static void note_special_requests(void)
{
    MPI_Request sends[2];
    MPI_Status statuses[2];

    for (int i = 0; i < 2; i++)
        PMPI_Isend(NULL, 0, MPI_BYTE, MPI_PROC_NULL, 0, MPI_COMM_SELF, &sends[i]);

    MPI_Request complete = sends[0] == sends[1] ? sends[0] : MPI_REQUEST_NULL;
    watch_flags.requests[false].null = (uintptr_t)MPI_REQUEST_NULL;
    watch_flags.requests[false].complete = (uintptr_t)complete;
#ifdef HAVE_FORTRAN_ENTRIES
    watch_flags.requests[true].null = (uintptr_t)PMPI_Request_c2f(MPI_REQUEST_NULL);
    watch_flags.requests[true].complete = (uintptr_t)PMPI_Request_c2f(complete);
#endif
    PMPI_Waitall(2, sends, statuses);
}

void monitor_start(const struct monitor_settings *settings)
{
    MPI_Comm parent;

    if (!job_set_up(settings)) {
        sockets_close();
        return;
    }
    PMPI_Comm_get_parent(&parent);
    PUT(watch_flags.has_other_jobs, parent != MPI_COMM_NULL);
    note_special_requests();

    int error = thread_start(&monitor.thread, run, NULL);
    monitor.is_running = error == 0;
    if (!job_agree(error, "start a thread")) {
        monitor_stop();
        return;
    }
    pthread_setname_np(monitor.thread, "tutti-monitor");
    pthread_atfork(NULL, NULL, leave_in_child);
    groups_start(job.secret[0] ^ job.secret[1], job_can_ask);
    PUT(watch_flags.on, true);
    watch_own_record();
    threads_note_after_init();
}

void monitor_stop(void)
{
    PUT(watch_flags.on, false);
    if (monitor.is_running) {
        sockets_interrupt();
        pthread_join(monitor.thread, NULL);
    }
    monitor.is_running = false;
    sockets_close();
    sites_forget();
}

void monitor_release(void)
{
    watch_forget_own_record();
    groups_release();
    free(job.ranks);
    free(job.flight_folder);
    free(job.disabled);
    job = (struct watched_job){0};
}

void monitor_take_over(MPI_Comm handle, tutti_comm *tutti)
{
    const struct watched_group *group = GET(watch_flags.on) ? group_find((uintptr_t)handle) : NULL;

    if (group && tutti && !group->members->has_other_job)
        tutti_private_set_watched(tutti, RUNTIME_GRACE_SECONDS);
}

/* The rank waits for the text to be out, since its error handler may end the job next. */
bool monitor_print_failure(MPI_Comm handle, unsigned sequence, tutti_status status,
                           const char *text)
{
    const struct watched_group *group = group_find((uintptr_t)handle);
    struct failure_notice *notice = GET(watch_flags.on) ? calloc(1, sizeof *notice) : NULL;
    struct query query = {.question = ASK_TO_PRINT, .data = notice, .bytes = sizeof *notice};
    double deadline = now() + PRINTING_SECONDS;

    if (!notice)
        return false;
    if (group)
        notice->call = (struct call_number){group->id, sequence ? sequence : GET(group->sequence)};
    notice->status = status;
    strncpy(notice->text, text, sizeof notice->text - 1);
    while (coordinator_ask(&query)) {
        free(query.answer.data);
        if (query.answer.bytes > 0 || now() > deadline)
            break;
        poll(NULL, 0, PRINTING_RETRY_MS);
    }
    free(notice);
    return query.answer.bytes > 0;
}
