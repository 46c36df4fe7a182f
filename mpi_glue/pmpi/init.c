#include "init.h"

#include "caller.h"
#include "choices.h"
#include "communicator.h"
#include "completion.h"
#include "datatype_map.h"
#include "failure.h"
#include "finalize.h"
#include "fortran.h"
#include "interposer.h"
#include "linkage.h"
#include "pmpi_private.h"
#include "report.h"
#include "request.h"
#include "session.h"
#include "tutti_private.h"
#include "ulfm.h"
#include "watch/monitor.h"
#include "watch/threads.h"

#include <errno.h>
#include <limits.h>
#include <math.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

/* The seconds before a warning about a missing rank. Ranks leave MPI_Init together, but may reach
 * a later call far apart. */
enum { WARN_AFTER_INIT = 30, WARN_AFTER_LATE_START = 600 };

static bool is_in_mpi_call(void)
{
    return this_thread.call;
}

static void advanced_mpi(void)
{
    if (this_thread.call)
        abort_if_mpi_failed(this_thread.call->handle, this_thread.call->tutti);
}

static uint64_t handled(void)
{
    return this_thread.handled;
}

static tutti_comm *comm_of_handle(MPI_Comm handle)
{
    const struct communicator *comm = communicator_find(handle);

    return comm ? comm->tutti : NULL;
}

static const struct interposer_hooks hooks = {is_in_mpi_call, advanced_mpi, handled,
                                              comm_of_handle};

/* MPICH 5's MPI_Abort may return before the launcher has ended the process. */
static _Noreturn void abort_job(MPI_Comm comm)
{
    PMPI_Abort(comm, EXIT_FAILURE);
    _Exit(EXIT_FAILURE);
}

/* All ranks find the same fault, so one prints it, and the others wait until it has. */
static void stop_job(MPI_Comm comm, const char *message)
{
    int rank;

    PMPI_Comm_rank(comm, &rank);
    if (rank == 0)
        print_error("%s", message);
    PMPI_Barrier(comm);
    abort_job(comm);
}

/* The runtime's agreement on settings is lost if its set-up fails, yet the report must say why. */
static void agreed_setting(MPI_Comm comm, const tutti_comm *tutti, const char *name,
                           char text[static PATH_MAX])
{
    const char *value = tutti ? tutti_private_setting(tutti, name) : NULL;

    if (tutti) {
        snprintf(text, PATH_MAX, "%s", value ? value : "");
        return;
    }
    tutti_private_own_setting(name, text, PATH_MAX);
    share_first_text(text, PATH_MAX, comm);
}

/* What the ranks of a communicator without a parent have agreed on. */
struct agreement {
    struct choices choices;
    bool reproducible, waits_preempted;
    char text[PATH_MAX], disable[PATH_MAX], report[PATH_MAX];
    char timeout[PATH_MAX], warn_after[PATH_MAX];
};

static void agree_on_settings(MPI_Comm comm, const tutti_comm *tutti, struct agreement *agreed)
{
    agreed_setting(comm, tutti, "TUTTI_REPRODUCIBLE", agreed->text);
    tutti_private_parse_flag(agreed->text, &agreed->reproducible);
    agreed_setting(comm, tutti, "TUTTI_DISABLE", agreed->disable);
    agreed_setting(comm, tutti, "TUTTI_REPORT", agreed->report);
    if (choices_parse(agreed->disable, agreed->report, &agreed->choices) != TUTTI_OK)
        stop_job(comm, tutti_private_error_text());
}

static void start_monitor(const tutti_comm *tutti, struct agreement *agreed)
{
    agreed_setting(MPI_COMM_WORLD, tutti, "TUTTI_TIMEOUT", agreed->timeout);
    agreed_setting(MPI_COMM_WORLD, tutti, "TUTTI_WARN_AFTER", agreed->warn_after);
    agreed_setting(MPI_COMM_WORLD, tutti, "TUTTI_FLIGHT_RECORDER", agreed->text);
    monitor_start(&(struct monitor_settings){agreed->timeout, agreed->warn_after, agreed->text,
                                             agreed->disable});
}

/* Threads may make their sessions' first communicators at once. */
static void start_once(const struct agreement *agreed)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

    pthread_mutex_lock(&lock);
    if (!interposer.running) {
        interposer.waits_preempted = agreed->waits_preempted;
        interposer.reproducible = agreed->reproducible;
        interposer.off = agreed->choices.off;
        memcpy(interposer.disabled, agreed->choices.disabled, sizeof interposer.disabled);
        datatypes_start();
        communicators_start();
        interposer.running = true;
    }
    pthread_mutex_unlock(&lock);
}

/* With sessions, ranks may have started in separate groups, and so with different choices. */
static void check_same_choices(MPI_Comm comm)
{
    enum { WORDS = FORM_COUNT + 1 };
    uint32_t words[2][WORDS] = {
        {interposer.off | interposer.reproducible << 1 | interposer.waits_preempted << 2}};

    memcpy(&words[0][1], interposer.disabled, sizeof interposer.disabled);
    for (int i = 0; i < WORDS; i++)
        words[1][i] = ~words[0][i];
    PMPI_Allreduce(MPI_IN_PLACE, words, 2 * WORDS, MPI_UINT32_T, MPI_BOR, comm);
    for (int i = 0; i < WORDS; i++)
        if (words[0][i] & words[1][i])
            stop_job(comm, "a new communicator joins ranks that differ in TUTTI_DISABLE, "
                           "TUTTI_REPRODUCIBLE or their PMPI tools; with sessions, give these to "
                           "all ranks alike");
}

void interposer_stop(void)
{
    if (!interposer.running)
        return;
    interposer.running = false;
    requests_stop();
    communicators_stop();
    datatypes_stop();
}

static int stop_world(MPI_Comm self, int key, void *value, void *extra)
{
    (void)self, (void)key, (void)value, (void)extra;
    interposer.world = STOPPED;
    finalize_begin();
    communicator_forget(MPI_COMM_WORLD);
    communicator_forget(MPI_COMM_SELF);
    if (session_self() == MPI_COMM_NULL)
        interposer_stop();
    report_finish();
    session_attach_runtime();
    finalize_end_callbacks();
    return MPI_SUCCESS;
}

/* MPI_Finalize deletes these attributes newest first: the program's, this one, the runtime's. */
static void stop_at_finalize(void)
{
    int key;

    PMPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, stop_world, &key, NULL);
    PMPI_Comm_set_attr(MPI_COMM_SELF, key, NULL);
    PMPI_Comm_free_keyval(&key);
}

static bool is_threaded(void)
{
    int level;

    PMPI_Query_thread(&level);
    return level == MPI_THREAD_MULTIPLE;
}

/* This is the ranks' first collective. A rank that lacks the interposer never joins it, and as it
 * is nonblocking, it cannot match one of that rank's blocking collectives either. */
static bool on_any_rank(MPI_Comm comm, int flag, double warn_after)
{
    double started = now(), limit = tutti_private_own_seconds("TUTTI_TIMEOUT");
    MPI_Request request;
    int done = 0, rank;

    PMPI_Comm_rank(comm, &rank);
    PMPI_Iallreduce(MPI_IN_PLACE, &flag, 1, MPI_INT, MPI_LOR, comm, &request);
    while (PMPI_Test(&request, &done, MPI_STATUS_IGNORE) == MPI_SUCCESS && !done) {
        double waited = now() - started;

        if (waited < warn_after && waited < limit)
            continue;
        print_error(
            "rank %d has waited %.3g s for the others to start Tutti, and %s; does every rank "
            "run under tutti-run?",
            rank, waited, waited < limit ? "keeps waiting" : "gives up");
        if (waited >= limit)
            abort_job(comm);
        warn_after = INFINITY;
    }
    return flag;
}

/* Returns an MPI error class, which has been printed but not raised. */
static int join(MPI_Comm comm, double warn_after)
{
    bool is_world = comm == MPI_COMM_WORLD;
    struct agreement *agreed = calloc(1, sizeof *agreed);
    tutti_options options = TUTTI_OPTIONS_INIT;
    tutti_comm *tutti = NULL;

    if (!agreed)
        return out_of_memory("the settings");
    agreed->waits_preempted = on_any_rank(comm, completion_is_preempted(), warn_after);
    tutti_private_set_interposer(&hooks);
    tutti_private_set_naming(caller_name);

    options.name = is_world ? "MPI_COMM_WORLD" : NULL;
    tutti_status status =
        WITHIN_MPI_CALL(comm, NULL, tutti_private_comm_from_mpi(comm, &options, &tutti));
    if (status == TUTTI_ERR_INVALID)
        stop_job(comm, tutti_private_error_text());
    agree_on_settings(comm, tutti, agreed);
    start_once(agreed);
    check_same_choices(comm);
    if (is_world)
        start_monitor(tutti, agreed);
    if (is_world && agreed->choices.report != NO_REPORT)
        report_start(agreed->choices.report == REPORT_AS_JSON ? agreed->report : NULL);
    free(agreed);
    return communicator_attach(comm, status, tutti);
}

int interposer_join(MPI_Comm comm)
{
    if (interposer.world != RUNNING)
        session_attach_runtime();
    return join(comm, WARN_AFTER_INIT);
}

static void start_world(double warn_after)
{
    int saved_errno = errno, rank;

    interposer.world = RUNNING;
    interposer.threaded |= is_threaded();
    interposer.fault_tolerant = ulfm_start();
    PMPI_Comm_rank(MPI_COMM_WORLD, &rank);
    tutti_private_attach(MPI_COMM_SELF, rank);

    int result = join(MPI_COMM_WORLD, warn_after);
    if (result == MPI_SUCCESS)
        result = communicator_adopt(MPI_COMM_SELF, NULL);
    if (result != MPI_SUCCESS)
        raise_error(MPI_COMM_WORLD, result);
    stop_at_finalize();
    errno = saved_errno;
}

/* Where other threads may be in MPI, ranks could disagree on which of their calls came first. */
void interposer_start_late(void)
{
    if (mpi_is_up() && !is_threaded())
        start_world(WARN_AFTER_LATE_START);
}

static void before_init(void)
{
    linkage_refuse_other_mpi();
    threads_note_before_init();
}

/* A later tool's MPI_Init may have made a collective call, and so started the interposer. */
static int after_init(int result)
{
    if (result == MPI_SUCCESS && interposer.world == WAITING && mpi_is_up())
        start_world(WARN_AFTER_INIT);
    return result;
}

int MPI_Init(int *argc, char ***argv)
{
    before_init();
    return after_init(NEXT(MPI_Init)(argc, argv));
}

int MPI_Init_thread(int *argc, char ***argv, int required, int *provided)
{
    before_init();
    return after_init(NEXT(MPI_Init_thread)(argc, argv, required, provided));
}

#ifdef HAVE_FORTRAN_ENTRIES
FORTRAN_ENTRY(mpi_init, MPI_INIT, (MPI_Fint * ierror))
{
    MPI_Fint result;

    before_init();
    NEXT_FORTRAN(mpi_init)(&result);
    fortran_return(ierror, after_init(result));
}

FORTRAN_ENTRY(mpi_init_thread, MPI_INIT_THREAD,
              (MPI_Fint * required, MPI_Fint *provided, MPI_Fint *ierror))
{
    MPI_Fint result;

    before_init();
    NEXT_FORTRAN(mpi_init_thread)(required, provided, &result);
    fortran_return(ierror, after_init(result));
}
#endif

/* C promises a program that errno starts at 0, and the libraries that this one depends on have
 * run their constructors by now. */
__attribute__((constructor)) static void clear_errno(void)
{
    errno = 0;
}
