/* The test-only device: its GPUs, contexts, peer access and planted faults. */
#include "base/error.h"
#include "fake_internal.h"

#include <stdarg.h>
#include <stdatomic.h>
#include <stdlib.h>

enum { DEFAULT_GPUS = 2, DEFAULT_CONNECTIONS = 8, MULTIPROCESSORS = 8, UUID_MARK = 0xfa };

struct pinned_range {
    struct pinned_range *next;
    uintptr_t start, end;
    int device;
};

static struct context {
    atomic_int gpu; /* from DEVICE_MAX_GPUS up */
    atomic_bool is_made, is_prepared, is_destroyed, has_faulted;
    atomic_bool peers[MAX_CONTEXTS];
} contexts[MAX_CONTEXTS];

bool device_present;
_Thread_local bool fake_forbids_calls;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t drained = PTHREAD_COND_INITIALIZER;
static pthread_once_t loaded = PTHREAD_ONCE_INIT;
static int gpu_count, connections;
static bool launches_block, has_mps;
static atomic_int context_count = DEVICE_MAX_GPUS, draining_threads;
static atomic_int later_primaries[MAX_GPUS]; /* after a reset: the number in place of the GPU's */
static _Thread_local int current_gpu = -1, own_context; /* the latter is 0 for the primary one */
static struct pinned_range *pinned_ranges;
static atomic_uint planted_faults;

void fake_lock(void)
{
    pthread_mutex_lock(&lock);
}

void fake_unlock(void)
{
    pthread_mutex_unlock(&lock);
}

void fake_abort(const char *format, ...)
{
    char text[ERROR_BYTES];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    fprintf(stderr, "test-only device: %s\n", text);
    abort();
}

void fake_await(pthread_cond_t *condition)
{
    pthread_cond_wait(condition, &lock);
}

void fake_await_briefly(pthread_cond_t *condition, long nanoseconds)
{
    struct timespec end;

    clock_gettime(CLOCK_REALTIME, &end);
    end.tv_sec += (end.tv_nsec + nanoseconds) / 1000000000;
    end.tv_nsec = (end.tv_nsec + nanoseconds) % 1000000000;
    pthread_cond_timedwait(condition, &lock, &end);
}

void fake_start_thread(void *(*run)(void *), void *argument)
{
    pthread_t thread;

    if (pthread_create(&thread, NULL, run, argument) != 0 || pthread_detach(thread) != 0)
        fake_abort("cannot start a thread");
}

void *fake_allocate_zeroed(size_t bytes)
{
    void *memory = calloc(1, bytes > 0 ? bytes : 1);

    if (!memory)
        fake_abort("out of host memory");
    return memory;
}

static int number_from(const char *variable, int otherwise)
{
    const char *text = getenv(variable);

    return text ? (int)strtol(text, NULL, 0) : otherwise;
}

static void load(void)
{
    gpu_count = number_from("FAKE_DEVICE_COUNT", DEFAULT_GPUS);
    if (gpu_count < 0 || gpu_count > MAX_GPUS)
        fake_abort("FAKE_DEVICE_COUNT must be from 0 to %d", MAX_GPUS);
    has_mps = number_from("FAKE_DEVICE_MPS", 1) != 0;
    planted_faults = (unsigned)number_from("FAKE_DEVICE_FAULTS", 0);
    launches_block = number_from("CUDA_LAUNCH_BLOCKING", 0) == 1;
    connections =
        launches_block ? 1 : number_from("CUDA_DEVICE_MAX_CONNECTIONS", DEFAULT_CONNECTIONS);
    device_present = gpu_count > 0;
}

void device_load(void)
{
    pthread_once(&loaded, load);
}

int tutti_fake_device_count(void)
{
    device_load();
    return gpu_count;
}

bool tutti_fake_has_mps(void)
{
    device_load();
    return has_mps;
}

void tutti_fake_set_faults(unsigned faults)
{
    device_load();
    planted_faults = faults;
}

bool fake_has_fault(enum fake_fault fault)
{
    device_load();
    return planted_faults & fault;
}

int device_connections(void)
{
    device_load();
    return connections;
}

bool device_launches_block(void)
{
    return launches_block;
}

/* ---- Contexts ---- */

void fake_drain(int device)
{
    draining_threads++;
    fake_await_jobs(device);
    draining_threads--;
    pthread_cond_broadcast(&drained);
}

void fake_await_driver(void)
{
    if (fake_forbids_calls)
        fake_abort("the device is called while a graph's object is released");
    if (draining_threads == 0)
        return;
    fake_lock();
    while (draining_threads > 0)
        fake_await(&drained);
    fake_unlock();
}

static tutti_status check_gpu(int gpu)
{
    if (gpu < 0 || gpu >= tutti_fake_device_count())
        return fail(TUTTI_ERR_INVALID, "there is no GPU %d: this process sees %d", gpu, gpu_count);
    return TUTTI_OK;
}

int device_gpu(int device)
{
    return device < DEVICE_MAX_GPUS || device >= context_count ? device : contexts[device].gpu;
}

int device_current_gpu(void)
{
    return tutti_fake_current();
}

bool device_is_alive(int device)
{
    return !contexts[device].is_destroyed;
}

tutti_status fake_enter(int device)
{
    int gpu = device_gpu(device);

    fake_await_driver();
    if (check_gpu(gpu) != TUTTI_OK)
        return TUTTI_ERR_INVALID;
    if (!device_is_alive(device))
        return fail(TUTTI_ERR_SYSTEM, "the context on GPU %d has been reset or destroyed", gpu);
    contexts[device].is_made = true;
    if (fake_has_faulted(device))
        return fail(TUTTI_ERR_SYSTEM, "a kernel on GPU %d faulted", gpu);
    return TUTTI_OK;
}

static int add_context(int gpu)
{
    int device = context_count++;

    if (device >= MAX_CONTEXTS)
        fake_abort("there are too many contexts");
    contexts[device].gpu = gpu;
    contexts[device].is_made = true;
    return device;
}

static int primary_of(int gpu)
{
    return later_primaries[gpu] ? later_primaries[gpu] : gpu;
}

int fake_current_device(void)
{
    return own_context ? own_context : primary_of(current_gpu < 0 ? 0 : current_gpu);
}

void tutti_fake_select(int gpu)
{
    if (check_gpu(gpu) != TUTTI_OK)
        fake_abort("%s", error_text());
    contexts[primary_of(gpu)].is_made = true;
    current_gpu = gpu;
    own_context = 0;
}

int tutti_fake_current(void)
{
    return current_gpu;
}

void tutti_fake_own_context(void)
{
    current_gpu = current_gpu < 0 ? 0 : current_gpu;
    own_context = add_context(current_gpu);
}

bool tutti_fake_has_context(int gpu)
{
    return gpu >= 0 && gpu < MAX_GPUS && contexts[primary_of(gpu)].is_made;
}

bool fake_has_faulted(int device)
{
    return contexts[device].has_faulted;
}

void fake_set_faulted(int device)
{
    contexts[device].has_faulted = true;
}

tutti_status device_identify(int gpu, struct device_uuid *uuid)
{
    *uuid = (struct device_uuid){{UUID_MARK, (unsigned char)gpu}};
    return check_gpu(gpu);
}

tutti_status device_prepare(int device, struct device_facts *facts)
{
    tutti_status status = fake_is_prepared(device) ? fake_enter(device)
                                                   : fake_need_room(device, "load Tutti's kernel");

    if (status != TUTTI_OK)
        return status;
    contexts[device].is_prepared = true;
    facts->multiprocessors = MULTIPROCESSORS;
    facts->visible_gpus = gpu_count;
    facts->has_mps = has_mps;
    return device_identify(device_gpu(device), &facts->uuid);
}

bool fake_is_prepared(int device)
{
    return contexts[device].is_prepared;
}

tutti_status device_check(int device)
{
    return fake_is_prepared(device) ? fake_enter(device) : TUTTI_OK;
}

atomic_int fake_peer_requests;

int tutti_fake_peer_requests(void)
{
    return fake_peer_requests;
}

tutti_status device_enable_peer(int device, int other)
{
    tutti_status status = fake_enter(device);

    fake_peer_requests++;
    if (status != TUTTI_OK || (status = fake_enter(other)) != TUTTI_OK)
        return status;
    if (device_gpu(device) != device_gpu(other) && fake_has_fault(FAKE_NO_PEER_ACCESS))
        return fail(TUTTI_ERR_UNSUPPORTED, "GPU %d has no peer access to GPU %d",
                    device_gpu(device), device_gpu(other));
    contexts[device].peers[other] = true;
    return TUTTI_OK;
}

bool fake_peer_enabled(int device, int other)
{
    return contexts[device].peers[other];
}

/* ---- Pinned memory ---- */

struct address_range fake_pinned_range(const void *pointer, size_t bytes)
{
    const struct pinned_range *range = pinned_ranges;

    while (range && ((uintptr_t)pointer < range->start || (uintptr_t)pointer + bytes > range->end))
        range = range->next;
    if (!range)
        fake_abort("a job uses %zu bytes at %p, in host memory that is not pinned", bytes, pointer);
    return (struct address_range){range->start, range->end};
}

bool device_pin(int device, void *host, size_t bytes)
{
    uintptr_t start = (uintptr_t)host, end = start + bytes;
    bool pins = true;

    if (fake_enter(device) != TUTTI_OK)
        return false;
    fake_lock();
    if (fake_region(host, bytes))
        fake_abort("%p is pinned, but is device memory", host);
    for (const struct pinned_range *range = pinned_ranges; range; range = range->next)
        pins = pins && (end <= range->start || start >= range->end);
    if (pins) {
        struct pinned_range *range = fake_allocate_zeroed(sizeof *range);

        *range = (struct pinned_range){pinned_ranges, start, end, device};
        pinned_ranges = range;
    } else {
        error_set("cannot pin %zu bytes of host memory on GPU %d", bytes, device_gpu(device));
    }
    fake_unlock();
    return pins;
}

/* NULL stands for every range of the device. Returns whether there was any. */
static bool unpin(int device, const void *host)
{
    bool found = false;

    for (struct pinned_range **link = &pinned_ranges, *range; (range = *link);) {
        if (range->device != device || (host && range->start != (uintptr_t)host)) {
            link = &range->next;
            continue;
        }
        *link = range->next;
        free(range);
        found = true;
    }
    fake_unmappings++;
    return found;
}

void device_unpin(int device, void *host)
{
    fake_await_driver();
    if (!device_is_alive(device))
        return;
    fake_lock();
    fake_drain(EVERY_DEVICE);
    if (!host || !unpin(device, host))
        fake_abort("%p is unpinned on device %d, which never pinned it", host, device);
    fake_unlock();
}

size_t tutti_fake_pinned(void)
{
    size_t bytes = 0;

    fake_lock();
    for (const struct pinned_range *range = pinned_ranges; range; range = range->next)
        bytes += range->end - range->start;
    fake_unlock();
    return bytes;
}

void tutti_fake_reset(void)
{
    int gpu = current_gpu < 0 ? 0 : current_gpu, device = primary_of(gpu);

    fake_lock();
    fake_drain(device);
    contexts[device].is_destroyed = true;
    later_primaries[gpu] = add_context(gpu);
    contexts[later_primaries[gpu]].is_made = false;
    unpin(device, NULL);
    fake_drop_regions(device);
    fake_drop_streams(device);
    fake_unlock();
    own_context = 0;
}

void device_print(FILE *out)
{
    fprintf(out, "CUDA: the test-only device, with %d GPUs\n", tutti_fake_device_count());
}
