/* Checks the device interface against the host's reductions and packing, on whichever device it is
 * linked with. It exits with 77 where there is no GPU.
 *
 *   --quick  fewer and smaller cases, for compute-sanitizer
 */
#include "conformance.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { EXIT_USAGE = 2, EXIT_SKIPPED = 77, MOST_REPORTS = 40, PART_SECONDS = 600, PAGE = 65536 };

bool quick;
struct device_queue test_queue;
unsigned most_blocks;
static int checks, failures;

/* ---- Support ---- */

bool check(bool passed, const char *format, ...)
{
    va_list arguments;

    checks++;
    if (passed || ++failures > MOST_REPORTS)
        return passed;
    va_start(arguments, format);
    printf("FAILED ");
    vprintf(format, arguments);
    printf("\n");
    va_end(arguments);
    return false;
}

void give_up(const char *what)
{
    printf("FAILED %s\n  last error: %s\n", what, tutti_last_error());
    exit(EXIT_FAILURE);
}

struct device_queue queue_create(int device)
{
    struct device_queue queue = {.device = device};
    struct device_facts facts;

    REQUIRE_OK(device_prepare(device, &facts));
    REQUIRE_OK(device_stream_create(device, &queue.stream));
    return queue;
}

void finish(struct device_queue *queue)
{
    bool idle = false;

    REQUIRE_OK(queue->status);
    test_stream_synchronize(queue->stream);
    REQUIRE_OK(device_stream_poll(queue->device, queue->stream, &idle));
    CHECK(idle);
}

struct launch copy_launch(void *to, const void *from, size_t bytes)
{
    return (struct launch){.command = {.kind = COMMAND_COPY,
                                       .unit_bytes = UNIT_BYTES,
                                       .input = {.base = (char *)from, .bytes = bytes},
                                       .output = {.base = to, .bytes = bytes}}};
}

void launch_copy(struct device_queue *queue, void *to, const void *from, size_t bytes)
{
    struct launch launch = copy_launch(to, from, bytes);

    device_launch(queue, &launch, 3);
}

/* Xorshift, with a fixed seed so that a failure repeats. */
uint64_t random_bits(void)
{
    static uint64_t state = 0x9e3779b97f4a7c15;

    state ^= state << 13;
    state ^= state >> 7;
    state ^= state << 17;
    return state;
}

size_t random_below(size_t limit)
{
    return (random_bits() >> 16) % limit;
}

static char *allocate_pages(size_t bytes)
{
    char *memory = aligned_alloc(PAGE, round_up(bytes, PAGE));

    require(memory, "allocating host memory");
    return memory;
}

struct buffer buffer_create(int kind, size_t bytes)
{
    struct buffer buffer = {kind, bytes, NULL, allocate_pages(bytes), allocate_pages(bytes)};

    for (size_t i = 0; i < divide_up(bytes, sizeof(uint64_t)); i++)
        ((uint64_t *)buffer.model)[i] = random_bits();
    buffer.memory = kind < PINNED ? test_memory_allocate(kind, bytes) : allocate_pages(bytes);
    if (kind == PINNED)
        require(device_pin(0, buffer.memory, round_up(bytes, PAGE)), "pinning");
    buffer_upload(&buffer, bytes);
    return buffer;
}

void buffer_destroy(struct buffer *buffer)
{
    if (buffer->kind == PINNED)
        device_unpin(0, buffer->memory);
    if (buffer->kind < PINNED)
        test_memory_free(buffer->memory);
    else
        free(buffer->memory);
    free(buffer->model);
    free(buffer->seen);
}

void buffer_upload(const struct buffer *buffer, size_t bytes)
{
    require(bytes <= buffer->bytes, "a case must fit its buffer");
    if (buffer->kind < PINNED)
        test_memory_upload(buffer->memory, buffer->model, bytes);
    else
        memcpy(buffer->memory, buffer->model, bytes);
}

void buffer_compare(const struct buffer *buffer, size_t bytes, const char *format, ...)
{
    static const char *const kinds[] = {"device", "pool", "VMM", "managed", "pinned"};
    char name[256];
    size_t at = 0;
    va_list arguments;

    if (buffer->kind < PINNED)
        test_memory_download(buffer->seen, buffer->memory, bytes);
    else
        memcpy(buffer->seen, buffer->memory, bytes);

    bool equal = memcmp(buffer->seen, buffer->model, bytes) == 0;

    while (!equal && buffer->seen[at] == buffer->model[at])
        at++;
    va_start(arguments, format);
    vsnprintf(name, sizeof name, format, arguments);
    va_end(arguments);
    if (!check(equal, "%s: byte %zu of %s memory is %02x, not %02x", name, at, kinds[buffer->kind],
               (unsigned char)buffer->seen[at], (unsigned char)buffer->model[at]))
        buffer_upload(buffer, bytes);
}

/* ---- Devices, contexts and pointers ---- */

static struct memory classify(const void *pointer)
{
    struct memory memory;

    device_classify(pointer, &memory);
    return memory;
}

static void check_identities(void)
{
    struct device_uuid uuid;
    struct device_facts facts;

    CHECK(device_present);
    CHECK(device_identify(-1, &uuid) == TUTTI_ERR_INVALID);
    CHECK(device_identify(test_memory_device_count(), &uuid) == TUTTI_ERR_INVALID);
    CHECK(strstr(tutti_last_error(), "there is no GPU"));
    REQUIRE_OK(device_identify(0, &uuid));
    CHECK(!classify(&uuid).on_device);
    CHECK(!test_memory_has_context(0));

    REQUIRE_OK(device_prepare(0, &facts));
    CHECK(memcmp(&facts.uuid, &uuid, sizeof uuid) == 0);
    CHECK(facts.multiprocessors > 0 && facts.visible_gpus == test_memory_device_count());
    most_blocks = (unsigned)facts.multiprocessors;
    test_queue = queue_create(0);
    REQUIRE_OK(device_check(0));
    CHECK(test_memory_has_context(0));
    CHECK(!test_memory_has_context(1));
    CHECK(test_memory_current() == -1);
    test_memory_select(0);
    CHECK(facts.has_mps == test_memory_has_mps());
}

static void check_pointers(void)
{
    CHECK(!classify(NULL).on_device);
    CHECK(!classify((void *)1).on_device);
    CHECK(!classify(TUTTI_IN_PLACE).on_device);
    for (int kind = 0; kind < ALL_KINDS; kind++) {
        struct buffer buffer = buffer_create(kind, MIB);
        struct memory first = classify(buffer.memory), last = classify(buffer.memory + MIB - 1);

        check(first.on_device == (kind < PINNED) && last.on_device == first.on_device,
              "on_device of kind %d", kind);
        if (first.on_device) {
            check(first.exportable == (kind == TEST_MEMORY_DEVICE), "exportable of kind %d", kind);
            check(first.device == 0, "device of kind %d", kind);
            check(first.id == last.id || kind == TEST_MEMORY_VMM, "ID of kind %d", kind);
        }
        buffer_destroy(&buffer);
    }
}

static void check_allocation(void)
{
    uint64_t ids[2];
    void *pointer;

    if (!quick) { /* compute-sanitizer counts the driver's refusal as an error */
        CHECK(device_allocate(0, (size_t)1 << 44, &pointer) == TUTTI_ERR_NO_MEMORY);
        CHECK(strstr(tutti_last_error(), "17592186044416 bytes"));
    }
    for (int i = 0; i < 2; i++) {
        REQUIRE_OK(device_allocate(0, 4 * MIB, &pointer));
        CHECK(classify(pointer).on_device && classify(pointer).exportable);
        ids[i] = classify(pointer).id;
        device_free(0, pointer);
        CHECK(!classify(pointer).on_device);
    }
    CHECK(ids[0] != ids[1]);
}

/* Not for compute-sanitizer, which counts the driver's refusals as errors. */
static void check_full_gpu(void)
{
    size_t free_bytes = 0, total = 0;
    void *pointer, *taken = test_memory_exhaust();

    REQUIRE_OK(device_count_bytes(0, &free_bytes, &total));
    CHECK(free_bytes < 64 * MIB && total > 64 * MIB);
    CHECK(device_allocate(0, 64 * MIB, &pointer) == TUTTI_ERR_NO_MEMORY);
    test_memory_release(taken);
    REQUIRE_OK(device_allocate(0, 64 * MIB, &pointer));
    device_free(0, pointer);
}

/* Copies the buffer's first half over its second. */
static void check_copy_on(struct device_queue *queue, const struct buffer *buffer, const char *name)
{
    size_t half = buffer->bytes / 2;

    launch_copy(queue, buffer->memory + half, buffer->memory, half);
    memcpy(buffer->model + half, buffer->model, half);
    finish(queue);
    buffer_compare(buffer, buffer->bytes, "a copy %s", name);
}

static void *copy_without_context(void *argument)
{
    struct buffer *buffer = argument;
    struct device_queue queue = queue_create(0);

    CHECK(classify(buffer->memory).on_device && classify(buffer->memory).exportable);
    launch_copy(&queue, buffer->memory + KIB, buffer->memory, KIB);
    memcpy(buffer->model + KIB, buffer->model, KIB);
    REQUIRE_OK(queue.status);
    REQUIRE_OK(device_synchronize(0));
    CHECK(test_memory_current() == -1);
    return NULL;
}

static void check_other_thread(void)
{
    struct buffer buffer = buffer_create(TEST_MEMORY_DEVICE, 4 * KIB);
    pthread_t thread;

    require(pthread_create(&thread, NULL, copy_without_context, &buffer) == 0, "pthread_create");
    pthread_join(thread, NULL);
    buffer_compare(&buffer, buffer.bytes, "a copy from a thread with no context");
    buffer_destroy(&buffer);
}

static void check_second_gpu(void)
{
    struct device_uuid uuid;

    if (device_identify(1, &uuid) != TUTTI_OK) {
        printf("skipped: peer access needs two GPUs\n");
        return;
    }
    test_memory_select(1);

    struct buffer far = buffer_create(TEST_MEMORY_DEVICE, 2 * KIB);

    CHECK(classify(far.memory).device == 1);
    if (device_enable_peer(0, 1) == TUTTI_OK) {
        REQUIRE_OK(device_enable_peer(0, 1));
        check_copy_on(&test_queue, &far, "over peer access");
    } else {
        printf("skipped: %s\n", tutti_last_error());
    }
    CHECK(test_memory_current() == 1);
    buffer_destroy(&far);
    test_memory_select(0);
}

/* Uses the current context, which is not GPU 0's first, and returns its number. */
static int check_later_context(const char *name)
{
    struct buffer buffer = buffer_create(TEST_MEMORY_DEVICE, 2 * KIB);
    int device = classify(buffer.memory).device;
    struct device_queue queue = queue_create(device);
    struct stream_facts facts;

    CHECK(device >= DEVICE_MAX_GPUS && device_gpu(device) == 0 && device_is_alive(device));
    REQUIRE_OK(device_stream_examine(NULL, &facts));
    CHECK(facts.device == device);
    REQUIRE_OK(device_stream_examine(queue.stream, &facts));
    CHECK(facts.device == device);
    check_copy_on(&queue, &buffer, name);
    buffer_destroy(&buffer);
    return device;
}

/* This comes last, since it destroys device 0. */
static void check_contexts(void)
{
    struct device_event *event;
    char *pinned = allocate_pages(PAGE);
    void *pointer;
    bool done;

    test_memory_own_context();

    int own = check_later_context("in the program's own context");

    test_memory_select(0);
    REQUIRE_OK(device_event_create(0, &event));
    REQUIRE_OK(device_allocate(0, MIB, &pointer));
    CHECK(device_pin(0, pinned, PAGE));
    test_memory_reset();
    CHECK(!device_is_alive(0) && !classify(pointer).on_device);
    CHECK(device_event_query(event, &done) == TUTTI_ERR_SYSTEM);
    device_zero(&test_queue, pointer, 1);
    CHECK(test_queue.status == TUTTI_ERR_SYSTEM && strstr(tutti_last_error(), "reset"));
    device_event_destroy(event);
    device_free(0, pointer);

    int later = check_later_context("after a reset");

    CHECK(later != own);
    CHECK(device_pin(later, pinned, PAGE));
    device_unpin(later, pinned);
    free(pinned);
}

/* ---- Another process ---- */

enum { SHARED_BYTES = 3000 };

struct offer {
    struct device_handle handle;
    size_t offset;
};

/* A child cannot use CUDA if its parent already has, so it is made first, and waits. */
static pid_t importer;
static int offers[2];

/* Copies the first half of what it is offered over the second, through a mapping that must outlive
 * one of the program's own. */
static int run_importer(void)
{
    struct test_memory_handle handle;
    struct offer offer;
    void *start;

    close(offers[1]);
    if (read(offers[0], &offer, sizeof offer) != sizeof offer)
        return EXIT_SUCCESS;
    device_load();
    test_queue = queue_create(0);
    REQUIRE_OK(device_import(0, &offer.handle, &start));
    memcpy(handle.bytes, offer.handle.bytes, sizeof handle.bytes);
    test_memory_select(0);
    if (!quick) /* compute-sanitizer forgets a mapping at its first close */
        test_memory_close(test_memory_import(&handle));

    char *from = (char *)start + offer.offset;

    CHECK(classify(from).on_device);
    launch_copy(&test_queue, from + SHARED_BYTES, from, SHARED_BYTES);
    finish(&test_queue);
    device_close(0, start);
    return failures ? EXIT_FAILURE : EXIT_SUCCESS;
}

static void start_importer(void)
{
    require(pipe(offers) == 0, "pipe");
    importer = fork();
    require(importer >= 0, "fork");
    if (importer == 0)
        exit(run_importer());
    close(offers[0]);
}

/* Small allocations share a page of the driver's, and the second does not start it. */
static void check_sharing(void)
{
    void *neighbour = test_memory_allocate(TEST_MEMORY_DEVICE, KIB), *start;
    struct buffer buffer = buffer_create(TEST_MEMORY_DEVICE, 8 * KIB);
    struct offer offer = {.offset = 100};
    int status = -1;

    REQUIRE_OK(device_export(0, buffer.memory + offer.offset, &offer.handle, &start));
    CHECK(start == buffer.memory);
    require(write(offers[1], &offer, sizeof offer) == sizeof offer, "write");
    CHECK(waitpid(importer, &status, 0) == importer && status == 0);
    memcpy(buffer.model + offer.offset + SHARED_BYTES, buffer.model + offer.offset, SHARED_BYTES);
    buffer_compare(&buffer, buffer.bytes, "a copy by another process");
    buffer_destroy(&buffer);
    test_memory_free(neighbour);
}

/* ---- The program ---- */

/* Even with no GPU, a request for one must fail in words. */
static int skip(void)
{
    struct device_facts facts;

    if (device_prepare(0, &facts) == TUTTI_OK || !strstr(tutti_last_error(), "GPU 0")) {
        printf("FAILED to refuse a GPU that the CUDA runtime does not see\n");
        return EXIT_FAILURE;
    }
    printf("skipped: %s\n", tutti_last_error());
    return EXIT_SKIPPED;
}

static void run_checks(void)
{
#define RUN(part)                                                                                  \
    do {                                                                                           \
        double start = now();                                                                      \
        alarm(PART_SECONDS);                                                                       \
        part();                                                                                    \
        printf("%-20s %6.2f s, %d failures so far\n", #part, now() - start, failures);             \
    } while (0)
    RUN(check_pointers);
    RUN(check_allocation);
    if (!quick)
        RUN(check_full_gpu);
    RUN(check_other_thread);
    RUN(check_sharing);
    RUN(check_copies);
    RUN(check_reductions);
    RUN(check_layouts);
    RUN(check_streams);
    RUN(check_graphs);
    RUN(check_second_gpu);
    RUN(check_contexts);
    printf("%s: %d checks, %d failed\n", test_memory_name(), checks, failures);
}

int main(int argc, char **argv)
{
    quick = argc == 2 && strcmp(argv[1], "--quick") == 0;
    if (argc > 1 && !quick) {
        fprintf(stderr, "usage: %s [--quick]\n", argv[0]);
        return EXIT_USAGE;
    }
    setvbuf(stdout, NULL, _IOLBF, 0);
    start_importer();
    device_load();
    CHECK(!classify(&argc).on_device);
    if (test_memory_device_count() == 0)
        return failures ? EXIT_FAILURE : skip();
    device_print(stdout);
    check_identities();
    run_checks();
    return failures ? EXIT_FAILURE : EXIT_SUCCESS;
}
