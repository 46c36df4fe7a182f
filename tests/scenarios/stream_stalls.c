/* A communicator fails while its engine is stuck behind streams that only the failure can release.
 * Those go on to reuse their buffers. The receiver is in another node, and stopped meanwhile, so
 * the word of the failure reaches it no sooner than the data. */
#include "process.h"
#include "suites.h"
#include "sums.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

/* The message is eager, and far larger than the launch's socket buffers. */
enum { SENDER, RECEIVER, WORDS = 256 * KIB, RIGHT = 7, OVERWRITTEN = 9, ROUNDS = 2 };

#define ABORT_TIME 0.2
#define STOP_TIME 0.8

static bool can_stall(int connections)
{
    return need_gpu() && need(job.size == 2 && setting_is("TUTTI_NODE_MAP", "0,1") &&
                                  gpu_connections() == connections && !launches_block(),
                              "it needs its own launch");
}

static void *abort_soon(void *comm)
{
    pause_for(ABORT_TIME);
    MUST(tutti_comm_abort(comm));
    return NULL;
}

static tutti_status carry(bool broadcasts, void *data, size_t words, tutti_comm *comm,
                          tutti_stream stream, tutti_work **work)
{
    if (broadcasts)
        return tutti_broadcast(data, words, TUTTI_UINT32, SENDER, comm, stream, work);
    if (job.rank == SENDER)
        return tutti_send(data, words, TUTTI_UINT32, RECEIVER, comm, stream, work);
    return tutti_recv(data, words, TUTTI_UINT32, SENDER, comm, stream, work);
}

static void expect_right_or_failed(tutti_work *work, const uint32_t *data, size_t words)
{
    tutti_status status = tutti_work_wait(work, 20);
    size_t wrong = 0;

    for (size_t index = 0; index < words; index++)
        wrong += data[index] != RIGHT;
    expect(status == TUTTI_ERR_ABORTED || (status == TUTTI_OK && wrong == 0),
           "the receiver got %s, with %zu wrong words", tutti_status_name(status), wrong);
    MUST(tutti_work_free(work));
}

/* Its first word makes the sender take it for lively, and the second makes the sender stall. */
static void receive_while_stopped(bool broadcasts, tutti_comm *comm)
{
    uint32_t *data = allocate(WORDS * sizeof *data), word = 0;
    tutti_work *work;

    MUST(carry(broadcasts, data, WORDS, comm, TUTTI_NO_STREAM, &work));
    for (int index = 0; index < 2; index++)
        tutti_send(&word, 1, TUTTI_UINT32, SENDER, comm, TUTTI_NO_STREAM, NULL);
    stop_self(0, STOP_TIME);
    expect_right_or_failed(work, data, WORDS);
    free(data);
}

enum sending { SEND_FROM_GPU, BROADCAST_FROM_GPU, JOINED_SEND_FROM_HOST };

static void send_and_stall(enum sending sending, const struct sum *sum, uint32_t *host)
{
    bool broadcasts = sending == BROADCAST_FROM_GPU;
    tutti_work *send = NULL, *stalled = NULL;
    pthread_t thread;
    uint32_t word;

    MUST(tutti_recv(&word, 1, TUTTI_UINT32, RECEIVER, sum->comm, TUTTI_NO_STREAM, NULL));
    pause_for(0.002);
    if (sending == JOINED_SEND_FROM_HOST) {
        MUST(carry(false, host, WORDS, sum->comm, TUTTI_NO_STREAM, &send));
        MUST(tutti_work_join(send, own_stream()));
    } else {
        /* The second call's data takes the place of the first one's in pinned memory. */
        MUST(carry(broadcasts, sum->input, WORDS, sum->comm, own_stream(), NULL));
        MUST(carry(broadcasts, sum->output, WORDS, sum->comm, own_stream(), NULL));
    }
    pause_for(0.05);
    if (pthread_create(&thread, NULL, abort_soon, sum->comm) != 0)
        give_up("cannot start a thread");
    tutti_recv(sum->output, 1, TUTTI_UINT32, RECEIVER, sum->comm, TUTTI_NO_STREAM, &stalled);
    expect_to_drain(own_stream(), STOP_TIME + 1);
    memset(host, OVERWRITTEN, WORDS * sizeof *host);
    pthread_join(thread, NULL);
    if (send)
        tutti_work_wait(send, 20);
    if (stalled)
        tutti_work_wait(stalled, 20);
    MUST(tutti_work_free(send));
    MUST(tutti_work_free(stalled));
}

static void fail_with_data_under_way(enum sending sending)
{
    if (!can_stall(1))
        return;
    for (int round = 0; round < ROUNDS; round++) {
        struct sum sum = sum_create(world_with_timeout(0), WORDS, TEST_MEMORY_DEVICE);
        uint32_t *host = allocate(WORDS * sizeof *host);

        /* The two sums set up what calls with and without a stream need of the GPU. */
        sum_queue(&sum, own_stream(), 0);
        expect_right_words(own_stream(), "a sum before the failure");
        for (size_t index = 0; index < WORDS; index++)
            host[index] = RIGHT;
        test_memory_upload(sum.input, host, WORDS * sizeof *host);
        connect_all_pairs(sum.comm);
        MUST(sum_start(&sum, TUTTI_NO_STREAM, NULL));
        meet();
        if (job.rank == SENDER)
            send_and_stall(sending, &sum, host);
        else
            receive_while_stopped(sending == BROADCAST_FROM_GPU, sum.comm);
        meet();
        MUST(tutti_comm_destroy(sum.comm));
        sum_release(&sum);
        free(host);
    }
}

static void released_stream_spoils_no_send(void)
{
    fail_with_data_under_way(SEND_FROM_GPU);
}

static void released_stream_spoils_no_broadcast(void)
{
    fail_with_data_under_way(BROADCAST_FROM_GPU);
}

static void released_join_spoils_no_send(void)
{
    fail_with_data_under_way(JOINED_SEND_FROM_HOST);
}

/* The send that stalls is the one that was joined: its copy from the GPU comes behind the kernel
 * that overwrites the buffer. Every 256th message waits for its receiver before it reads that. */
static void send_that_stalls_behind_its_join_is_not_made(void)
{
    enum { PACED = 256, FEW_WORDS = 100 };

    if (!can_stall(2))
        return;
    struct sum sum = sum_create(world_with_timeout(0), FEW_WORDS, TEST_MEMORY_DEVICE);
    tutti_stream other = test_stream_create();
    uint32_t data[FEW_WORDS] = {0};
    tutti_work *work;

    test_stream_fill(own_stream(), (struct test_words){sum.input, FEW_WORDS, RIGHT, 0}, 0);
    test_stream_synchronize(own_stream());
    for (int message = 1; message < PACED; message++)
        MUST(carry(false, sum.output, 1, sum.comm, TUTTI_NO_STREAM, NULL));
    if (job.rank == SENDER) {
        MUST(carry(false, sum.input, FEW_WORDS, sum.comm, TUTTI_NO_STREAM, &work));
        for (int index = 0; index < 2; index++) {
            tutti_stream stream = index == 0 ? own_stream() : other;

            MUST(tutti_work_join(work, stream));
            test_stream_fill(stream, (struct test_words){sum.input, FEW_WORDS, OVERWRITTEN, 0}, 0);
        }
        meet();
        abort_soon(sum.comm);
        expect_to_drain(own_stream(), 1);
        tutti_work_wait(work, 20);
        MUST(tutti_work_free(work));
    } else {
        meet();
        pause_for(0.05);
        if (carry(false, data, FEW_WORDS, sum.comm, TUTTI_NO_STREAM, &work) == TUTTI_OK) {
            stop_self(0, STOP_TIME);
            expect_right_or_failed(work, data, FEW_WORDS);
        }
    }
    expect_to_fail(sum.comm, TUTTI_ERR_ABORTED, 1);
    meet();
    test_stream_destroy(other);
    MUST(tutti_comm_destroy(sum.comm));
    sum_release(&sum);
}

const struct scenario stream_stalls_scenarios[] = {
    SCENARIO(released_stream_spoils_no_send, 2), SCENARIO(released_stream_spoils_no_broadcast, 2),
    SCENARIO(released_join_spoils_no_send, 2),
    SCENARIO(send_that_stalls_behind_its_join_is_not_made, 2), END_OF_SCENARIOS};
