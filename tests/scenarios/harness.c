#include "harness.h"

#include "../device/test_memory.h"

#include <errno.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tutti_mpi.h>
#include <unistd.h>

enum { FAILURES_SHOWN = 3, GRACE_SECONDS = 2 };

struct job job;

static const char *current = "set-up", *skip_reason;
static atomic_long checks, failures;
static int scenarios_run;
static tutti_comm *everyone;
static MPI_Comm living = MPI_COMM_WORLD;

__attribute__((format(printf, 1, 0))) static void report(const char *format, va_list arguments)
{
    char text[2048];

    vsnprintf(text, sizeof text, format, arguments);
    printf("FAIL %s on rank %d: %s\n", current, job.rank, text);
    fflush(stdout);
}

bool expect(bool claim, const char *format, ...)
{
    checks++;
    if (!claim && failures++ < FAILURES_SHOWN) {
        va_list arguments;

        va_start(arguments, format);
        report(format, arguments);
        va_end(arguments);
    }
    return claim;
}

void give_up(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    report(format, arguments);
    va_end(arguments);
    /* Lets the other ranks say what they saw. */
    pause_for(0.3);
    _exit(EXIT_FAILURE);
}

void skip(const char *reason)
{
    skip_reason = reason;
}

bool need(bool condition, const char *reason)
{
    if (on_all_ranks(condition))
        return true;
    skip(reason);
    return false;
}

bool need_gpu(void)
{
    int devices = test_memory_device_count();

    if (!need(devices > 0, "there is no GPU"))
        return false;
    test_memory_select(job.rank % devices);
    return true;
}

bool need_new_process(void)
{
    return need(scenarios_run == 0, "it must come first in its launch");
}

static bool need_transport(void)
{
    bool spans_nodes = setting_is("TUTTI_NODE_MAP", NULL) || setting_is("LAUNCH_LINK", NULL);

    return need(have_ucx || !spans_nodes, "this build has no UCX");
}

void must_succeed(tutti_status status, const char *what)
{
    if (status != TUTTI_OK)
        give_up("%s gave %s: %s", what, tutti_status_name(status), tutti_last_error());
}

void expect_status(tutti_status status, tutti_status wanted, const char *words, const char *what)
{
    if (expect(status == wanted, "%s gave %s, not %s (%s)", what, tutti_status_name(status),
               tutti_status_name(wanted), status == TUTTI_OK ? "no error" : tutti_last_error()) &&
        words)
        expect(strstr(tutti_last_error(), words) != NULL, "%s: \"%s\" is missing from: %s", what,
               words, tutti_last_error());
}

void expect_words(const char *words)
{
    expect(strstr(tutti_last_error(), words) != NULL, "\"%s\" is missing from: %s", words,
           tutti_last_error());
}

void expect_within(double start, double promised, const char *what)
{
    double taken = now() - start;

    expect(taken < promised + GRACE_SECONDS, "%s took %.1f s, not %g", what, taken, promised);
}

void expect_to_fail(const tutti_comm *comm, tutti_status status, double promised)
{
    double end = now() + promised + GRACE_SECONDS;

    while (tutti_comm_status(comm) == TUTTI_OK && now() < end)
        pause_for(0.001);
    EXPECT_STATUS(tutti_comm_status(comm), status, NULL);
}

enum verdict run_scenario(const struct scenario *scenario)
{
    double start = now();

    current = scenario->name;
    skip_reason = NULL;
    checks = failures = 0;
    if (need(job.size >= scenario->least_ranks, "it needs more ranks") && need_transport() &&
        ((job.memory == MEMORY_HOST && job.streams == STREAMS_NEVER) || need_gpu()))
        scenario->run();
    scenarios_run++;
    if (everyone)
        MUST(tutti_comm_destroy(everyone));
    everyone = NULL;

    long totals[] = {checks, failures};
    MPI_Allreduce(MPI_IN_PLACE, totals, 2, MPI_LONG, MPI_SUM, living);
    /* A scenario that checked nothing has not passed. */
    enum verdict verdict = totals[1] ? FAILED : skip_reason ? SKIPPED : totals[0] ? PASSED : FAILED;
    if (speaks() && verdict == SKIPPED)
        printf("SKIP %s: %s\n", current, skip_reason);
    else if (speaks())
        printf("%s %s: %ld of %ld checks held in %.1f s\n", verdict == PASSED ? "PASS" : "FAIL",
               current, totals[0] - totals[1], totals[0], now() - start);
    fflush(stdout);
    return verdict;
}

tutti_comm *world(void)
{
    if (!everyone)
        MUST(tutti_comm_from_mpi(MPI_COMM_WORLD, NULL, &everyone));
    return everyone;
}

tutti_comm *world_with_timeout(double seconds)
{
    tutti_options options = TUTTI_OPTIONS_INIT;
    tutti_comm *comm;

    options.timeout = seconds;
    MUST(tutti_comm_from_mpi(MPI_COMM_WORLD, &options, &comm));
    return comm;
}

void on_every_size(void (*body)(tutti_comm *comm))
{
    body(world());
    for (int cut = 1; cut <= job.size / 2; cut++) {
        bool low = job.rank < cut;
        tutti_comm *part;

        MUST(tutti_comm_split(world(), low, low ? job.rank : -job.rank, &part));
        body(part);
        MUST(tutti_comm_destroy(part));
    }
}

int previous_rank(void)
{
    return (job.rank + job.size - 1) % job.size;
}

int next_rank(void)
{
    return (job.rank + 1) % job.size;
}

void meet(void)
{
    MPI_Barrier(living);
}

bool on_all_ranks(bool claim)
{
    int holds = claim;

    MPI_Allreduce(MPI_IN_PLACE, &holds, 1, MPI_INT, MPI_LAND, living);
    return holds;
}

bool same_on_all_ranks(const void *data, size_t bytes)
{
    void *first = memcpy(allocate(bytes), data, bytes);

    MPI_Bcast(first, (int)bytes, MPI_BYTE, 0, living);
    bool same = memcmp(first, data, bytes) == 0;
    free(first);
    return on_all_ranks(same);
}

void write_off(int rank)
{
    MPI_Comm_split(living, job.rank == rank, 0, &living);
}

bool job_is_whole(void)
{
    return living == MPI_COMM_WORLD;
}

bool speaks(void)
{
    int rank;

    MPI_Comm_rank(living, &rank);
    return rank == 0;
}

tutti_stream own_stream(void)
{
    static _Thread_local tutti_stream stream;

    if (!stream)
        stream = test_stream_create();
    return stream;
}

void pause_for(double seconds)
{
    struct timespec left = {.tv_sec = (time_t)seconds};

    left.tv_nsec = (long)((seconds - (double)left.tv_sec) * 1e9);
    while (nanosleep(&left, &left) != 0 && errno == EINTR)
        ;
}

void *allocate(size_t bytes)
{
    void *memory = calloc(1, max_size(bytes, 1));

    if (!memory)
        give_up("no memory for %zu bytes", bytes);
    return memory;
}

bool setting_is(const char *name, const char *value)
{
    const char *text = getenv(name);

    return text && (!value || strcmp(text, value) == 0);
}
