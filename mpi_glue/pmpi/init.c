#include "init.h"

#include "caller.h"
#include "choices.h"
#include "communicator.h"
#include "completion.h"
#include "datatype_map.h"
#include "failure.h"
#include "fortran.h"
#include "interposer.h"
#include "linkage.h"
#include "pmpi_private.h"
#include "report.h"
#include "request.h"
#include "tutti_mpi.h"
#include "tutti_private.h"
#include "ulfm.h"

#include <errno.h>
#include <limits.h>
#include <math.h>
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

/* All ranks find the same fault, so one prints it, and the others wait until it has. */
static void stop_job(const char *message)
{
    int rank;

    PMPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (rank == 0)
        print_error("%s", message);
    PMPI_Barrier(MPI_COMM_WORLD);
    PMPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
}

/* The runtime's agreement on settings is lost if its set-up fails, yet the report must say why. */
static void agreed_setting(const tutti_comm *world, const char *name, char text[static PATH_MAX])
{
    const char *value = world ? tutti_private_setting(world, name) : getenv(name);

    snprintf(text, PATH_MAX, "%s", value ? value : "");
    if (!world)
        share_first_text(text, PATH_MAX, MPI_COMM_WORLD);
}

static void apply_settings(const tutti_comm *world)
{
    static char reproducible[PATH_MAX], disable[PATH_MAX], report[PATH_MAX];
    struct choices choices;

    agreed_setting(world, "TUTTI_REPRODUCIBLE", reproducible);
    tutti_private_parse_flag(reproducible, &interposer.reproducible);
    agreed_setting(world, "TUTTI_DISABLE", disable);
    agreed_setting(world, "TUTTI_REPORT", report);
    if (!choices_parse(disable, report, &choices))
        stop_job(choices.refusal);
    interposer.off = choices.off;
    memcpy(interposer.disabled, choices.disabled, sizeof interposer.disabled);
    if (choices.report != NO_REPORT)
        report_start(choices.report == REPORT_AS_JSON ? report : NULL);
}

static int stop(MPI_Comm self, int key, void *value, void *extra)
{
    (void)self, (void)key, (void)value, (void)extra;
    interposer.phase = STOPPED;
    requests_stop();
    communicators_stop();
    datatypes_stop();
    report_finish();
    return MPI_SUCCESS;
}

/* MPI_Finalize deletes these attributes newest first: the program's, this one, the runtime's. */
static void stop_at_finalize(void)
{
    int key;

    PMPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, stop, &key, NULL);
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
static bool on_any_rank(int flag, double warn_after)
{
    double started = now(), limit = tutti_private_own_seconds("TUTTI_TIMEOUT");
    MPI_Request request;
    int done = 0, rank;

    PMPI_Comm_rank(MPI_COMM_WORLD, &rank);
    PMPI_Iallreduce(MPI_IN_PLACE, &flag, 1, MPI_INT, MPI_LOR, MPI_COMM_WORLD, &request);
    while (PMPI_Test(&request, &done, MPI_STATUS_IGNORE) == MPI_SUCCESS && !done) {
        double waited = now() - started;

        if (waited < warn_after && waited < limit)
            continue;
        print_error(
            "rank %d has waited %.3g s for the others to start Tutti, and %s; does every rank "
            "run under tutti-run?",
            rank, waited, waited < limit ? "keeps waiting" : "gives up");
        if (waited >= limit)
            PMPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
        warn_after = INFINITY;
    }
    return flag;
}

static void start(bool is_late)
{
    tutti_options options = TUTTI_OPTIONS_INIT;
    tutti_comm *world = NULL;
    int saved_errno = errno;

    interposer.phase = RUNNING;
    interposer.threaded = is_threaded();
    interposer.waits_preempted = on_any_rank(completion_is_preempted(is_late),
                                             is_late ? WARN_AFTER_LATE_START : WARN_AFTER_INIT);
    interposer.fault_tolerant = ulfm_start();
    tutti_private_set_interposer(&hooks);
    tutti_private_set_naming(caller_name);

    options.name = "MPI_COMM_WORLD";
    tutti_status status = WITHIN_MPI_CALL(
        MPI_COMM_WORLD, NULL, tutti_private_comm_from_mpi(MPI_COMM_WORLD, &options, &world));
    if (status == TUTTI_ERR_INVALID)
        stop_job(runtime_error());
    apply_settings(world);
    datatypes_start();
    communicators_start(status, world);
    stop_at_finalize();
    errno = saved_errno;
}

/* Where other threads may be in MPI, ranks could disagree on which of their calls came first. */
void interposer_start_late(void)
{
    if (mpi_is_up() && !is_threaded())
        start(true);
}

/* A later tool's MPI_Init may have made a collective call, and so started the interposer. */
static int after_init(int result)
{
    if (result == MPI_SUCCESS && interposer.phase == WAITING && mpi_is_up())
        start(false);
    return result;
}

int MPI_Init(int *argc, char ***argv)
{
    linkage_refuse_other_mpi();
    return after_init(NEXT(MPI_Init)(argc, argv));
}

int MPI_Init_thread(int *argc, char ***argv, int required, int *provided)
{
    linkage_refuse_other_mpi();
    return after_init(NEXT(MPI_Init_thread)(argc, argv, required, provided));
}

#ifdef HAVE_FORTRAN_ENTRIES
FORTRAN_ENTRY(mpi_init, MPI_INIT, (MPI_Fint * ierror))
{
    MPI_Fint result;

    linkage_refuse_other_mpi();
    NEXT(mpi_init_)(&result);
    fortran_return(ierror, after_init(result));
}

FORTRAN_ENTRY(mpi_init_thread, MPI_INIT_THREAD,
              (MPI_Fint * required, MPI_Fint *provided, MPI_Fint *ierror))
{
    MPI_Fint result;

    linkage_refuse_other_mpi();
    NEXT(mpi_init_thread_)(required, provided, &result);
    fortran_return(ierror, after_init(result));
}
#endif

/* C promises a program that errno starts at 0, and the libraries that this one depends on have
 * run their constructors by now. */
__attribute__((constructor)) static void clear_errno(void)
{
    errno = 0;
}
