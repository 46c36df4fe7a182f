#include "device/scratch.h"

#include "base/basics.h"
#include "base/error.h"
#include "base/spinlock.h"

#include <stdlib.h>
#include <sys/mman.h>

/* A block of class c holds 2^c bytes. */
enum { SMALLEST_CLASS = 8, PAGED_CLASS = 16, CLASSES = 48 };
#define CACHE_LIMIT (16 * MIB)

/* Cached blocks of whole pages are evicted to keep all such blocks, in use or not, within this. */
#define PAGED_LIMIT (14 * MIB)

static struct {
    spinlock lock;
    struct scratch *free[CLASSES];
    size_t bytes;
    atomic_size_t paged_bytes;
} cache;

/* A static reserve lets a rank whose heap has run out still exchange messages about the failure. */
enum { RESERVE_BLOCKS = 32, RESERVE_CLASS = 0 };
static struct reserve_block {
    struct scratch scratch;
    spinlock taken;
    _Alignas(CACHE_LINE) char data[2 * KIB];
} reserve[RESERVE_BLOCKS];

static struct scratch *take_from_reserve(size_t bytes)
{
    for (struct reserve_block *block = reserve; block < reserve + RESERVE_BLOCKS; block++) {
        if (bytes <= sizeof block->data && spin_try(&block->taken)) {
            block->scratch = (struct scratch){.data = block->data, .size_class = RESERVE_CLASS};
            return &block->scratch;
        }
    }
    return NULL;
}

static size_t class_bytes(int size_class)
{
    return (size_t)1 << size_class;
}

static void release(struct scratch *scratch)
{
    size_t bytes = class_bytes(scratch->size_class);

    if (scratch->size_class < PAGED_CLASS) {
        free(scratch->data);
        return;
    }
    munmap(scratch->data, bytes + sizeof *scratch);
    atomic_fetch_sub(&cache.paged_bytes, bytes);
}

/* Takes a block out of the cache, or returns NULL. */
static struct scratch *take_cached(int size_class)
{
    spin_lock(&cache.lock);
    struct scratch *scratch = cache.free[size_class];
    if (scratch) {
        cache.free[size_class] = scratch->next;
        cache.bytes -= class_bytes(size_class);
    }
    spin_unlock(&cache.lock);
    return scratch;
}

/* Large blocks use mmap(), since the heap would keep freed ones resident as holes that later ones
 * do not fit. */
static void *map_pages(size_t bytes)
{
    for (int size_class = CLASSES - 1;
         size_class >= PAGED_CLASS && atomic_load(&cache.paged_bytes) + bytes > PAGED_LIMIT;) {
        struct scratch *idle = take_cached(size_class);

        if (idle)
            release(idle);
        else
            size_class--;
    }
    void *data = mmap(NULL, bytes + sizeof(struct scratch), PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (data == MAP_FAILED)
        return NULL;
    atomic_fetch_add(&cache.paged_bytes, bytes);
    return data;
}

/* The header follows the data, so that large blocks start on a page. */
static struct scratch *allocate(int size_class)
{
    size_t bytes = class_bytes(size_class);
    void *data = NULL;

    if (size_class >= PAGED_CLASS)
        data = map_pages(bytes);
    else if (posix_memalign(&data, CACHE_LINE, bytes + sizeof(struct scratch)) != 0)
        data = NULL;
    if (!data)
        return NULL;
    struct scratch *scratch = (struct scratch *)((char *)data + bytes);
    *scratch = (struct scratch){.data = data, .size_class = size_class};
    return scratch;
}

struct scratch *scratch_take(size_t bytes)
{
    int size_class = SMALLEST_CLASS;

    while (size_class < CLASSES - 1 && class_bytes(size_class) < bytes)
        size_class++;

    struct scratch *scratch = take_cached(size_class);
    if (!scratch && bytes <= class_bytes(size_class))
        scratch = allocate(size_class);
    if (!scratch)
        scratch = take_from_reserve(bytes);
    if (!scratch)
        error_set("no memory for %zu bytes of scratch space", bytes);
    return scratch;
}

void scratch_give(struct scratch *scratch)
{
    if (!scratch)
        return;
    if (scratch->size_class == RESERVE_CLASS) {
        spin_unlock(&((struct reserve_block *)scratch)->taken);
        return;
    }
    size_t bytes = class_bytes(scratch->size_class);

    spin_lock(&cache.lock);
    bool keep = cache.bytes + bytes <= CACHE_LIMIT;
    if (keep) {
        scratch->next = cache.free[scratch->size_class];
        cache.free[scratch->size_class] = scratch;
        cache.bytes += bytes;
    }
    spin_unlock(&cache.lock);
    if (!keep)
        release(scratch);
}

void scratch_trim(void)
{
    for (int size_class = 0; size_class < CLASSES; size_class++)
        for (struct scratch *idle = NULL; (idle = take_cached(size_class));)
            release(idle);
}
