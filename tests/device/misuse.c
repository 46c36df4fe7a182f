/* The test-only device catches the faults that the scenarios rely on it to catch. */
#include "device/device_stream.h"
#include "fake.h"

#include <criterion/criterion.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

enum { BYTES = 256, CONNECTIONS = 8, WHILE_MICROSECONDS = 50000 };

static struct device_queue queue;
static char *memory;
static struct {
    device_flag gate, passed;
    struct proxy_ring ring;
} pinned;

static struct device_queue new_queue(void)
{
    struct device_queue made = {0};

    cr_assert_eq(device_stream_create(0, &made.stream), TUTTI_OK);
    return made;
}

static void set_up(void)
{
    struct device_facts facts;

    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    cr_assert_eq(device_prepare(0, &facts), TUTTI_OK);
    cr_assert(device_pin(0, &pinned, sizeof pinned));
    queue = new_queue();
    memory = test_memory_allocate(TEST_MEMORY_DEVICE, BYTES);
}

TestSuite(fake, .init = set_up, .timeout = 20);

static void launch_copy(void *to, const void *from, size_t bytes)
{
    struct launch launch = {.command = {.kind = COMMAND_COPY,
                                        .unit_bytes = UNIT_BYTES,
                                        .input = {.base = (char *)from, .bytes = bytes},
                                        .output = {.base = to, .bytes = bytes}}};

    device_launch(&queue, &launch, 2);
}

static void run_copy(void *to, const void *from, size_t bytes)
{
    launch_copy(to, from, bytes);
    test_stream_synchronize(queue.stream);
}

/* The kernel runs until a command to stop is posted. */
static void launch_waiting(struct device_queue *on)
{
    device_launch(on, &(struct launch){.command = {.kind = COMMAND_SERVE, .ring = &pinned.ring}},
                  1);
}

static void await_gate(struct device_queue *on)
{
    device_signal(on, &(struct device_signal){&pinned.gate, 1, true}, 1);
}

static void store_passed(struct device_queue *on)
{
    device_signal(on, &(struct device_signal){&pinned.passed, 1, false}, 1);
}

static char byte_at(const char *pointer)
{
    char byte = 0;

    test_memory_download(&byte, pointer, 1);
    return byte;
}

static char *memory_of_second_gpu(void)
{
    test_memory_select(1);

    char *far = test_memory_allocate(TEST_MEMORY_DEVICE, 1);

    test_memory_upload(far, "a", 1);
    test_memory_select(0);
    return far;
}

Test(fake, faults_when_the_host_touches_its_memory, .signal = SIGSEGV)
{
    *(volatile char *)memory = 1;
}

Test(fake, gives_a_freed_address_again_with_a_new_id)
{
    struct memory before, after;

    device_classify(memory, &before);
    test_memory_free(memory);
    cr_assert_eq(test_memory_allocate(TEST_MEMORY_DEVICE, BYTES), memory);
    device_classify(memory, &after);
    cr_assert_neq(before.id, after.id);
}

Test(fake, takes_no_job_after_a_refused_one)
{
    test_memory_upload(memory, "abc", 3);
    test_refuse_jobs(1, 1);
    launch_copy(memory + 1, memory, 1);
    cr_assert_eq(queue.status, TUTTI_OK);
    launch_copy(memory + 2, memory, 1);
    run_copy(memory + 2, memory, 1);
    cr_assert_eq(queue.status, TUTTI_ERR_SYSTEM);
    cr_assert_eq(test_refuse_jobs(0, 0), 1);
    cr_assert(byte_at(memory + 1) == 'a' && byte_at(memory + 2) == 'c');
}

Test(fake, ends_a_waiting_kernel_at_a_fault)
{
    launch_waiting(&queue);
    test_stream_fault(test_stream_create(), 0.01);
    cr_assert_eq(device_synchronize(0), TUTTI_ERR_SYSTEM);
    cr_assert_eq(device_check(0), TUTTI_ERR_SYSTEM);
}

Test(fake, holds_hardware_queues_for_waiting_jobs_but_not_for_running_kernels)
{
    struct device_queue busy[CONNECTIONS];

    for (int i = 0; i < CONNECTIONS; i++) {
        busy[i] = new_queue();
        launch_waiting(&busy[i]);
    }
    for (int i = 1; i < CONNECTIONS; i++)
        device_zero(&busy[i], memory, 1);
    run_copy(memory + 1, memory + 2, 1);
    device_zero(&busy[0], memory, 1);
    store_passed(&queue);
    usleep(WHILE_MICROSECONDS);
    cr_assert_eq(pinned.passed, 0);
    pinned.ring.commands[0].kind = COMMAND_STOP;
    pinned.ring.posted = 1;
    test_stream_synchronize(queue.stream);
    cr_assert_eq(pinned.passed, 1);
}

static void *free_memory(void *unused)
{
    test_memory_free_waiting(memory);
    return unused;
}

static void *check_until_gate_opens(void *checks)
{
    for (; pinned.gate == 0; usleep(1000))
        *(atomic_int *)checks += device_check(0) == TUTTI_OK;
    return NULL;
}

Test(fake, holds_up_other_threads_during_a_free)
{
    pthread_t freer, checker;
    atomic_int checks = 0;
    struct memory found;

    await_gate(&queue);
    cr_assert_eq(pthread_create(&checker, NULL, check_until_gate_opens, &checks), 0);
    cr_assert_eq(pthread_create(&freer, NULL, free_memory, NULL), 0);
    for (int before = -1; before != checks; usleep(4 * WHILE_MICROSECONDS))
        before = checks;
    device_classify(memory, &found);
    cr_assert(found.on_device && device_is_alive(0));
    pinned.gate = 1;
    pthread_join(freer, NULL);
    pthread_join(checker, NULL);
}

Test(fake, corrupts_reads_of_another_gpu)
{
    char *far = memory_of_second_gpu();

    tutti_fake_set_faults(FAKE_CORRUPT_PEER_ACCESS);
    cr_assert_eq(device_enable_peer(0, 1), TUTTI_OK);
    device_copy(&queue, memory + 1, far, 1);
    run_copy(memory, far, 1);
    cr_assert(byte_at(memory) == (char)~'a' && byte_at(memory + 1) == (char)~'a');
}

Test(fake, refuses_peer_access)
{
    tutti_fake_set_faults(FAKE_NO_PEER_ACCESS);
    cr_assert_eq(device_enable_peer(0, 0), TUTTI_OK);
    cr_assert_eq(device_enable_peer(0, 1), TUTTI_ERR_UNSUPPORTED);
}

Test(fake, aborts_on_a_kernel_with_pageable_memory, .signal = SIGABRT)
{
    run_copy(memory, "a", 1);
}

Test(fake, aborts_on_a_copy_of_pageable_memory, .signal = SIGABRT)
{
    device_copy(&queue, memory, "a", 1);
}

Test(fake, aborts_on_a_kernel_past_the_end, .signal = SIGABRT)
{
    run_copy(memory + BYTES - 1, memory, 2);
}

Test(fake, aborts_on_a_kernel_with_memory_that_it_knew_before_a_free, .signal = SIGABRT)
{
    run_copy(memory + 1, memory, 1);
    test_memory_free(memory);
    run_copy(memory + 1, memory, 1);
}

Test(fake, aborts_on_overlap, .signal = SIGABRT)
{
    device_copy(&queue, memory + 1, memory, 2);
}

Test(fake, aborts_on_a_free_under_a_job, .signal = SIGABRT)
{
    await_gate(&queue);
    device_copy(&queue, memory + 1, memory, 1);
    test_memory_free(memory);
    test_memory_allocate(TEST_MEMORY_DEVICE, BYTES);
    pinned.gate = 1;
    test_stream_synchronize(queue.stream);
}

Test(fake, aborts_on_another_gpu_without_peer_access, .signal = SIGABRT)
{
    run_copy(memory, memory_of_second_gpu(), 1);
}

static void call_device(void *unused)
{
    (void)unused;
    device_check(0);
}

Test(fake, aborts_on_a_call_while_a_graph_is_released, .signal = SIGABRT)
{
    test_stream_begin_capture(queue.stream);
    device_capture_keep(&queue, call_device, NULL);
    test_stream_end_capture(queue.stream);
    pause();
}

Test(fake, aborts_on_closing_a_mapping_under_a_job)
{
    struct device_handle handle;
    void *start;
    int status;

    cr_assert_eq(device_export(0, memory, &handle, &start), TUTTI_OK);

    pid_t child = fork();

    if (child == 0) {
        if (device_import(0, &handle, &start) == TUTTI_OK) {
            test_stream_fill(queue.stream, (struct test_words){start, 1, 0, 0}, 1);
            device_close(0, start);
        }
        _exit(0);
    }
    cr_assert_eq(waitpid(child, &status, 0), child);
    cr_assert(WIFSIGNALED(status) && WTERMSIG(status) == SIGABRT);
}
