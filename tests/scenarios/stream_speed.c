/* Times collectives on GPU buffers: in a graph, on a stream and blocking.
 *
 *     mpirun -n 4 stream-speed [CALLS [LARGEST_MIB]]
 *
 * CALLS is how many calls run between two waits of the host. It prints CSV, in microseconds for
 * each call. A figure is the median over repeats of the slowest rank's mean. Every repeat sums new
 * data, and a wrong sum ends the job. */
#include "../device/test_memory.h"
#include "base/basics.h"

#include <stdio.h>
#include <stdlib.h>
#include <tutti_mpi.h>

enum { WARM_UPS = 3, REPEATS = 11, ALLOCATIONS = 20000, EXIT_SKIPPED = 77 };

enum { ROW = 64, PITCH = 128 };

static const size_t sizes[] = {16, 4 * KIB, 64 * KIB, 256 * KIB, MIB, 4 * MIB, 16 * MIB, 256 * MIB};

enum style { IN_A_GRAPH, QUEUED, JOINED, BLOCKING, STYLES };
static const char *const style_names[STYLES] = {"in a graph", "on a stream", "joined", "blocking"};

static int most_calls = 50;
static tutti_comm *comm;
static tutti_stream stream;

static void must(tutti_status status)
{
    if (status != TUTTI_OK) {
        fprintf(stderr, "%s\n", tutti_last_error());
        MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
    }
}

static int compare(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double microseconds(double *times)
{
    MPI_Allreduce(MPI_IN_PLACE, times, WARM_UPS + REPEATS, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    qsort(times + WARM_UPS, REPEATS, sizeof *times, compare);
    return 1e6 * times[WARM_UPS + REPEATS / 2];
}

/* Large calls need fewer repeats to hide the cost of the wait. */
static int calls_for(size_t bytes)
{
    return (int)min_size((size_t)most_calls, max_size(1024 * MIB / bytes, 2));
}

static void make_calls(enum style style, const void *input, void *output, size_t bytes,
                       tutti_type type)
{
    size_t count = bytes / (type == TUTTI_FLOAT32 ? sizeof(float) : sizeof(uint16_t));

    for (int call = 0; call < calls_for(bytes); call++) {
        tutti_work *work = NULL;

        must(tutti_allreduce(input, output, count, type, TUTTI_SUM, comm,
                             style == BLOCKING ? TUTTI_NO_STREAM : stream,
                             style == JOINED ? &work : NULL));
        if (work) {
            must(tutti_work_join(work, stream));
            must(tutti_work_free(work));
        }
    }
}

static double line_up(void)
{
    MPI_Barrier(MPI_COMM_WORLD);
    return now();
}

static void check_words(const char *what, size_t bytes)
{
    test_stream_synchronize(stream);
    must(tutti_comm_status(comm));
    if (test_stream_take_mismatches() > 0) {
        fprintf(stderr, "%s of %zu bytes is wrong\n", what, bytes);
        MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
    }
}

static void print_times(const char *what, const char *style, size_t bytes, double *total,
                        double *queuing)
{
    double whole = microseconds(total), host = microseconds(queuing);

    if (tutti_comm_rank(comm) == 0)
        printf("%s %s,%zu,%.1f,%.1f,%s\n", what, style, bytes, whole, host,
               tutti_comm_last_path(comm));
}

/* Small words are denormal floats, or pairs of denormal bfloat16, whose sum has the bits of the
 * words' sum. */
static void time_allreduce(const char *what, enum style style, void *input, void *output,
                           size_t bytes, tutti_type type)
{
    uint32_t ranks = (uint32_t)tutti_comm_size(comm);
    size_t words = bytes / sizeof(uint32_t);
    double total[WARM_UPS + REPEATS], queuing[WARM_UPS + REPEATS];
    void *graph = NULL;

    if (style == IN_A_GRAPH) {
        test_stream_begin_capture(stream);
        make_calls(style, input, output, bytes, type);
        graph = test_stream_end_graph(stream);
    }
    for (uint32_t repeat = 0; repeat < WARM_UPS + REPEATS; repeat++) {
        uint32_t word = 1 + repeat % (uint32_t)max_size(256 / ranks, 1);

        test_stream_fill(stream, (struct test_words){input, words, word, 0}, 0);
        test_stream_synchronize(stream);

        double start = line_up();
        if (graph)
            test_graph_launch(graph, stream);
        else
            make_calls(style, input, output, bytes, type);
        queuing[repeat] = (now() - start) / calls_for(bytes);
        test_stream_synchronize(stream);
        total[repeat] = (now() - start) / calls_for(bytes);

        line_up();
        test_stream_check(stream, (struct test_words){output, words, ranks * word, 0});
    }
    check_words("a sum", bytes);
    print_times(what, style_names[style], bytes, total, queuing);
    if (graph)
        test_graph_destroy(graph);
}

/* It checks a sample of the rows. */
static void time_broadcast(char *buffer, size_t bytes, size_t pitch)
{
    size_t rows = bytes / ROW, words = rows * pitch / sizeof(uint32_t);
    double total[WARM_UPS + REPEATS], queuing[WARM_UPS + REPEATS];
    int calls = calls_for(bytes);
    tutti_type type;

    must(tutti_type_vector(rows, ROW, (ptrdiff_t)pitch, TUTTI_BYTE, &type));
    for (uint32_t repeat = 0; repeat < WARM_UPS + REPEATS; repeat++) {
        uint32_t word = tutti_comm_rank(comm) == 0 ? 1 + repeat : 0;

        test_stream_fill(stream, (struct test_words){buffer, words, word, 0}, 0);
        test_stream_synchronize(stream);

        double start = line_up();
        for (int call = 0; call < calls; call++)
            must(tutti_broadcast(buffer, 1, type, 0, comm, stream, NULL));
        queuing[repeat] = (now() - start) / calls;
        test_stream_synchronize(stream);
        total[repeat] = (now() - start) / calls;

        MPI_Barrier(MPI_COMM_WORLD);
        for (size_t row = 0; row < rows; row += rows / 8 - 1)
            test_stream_check(stream, (struct test_words){buffer + row * pitch, ROW / sizeof word,
                                                          1 + repeat, 0});
    }
    must(tutti_type_free(type));
    check_words("a broadcast", bytes);
    print_times("broadcast", pitch == ROW ? "contiguous" : "strided", bytes, total, queuing);
}

static void time_allocator(size_t bytes)
{
    double times[WARM_UPS + REPEATS];

    for (size_t repeat = 0; repeat < LENGTH_OF(times); repeat++) {
        double start = now();

        for (int turn = 0; turn < ALLOCATIONS; turn++) {
            void *block;

            must(tutti_malloc(&block, bytes, stream));
            must(tutti_free(block));
        }
        times[repeat] = (now() - start) / ALLOCATIONS;
    }
    double pair = microseconds(times);
    if (tutti_comm_rank(comm) == 0)
        printf("malloc and free,%zu,%.3f,%.3f,\n", bytes, pair, pair);
}

static void time_allreduces(const char *what, enum style first, void *input, void *output,
                            size_t largest, tutti_type type)
{
    for (enum style style = first; style < STYLES; style++)
        for (size_t size = 0; size < LENGTH_OF(sizes) && sizes[size] <= largest; size++)
            if (style != JOINED || size == 0)
                time_allreduce(what, style, input, output, sizes[size], type);
}

int main(int argc, char **argv)
{
    size_t largest = (argc > 2 ? strtoul(argv[2], NULL, 10) : 256) * MIB;

    if (test_memory_device_count() == 0) {
        fprintf(stderr, "stream-speed needs a GPU\n");
        return EXIT_SKIPPED;
    }
    if (argc > 1)
        most_calls = (int)strtol(argv[1], NULL, 10);
    if (argc > 3 || most_calls < 1 || largest == 0 || largest > 1024 * MIB) {
        fprintf(stderr, "usage: stream-speed [CALLS [LARGEST_MIB]], with at most 1024 MiB\n");
        return EXIT_FAILURE;
    }
    MPI_Init(&argc, &argv);
    must(tutti_comm_from_mpi(MPI_COMM_WORLD, NULL, &comm));
    test_memory_select(tutti_comm_rank(comm) % test_memory_device_count());
    stream = test_stream_create();
    void *input = test_memory_allocate(TEST_MEMORY_DEVICE, largest);
    void *output = test_memory_allocate(TEST_MEMORY_DEVICE, max_size(largest, 2 * MIB));
    if (tutti_comm_rank(comm) == 0)
        printf("what,bytes,total_us,host_us,path\n");
    time_allreduces("float", IN_A_GRAPH, input, output, largest, TUTTI_FLOAT32);
    time_allreduces("bfloat16", QUEUED, input, output, min_size(largest, 16 * MIB), TUTTI_BFLOAT16);
    time_broadcast(output, MIB, ROW);
    time_broadcast(output, MIB, PITCH);
    must(tutti_register(input, largest));
    must(tutti_register(output, largest));
    time_allreduces("registered float", BLOCKING, input, output, largest, TUTTI_FLOAT32);
    must(tutti_deregister(input));
    must(tutti_deregister(output));
    time_allocator(MIB);
    test_memory_free(input);
    test_memory_free(output);
    must(tutti_comm_destroy(comm));
    MPI_Finalize();
    return EXIT_SUCCESS;
}
