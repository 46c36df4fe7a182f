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
    int owner, file, device;
    uint64_t offset, bytes, address;
};
_Static_assert(sizeof(struct exported) <= sizeof(struct device_handle), "a handle must fit");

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

char *fake_view(const struct region *region, const void *pointer)
{
    return (char *)((uintptr_t)pointer + (region ? ARENA_BYTES : 0));
}

static atomic_int *header_of(const struct region *region)
{
    return (atomic_int *)fake_view(region, region->start - HEADER_BYTES);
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

    if (region->jobs > 0)
        fake_abort("%p is %s while a job uses it", (void *)region->start,
                   region->owner == getpid() ? "freed" : "closed");
    while (*link != region)
        link = &(*link)->next;
    *link = region->next;
    reserve(header_of(region), span_of(region->bytes));
    free(region);
}

static void *allocate(int device, enum test_memory_kind kind, size_t bytes)
{
    struct region model = {.bytes = max_size(bytes, 1),
                           .kind = kind,
                           .device = device,
                           .mapped_for = device,
                           .owner = getpid()};
    void *start = NULL;

    if (bytes >= ARENA_BYTES)
        return NULL;
    fake_lock();
    prepare();
    model.offset = file_bytes;
    file_bytes += span_of(model.bytes);

    struct region *region = ftruncate(own_file, (off_t)file_bytes) ? NULL : map(model, own_file);

    if (region) {
        start = region->start;
        *header_of(region) = ALIVE;
        memset(fake_view(region, start), UNDEFINED_BYTE, min_size(bytes, MIB));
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
        fake_drain();
    else
        fake_await_default_stream();
    *header_of(region) = 0;
    fallocate(own_file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)region->offset,
              (off_t)span_of(region->bytes));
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
        handle.device = region->device;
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
        if (region->imports > 0 && region->owner == handle->owner && region->mapped_for == device &&
            region->address < handle->address + handle->bytes &&
            handle->address < region->address + region->bytes)
            return region->offset == handle->offset ? region : NULL;

    char path[64];

    snprintf(path, sizeof path, "/proc/%d/fd/%d", handle->owner, handle->file);

    int file = open(path, O_RDWR | O_CLOEXEC), header = 0;
    struct region *region = NULL;
    struct region model = {.bytes = handle->bytes,
                           .device = handle->device,
                           .mapped_for = device,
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
    if (handle.device != device && fake_has_fault(FAKE_NO_PEER_ACCESS))
        return fail(TUTTI_ERR_SYSTEM, "GPU %d cannot map memory of GPU %d", device, handle.device);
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
    if (fake_enter(device) != TUTTI_OK)
        return TUTTI_ERR_INVALID;
    *pointer =
        fake_has_fault(FAKE_FAIL_ALLOCATE) ? NULL : allocate(device, TEST_MEMORY_DEVICE, bytes);
    if (!*pointer)
        return fail(TUTTI_ERR_NO_MEMORY, "cannot allocate %zu bytes on GPU %d", bytes, device);
    return TUTTI_OK;
}

tutti_status device_count_bytes(int device, size_t *free_bytes, size_t *total)
{
    const char *mib = getenv("FAKE_DEVICE_MIB");

    *total = mib ? strtoul(mib, NULL, 10) * MIB : ARENA_BYTES;
    *free_bytes = *total - min_size(tutti_fake_used(), *total);
    return fake_enter(device);
}

void device_free(int device, void *pointer)
{
    (void)device;
    release(pointer, true);
}

tutti_status device_export(int device, const void *pointer, struct device_handle *handle,
                           void **start)
{
    if (fake_enter(device) != TUTTI_OK)
        return TUTTI_ERR_INVALID;
    if (fake_has_fault(FAKE_FAIL_EXPORT))
        return fail(TUTTI_ERR_SYSTEM, "cannot export %p: a planted fault", pointer);
    return export_region(pointer, handle->bytes, start);
}

tutti_status device_import(int device, const struct device_handle *handle, void **start)
{
    if (fake_enter(device) != TUTTI_OK)
        return TUTTI_ERR_INVALID;
    if (fake_has_fault(FAKE_FAIL_IMPORT))
        return fail(TUTTI_ERR_SYSTEM, "cannot map another process's GPU memory: a planted fault");
    return import_region(device, handle->bytes, start);
}

void device_close(int device, void *start)
{
    fake_lock();

    struct region *region = find(start);

    if (!region || region->start != start || region->imports == 0 || region->mapped_for != device)
        fake_abort("%p is closed, but was not imported for GPU %d", start, device);
    if (--region->imports == 0) {
        unmap(region);
        fake_drain();
    }
    fake_unlock();
}

void *tutti_fake_allocate(int device, enum test_memory_kind kind, size_t bytes)
{
    void *pointer = allocate(device, kind, bytes);

    if (!pointer)
        fake_abort("cannot allocate %zu bytes", bytes);
    return pointer;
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
    memmove(fake_view(fake_region(to, bytes), to), fake_view(fake_region(from, bytes), from),
            bytes);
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

void *tutti_fake_import(int device, const struct test_memory_handle *handle)
{
    void *start = NULL;

    if (import_region(device, handle->bytes, &start) != TUTTI_OK)
        fake_abort("%s", error_text());
    return start;
}

void tutti_fake_close(int device, void *pointer)
{
    device_close(device, pointer);
}
