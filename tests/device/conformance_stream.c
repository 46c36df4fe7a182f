/* Streams, events, flags, and the default stream's backlog. */
#include "conformance.h"

#include <string.h>
#include <unistd.h>

enum { WORDS = 100000, BYTES = WORDS * sizeof(uint32_t), MANY_SIGNALS = 300 };
enum { GATE, ARRIVED, STORED, FLAGS = STORED + MANY_SIGNALS };

static device_flag *flags;

/* It polls no stream, since streams run by themselves. */
static void await_flag(int flag, uint32_t value)
{
    while (flags[flag] != value)
        usleep(100);
}

static void check_identities(void)
{
    void *other = test_stream_create();
    struct stream_facts facts = {-1, 0, 1};
    uint64_t ids[4];

    REQUIRE_OK(device_stream_identify(other, &ids[0]));
    test_stream_destroy(other);
    other = test_stream_create();
    REQUIRE_OK(device_stream_identify(other, &ids[1]));
    REQUIRE_OK(device_stream_identify(NULL, &ids[2]));
    REQUIRE_OK(device_stream_identify(TEST_STREAM_PER_THREAD, &ids[3]));
    CHECK(ids[0] != ids[1] && ids[1] != ids[2] && ids[2] != ids[3]);
    REQUIRE_OK(device_stream_examine(other, &facts));
    CHECK(facts.device == 0 && facts.id == ids[1] && facts.capture == 0);
    test_stream_destroy(other);
}

/* A slow fill on one stream, a copy behind a flag on another, and a check on the first. The flag's
 * value wraps. */
static void check_order(struct device_queue *own, char *memory)
{
    struct device_event *event;
    bool done = false, idle = true;

    flags[GATE] = UINT32_MAX;
    REQUIRE_OK(device_event_create(0, &event));
    REQUIRE_OK(device_event_query(event, &done));
    CHECK(done);
    test_stream_fill(own->stream, (struct test_words){memory, WORDS, 7, 3}, 0.01);
    device_record(own, event);
    device_wait(&test_queue, event);
    device_signal(&test_queue,
                  (struct device_signal[]){{&flags[ARRIVED], 1, false}, {&flags[GATE], 1, true}},
                  2);
    launch_copy(&test_queue, memory + BYTES, memory, BYTES);
    device_record(&test_queue, event);
    device_wait(own, event);
    test_stream_check(own->stream, (struct test_words){memory + BYTES, WORDS, 7, 3});
    REQUIRE_OK(test_queue.status);
    await_flag(ARRIVED, 1);
    usleep(5000);
    REQUIRE_OK(device_event_query(event, &done));
    REQUIRE_OK(device_stream_poll(0, own->stream, &idle));
    CHECK(!done && !idle);
    flags[GATE] = 2;
    finish(own);
    REQUIRE_OK(device_event_query(event, &done));
    CHECK(done && test_stream_take_mismatches() == 0);
    test_stream_add(own->stream, memory, WORDS / 4, 1);
    test_stream_check(own->stream, (struct test_words){memory, WORDS, 8, 3});
    test_stream_launch_unused(own->stream);
    finish(own);
    CHECK(test_stream_take_mismatches() == WORDS - WORDS / 4);
    device_event_destroy(event);
}

/* No job waits for a blocked stream when it is queued, and a store publishes them all. */
static void check_blocked_jobs(const struct buffer *buffer)
{
    struct device_signal signals[MANY_SIGNALS];
    struct buffer pinned = buffer_create(PINNED, BYTES);

    for (uint32_t i = 0; i < MANY_SIGNALS; i++)
        signals[i] = (struct device_signal){&flags[STORED + i], i + 1, false};
    device_signal(&test_queue, &(struct device_signal){&flags[GATE], flags[GATE] + 1, true}, 1);
    device_zero(&test_queue, buffer->memory + 3, KIB);
    device_copy(&test_queue, buffer->memory + BYTES, buffer->memory, BYTES);
    launch_copy(&test_queue, pinned.memory, buffer->memory + BYTES, BYTES);
    device_signal(&test_queue, signals, MANY_SIGNALS);
    memset(signals, 0, sizeof signals);
    REQUIRE_OK(test_queue.status);
    usleep(5000);
    buffer_compare(&pinned, BYTES, "jobs behind a closed gate");
    memset(buffer->model + 3, 0, KIB);
    memcpy(pinned.model, buffer->model, BYTES);
    flags[GATE]++;
    await_flag(FLAGS - 1, MANY_SIGNALS);
    buffer_compare(&pinned, BYTES, "jobs before a store");
    for (uint32_t i = 0; i < MANY_SIGNALS; i++)
        CHECK(flags[STORED + i] == i + 1);
    buffer_destroy(&pinned);
}

/* It holds the legacy stream's own work, and not that of a blocking stream. */
static void check_backlog(void)
{
    struct device_queue legacy = {0}, blocking = {.stream = test_stream_create_blocking()};
    struct device_backlog *backlog = NULL, *dropped = NULL;

    REQUIRE_OK(device_synchronize(0));
    device_signal(&legacy, &(struct device_signal){&flags[GATE], flags[GATE] + 1, true}, 1);
    REQUIRE_OK(legacy.status);
    REQUIRE_OK(device_backlog_add(0, &backlog));
    REQUIRE_OK(device_backlog_add(0, &dropped));
    device_signal(&blocking, &(struct device_signal){&flags[GATE], flags[GATE] + 2, true}, 1);
    REQUIRE_OK(device_backlog_poll(&backlog));
    device_backlog_drop(&dropped);
    CHECK(backlog && !dropped);
    for (flags[GATE]++; backlog; usleep(100))
        REQUIRE_OK(device_backlog_poll(&backlog));
    flags[GATE]++;
    finish(&blocking);
    test_stream_destroy(blocking.stream);
}

void check_streams(void)
{
    struct buffer pinned = buffer_create(PINNED, FLAGS * sizeof *flags);
    struct buffer buffer = buffer_create(TEST_MEMORY_DEVICE, 2 * BYTES);
    struct device_queue own = {.stream = test_stream_create()};

    flags = memset(pinned.memory, 0, pinned.bytes);
    device_range_push("streams");
    check_identities();
    check_order(&own, buffer.memory);
    buffer_upload(&buffer, buffer.bytes);
    check_blocked_jobs(&buffer);
    check_backlog();
    device_range_pop();
    test_stream_destroy(own.stream);
    buffer_destroy(&buffer);
    buffer_destroy(&pinned);
}
