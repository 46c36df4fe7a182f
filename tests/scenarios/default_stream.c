/* A call without a stream follows the work on CUDA's legacy default stream, and no other. */
#include "suites.h"
#include "sums.h"

enum { COUNT = 5000 };

#define DELAY 0.02

static bool start_with_gates(void)
{
    if (!need_gpu() || !need(!gpu_has_few_connections(), "a gate would hold all work up"))
        return false;
    struct sum first = sum_create(world(), COUNT, TEST_MEMORY_DEVICE);

    /* Loading kernels and pinning memory may wait for every stream. */
    own_stream();
    MUST(sum_start(&first, TUTTI_NO_STREAM, NULL));
    sum_release(&first);
    return true;
}

static void expect_right_sum(const struct sum *sum, const char *what)
{
    sum_check(sum, own_stream());
    expect_right_words(own_stream(), what);
}

enum form { BLOCKING, WITH_A_HANDLE, IN_A_GROUP, FORMS };

static void run_sum(const struct sum *sum, enum form form)
{
    tutti_work *work = NULL;

    if (form == IN_A_GROUP)
        MUST(tutti_group_start());
    MUST(sum_start(sum, TUTTI_NO_STREAM, form == WITH_A_HANDLE ? &work : NULL));
    if (form == IN_A_GROUP)
        MUST(tutti_group_end(NULL));
    if (work)
        MUST(tutti_work_wait(work, TUTTI_KEEP_TIMEOUT));
    MUST(tutti_work_free(work));
}

/* One rank's default stream is late in writing first the input, and then the output. */
static void calls_follow_the_default_stream(void)
{
    if (!need_gpu())
        return;
    own_stream();
    for (enum test_memory_kind kind = 0; kind < TEST_MEMORY_KINDS; kind++) {
        struct sum sum = sum_create(world(), COUNT, kind);

        for (enum form form = BLOCKING; form < FORMS; form++) {
            double delay = job.rank == (int)(kind + form) % job.size ? DELAY : 0;

            sum_fill(&sum, NULL, delay);
            test_stream_fill(NULL, (struct test_words){sum.output, COUNT, 1, 1}, delay);
            run_sum(&sum, form);
            test_stream_synchronize(NULL);
            expect_right_sum(&sum, "a sum after kernels on the default stream");
        }
        sum_release(&sum);
    }
}

/* Managed memory belongs to no one GPU's stream. */
static void calls_follow_the_current_gpu_too(void)
{
    if (!need_gpu() || !need(test_memory_device_count() > 1, "it needs two GPUs"))
        return;
    int own = test_memory_current();
    struct sum sum = sum_create(world(), COUNT, TEST_MEMORY_MANAGED);

    test_memory_select((own + 1) % test_memory_device_count());
    sum_fill(&sum, NULL, DELAY);
    run_sum(&sum, BLOCKING);
    test_memory_select(own);
    expect_right_sum(&sum, "a sum after another GPU's kernel");
    sum_release(&sum);
}

static void handle_is_given_while_the_default_stream_waits(void)
{
    if (!start_with_gates())
        return;
    struct sum sum = sum_create(world(), COUNT, TEST_MEMORY_DEVICE);
    struct gate gate = gate_close(NULL);
    tutti_work *work;
    bool done = false;

    sum_fill(&sum, NULL, 0);
    MUST(sum_start(&sum, TUTTI_NO_STREAM, &work));
    pause_for(DELAY);
    MUST(tutti_work_test(work, &done));
    expect(!done, "the call ended before its input was written");
    gate_open(gate);
    MUST(tutti_work_wait(work, TUTTI_KEEP_TIMEOUT));
    MUST(tutti_work_free(work));
    expect_right_sum(&sum, "a sum behind a gate");
    sum_release(&sum);
}

/* The gates open only once the call is over. */
static void later_work_and_other_streams_hold_no_call_up(void)
{
    if (!start_with_gates())
        return;
    struct sum sum = sum_create(world(), COUNT, TEST_MEMORY_DEVICE);
    tutti_stream blocking = test_stream_create_blocking();
    tutti_work *work;

    sum_fill(&sum, NULL, DELAY);
    struct gate beside = gate_close(blocking);
    MUST(sum_start(&sum, TUTTI_NO_STREAM, &work));
    struct gate after = gate_close(NULL);
    EXPECT_STATUS(tutti_work_wait(work, 20), TUTTI_OK, NULL);
    gate_open(beside);
    gate_open(after);
    MUST(tutti_work_free(work));
    expect_right_sum(&sum, "a sum between gates");
    test_stream_destroy(blocking);
    sum_release(&sum);
}

static void timeout_names_the_default_stream(void)
{
    if (!start_with_gates())
        return;
    tutti_comm *comm = world_with_timeout(0.3);
    struct sum sum = sum_create(comm, COUNT, TEST_MEMORY_DEVICE);
    struct gate gate = gate_close(NULL);

    meet();
    EXPECT_STATUS(sum_start(&sum, TUTTI_NO_STREAM, NULL), TUTTI_ERR_TIMEOUT, "default stream");
    gate_open(gate);
    sum_release(&sum);
    MUST(tutti_comm_destroy(comm));
}

static void capture_on_a_blocking_stream_is_unharmed(void)
{
    if (!start_with_gates())
        return;
    struct sum sum = sum_create(world(), COUNT, TEST_MEMORY_DEVICE);
    tutti_stream blocking = test_stream_create_blocking();

    sum_fill(&sum, NULL, DELAY);
    test_stream_begin_capture(blocking);
    run_sum(&sum, BLOCKING);
    expect(test_stream_end_capture(blocking), "the capture was spoiled");
    expect_right_sum(&sum, "a sum beside a capture");
    test_stream_destroy(blocking);
    sum_release(&sum);
}

const struct scenario default_stream_scenarios[] = {
    SCENARIO(calls_follow_the_default_stream, 1),
    SCENARIO(calls_follow_the_current_gpu_too, 1),
    SCENARIO(handle_is_given_while_the_default_stream_waits, 1),
    SCENARIO(later_work_and_other_streams_hold_no_call_up, 1),
    SCENARIO(timeout_names_the_default_stream, 1),
    SCENARIO(capture_on_a_blocking_stream_is_unharmed, 1),
    END_OF_SCENARIOS};
