/* Layouts on a GPU: straight from one to another in a node, and the unpack kernel between nodes. */
#include "../device/test_memory.h"
#include "call.h"
#include "suites.h"
#include "sums.h"
#include "tutti_private.h"

#include <string.h>

enum { ROW = 64, PITCH = 128 };

/* Rows of bytes, which rank 0 has in one run on the host, and the others with gaps on a GPU. */
struct rows {
    size_t count;
    tutti_type type;
    struct buffer buffer;
};

static struct rows rows_create(size_t count)
{
    struct rows rows = {.count = count};
    size_t pitch = job.rank == 0 ? ROW : PITCH;

    MUST(tutti_type_vector(count, ROW, (ptrdiff_t)pitch, TUTTI_BYTE, &rows.type));
    rows.buffer = buffer_create(job.rank == 0 ? MEMORY_HOST : MEMORY_DEVICE, count * pitch, 0);
    buffer_store(&rows.buffer);
    return rows;
}

static void rows_release(struct rows *rows)
{
    MUST(tutti_type_free(rows->type));
    buffer_release(&rows->buffer);
}

static bool has_stream(void)
{
    return job.streams == STREAMS_ALWAYS && job.rank != 0;
}

/* Every row of every round differs. */
static tutti_status broadcast_rows(struct rows *rows, uint64_t round, tutti_comm *comm,
                                   tutti_work **work)
{
    for (size_t row = 0; row < rows->count; row++) {
        unsigned char *place = rows->buffer.image + row * (rows->buffer.bytes / rows->count);

        for (size_t at = 0; at < ROW; at += sizeof(uint64_t))
            memcpy(place + at, &(uint64_t){round << 32 | (row * ROW + at)}, sizeof(uint64_t));
    }
    if (job.rank == 0)
        buffer_store(&rows->buffer);
    return tutti_broadcast(rows->buffer.data, 1, rows->type, 0, comm,
                           has_stream() ? own_stream() : TUTTI_NO_STREAM, work);
}

/* The launch sets the kernel's blocks. Most messages have fewer chunks than those, and a few have
 * several pieces. */
static void ten_thousand_broadcasts_are_unpacked(void)
{
    enum { BROADCASTS = 10000, LARGE_EVERY = 1000 };
    static const size_t counts[] = {1, 3, 65, 200, 600, 70000};
    struct rows rows[LENGTH_OF(counts)];
    const size_t large = LENGTH_OF(counts) - 1;

    if (!need_gpu())
        return;
    for (size_t i = 0; i <= large; i++)
        rows[i] = rows_create(counts[i]);
    for (uint64_t round = 1; round <= BROADCASTS; round++) {
        struct rows *chosen =
            &rows[round % LARGE_EVERY == 0 ? large : mix(job.seed, round) % large];

        MUST(broadcast_rows(chosen, round, world(), NULL));
        if (has_stream())
            test_stream_synchronize(own_stream());
        if (!buffer_check(&chosen->buffer, "buffer", "an unpacked broadcast"))
            give_up("broadcast %d of %zu rows is wrong", (int)round, chosen->count);
    }
    for (size_t i = 0; i <= large; i++)
        rows_release(&rows[i]);
}

/* The receiver aborts while pieces land. Once it has its error, nothing writes to its buffer. */
static void abort_ends_the_unpack_kernel(void)
{
    enum { ROWS = 100000, ROUNDS = 12 };
    double duration = 0;

    if (!need_gpu())
        return;
    struct rows rows = rows_create(ROWS);
    for (int round = -2; round < ROUNDS; round++) {
        tutti_comm *comm = world_with_timeout(0);
        tutti_work *work;
        bool done = false;

        MUST(broadcast_rows(&rows, (uint64_t)round + 2, comm, &work));
        meet();
        double start = now();
        while (job.rank == 1 && round >= 0 && !done && now() < start + duration * round / ROUNDS)
            MUST(tutti_work_test(work, &done));
        if (job.rank == 1 && round >= 0)
            MUST(tutti_comm_abort(comm));

        tutti_status status = tutti_work_wait(work, TUTTI_KEEP_TIMEOUT);
        duration = round < 0 ? now() - start : duration;
        if (status != TUTTI_OK) {
            expect_status(status, TUTTI_ERR_ABORTED, NULL, "a broadcast");
            memset(rows.buffer.image, round, rows.buffer.bytes);
            buffer_store(&rows.buffer);
        }
        meet();
        buffer_check(&rows.buffer, "buffer", "a broadcast, aborted or not");
        MUST(tutti_work_free(work));
        MUST(tutti_comm_destroy(comm));
    }
    rows_release(&rows);
    expect_usable(world());
}

/* Each rank is a node, and rank 2 has the strided layout. */
static void every_receiver_uses_the_unpack_kernel(void)
{
    enum { STRIDED = 2, GRAIN = 20000 };

    if (!need_gpu())
        return;
    for (enum collective collective = BARRIER; collective <= RECV; collective++) {
        struct trial trial = {.collective = collective,
                              .grain = GRAIN,
                              .count = 4,
                              .counts = four_each,
                              .root = collective_is(collective, TO_ROOT) ? STRIDED : 0,
                              .shaping = SHAPED_BY_RANK,
                              .memory = MEMORY_DEVICE};
        uint64_t before = tutti_private_traffic().unpacked;

        if (collective == BARRIER || collective == SEND)
            continue;
        if (collective == RECV && job.rank == 0) {
            trial.collective = SEND;
            trial.root = STRIDED;
        }
        if (collective != RECV || job.rank == 0 || job.rank == STRIDED)
            run_trial(trial, world());
        expect(job.rank != STRIDED ||
                   tutti_private_traffic().unpacked - before >= trial.count * GRAIN * sizeof(float),
               "%s went without the unpack kernel", collective_name(collective));
    }
}

/* A call without data would take no path. */
static size_t one_to_five(int from, int to)
{
    return 1 + (size_t)(from + 2 * to) % 5;
}

static void layouts_stay_on_the_gpu(void)
{
    if (!need_gpu())
        return;
    FOR_EACH_COLLECTIVE (collective) {
        if (collective == BARRIER || collective_is(collective, REDUCES))
            continue;
        for (uint64_t salt = 0; salt < 3; salt++) {
            run_trial((struct trial){.collective = collective,
                                     .count = 5,
                                     .counts = one_to_five,
                                     .grain = 60,
                                     .shaping = SHAPED_AT_RANDOM,
                                     .memory = MEMORY_DEVICE,
                                     .salt = salt},
                      world());
            const char *path = tutti_comm_last_path(world());
            expect(strcmp(path, blocking_path()) == 0, "%s took the path %s",
                   collective_name(collective), path);
        }
    }
}

const struct scenario gpu_layouts_scenarios[] = {
    SCENARIO(layouts_stay_on_the_gpu, 2), SCENARIO(ten_thousand_broadcasts_are_unpacked, 2),
    SCENARIO(abort_ends_the_unpack_kernel, 2), SCENARIO(every_receiver_uses_the_unpack_kernel, 3),
    END_OF_SCENARIOS};
