/* tutti_register() and tutti_deregister(). */
#include "call.h"
#include "suites.h"
#include "sums.h"

#include <string.h>

enum { MAPPED_WORDS = 128 * 1024 / sizeof(uint32_t) };

static bool sum_is_mapped(struct sum *sum, size_t count)
{
    sum->count = count;
    sum_block(sum, own_stream());
    expect_right_words(own_stream(), "a sum");
    return strcmp(tutti_comm_last_path(sum->comm), "gpu") == 0;
}

static void register_sum(const struct sum *sum, size_t count)
{
    MUST(tutti_register(sum->input, count * sizeof(uint32_t)));
    MUST(tutti_register(sum->output, count * sizeof(uint32_t)));
}

static void deregister_sum(const struct sum *sum)
{
    MUST(tutti_deregister(sum->input));
    MUST(tutti_deregister(sum->output));
}

static void peers_map_only_registered_ranges(void)
{
    const size_t registered = 2 * (size_t)MAPPED_WORDS;

    if (!need_gpu())
        return;
    struct sum sum = sum_create(world(), 2 * registered, TEST_MEMORY_DEVICE);

    expect(!sum_is_mapped(&sum, MAPPED_WORDS), "peers have mapped plain buffers");
    if (job.rank != 0)
        register_sum(&sum, registered);
    expect(!sum_is_mapped(&sum, MAPPED_WORDS), "peers have mapped the plain buffers of rank 0");
    if (job.rank == 0)
        register_sum(&sum, registered);
    expect(sum_is_mapped(&sum, MAPPED_WORDS), "128 KiB took the path %s",
           tutti_comm_last_path(world()));
    expect(sum_is_mapped(&sum, registered), "the whole range took the path %s",
           tutti_comm_last_path(world()));
    expect(!sum_is_mapped(&sum, MAPPED_WORDS - 4), "peers have mapped less than 128 KiB");
    expect(!sum_is_mapped(&sum, registered + 4), "peers have mapped more than is registered");
    deregister_sum(&sum);
    expect(!sum_is_mapped(&sum, MAPPED_WORDS), "peers have mapped deregistered buffers");
    sum_release(&sum);
}

static void for_buffers(const struct call *call, bool registers)
{
    const struct buffer *buffers[] = {&call->send.buffer, &call->recv.buffer};

    for (size_t index = 0; index < LENGTH_OF(buffers); index++)
        if (buffers[index]->bytes > 0)
            MUST(registers ? tutti_register(buffers[index]->data, buffers[index]->bytes)
                           : tutti_deregister(buffers[index]->data));
}

/* A mapped call needs aligned buffers. */
static void every_collective_works_on_registered_buffers(void)
{
    if (!need_gpu())
        return;
    FOR_EACH_COLLECTIVE (collective) {
        struct trial trial = {.collective = collective,
                              .count = MAPPED_WORDS,
                              .root = (int)collective % job.size,
                              .aligned = true,
                              .memory = MEMORY_DEVICE,
                              .streams = STREAMS_NEVER};
        struct call *call = call_prepare(trial, world());

        for_buffers(call, true);
        must_succeed(call_start(call, NULL), call->description);
        if (collective != BARRIER && !collective_is(collective, VARIES))
            expect(strcmp(tutti_comm_last_path(world()), "gpu") == 0, "%s took the path %s",
                   call->description, tutti_comm_last_path(world()));
        for_buffers(call, false);
        call_finish(call);
    }
}

static void bad_registrations_are_refused(void)
{
    if (!need_gpu())
        return;
    char *buffer = test_memory_allocate(TEST_MEMORY_DEVICE, MIB), host[16] = {0};

    EXPECT_STATUS(tutti_register(NULL, 16), TUTTI_ERR_INVALID, "not in GPU memory");
    EXPECT_STATUS(tutti_register(host, sizeof host), TUTTI_ERR_INVALID, "not in GPU memory");
    EXPECT_STATUS(tutti_register(buffer, 1024 * MIB), TUTTI_ERR_INVALID, "past their allocation");
    EXPECT_STATUS(tutti_register(buffer, SIZE_MAX), TUTTI_ERR_INVALID, "past their allocation");
    EXPECT_STATUS(tutti_deregister(buffer), TUTTI_ERR_INVALID, "no registered range");
    EXPECT_STATUS(tutti_deregister(NULL), TUTTI_ERR_INVALID, "no registered range");
    MUST(tutti_register(buffer, MIB));
    EXPECT_STATUS(tutti_deregister(buffer + 256), TUTTI_ERR_INVALID, "no registered range");
    MUST(tutti_deregister(buffer));
    EXPECT_STATUS(tutti_deregister(buffer), TUTTI_ERR_INVALID, "no registered range");
    test_memory_free(buffer);
}

/* Only the start of each buffer is used. The first round sets Tutti's own memory up. */
static void deregistered_memory_is_free_at_once(void)
{
    enum { LARGE_MIB = 256 };
    size_t before = 0;

    if (!need_gpu())
        return;
    for (size_t bytes = MIB; bytes <= LARGE_MIB * MIB; bytes *= LARGE_MIB) {
        before = used_on_all_ranks();
        struct sum sum = {.comm = world(),
                          .input = test_memory_allocate(TEST_MEMORY_DEVICE, bytes),
                          .output = test_memory_allocate(TEST_MEMORY_DEVICE, bytes)};

        register_sum(&sum, bytes / sizeof(uint32_t));
        expect(sum_is_mapped(&sum, MAPPED_WORDS), "registered buffers took the path %s",
               tutti_comm_last_path(world()));
        deregister_sum(&sum);
        sum_release(&sum);
    }
    size_t after = used_on_all_ranks();
    expect(after < before + LARGE_MIB * MIB / 2, "%zu MiB are held after the free",
           (after - before) / MIB);
}

const struct scenario registration_scenarios[] = {
    SCENARIO(peers_map_only_registered_ranges, 2),
    SCENARIO(every_collective_works_on_registered_buffers, 2),
    SCENARIO(bad_registrations_are_refused, 1), SCENARIO(deregistered_memory_is_free_at_once, 2),
    END_OF_SCENARIOS};
