/* Buffers whose parts lie in several blocks, allocations or kinds of memory. */
#include "call.h"
#include "suites.h"
#include "sums.h"

#include <stdlib.h>
#include <string.h>

enum { PART = 1024, PARTS = 3 };

static ptrdiff_t distance(const void *from, const void *to)
{
    return (ptrdiff_t)((uintptr_t)to - (uintptr_t)from);
}

/* One item, from the address of the first part. */
static tutti_type type_of_parts(void *const *parts, size_t count, size_t bytes)
{
    size_t lengths[PARTS];
    ptrdiff_t places[PARTS];
    tutti_type type;

    for (size_t i = 0; i < count; i++) {
        lengths[i] = bytes;
        places[i] = distance(parts[0], parts[i]);
    }
    MUST(tutti_type_indexed(count, lengths, places, TUTTI_BYTE, &type));
    return type;
}

enum { BLOCKS = 12 };

/* Broadcasts the type from block `first` in a group, frees all blocks, and sees which are held. */
static void expect_held(tutti_type type, size_t count, int first, unsigned touched, void **blocks)
{
    void *probes[BLOCKS];
    unsigned held = (1U << BLOCKS) - 1;
    tutti_comm *comm = world();

    MUST(tutti_group_start());
    MUST(tutti_broadcast(blocks[first], count, type, 0, comm, own_stream(), NULL));
    for (int i = 0; i < BLOCKS; i++)
        MUST(tutti_free(blocks[i]));
    for (int i = 0; i < BLOCKS; i++)
        MUST(tutti_malloc(&probes[i], PART, own_stream()));
    for (int i = 0; i < BLOCKS * BLOCKS; i++)
        held &= ~((unsigned)(probes[i / BLOCKS] == blocks[i % BLOCKS]) << i % BLOCKS);
    expect(held == touched, "the blocks %#x are held, and %#x are in use", held, touched);
    MUST(tutti_group_end(NULL));
    test_stream_synchronize(own_stream());
    for (int i = 0; i < BLOCKS; i++)
        MUST(tutti_free(probes[i]));
    expect_nothing_pending();
    MUST(tutti_type_free(type));
}

static void take_adjacent_blocks(void **blocks)
{
    for (int i = 0; i < BLOCKS; i++) {
        MUST(tutti_malloc(&blocks[i], PART, own_stream()));
        if (distance(blocks[0], blocks[i]) != (ptrdiff_t)i * PART)
            give_up("block %d does not follow the one before it", i);
    }
}

static void layout_holds_every_block_that_it_touches(void)
{
    void *blocks[BLOCKS];
    tutti_type type, fields;

    if (!need_gpu())
        return;
    take_adjacent_blocks(blocks);
    expect_held(type_of_parts(blocks, 2, PART), 1, 0, 0x003, blocks);

    take_adjacent_blocks(blocks);
    expect_held(type_of_parts((void *[]){blocks[4], blocks[11], blocks[1]}, 3, 8), 1, 4, 0x812,
                blocks);

    take_adjacent_blocks(blocks);
    MUST(tutti_type_vector(6, 8, -2 * (ptrdiff_t)PART, TUTTI_BYTE, &type));
    expect_held(type, 1, 11, 0xaaa, blocks);

    /* Each field is an array that runs on into the next block. */
    take_adjacent_blocks(blocks);
    fields = type_of_parts((void *[]){blocks[0], blocks[7]}, 2, 4);
    MUST(tutti_type_resized(fields, 0, 8, &type));
    MUST(tutti_type_free(fields));
    expect_held(type, PART / 8 + 1, 0, 0x183, blocks);

    /* Vectors within a list. */
    take_adjacent_blocks(blocks);
    MUST(tutti_type_vector(3, 4, PART / 2, TUTTI_BYTE, &fields));
    MUST(tutti_type_indexed(3, (size_t[]){1, 1, 1}, (ptrdiff_t[]){0, 8, 9 * (ptrdiff_t)PART},
                            fields, &type));
    MUST(tutti_type_free(fields));
    expect_held(type, 1, 1, 0xc06, blocks);
}

static void note_pointer(const void *pointer, tutti_stream stream, void *context)
{
    const void **heard = context;

    (void)stream;
    heard[heard[0] && heard[0] != pointer] = pointer;
}

static void hook_hears_of_every_allocation(void)
{
    const void *heard[2] = {0};

    if (!need_gpu())
        return;
    void *parts[] = {test_memory_allocate(TEST_MEMORY_DEVICE, PART),
                     test_memory_allocate(TEST_MEMORY_DEVICE, PART)};
    tutti_type type = type_of_parts(parts, 2, PART / 2);

    MUST(tutti_set_stream_hook(note_pointer, (void *)heard));
    MUST(tutti_broadcast(parts[0], 1, type, 0, world(), own_stream(), NULL));
    MUST(tutti_set_stream_hook(NULL, NULL));
    for (int i = 0; i < 2; i++) {
        expect(heard[0] == parts[i] || heard[1] == parts[i], "part %d was not announced", i);
        test_memory_free_waiting(parts[i]);
    }
    MUST(tutti_type_free(type));
}

static void expect_refusal(void *const *parts, size_t count, const char *words)
{
    size_t counts[MAX_RANKS] = {0};
    ptrdiff_t places[MAX_RANKS] = {0};
    tutti_type type = type_of_parts(parts, count, PART), types[MAX_RANKS];
    char *packed = allocate((size_t)PARTS * PART);

    EXPECT_STATUS(tutti_broadcast(parts[0], 1, type, 0, world(), TUTTI_NO_STREAM, NULL),
                  TUTTI_ERR_INVALID, words);
    MUST(tutti_type_free(type));

    for (size_t rank = 0; rank < MAX_RANKS; rank++) {
        types[rank] = TUTTI_BYTE;
        counts[rank] = rank < count ? PART : 0;
        places[rank] = rank < count ? distance(parts[0], parts[rank]) : 0;
    }
    EXPECT_STATUS(tutti_alltoallw(packed, counts, (ptrdiff_t[MAX_RANKS]){0}, types, parts[0],
                                  counts, places, types, world(), TUTTI_NO_STREAM, NULL),
                  TUTTI_ERR_INVALID, words);
    free(packed);
}

static void buffer_on_the_host_and_a_gpu_is_refused(void)
{
    static char below[PART];
    char above[PART];

    if (!need_gpu())
        return;
    void *gpu = test_memory_allocate(TEST_MEMORY_DEVICE, PART);

    expect_refusal((void *[]){below, gpu}, 2, "partly in host memory");
    expect_refusal((void *[]){gpu, above}, 2, "partly in host memory");
    expect_refusal((void *[]){below, gpu, above}, 3, "partly in host memory");
    EXPECT_STATUS(tutti_broadcast(gpu, PART + 1, TUTTI_BYTE, 0, world(), TUTTI_NO_STREAM, NULL),
                  TUTTI_ERR_INVALID, "partly");
    test_memory_free(gpu);
    expect_usable(world());
}

static void buffer_on_two_gpus_is_refused(void)
{
    if (!need_gpu() || !need(test_memory_device_count() > 1, "it needs two GPUs"))
        return;
    int own = test_memory_current();
    void *first = test_memory_allocate(TEST_MEMORY_DEVICE, PART);

    test_memory_select((own + 1) % test_memory_device_count());
    void *second = test_memory_allocate(TEST_MEMORY_DEVICE, PART);
    expect_refusal((void *[]){first, second}, 2, "partly on GPU");
    test_memory_free(second);
    test_memory_select(own);
    test_memory_free(first);
}

static void broadcast_two_parts(enum memory_kind first, enum memory_kind second, size_t bytes)
{
    struct buffer parts[] = {buffer_create(first, bytes, 0), buffer_create(second, bytes, 0)};
    tutti_type type = type_of_parts((void *[]){parts[0].data, parts[1].data}, 2, bytes);

    for (int i = 0; i < 2; i++) {
        memset(parts[i].image, job.rank == 0 ? 10 + i : 0, bytes);
        buffer_store(&parts[i]);
        memset(parts[i].image, 10 + i, bytes);
    }
    MUST(tutti_broadcast(parts[0].data, 1, type, 0, world(), TUTTI_NO_STREAM, NULL));
    MUST(tutti_type_free(type));
    for (int i = 0; i < 2; i++) {
        buffer_check(&parts[i], "part", "a broadcast");
        buffer_release(&parts[i]);
    }
}

/* One item has a part in each of two allocations, of which peers could map only one. */
static void a_layout_may_span_allocations(void)
{
    if (need_gpu())
        broadcast_two_parts(MEMORY_DEVICE, MEMORY_DEVICE, 4 * KIB);
}

static void kinds_of_one_gpu_share_a_buffer(void)
{
    if (!need_gpu())
        return;
    for (enum memory_kind kind = MEMORY_POOL; kind <= MEMORY_MANAGED; kind++) {
        broadcast_two_parts(MEMORY_DEVICE, kind, PART);
        broadcast_two_parts(kind, MEMORY_DEVICE, PART);
    }
}

static void host_and_managed_memory_share_a_buffer(void)
{
    if (!need_gpu() || !need(!gpu_is_fake(), "it needs CUDA's own"))
        return;
    broadcast_two_parts(MEMORY_HOST, MEMORY_MANAGED, PART);
    broadcast_two_parts(MEMORY_MANAGED, MEMORY_HOST, PART);
}

const struct scenario spans_scenarios[] = {SCENARIO(layout_holds_every_block_that_it_touches, 1),
                                           SCENARIO(hook_hears_of_every_allocation, 1),
                                           SCENARIO(a_layout_may_span_allocations, 2),
                                           SCENARIO(kinds_of_one_gpu_share_a_buffer, 2),
                                           SCENARIO(host_and_managed_memory_share_a_buffer, 2),
                                           SCENARIO(buffer_on_the_host_and_a_gpu_is_refused, 3),
                                           SCENARIO(buffer_on_two_gpus_is_refused, 2),
                                           END_OF_SCENARIOS};
