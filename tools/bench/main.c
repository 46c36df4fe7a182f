/* tutti-bench times Tutti beside the MPI underneath. The interposer is linked before MPI, so MPI_X
 * is Tutti's and PMPI_X is MPI's. */
#include "base/basics.h"
#include "grid.h"
#include "job.h"
#include "problem.h"
#include "report.h"
#include "sync.h"
#include "tune.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <unistd.h>

enum { STATUS_FAILED = 1, STATUS_USAGE = 2 };

static void note(const char *text)
{
    if (job.rank == 0)
        say("%s", text);
}

/* The standard has no such query, but the MPIs that take device buffers agree on this one. */
static bool mpi_takes_device_buffers(void)
{
    int (*query)(void) = (int (*)(void))dlsym(RTLD_DEFAULT, "MPIX_Query_cuda_support");
    double lacking = !query || !query();

    job_maximize(&lacking, 1);
    return lacking == 0;
}

static bool find_buffer_sizes(const struct options *options, const struct bench_call *call,
                              size_t *send, size_t *recv)
{
    for (int c = 0; c < options->collective_count; c++) {
        enum collective collective = options->collectives[c];

        for (int s = 0; s < options->size_count && collective != BARRIER; s++) {
            size_t bytes = options->sizes[s];

            if (!options_want(options, collective, bytes))
                continue;
            if (!call_fits(call, collective, bytes))
                return refuse("--sizes: MPI's counts cannot describe %s of %zu bytes of %s",
                              mpi_name(collective), bytes, options->element->name);
            *send = max_size(*send, bytes * input_blocks(collective));
            *recv = max_size(*recv, bytes * output_blocks(collective));
        }
    }
    if (options->in_place)
        *recv = max_size(*recv, *send);
    if (options->offset_count > 0) {
        *send += PAGE;
        *recv += PAGE;
    }
    return true;
}

/* Allocation would succeed, and the kernel would then kill some process. */
static bool fits_in_memory(size_t bytes)
{
    double needed = (double)bytes * job.local_size / MIB;
    double present = (double)sysconf(_SC_PHYS_PAGES) * (double)sysconf(_SC_PAGESIZE) / MIB;

    return needed < present ||
           refuse("--sizes: the buffers need %.0f MiB on a host with %.0f", needed, present);
}

/* Rows on the host need room beside their host copy. Sizes fit an int's count, so this cannot wrap.
 */
static size_t host_rows_bytes(const struct options *options, size_t bytes)
{
    return options->row > 0 && !options->on_device ? bytes / options->row * options->pitch : 0;
}

static void prepare(struct bench_call *call, const struct options *options)
{
    size_t send = 0, recv = 0;

    call->element = options->element;
    call->in_place = options->in_place;
    call->send.from_mpi = call->recv.from_mpi = options->from_mpi;
    call->recv.row = options->row;
    call->recv.pitch = options->pitch;
    call->nonblocking = options->method == OVERLAP;
    job_require(find_buffer_sizes(options, call, &send, &recv) &&
                    fits_in_memory(send + recv + host_rows_bytes(options, recv)),
                STATUS_USAGE);
    job_require((!options->on_device || gpu_select(job.local_rank)) && call_init(call) &&
                    buffer_allocate(&call->send, send, options->on_device) &&
                    buffer_allocate(&call->recv, recv, options->on_device),
                STATUS_FAILED);
}

/* Prints one row, or with --offsets one for each pair of them. Returns whether all of Tutti's
 * results were right, as the functions below do. */
static bool run_size(struct bench_call *call, struct report *report, enum collective collective,
                     size_t bytes, bool with_mpi)
{
    const struct options *options = report->options;
    const struct bench_buffer send = call->send, recv = call->recv;
    int offsets = collective == BARRIER ? 0 : options->offset_count;
    bool right = true, has_one_buffer = collective == BROADCAST;

    for (int pair = 0; pair < (offsets > 0 ? offsets * (has_one_buffer ? 1 : offsets) : 1);
         pair++) {
        struct measurement results[SIDE_COUNT];

        if (offsets > 0) {
            call->send =
                buffer_at_offset(&send, options->offsets[has_one_buffer ? pair : pair / offsets]);
            call->recv = buffer_at_offset(&recv, options->offsets[pair % offsets]);
        }
        call_describe(call, collective, bytes);
        measure(call, options, with_mpi, results);
        report_row(report, call, results);
        right = right && !results[SIDE_TUTTI].wrong;
    }
    call->send = send;
    call->recv = recv;
    return right;
}

static bool run_collective(struct bench_call *call, struct report *report,
                           enum collective collective, bool with_mpi)
{
    const struct options *options = report->options;
    bool right = true;

    if (with_mpi && options->on_device && collective == REDUCE_SCATTERV) {
        note("MPI's reduce_scatter is left out: Open MPI has none for device buffers");
        with_mpi = false;
    }
    if (options->in_place && collective_is(collective, NEIGHBORS)) {
        if (job.rank == 0)
            say("%s is left out: it has no form in place", mpi_name(collective));
        return true;
    }
    require_tutti(call, collective);
    report_open_collective(report, collective);
    for (int s = 0; s < (collective == BARRIER ? 1 : options->size_count); s++) {
        size_t bytes = collective == BARRIER ? 0 : options->sizes[s];

        if (options_want(options, collective, bytes))
            right = run_size(call, report, collective, bytes, with_mpi) && right;
    }
    report_close_collective(report);
    return right;
}

static bool compare(struct bench_call *call, const struct options *options)
{
    struct report report;
    bool right = true;
    bool with_mpi = !options->skip_mpi && (!options->on_device || mpi_takes_device_buffers());

    if (!with_mpi && !options->skip_mpi)
        note("this MPI takes no device buffers, so Tutti is timed alone");
    if (job.size == 1)
        note("one rank has nobody to talk to; try mpirun -n 2 tutti-bench");
    report_start(&report, options);
    for (int c = 0; c < options->collective_count; c++)
        right = run_collective(call, &report, options->collectives[c], with_mpi) && right;
    return right;
}

int main(int argc, char **argv)
{
    static struct bench_call call;
    struct options options;
    bool parsed = options_parse(&options, argc, argv), right = true;
    const char *local_rank = getenv("OMPI_COMM_WORLD_LOCAL_RANK");

    if (!local_rank)
        local_rank = getenv("MPI_LOCALRANKID"); /* Hydra's */
    if (parsed && options.help) {
        options_print_help(stdout);
        return 0;
    }
    /* Some of MPI's transports set up CUDA only if they find a context in MPI_Init. */
    if (parsed && options.on_device && local_rank)
        gpu_select((int)strtol(local_rank, NULL, 10));
    MPI_Init(NULL, NULL);
    job_open();
    job_require(parsed, STATUS_USAGE);
    prepare(&call, &options);

    sync_create();
    if (options.tune)
        tune(&call, &options);
    else
        right = compare(&call, &options);
    sync_destroy();
    grid_free();
    job_close();
    return right && fflush(stdout) == 0 && !ferror(stdout) ? 0 : STATUS_FAILED;
}
