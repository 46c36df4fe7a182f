/* The test-only device: its memory.
 *
 * Device pointers lie in a reserved range that allows no access. Their data is mapped at a fixed
 * distance above it, from one memory file for each process, which other processes open to import.
 * A page before each region's data says whether its owner still has it.
 */
#include "base/basics.h"
#include "base/error.h"
#include "fake_internal.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define ARENA_BYTES ((size_t)32 << 30)
#define HEADER_BYTES (64 * KIB) /* a whole number of pages on every system */
enum { ALIVE = 0x600d, UNDEFINED_BYTE = 0xa5 };

struct exported {
    int owner, file, gpu;
    uint64_t offset, bytes, address;
};
_Static_assert(sizeof(struct exported) <= sizeof(struct device_handle), "a handle must fit");

atomic_uint fake_unmappings;

static size_t byte_limits[MAX_GPUS]; /* one more than may be allocated, or 0 for no limit */
static char *_Atomic arena;
static struct region *regions;
static int own_file;
static uint64_t file_bytes, last_id;

static bool in_arena(const void *pointer)
{
    const char *start = arena;

    return start && (uintptr_t)pointer - (uintptr_t)start < ARENA_BYTES;
}

static char *reserve(void *address, size_t bytes)
{
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | (address ? MAP_FIXED : 0);
    char *start = mmap(address, bytes, PROT_NONE, flags, -1, 0);

    if (start == MAP_FAILED)
        fake_abort("cannot reserve addresses: %s", strerror(errno));
    return start;
}

static void prepare(void)
{
    if (arena)
        return;
    own_file = memfd_create("tutti-fake-device", MFD_CLOEXEC);
    if (own_file < 0)
        fake_abort("cannot make a memory file: %s", strerror(errno));
    arena = reserve(NULL, 2 * ARENA_BYTES);
}

static size_t span_of(size_t bytes)
{
    return HEADER_BYTES + round_up(bytes, HEADER_BYTES);
}

static char *view_of(const struct region *region, const void *pointer)
{
    return (char *)((uintptr_t)pointer + (region ? ARENA_BYTES : 0));
}

static atomic_int *header_of(const struct region *region)
{
    return (atomic_int *)view_of(region, region->start - HEADER_BYTES);
}

static struct region *find(const void *pointer)
{
    struct region *region = regions;

    while (region && (uintptr_t)pointer - (uintptr_t)region->start >= region->bytes)
        region = region->next;
    return region;
}

struct region *fake_region(const void *pointer, size_t bytes)
{
    if (!in_arena(pointer))
        return NULL;

    struct region *region = find(pointer);

    if (!region)
        fake_abort("%p is not mapped in this process", pointer);
    if (bytes > region->bytes - (size_t)((const char *)pointer - region->start))
        fake_abort("%zu bytes at %p run past the end of their allocation", bytes, pointer);
    if (*header_of(region) != ALIVE)
        fake_abort("%p is used after process %d freed it", pointer, region->owner);
    return region;
}

bool fake_is_corrupt(int device, const struct region *region)
{
    return region && region->gpu != device_gpu(device) && region->kind != TEST_MEMORY_MANAGED &&
           fake_has_fault(FAKE_CORRUPT_PEER_ACCESS);
}

/* Peer access covers neither pools nor VMM ranges, and a mapping serves one context. */
static bool kernel_reaches(int device, const struct region *region)
{
    if (region->kind != TEST_MEMORY_DEVICE)
        return region->kind == TEST_MEMORY_MANAGED || region->gpu == device_gpu(device);
    return region->device == device ||
           (region->imports == 0 && fake_peer_enabled(device, region->device));
}

struct reach fake_reach(int device, const void *pointer, size_t bytes)
{
    const struct region *region = fake_region(pointer, bytes);

    if (!region) {
        struct address_range range = fake_pinned_range(pointer, bytes);

        return (struct reach){.start = range.start, .bytes = range.end - range.start};
    }
    if (!kernel_reaches(device, region))
        fake_abort("a kernel on device %d cannot reach %p on device %d", device, pointer,
                   region->device);
    return (struct reach){(uintptr_t)region->start, region->bytes, ARENA_BYTES, header_of(region),
                          fake_is_corrupt(device, region)};
}

/* Takes the lowest addresses that fit, so that a freed address soon comes back. */
static struct region *map(struct region model, int file)
{
    struct region **link = &regions;
    size_t span = span_of(model.bytes);
    char *place = arena;

    for (; *link && (size_t)((*link)->start - HEADER_BYTES - place) < span; link = &(*link)->next)
        place = (*link)->start - HEADER_BYTES + span_of((*link)->bytes);
    if (span > (size_t)(arena + ARENA_BYTES - place))
        return NULL;

    struct region *region = malloc(sizeof *region);

    if (!region || mmap(place + ARENA_BYTES, span, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED,
                        file, (off_t)model.offset) == MAP_FAILED)
        fake_abort("cannot map %zu bytes: %s", span, strerror(errno));
    *region = model;
    region->start = place + HEADER_BYTES;
    region->id = ++last_id;
    region->next = *link;
    *link = region;
    return region;
}

static void unmap(struct region *region)
{
    struct region **link = &regions;

    fake_unmappings++;
    if (region->owner == getpid()) {
        *header_of(region) = 0;
        fallocate(own_file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)region->offset,
                  (off_t)span_of(region->bytes));
    }
    while (*link != region)
        link = &(*link)->next;
    *link = region->next;
    reserve(header_of(region), span_of(region->bytes));
    free(region);
}

void fake_drop_regions(int device)
{
    for (struct region *region = regions, *next; region; region = next) {
        next = region->next;
        if (region->device == device)
            unmap(region);
    }
}

static size_t allocated_on(int gpu)
{
    size_t bytes = 0;

    for (const struct region *region = regions; region; region = region->next)
        bytes += region->gpu == gpu && region->imports == 0 ? region->bytes : 0;
    return bytes;
}

static size_t bytes_left_on(int gpu)
{
    return byte_limits[gpu] ? byte_limits[gpu] - 1 - allocated_on(gpu) : ARENA_BYTES - 1;
}

static void *allocate(int device, enum test_memory_kind kind, size_t bytes)
{
    struct region model = {.bytes = max_size(bytes, 1),
                           .kind = kind,
                           .device = device,
                           .gpu = device_gpu(device),
                           .owner = getpid()};
    void *start = NULL;

    fake_lock();
    if (model.bytes > bytes_left_on(model.gpu)) {
        fake_unlock();
        return NULL;
    }
    prepare();
    model.offset = file_bytes;
    file_bytes += span_of(model.bytes);

    struct region *region = ftruncate(own_file, (off_t)file_bytes) ? NULL : map(model, own_file);

    if (region) {
        start = region->start;
        *header_of(region) = ALIVE;
        memset(view_of(region, start), UNDEFINED_BYTE, min_size(bytes, MIB));
    }
    fake_unlock();
    return start;
}

static void release(void *pointer, bool wait)
{
    if (!pointer)
        return;
    fake_lock();

    struct region *region = find(pointer);

    if (!region || region->start != pointer || region->imports > 0)
        fake_abort("%p is freed, but is no allocation of this process", pointer);
    if (wait)
        fake_drain(EVERY_DEVICE);
    else
        fake_await_default_stream();
    unmap(region);
    fake_unlock();
}

static bool is_exportable(const struct region *region)
{
    return region->kind == TEST_MEMORY_DEVICE && region->imports == 0;
}

static tutti_status export_region(const void *pointer, unsigned char *bytes, void **start)
{
    fake_lock();

    const struct region *region = fake_region(pointer, 1);
    bool exportable = region && is_exportable(region);

    if (exportable) {
        struct exported handle;

        memset(&handle, 0, sizeof handle);
        handle.owner = region->owner;
        handle.file = own_file;
        handle.gpu = region->gpu;
        handle.offset = region->offset;
        handle.bytes = region->bytes;
        handle.address = (uintptr_t)region->start;
        memset(bytes, 0, sizeof(struct device_handle));
        memcpy(bytes, &handle, sizeof handle);
        *start = region->start;
    }
    fake_unlock();
    return exportable ? TUTTI_OK : fail(TUTTI_ERR_SYSTEM, "cannot export %p", pointer);
}

/* As in CUDA, a second import gives the same address and is counted, and the mapping of a freed
 * allocation blocks any that its owner has put in its place. */
static struct region *map_handle(int device, const struct exported *handle)
{
    for (struct region *region = regions; region; region = region->next)
        if (region->imports > 0 && region->owner == handle->owner && region->device == device &&
            region->address < handle->address + handle->bytes &&
            handle->address < region->address + region->bytes)
            return region->offset == handle->offset ? region : NULL;

    char path[64];

    snprintf(path, sizeof path, "/proc/%d/fd/%d", handle->owner, handle->file);

    int file = open(path, O_RDWR | O_CLOEXEC), header = 0;
    struct region *region = NULL;
    struct region model = {.bytes = handle->bytes,
                           .device = device,
                           .gpu = handle->gpu,
                           .owner = handle->owner,
                           .offset = handle->offset,
                           .address = handle->address};

    if (file < 0)
        return NULL;
    if (pread(file, &header, sizeof header, (off_t)handle->offset) > 0 && header == ALIVE)
        region = map(model, file);
    close(file);
    return region;
}

static tutti_status import_region(int device, const unsigned char *bytes, void **start)
{
    struct exported handle;

    memcpy(&handle, bytes, sizeof handle);
    if (handle.owner == getpid())
        return fail(TUTTI_ERR_SYSTEM, "cannot map GPU memory that this process exported");
    if (handle.gpu != device_gpu(device) && fake_has_fault(FAKE_NO_PEER_ACCESS))
        return fail(TUTTI_ERR_SYSTEM, "GPU %d cannot map memory of GPU %d", device_gpu(device),
                    handle.gpu);
    fake_lock();
    prepare();

    struct region *region = map_handle(device, &handle);

    if (region) {
        region->imports++;
        *start = region->start;
    }
    fake_unlock();
    return region ? TUTTI_OK
                  : fail(TUTTI_ERR_SYSTEM, "cannot map GPU memory of process %d", handle.owner);
}

/* The arena is not aligned as CUDA's addresses are. */
static struct address_range host_range(const void *pointer)
{
    struct address_range range = device_page_of(pointer);
    uintptr_t address = (uintptr_t)pointer, start = (uintptr_t)arena;

    if (in_arena(pointer))
        return (struct address_range){address, address + 1};
    if (address < start)
        range.end = min_size(range.end, start);
    else if (start != 0)
        range.start = max_size(range.start, start + ARENA_BYTES);
    return range;
}

/* Its graphs allocate nothing. */
void device_classify_for(tutti_stream stream)
{
    (void)stream;
}

void device_classify(const void *pointer, struct memory *memory)
{
    *memory = (struct memory){.range = host_range(pointer)};
    if (!in_arena(pointer))
        return;
    fake_lock();

    const struct region *region = find(pointer);

    if (region)
        *memory = (struct memory){
            .range = {(uintptr_t)region->start, (uintptr_t)region->start + region->bytes},
            .on_device = true,
            .managed = region->kind == TEST_MEMORY_MANAGED,
            .exportable = is_exportable(region),
            .device = region->device,
            .id = region->id};
    fake_unlock();
}

tutti_status device_allocate(int device, size_t bytes, void **pointer)
{
    tutti_status status = fake_enter(device);

    if (status != TUTTI_OK)
        return status;
    *pointer = allocate(device, TEST_MEMORY_DEVICE, bytes);
    if (!*pointer)
        return fail(TUTTI_ERR_NO_MEMORY, "cannot allocate %zu bytes on GPU %d", bytes,
                    device_gpu(device));
    return TUTTI_OK;
}

tutti_status device_count_bytes(int device, size_t *free_bytes, size_t *total)
{
    const char *mib = getenv("FAKE_DEVICE_MIB");
    tutti_status status = fake_enter(device);

    if (status != TUTTI_OK)
        return status;
    *total = mib ? strtoul(mib, NULL, 10) * MIB : ARENA_BYTES;
    fake_lock();
    *free_bytes = min_size(*total - min_size(allocated_on(device_gpu(device)), *total),
                           bytes_left_on(device_gpu(device)));
    fake_unlock();
    return TUTTI_OK;
}

void device_free(int device, void *pointer)
{
    if (!pointer)
        return;
    fake_await_driver();
    if (device_is_alive(device))
        release(pointer, true);
}

tutti_status device_export(int device, const void *pointer, struct device_handle *handle,
                           void **start)
{
    tutti_status status = fake_enter(device);

    if (status != TUTTI_OK)
        return status;
    if (fake_has_fault(FAKE_FAIL_EXPORT))
        return fail(TUTTI_ERR_SYSTEM, "cannot export %p: a planted fault", pointer);
    return export_region(pointer, handle->bytes, start);
}

tutti_status device_import(int device, const struct device_handle *handle, void **start)
{
    tutti_status status = fake_enter(device);

    if (status != TUTTI_OK)
        return status;
    fake_peer_requests++;
    return import_region(device, handle->bytes, start);
}

void device_close(int device, void *start)
{
    fake_await_driver();
    if (!device_is_alive(device))
        return;
    fake_lock();

    struct region *region = find(start);

    if (!region || region->start != start || region->imports == 0 || region->device != device)
        fake_abort("%p is closed, but was not imported for device %d", start, device);
    if (--region->imports == 0) {
        unmap(region);
        fake_drain(EVERY_DEVICE);
    }
    fake_unlock();
}

void *tutti_fake_allocate(enum test_memory_kind kind, size_t bytes)
{
    void *pointer = allocate(fake_current_device(), kind, bytes);

    if (!pointer)
        fake_abort("cannot allocate %zu bytes", bytes);
    return pointer;
}

void *tutti_fake_exhaust(void)
{
    int gpu = device_gpu(fake_current_device());

    fake_lock();
    byte_limits[gpu] = allocated_on(gpu) + 1;
    fake_unlock();
    return &byte_limits[gpu];
}

tutti_status fake_need_room(int device, const char *action)
{
    fake_lock();
    bool is_full = bytes_left_on(device_gpu(device)) <= 1;
    fake_unlock();
    return is_full ? fail(TUTTI_ERR_NO_MEMORY, "cannot %s on GPU %d: out of memory", action,
                          device_gpu(device))
                   : fake_enter(device);
}

void tutti_fake_release(void *taken)
{
    fake_lock();
    fake_drain(EVERY_DEVICE);
    *(size_t *)taken = 0;
    fake_unlock();
}

void tutti_fake_free(void *pointer)
{
    release(pointer, false);
}

void tutti_fake_copy(void *to, const void *from, size_t bytes)
{
    if (bytes == 0)
        return;
    fake_lock();
    fake_await_connection();
    memmove(view_of(fake_region(to, bytes), to), view_of(fake_region(from, bytes), from), bytes);
    fake_unlock();
}

void *tutti_fake_host_address(const void *pointer)
{
    return (void *)((uintptr_t)pointer + (in_arena(pointer) ? ARENA_BYTES : 0));
}

void *tutti_fake_device_address(const void *pointer)
{
    void *below = (void *)((uintptr_t)pointer - ARENA_BYTES);

    return in_arena(below) ? below : (void *)pointer;
}

size_t tutti_fake_used(void)
{
    size_t bytes = 0;

    fake_lock();
    for (const struct region *region = regions; region; region = region->next)
        bytes += region->bytes;
    fake_unlock();
    return bytes;
}

void tutti_fake_export(void *pointer, struct test_memory_handle *handle)
{
    void *start;

    if (export_region(pointer, handle->bytes, &start) != TUTTI_OK)
        fake_abort("%s", error_text());
}

void *tutti_fake_import(const struct test_memory_handle *handle)
{
    void *start = NULL;

    if (import_region(fake_current_device(), handle->bytes, &start) != TUTTI_OK)
        fake_abort("%s", error_text());
    return start;
}

void tutti_fake_close(void *pointer)
{
    device_close(fake_current_device(), pointer);
}
