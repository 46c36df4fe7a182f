/* Streams, events, flags and vetoes. */
#include "conformance.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { WORDS = 100000, BYTES = WORDS * sizeof(uint32_t), PATIENCE_SECONDS = 60 };
enum { GATE, ARRIVED, VETO, STORED, FLAGS = STORED + DEVICE_MAX_RANKS + 1 };

enum { MOST_JOBS = 250 };
enum job_kind { MOVES, LAYOUT_MOVES, REDUCTIONS, JOB_KINDS };

static device_flag *flags;

static void signal_one(int flag, uint32_t value, bool waits)
{
    device_signal(test_queue, &(struct device_signal){&flags[flag], value, waits}, 1);
}

/* It polls no queue, since streams run by themselves. */
static void await_flag(int flag, uint32_t value)
{
    while (flags[flag] != value)
        usleep(100);
}

static void check_identities(void *stream)
{
    void *other = test_stream_create();
    uint64_t ids[4];
    int device = -1;
    bool capturing = true;

    REQUIRE_OK(device_stream_examine(NULL, &device, &capturing));
    CHECK(device == 0 && !capturing);
    REQUIRE_OK(device_stream_identify(other, &ids[0]));
    test_stream_destroy(other);
    other = test_stream_create();
    REQUIRE_OK(device_stream_identify(other, &ids[1]));
    REQUIRE_OK(device_stream_identify(NULL, &ids[2]));
    REQUIRE_OK(device_stream_identify(other, &ids[3]));
    CHECK(ids[0] != ids[1] && ids[1] != ids[2] && ids[1] == ids[3]);
    test_stream_destroy(other);

    test_stream_begin_capture(stream);
    REQUIRE_OK(device_stream_examine(stream, &device, &capturing));
    CHECK(device == 0 && capturing);
    CHECK(test_stream_end_capture(stream));
}

/* A slow fill on the stream, a move behind a flag on the queue, and a check on the stream. The
 * flag's value wraps. */
static void check_order(void *stream, char *memory)
{
    struct device_event *event;
    bool done = true;

    flags[GATE] = UINT32_MAX;
    REQUIRE_OK(device_event_create(0, &event));
    test_stream_fill(stream, (struct test_words){memory, WORDS, 7, 3}, 0.01);
    REQUIRE_OK(device_event_record(event, stream));
    REQUIRE_OK(device_stream_wait(device_queue_stream(test_queue), event));
    device_signal(test_queue,
                  (struct device_signal[]){{&flags[ARRIVED], 1, false}, {&flags[GATE], 1, true}},
                  2);
    device_move(test_queue, &(struct device_move){memory + BYTES, memory, BYTES}, 1, false);
    REQUIRE_OK(device_event_record(event, device_queue_stream(test_queue)));
    REQUIRE_OK(device_stream_wait(stream, event));
    test_stream_check(stream, (struct test_words){memory + BYTES, WORDS, 7, 3});
    REQUIRE_OK(device_queue_status(test_queue));
    await_flag(ARRIVED, 1);
    usleep(5000);
    REQUIRE_OK(device_event_query(event, &done));
    CHECK(!done && !test_stream_query(stream));
    flags[GATE] = 2;
    test_stream_synchronize(stream);
    REQUIRE_OK(device_event_query(event, &done));
    CHECK(done && test_stream_take_mismatches() == 0);
    test_stream_check(stream, (struct test_words){memory, WORDS, 8, 3});
    test_stream_launch_unused(stream);
    test_stream_synchronize(stream);
    CHECK(test_stream_take_mismatches() == WORDS);
    device_event_destroy(event);
}

/* A list of `WORDS` runs, which makes a large layout. */
static tutti_type scattered_words(void)
{
    size_t *lengths = malloc(WORDS * sizeof *lengths);
    ptrdiff_t *places = malloc(WORDS * sizeof *places);
    tutti_type type;

    require(lengths && places, "allocating host memory");
    for (size_t i = 0; i < WORDS; i++) {
        lengths[i] = 1;
        places[i] = (ptrdiff_t)((3 * i + random_below(2)) * sizeof(uint32_t));
    }
    REQUIRE_OK(tutti_type_indexed(WORDS, lengths, places, TUTTI_INT32, &type));
    free(lengths);
    free(places);
    return type;
}

/* Every kind of job is queued behind a closed gate, with a layout that the GPU has never seen. The
 * veto is set only afterwards. */
static void check_blocked_jobs(struct buffer *buffer, bool vetoes)
{
    char *from = buffer->memory, *model = buffer->model;
    tutti_type type = scattered_words();
    const void *inputs[] = {from, from};
    void *output = from + 2 * BYTES;
    struct device_queue *fresh;

    flags[VETO] = 0;
    signal_one(GATE, flags[GATE] + 1, true);
    device_set_veto(test_queue, &flags[VETO]);
    device_move(test_queue, &(struct device_move){from + BYTES, from, BYTES}, 1, false);
    device_reduce(
        test_queue,
        &(struct device_reduction){TYPE_INT32, OP_MAX, 2, 2, 1, inputs, &output, WORDS, true}, 1);
    device_unpack(test_queue, type_of(type), from + 3 * BYTES, 0, BYTES, from);
    device_set_veto(test_queue, NULL);
    signal_one(ARRIVED, flags[GATE] + 1, false);
    REQUIRE_OK(device_queue_create(0, &fresh));
    if (!vetoes) {
        memcpy(model + BYTES, model, BYTES);
        memcpy(model + 2 * BYTES, model, BYTES);
        type_unpack(type_of(type), model + 3 * BYTES, 0, BYTES, model);
    }
    tutti_type_free(type);
    flags[VETO] = vetoes;
    await_flag(ARRIVED, ++flags[GATE]);
    buffer_compare(buffer, buffer->bytes, "jobs behind a flag, %s", vetoes ? "vetoed" : "allowed");
    finish(test_queue);
    device_queue_destroy(fresh);
}

/* Each job copies a word of `memory`, and the last puts it in the first flag. */
static void queue_jobs(enum job_kind kind, uint32_t *memory, size_t count)
{
    static struct device_move moves[MOST_JOBS];
    static struct device_layout_move layout_moves[MOST_JOBS];
    static struct device_reduction reductions[MOST_JOBS];
    const void *inputs[] = {memory, memory};

    for (size_t i = 0; i < count; i++) {
        void *to = i + 1 < count ? (void *)&memory[i + 1] : (void *)&flags[STORED];

        moves[i] = (struct device_move){to, memory, sizeof *memory};
        layout_moves[i] =
            (struct device_layout_move){{.base = to}, {.base = memory}, sizeof *memory};
        reductions[i] =
            (struct device_reduction){TYPE_INT32, OP_MAX, 2, 2, 1, inputs, &moves[i].to, 1, false};
    }
    if (kind == MOVES)
        device_move(test_queue, moves, count, false);
    else if (kind == LAYOUT_MOVES)
        device_move_layouts(test_queue, layout_moves, count, false);
    else
        device_reduce(test_queue, reductions, count);
}

/* A store that came before the last job would be overwritten. The counts lie around what one kernel
 * takes of each kind. */
static void check_stores(void *memory)
{
    static const size_t counts[] = {0, 1, 8, 9, 60, 61, 124, 125, MOST_JOBS};
    struct device_stores stores = {.flags = &flags[STORED]};

    for (enum job_kind kind = MOVES; kind < JOB_KINDS; kind++) {
        for (size_t i = 0; i < 2 * LENGTH_OF(counts); i++) {
            memset(stores.flags, 0, (FLAGS - STORED) * sizeof *flags);
            stores.count = i % 3 == 0 ? DEVICE_MAX_RANKS : i % 3;
            stores.value++;
            flags[VETO] = i % 2;
            device_set_veto(test_queue, &flags[VETO]);
            device_set_stores(test_queue, &stores);
            queue_jobs(kind, memory, counts[i / 2]);
            device_end_stores(test_queue);
            device_set_veto(test_queue, NULL);
            finish(test_queue);
            for (size_t flag = 0; flag < FLAGS - STORED; flag++)
                check(stores.flags[flag] == (flag < stores.count ? stores.value : 0),
                      "flag %zu of %zu after %zu jobs of kind %d", flag, stores.count,
                      counts[i / 2], kind);
        }
    }
}

void check_streams(void)
{
    struct buffer pinned = buffer_create(PINNED, FLAGS * sizeof *flags);
    struct buffer buffer = buffer_create(TEST_MEMORY_DEVICE, 6 * BYTES);
    void *stream = test_stream_create();

    /* A call that waits for a blocked stream never returns. */
    alarm(PATIENCE_SECONDS);
    flags = memset(pinned.memory, 0, pinned.bytes);
    device_range_push("streams");
    check_identities(stream);
    check_order(stream, buffer.memory);
    buffer_upload(&buffer, buffer.bytes);
    check_blocked_jobs(&buffer, true);
    check_blocked_jobs(&buffer, false);
    check_stores(buffer.memory);
    device_range_pop();
    alarm(0);
    test_stream_destroy(stream);
    buffer_destroy(&buffer);
    buffer_destroy(&pinned);
}
