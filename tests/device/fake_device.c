/* The test-only device: its GPUs, contexts, peer access and planted faults. */
#include "base/error.h"
#include "device/device_stream.h"
#include "fake_internal.h"

#include <stdarg.h>
#include <stdatomic.h>
#include <stdlib.h>

enum { DEFAULT_DEVICES = 2, DEFAULT_CONNECTIONS = 8, UUID_MARK = 0xfa };

struct pinned_range {
    struct pinned_range *next;
    uintptr_t start, end;
};

bool device_present;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_once_t loaded = PTHREAD_ONCE_INIT;
static int device_count;
static int connections;
static bool launches_block;
static _Thread_local int current = -1;
static struct pinned_range *pinned_ranges;
static atomic_uint planted_faults;
static atomic_bool has_context[MAX_DEVICES], peer_enabled[MAX_DEVICES][MAX_DEVICES];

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
    device_count = number_from("FAKE_DEVICE_COUNT", DEFAULT_DEVICES);
    if (device_count < 0 || device_count > MAX_DEVICES)
        fake_abort("FAKE_DEVICE_COUNT must be from 0 to %d", MAX_DEVICES);
    planted_faults = (unsigned)number_from("FAKE_DEVICE_FAULTS", 0);
    launches_block = number_from("CUDA_LAUNCH_BLOCKING", 0) == 1;
    connections =
        launches_block ? 1 : number_from("CUDA_DEVICE_MAX_CONNECTIONS", DEFAULT_CONNECTIONS);
    device_present = device_count > 0;
}

void device_load(void)
{
    pthread_once(&loaded, load);
}

int tutti_fake_device_count(void)
{
    device_load();
    return device_count;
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

bool fake_launches_block(void)
{
    return launches_block;
}

static tutti_status check_device(int device)
{
    if (device < 0 || device >= tutti_fake_device_count())
        return fail(TUTTI_ERR_INVALID, "there is no GPU %d: this process sees %d", device,
                    tutti_fake_device_count());
    return TUTTI_OK;
}

tutti_status fake_enter(int device)
{
    tutti_status status = check_device(device);

    if (status == TUTTI_OK)
        has_context[device] = true;
    return status;
}

void tutti_fake_select(int device)
{
    if (fake_enter(device) != TUTTI_OK)
        fake_abort("%s", error_text());
    current = device;
}

int tutti_fake_current(void)
{
    return current;
}

bool tutti_fake_has_context(int device)
{
    return device >= 0 && device < MAX_DEVICES && has_context[device];
}

tutti_status device_identify(int device, struct device_uuid *uuid)
{
    *uuid = (struct device_uuid){{UUID_MARK, (unsigned char)device}};
    return check_device(device);
}

bool device_reaches(int device, const struct device_uuid *other)
{
    int number = other->bytes[1];

    if (other->bytes[0] != UUID_MARK || number >= tutti_fake_device_count())
        return false;
    return number == device || !fake_has_fault(FAKE_NO_PEER_ACCESS);
}

tutti_status device_enable_peer(int device, int other)
{
    if (fake_enter(device) != TUTTI_OK || fake_enter(other) != TUTTI_OK)
        return TUTTI_ERR_INVALID;
    if (device != other && fake_has_fault(FAKE_NO_PEER_ACCESS))
        return fail(TUTTI_ERR_UNSUPPORTED, "GPU %d has no peer access to GPU %d", device, other);
    peer_enabled[device][other] = true;
    return TUTTI_OK;
}

bool fake_peer_enabled(int device, int other)
{
    return peer_enabled[device][other];
}

bool fake_is_pinned(const void *pointer, size_t bytes)
{
    const struct pinned_range *range = pinned_ranges;

    while (range && ((uintptr_t)pointer < range->start || (uintptr_t)pointer + bytes > range->end))
        range = range->next;
    return range != NULL;
}

bool device_pin(int device, void *host, size_t bytes)
{
    bool pins = fake_enter(device) == TUTTI_OK && !fake_has_fault(FAKE_FAIL_PIN);
    uintptr_t start = (uintptr_t)host, end = start + bytes;

    fake_lock();
    if (fake_region(host, bytes))
        fake_abort("%p is pinned, but is device memory", host);
    for (const struct pinned_range *range = pinned_ranges; range; range = range->next)
        pins = pins && (end <= range->start || start >= range->end);
    if (pins) {
        struct pinned_range *range = fake_allocate_zeroed(sizeof *range);

        *range = (struct pinned_range){pinned_ranges, start, end};
        pinned_ranges = range;
    }
    fake_unlock();
    return pins;
}

void device_unpin(int device, void *host)
{
    struct pinned_range **link = &pinned_ranges;

    fake_lock();
    fake_drain();
    while (*link && (*link)->start != (uintptr_t)host)
        link = &(*link)->next;

    struct pinned_range *range = *link;

    if (!range || !tutti_fake_has_context(device))
        fake_abort("%p is unpinned on GPU %d, which never pinned it", host, device);
    *link = range->next;
    fake_unlock();
    free(range);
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

tutti_status device_synchronize(int device)
{
    tutti_fake_synchronize();
    return fake_enter(device);
}

void device_print(FILE *out)
{
    fprintf(out, "CUDA: the test-only device, with %d GPUs\n", tutti_fake_device_count());
}
