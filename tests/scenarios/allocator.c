/* The allocator: no block is reused in flight, and all come back. */
#include "call.h"
#include "suites.h"
#include "sums.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

enum { UNIT = 512, MOST_TRIMS = 10 };

/* A trim gives peers a second to close their mappings, which on a busy GPU may be too little. */
static bool start_empty(void)
{
    if (!need_gpu())
        return false;
    own_stream();
    trim_on_all_ranks();
    for (int tries = 1; tries < MOST_TRIMS && !on_all_ranks(stats_now().reserved_bytes == 0);
         tries++)
        trim_on_all_ranks();
    return on_all_ranks(expect(stats_now().reserved_bytes == 0,
                               "%zu bytes stay reserved after a trim", stats_now().reserved_bytes));
}

static bool overlap(const void *a, size_t a_bytes, const void *b, size_t b_bytes)
{
    return (uintptr_t)a < (uintptr_t)b + b_bytes && (uintptr_t)b < (uintptr_t)a + a_bytes;
}

/* Frees the call's buffers, whose pointers lie inside their blocks, and tries to get them again. */
static void expect_buffers_held(struct call *call)
{
    struct buffer *buffers[] = {&call->send.buffer, &call->recv.buffer};
    bool used[] = {call->send.buffer.bytes > 0,
                   call->recv.buffer.bytes > 0 &&
                       !(call->trial.collective == EXSCAN && call->rank == 0)};

    for (size_t side = 0; side < LENGTH_OF(buffers); side++) {
        struct buffer *buffer = buffers[side];
        void *probe;

        if (!used[side])
            continue;
        buffer_free_early(buffer);
        MUST(tutti_malloc(&probe, buffer->bytes + 2 * UNIT, own_stream()));
        expect(!overlap(probe, buffer->bytes + 2 * UNIT, buffer->data, buffer->bytes),
               "%s: its %s was handed out again", call->description, side ? "output" : "input");
        MUST(tutti_free(probe));
    }
}

static size_t many_each(int from, int to)
{
    return (size_t)300 + (size_t)from + (size_t)to;
}

enum holding { BEHIND_A_GATE, BESIDE_A_GATE, IN_A_GROUP, HOLDINGS };

static void run_held(enum collective collective, enum holding holding, tutti_stream stream)
{
    struct trial trial = {.collective = collective,
                          .count = 300,
                          .counts = many_each,
                          .memory = MEMORY_TUTTI,
                          .streams = STREAMS_NEVER};
    bool pairwise = collective == SEND || collective == RECV;
    struct gate gate = {0};
    tutti_work *work = NULL;

    /* The counterpart, which has no stream, could not run while the gate is closed. */
    if (pairwise && gpu_has_few_connections() && holding != IN_A_GROUP)
        return;
    trial.root = pairwise ? job.rank : 0;
    struct call *call = call_prepare(trial, world());
    trial.collective = collective == SEND ? RECV : SEND;
    trial.memory = MEMORY_DEVICE;
    struct pending counterpart = pairwise ? start_trial(trial, world()) : (struct pending){0};

    if (holding == IN_A_GROUP) {
        MUST(tutti_group_start());
    } else {
        gate = gate_close(stream);
        call->stream = stream;
    }
    MUST(call_start(call, holding == BESIDE_A_GATE ? &work : NULL));
    expect_buffers_held(call);
    if (holding == IN_A_GROUP)
        MUST(tutti_group_end(NULL));
    else
        gate_open(gate);
    if (work)
        finish_trial((struct pending){call, work});
    else
        call_finish(call);
    if (pairwise)
        finish_trial(counterpart);
    expect_nothing_pending();
}

/* It walks the table of operations, so that a new one cannot be left out. */
static void every_operation_holds_its_input_and_output(void)
{
    if (!start_empty() || !need(!launches_block(), "launches block"))
        return;
    tutti_stream stream = test_stream_create();
    for (enum collective collective = BARRIER; collective < OPERATION_COUNT; collective++)
        for (enum holding holding = BEHIND_A_GATE; holding < HOLDINGS; holding++)
            run_held(collective, holding, stream);
    test_stream_destroy(stream);
    expect(stats_now().allocated_bytes == 0, "blocks are left over");
}

/* Such a call is not looked at before its group ends. Its displacement leads to another block. */
static void call_on_a_communicator_of_its_own_group_holds_its_blocks(void)
{
    if (!start_empty())
        return;
    size_t counts[MAX_RANKS] = {0};
    ptrdiff_t displacements[MAX_RANKS] = {0};
    tutti_comm *parent = world(), *made = NULL;
    void *input, *output, *probe;

    MUST(tutti_malloc(&input, UNIT, own_stream()));
    MUST(tutti_malloc(&output, UNIT, own_stream()));
    counts[job.rank] = UNIT;
    displacements[job.rank] = (ptrdiff_t)((uintptr_t)output - (uintptr_t)input);
    MUST(tutti_group_start());
    MUST(tutti_comm_dup(parent, &made));
    MUST(tutti_alltoallv(input, counts, (ptrdiff_t[MAX_RANKS]){0}, TUTTI_BYTE, input, counts,
                         displacements, TUTTI_BYTE, made, own_stream(), NULL));
    MUST(tutti_free(input));
    MUST(tutti_free(output));
    MUST(tutti_malloc(&probe, UNIT, own_stream()));
    expect(probe != input, "the input was handed out again");
    expect(probe != output, "the output was handed out again");
    MUST(tutti_free(probe));
    MUST(tutti_group_end(NULL));
    test_stream_synchronize(own_stream());
    expect_nothing_pending();
    MUST(tutti_comm_status(made));
    MUST(tutti_comm_destroy(made));
}

struct freeing {
    void *block;
    int device;
    size_t pending_bytes;
};

static void *free_and_look(void *context)
{
    struct freeing *freeing = context;

    test_memory_select(freeing->device);
    MUST(tutti_free(freeing->block));
    freeing->block = NULL;
    freeing->pending_bytes = stats_now().pending_bytes;
    return NULL;
}

/* As a user op, it runs in the middle of the call. */
static void have_another_thread_free(const void *left, void *right, size_t count, void *context)
{
    pthread_t thread;

    (void)left, (void)right, (void)count;
    if (pthread_create(&thread, NULL, free_and_look, context) != 0)
        give_up("cannot start a thread");
    pthread_join(thread, NULL);
}

static void blocking_call_holds_what_another_thread_frees(void)
{
    if (!start_empty())
        return;
    struct freeing freeing = {.device = test_memory_current()};
    tutti_op op;

    MUST(tutti_malloc(&freeing.block, UNIT, TUTTI_NO_STREAM));
    MUST(tutti_op_create(have_another_thread_free, &freeing, true, &op));
    MUST(tutti_allreduce(TUTTI_IN_PLACE, freeing.block, 1, TUTTI_INT32, op, world(),
                         TUTTI_NO_STREAM, NULL));
    expect(freeing.block || freeing.pending_bytes == UNIT, "the block was cached during the call");
    expect(!on_all_ranks(freeing.block != NULL), "the op ran on no rank");
    MUST(tutti_free(freeing.block));
    MUST(tutti_op_free(op));
    expect_nothing_pending();
}

static void freed_output_is_safe_under_a_cap_of_four_blocks(void)
{
    enum { COUNT = 300000, BYTES = COUNT * sizeof(uint32_t) };

    if (!start_empty())
        return;
    tutti_stream home = own_stream(), other = test_stream_create();
    size_t limit = 4 * round_up(BYTES, UNIT);
    /* Between nodes, a round moves too much for a long test. */
    size_t count = setting_is("TUTTI_NODE_MAP", NULL) ? 1000 : COUNT / 30;

    MUST(tutti_memory_set_limit(test_memory_current(), limit));
    for (unsigned round = 0; round < 5 * job.rounds; round++) {
        void *output, *next;

        MUST(tutti_malloc(&output, BYTES, home));
        /* The block's last user on its own stream comes first. */
        test_stream_synchronize(home);
        test_stream_fill(other, (struct test_words){output, count, 1, 1}, round % 50 ? 0 : 0.005);
        MUST(tutti_allreduce(TUTTI_IN_PLACE, output, count, TUTTI_UINT32, TUTTI_SUM, world(), other,
                             NULL));
        MUST(tutti_free(output));
        MUST(tutti_malloc(&next, BYTES, home));
        test_stream_fill(home, (struct test_words){next, count, 7, 0}, 0);
        if (round % 50 == 0)
            test_stream_synchronize(other);
        test_stream_check(home, (struct test_words){next, count, 7, 0});
        MUST(tutti_free(next));
    }
    expect_right_words(other, "the sums' stream");
    expect_right_words(home, "a block that was filled with 7s");
    expect(stats_now().reserved_bytes <= limit, "the limit was passed");
    MUST(tutti_memory_set_limit(test_memory_current(), 0));
    test_stream_destroy(other);
}

static void recorded_stream_holds_a_block(void)
{
    if (!start_empty() || !need(!launches_block(), "launches block"))
        return;
    tutti_stream other = test_stream_create();
    char *first, *second, *third;

    MUST(tutti_malloc((void **)&first, 1000, own_stream()));
    struct gate gate = gate_close(other);
    MUST(tutti_record_stream(first + 999, other));
    MUST(tutti_record_stream(first, other));
    MUST(tutti_free(first));
    MUST(tutti_malloc((void **)&second, 1000, own_stream()));
    expect(second != first && stats_now().pending_bytes == 2 * UNIT, "the block was not held");
    gate_open(gate);
    test_stream_synchronize(other);
    expect_nothing_pending();
    MUST(tutti_malloc((void **)&third, 1000, own_stream()));
    expect(third == first, "the block did not come back");
    MUST(tutti_free(second));
    MUST(tutti_free(third));
    test_stream_destroy(other);
}

static void bad_frees_harm_nothing(void)
{
    if (!start_empty())
        return;
    void *foreign = test_memory_allocate(TEST_MEMORY_DEVICE, 100), *none = &none;
    tutti_memory_stats unset = {0};
    char *kept, *freed;

    MUST(tutti_malloc((void **)&kept, 1000, own_stream()));
    MUST(tutti_malloc((void **)&freed, 1000, TUTTI_NO_STREAM));
    MUST(tutti_free(freed));
    EXPECT_STATUS(tutti_free(freed), TUTTI_ERR_INVALID, "free already");
    EXPECT_STATUS(tutti_free(kept + 1), TUTTI_ERR_INVALID, "not at its start");
    EXPECT_STATUS(tutti_free(foreign), TUTTI_ERR_INVALID, "tutti_malloc");
    EXPECT_STATUS(tutti_free(&unset), TUTTI_ERR_INVALID, "tutti_malloc");
    EXPECT_STATUS(tutti_free(NULL), TUTTI_OK, NULL);
    EXPECT_STATUS(tutti_record_stream(freed, own_stream()), TUTTI_ERR_INVALID, "free already");
    EXPECT_STATUS(tutti_record_stream(foreign, own_stream()), TUTTI_ERR_INVALID, "tutti_malloc");
    EXPECT_STATUS(tutti_record_stream(kept, TUTTI_NO_STREAM), TUTTI_ERR_INVALID, "NO_STREAM");
    EXPECT_STATUS(tutti_malloc(NULL, 1, own_stream()), TUTTI_ERR_INVALID, "NULL");
    EXPECT_STATUS(tutti_malloc(&none, SIZE_MAX, own_stream()), TUTTI_ERR_NO_MEMORY, "bytes");
    EXPECT_STATUS(tutti_malloc(&none, (size_t)1 << 44, own_stream()), TUTTI_ERR_NO_MEMORY,
                  "1024 allocated");
    EXPECT_STATUS(tutti_malloc(&none, 0, own_stream()), TUTTI_OK, NULL);
    EXPECT_STATUS(tutti_memory_get_stats(0, &unset), TUTTI_ERR_INVALID, "STATS_INIT");
    EXPECT_STATUS(tutti_memory_trim(-1), TUTTI_ERR_INVALID, "no GPU -1");
    expect(!none && stats_now().allocated_bytes == 2 * UNIT, "a refused call changed the books");
    MUST(tutti_free(kept));
    test_memory_free(foreign);
}

/* The model is a list of ranges. A block may be handed out unless it overlaps one that is live, one
 * that was freed on another stream, or one that the gated stream still uses. */
struct range {
    char *start;
    size_t bytes;
    int stream;
    bool live, gated;
};

enum { MODEL_STEPS = 1500, MODEL_STREAMS = 2, MOST_LIVE = 40 };

static void allocate_in_model(struct range *ranges, size_t count, const tutti_stream *streams,
                              uint64_t *chance)
{
    struct range *range = &ranges[count];
    size_t bytes = 1 + draw(chance, (size_t)1 << (8 + draw(chance, 15)));

    *range = (struct range){
        .bytes = round_up(bytes, UNIT), .stream = (int)draw(chance, MODEL_STREAMS), .live = true};
    MUST(tutti_malloc((void **)&range->start, bytes, streams[range->stream]));
    bool right = (uintptr_t)range->start % 256 == 0;
    for (const struct range *other = ranges; other < range; other++)
        if (other->live || other->gated || other->stream != range->stream)
            right &= !overlap(range->start, range->bytes, other->start, other->bytes);
    expect(right, "%zu bytes at %p are in use, or misaligned", bytes, (void *)range->start);
}

static void expect_books(const struct range *ranges, size_t count)
{
    tutti_memory_stats stats = stats_now();
    size_t allocated = 0, pending = 0;

    for (const struct range *range = ranges; range < ranges + count; range++) {
        allocated += range->live ? range->bytes : 0;
        pending += !range->live && range->gated ? range->bytes : 0;
    }
    expect(stats.allocated_bytes == allocated && stats.pending_bytes == pending &&
               stats.reserved_bytes >= allocated + pending &&
               stats.peak_allocated_bytes >= allocated,
           "%zu bytes are allocated and %zu pending, not %zu and %zu", stats.allocated_bytes,
           stats.pending_bytes, allocated, pending);
}

/* If blocks did not merge again, the trim at the end would find no whole slab. */
static void allocator_follows_a_simple_model(void)
{
    if (!start_empty() || !need(!launches_block(), "launches block"))
        return;
    tutti_stream streams[] = {own_stream(), test_stream_create()}, gated = test_stream_create();
    struct range *ranges = allocate(MODEL_STEPS * sizeof *ranges), *live[MOST_LIVE] = {0};
    uint64_t chance = mix(job.seed, (uint64_t)job.rank);
    struct gate gate = gate_close(gated);
    size_t count = 0;

    for (int step = 1; step <= MODEL_STEPS; step++) {
        struct range **place = &live[draw(&chance, MOST_LIVE)], *range = *place;

        if (!range) {
            allocate_in_model(ranges, count, streams, &chance);
            *place = &ranges[count++];
        } else if (draw(&chance, 8) == 0) {
            MUST(tutti_record_stream(range->start + draw(&chance, range->bytes), gated));
            range->gated = true;
        } else {
            MUST(tutti_free(range->start));
            range->live = false;
            *place = NULL;
        }
        expect_books(ranges, count);
        if (step % 250 > 0)
            continue;
        gate_open(gate);
        test_stream_synchronize(gated);
        for (range = ranges; range < ranges + count; range++)
            range->gated &= range->live;
        expect_books(ranges, count);
        if (step < MODEL_STEPS)
            gate = gate_close(gated);
    }
    for (size_t index = 0; index < MOST_LIVE; index++)
        MUST(tutti_free(live[index] ? live[index]->start : NULL));
    test_stream_synchronize(gated);
    expect(stats_now().slab_allocations > 0 && stats_now().reserved_bytes < 256 * MIB,
           "blocks were not reused: %zu MiB are reserved", stats_now().reserved_bytes / MIB);
    start_empty();
    test_stream_destroy(streams[1]);
    test_stream_destroy(gated);
    free(ranges);
}

static void cache_is_given_back_before_memory_runs_out(void)
{
    if (!start_empty())
        return;
    tutti_stream other = test_stream_create();
    void *first, *second, *third = NULL;

    MUST(tutti_memory_set_limit(test_memory_current(), 20 * MIB));
    MUST(tutti_malloc(&first, 12 * MIB, other));
    test_stream_fill(own_stream(), (struct test_words){first, 1, 0, 0}, 0.05);
    MUST(tutti_record_stream(first, own_stream()));
    MUST(tutti_free(first));
    EXPECT_STATUS(tutti_malloc(&second, 14 * MIB, own_stream()), TUTTI_OK, NULL);
    expect(test_stream_query(own_stream()), "a pending block was not waited for");
    EXPECT_STATUS(tutti_malloc(&third, 14 * MIB, own_stream()), TUTTI_ERR_NO_MEMORY, "limit");
    MUST(tutti_free(second));
    MUST(tutti_memory_set_limit(test_memory_current(), 0));
    test_stream_destroy(other);
}

static bool peers_map_blocks(void)
{
    return !setting_is("TUTTI_NODE_MAP", NULL) && !setting_is("TUTTI_GPU_PEER", "0");
}

/* One rank trims while its peers are outside Tutti. The test-only device ends a process that uses
 * a freed slab, and counts what a process still has mapped. */
static void slabs_serve_many_calls_and_peers_let_them_go(void)
{
    if (!start_empty())
        return;
    bool counts_mappings = gpu_is_fake();
    size_t slabs = stats_now().slab_allocations, mapped = 0;

    for (int round = 0; round < 2 * job.size; round++) {
        struct sum sum = {.comm = world(), .count = 40000 + 3000 * (size_t)round};

        MUST(tutti_malloc(&sum.input, sum.count * sizeof(uint32_t), own_stream()));
        MUST(tutti_malloc(&sum.output, sum.count * sizeof(uint32_t), own_stream()));
        sum_block(&sum, own_stream());
        MUST(tutti_free(sum.input));
        MUST(tutti_free(sum.output));
        expect_right_words(own_stream(), "a sum in the allocator's blocks");
        expect_nothing_pending();
    }
    if (peers_map_blocks())
        expect_path_in_a_node(world(), "gpu");
    expect(stats_now().slab_allocations <= slabs + 2, "slabs were not reused");
    mapped = test_memory_used();
    meet();
    if (job.rank == 0) {
        MUST(tutti_memory_trim(test_memory_current()));
        expect(stats_now().reserved_bytes == 0, "a slab was kept");
    }
    meet();
    if (counts_mappings && peers_map_blocks() && test_memory_has_mps())
        expect(test_memory_used() <= mapped - 2 * MIB, "a freed slab is still mapped");
}

/* Rank 0 has two slabs of 2 MiB, each on a stream of its own and with a slow kernel still to come.
 * Another rank maps them, and cannot close them while its stream waits for rank 0. */
static void leave_two_slabs_mapped(const tutti_stream *streams, struct sum *next)
{
    void *blocks[2];

    for (int index = 0; index < 2; index++) {
        MUST(tutti_malloc(&blocks[index], 128 * KIB, streams[index]));
        MUST(tutti_allreduce(TUTTI_IN_PLACE, blocks[index], 128 * KIB / sizeof(int32_t),
                             TUTTI_INT32, TUTTI_MAX, world(), TUTTI_NO_STREAM, NULL));
    }
    if (job.rank != 0)
        sum_queue(next, own_stream(), 0);
    meet();
    for (int index = 0; index < 2; index++) {
        if (job.rank == 0)
            test_stream_fill(streams[index], (struct test_words){blocks[index], 100, 1, 0}, 0.05);
        MUST(tutti_free(blocks[index]));
    }
    expect_nothing_pending();
}

static void run_short_of_memory(const tutti_stream *streams)
{
    size_t slabs = stats_now().slab_allocations;
    void *block = NULL;

    MUST(tutti_memory_set_limit(test_memory_current(), 4 * MIB));
    if (expect(tutti_malloc(&block, 2 * MIB, own_stream()) == TUTTI_OK, "%s", tutti_last_error())) {
        test_stream_fill(own_stream(), (struct test_words){block, 100, 7, 0}, 0);
        test_stream_synchronize(streams[0]);
        test_stream_synchronize(streams[1]);
        test_stream_check(own_stream(), (struct test_words){block, 100, 7, 0});
        expect_right_words(own_stream(), "a slab that another stream had");
    }
    expect(stats_now().slab_allocations == slabs, "a slab was allocated anew");
    MUST(tutti_free(block));
    EXPECT_STATUS(tutti_malloc(&block, 5 * MIB, own_stream()), TUTTI_ERR_NO_MEMORY, "limit");
    expect(!strstr(tutti_last_error(), "peers"), "a hopeless request waited for peers");
    EXPECT_STATUS(tutti_malloc(&block, 3 * MIB, own_stream()), TUTTI_ERR_NO_MEMORY,
                  "peers still map");
}

static void slabs_that_peers_map_serve_other_streams(void)
{
    if (!start_empty() ||
        !need(!launches_block() && peers_map_blocks() && test_memory_has_mps(),
              "it needs MPS, peers that map blocks, and launches that do not block"))
        return;
    struct sum next = sum_create(world(), 100, TEST_MEMORY_DEVICE);
    tutti_stream streams[] = {test_stream_create(), test_stream_create()};
    void *large = NULL;

    leave_two_slabs_mapped(streams, &next);
    if (job.rank == 0) {
        run_short_of_memory(streams);
        sum_queue(&next, own_stream(), 0);
    }
    expect_right_words(own_stream(), "a sum after a refusal");
    meet();
    if (job.rank == 0)
        EXPECT_STATUS(tutti_malloc(&large, 3 * MIB, own_stream()), TUTTI_OK, NULL);
    meet();
    MUST(tutti_free(large));
    MUST(tutti_memory_set_limit(test_memory_current(), 0));
    test_stream_destroy(streams[0]);
    test_stream_destroy(streams[1]);
    sum_release(&next);
}

/* The pending block comes back only after the refusal, so a wait for it would never end. */
static void hopeless_request_waits_for_no_pending_block(void)
{
    if (!start_empty() || !need(!launches_block(), "launches block"))
        return;
    tutti_stream other = test_stream_create();
    void *block;

    MUST(tutti_malloc(&block, UNIT, own_stream()));
    struct gate gate = gate_close(other);
    MUST(tutti_record_stream(block, other));
    MUST(tutti_free(block));
    EXPECT_STATUS(tutti_malloc(&block, (size_t)1 << 44, own_stream()), TUTTI_ERR_NO_MEMORY,
                  "512 pending");
    gate_open(gate);
    test_stream_synchronize(other);
    test_stream_destroy(other);
}

/* Takes the one block that the limit allows, and sees that no other stream still writes it. */
static void expect_safe_reuse(const char *what)
{
    void *block;

    MUST(tutti_malloc(&block, 2 * MIB, own_stream()));
    test_stream_fill(own_stream(), (struct test_words){block, 100, 7, 0}, 0);
    test_memory_free_waiting(test_memory_allocate(TEST_MEMORY_DEVICE, 1));
    test_stream_check(own_stream(), (struct test_words){block, 100, 7, 0});
    expect_right_words(own_stream(), what);
    MUST(tutti_free(block));
}

/* The destroyed stream's kernel is still to come. With a successor, its handle may be that one's.
 */
static void destroy_recorded_stream(bool forgets, bool has_successor)
{
    tutti_stream gone = test_stream_create(), successor = NULL;
    void *block;

    MUST(tutti_memory_set_limit(test_memory_current(), 2 * MIB));
    MUST(tutti_malloc(&block, 2 * MIB, own_stream()));
    MUST(tutti_record_stream(block, gone));
    test_stream_fill(gone, (struct test_words){block, 100, 1, 0}, 0.05);
    if (forgets)
        MUST(tutti_forget_stream(gone));
    test_stream_destroy(gone);
    if (has_successor)
        successor = test_stream_create();
    MUST(tutti_free(block));
    if (forgets && !has_successor)
        expect_nothing_pending();
    expect_safe_reuse("a block that a destroyed stream had used");
    MUST(tutti_memory_set_limit(test_memory_current(), 0));
    if (successor)
        test_stream_destroy(successor);
}

static void forgotten_stream_is_destroyed_before_the_free(void)
{
    if (!start_empty())
        return;
    EXPECT_STATUS(tutti_forget_stream(TUTTI_NO_STREAM), TUTTI_ERR_INVALID, "NO_STREAM");
    destroy_recorded_stream(true, false);
    destroy_recorded_stream(true, true);
}

static void *free_block(void *block)
{
    MUST(tutti_free(block));
    return NULL;
}

/* With many streams the free takes a while, and it comes to the first one last. Had that gone by
 * then, the block would stay pending. */
static void stream_is_forgotten_while_another_thread_frees(void)
{
    enum { STREAMS = 2000, ROUNDS = 10 };

    if (!start_empty() || !need(gpu_is_fake(), "only a crash would show it with CUDA"))
        return;
    tutti_stream *streams = allocate(STREAMS * sizeof(tutti_stream));

    for (size_t index = 1; index < STREAMS; index++)
        streams[index] = test_stream_create();
    for (int round = 0; round < ROUNDS && stats_now().pending_bytes == 0; round++) {
        pthread_t thread;
        void *block;

        streams[0] = test_stream_create();
        MUST(tutti_malloc(&block, UNIT, own_stream()));
        for (size_t index = 0; index < STREAMS; index++)
            MUST(tutti_record_stream(block, streams[index]));
        if (pthread_create(&thread, NULL, free_block, block) != 0)
            give_up("cannot start a thread");
        while (tutti_record_stream(block, own_stream()) == TUTTI_OK)
            pause_for(20e-6);
        MUST(tutti_forget_stream(streams[0]));
        test_stream_destroy(streams[0]);
        pthread_join(thread, NULL);
        expect_nothing_pending();
    }
    for (size_t index = 1; index < STREAMS; index++)
        test_stream_destroy(streams[index]);
    free(streams);
}

static void block_of_a_stream_that_just_went_stays_held(void)
{
    if (!start_empty() || !need(gpu_is_fake(), "CUDA may crash on a destroyed stream"))
        return;
    destroy_recorded_stream(false, false);
    destroy_recorded_stream(false, true);
}

/* The stream may go once it is forgotten, or once the block is freed. Its kernel is still to come.
 */
static void stream_that_got_no_event_may_be_destroyed(void)
{
    if (!need(setting_is("FAKE_DEVICE_FAULTS", NULL), "it needs a GPU without events") ||
        !start_empty())
        return;
    MUST(tutti_memory_set_limit(test_memory_current(), 2 * MIB));
    for (int forgets = 1; forgets >= 0; forgets--) {
        tutti_stream gone = test_stream_create();
        void *block;

        MUST(tutti_malloc(&block, 2 * MIB, own_stream()));
        MUST(tutti_record_stream(block, gone));
        test_stream_fill(gone, (struct test_words){block, 100, 1, 0}, 0.05);
        MUST(forgets ? tutti_forget_stream(gone) : tutti_free(block));
        test_stream_destroy(gone);
        if (forgets)
            MUST(tutti_free(block));
        expect_safe_reuse("a block whose stream got no event");
    }
    MUST(tutti_memory_set_limit(test_memory_current(), 0));
}

struct hearing {
    int count;
    const void *pointers[2];
    tutti_stream stream;
};

static void hear(const void *pointer, tutti_stream stream, void *context)
{
    struct hearing *hearing = context;

    hearing->pointers[hearing->count++ % 2] = pointer;
    hearing->stream = stream;
}

/* The stream that the hook names is enough for a framework to know when the buffers are free. */
static void hook_hears_of_both_buffers(void)
{
    if (!need_gpu())
        return;
    struct sum sum = sum_create(world(), 1000, TEST_MEMORY_DEVICE);
    struct hearing hearing = {0};
    tutti_work *work;

    MUST(tutti_set_stream_hook(hear, &hearing));
    sum_fill(&sum, own_stream(), 0.01);
    MUST(sum_start(&sum, own_stream(), &work));
    MUST(tutti_work_free(work));
    MUST(tutti_set_stream_hook(NULL, NULL));
    if (!expect(hearing.count == 2 && hearing.pointers[0] == sum.input &&
                    hearing.pointers[1] == sum.output && hearing.stream != own_stream(),
                "the hook heard of %d buffers, or of the wrong ones", hearing.count))
        give_up("there is no stream to wait for");
    test_stream_synchronize(hearing.stream);
    sum_check(&sum, own_stream());
    sum_queue(&sum, own_stream(), 0);
    expect_right_words(own_stream(), "a sum behind the hook's stream");
    expect(hearing.count == 2, "a removed hook was called");
    sum_release(&sum);
}

const struct scenario allocator_scenarios[] = {
    SCENARIO(every_operation_holds_its_input_and_output, 1),
    SCENARIO(call_on_a_communicator_of_its_own_group_holds_its_blocks, 1),
    SCENARIO(blocking_call_holds_what_another_thread_frees, 2),
    SCENARIO(freed_output_is_safe_under_a_cap_of_four_blocks, 1),
    SCENARIO(recorded_stream_holds_a_block, 1),
    SCENARIO(bad_frees_harm_nothing, 1),
    SCENARIO(allocator_follows_a_simple_model, 1),
    SCENARIO(cache_is_given_back_before_memory_runs_out, 1),
    SCENARIO(slabs_serve_many_calls_and_peers_let_them_go, 2),
    SCENARIO(slabs_that_peers_map_serve_other_streams, 2),
    SCENARIO(hopeless_request_waits_for_no_pending_block, 1),
    SCENARIO(hook_hears_of_both_buffers, 1),
    SCENARIO(forgotten_stream_is_destroyed_before_the_free, 1),
    SCENARIO(block_of_a_stream_that_just_went_stays_held, 1),
    SCENARIO(stream_that_got_no_event_may_be_destroyed, 1),
    END_OF_SCENARIOS};

/* The test-only device never forgets a stream, so many of them slow all later scenarios down. */
const struct scenario allocator_races_scenarios[] = {
    SCENARIO(stream_is_forgotten_while_another_thread_frees, 1), END_OF_SCENARIOS};
