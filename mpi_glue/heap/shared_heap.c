/* The shared heap. `tutti-run --shared-heap` preloads this library, and then jemalloc as the
 * program's allocator. jemalloc serves large allocations from one arena, and this library backs
 * that arena's pages with memory that the node's other ranks can map. */
#include "base/basics.h"
#include "tutti_private.h"

#include <jemalloc/jemalloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

#define QUOTE(text) #text
#define QUOTE_VALUE(macro) QUOTE(macro)

/* jemalloc reads this. A block in a thread's cache would bypass the arena. */
const char *malloc_conf =
    "oversize_threshold:" QUOTE_VALUE(TUTTI_PRIVATE_SHARED_BYTES) ",tcache_max:8192,retain:true";

/* A free run of this size goes back to the system at once, as it does in glibc's allocator. Shorter
 * ones wait for reuse, since new shared pages cost more than private ones. */
#define RELEASE_AT_ONCE_BYTES (32 * MIB)

static extent_hooks_t *default_hooks, hooks;
static unsigned shared_arena;

/* jemalloc asks for address space that is not committed, and commits what it hands out. What it
 * wants committed at once is its own bookkeeping, which has to stay private. */
static void *reserve_extent(extent_hooks_t *self, void *at, size_t bytes, size_t alignment,
                            bool *is_zero, bool *is_committed, unsigned arena)
{
    bool must_commit = *is_committed;
    void *start =
        default_hooks->alloc(default_hooks, at, bytes, alignment, is_zero, is_committed, arena);

    (void)self;
    *is_committed = must_commit;
    return start;
}

/* Hooks return false for success. */
static bool commit_pages(extent_hooks_t *self, void *extent, size_t extent_bytes, size_t offset,
                         size_t bytes, unsigned arena)
{
    const char *folder = getenv("TUTTI_SHM_DIR");
    char *start = (char *)extent + offset;

    (void)self, (void)extent_bytes, (void)arena;
    return !tutti_private_share_pages(folder && *folder ? folder : "/dev/shm", start, bytes) &&
           mmap(start, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1,
                0) == MAP_FAILED;
}

static bool decommit_pages(extent_hooks_t *self, void *extent, size_t extent_bytes, size_t offset,
                           size_t bytes, unsigned arena)
{
    (void)self, (void)extent_bytes, (void)arena;
    return !tutti_private_release_pages((char *)extent + offset, bytes);
}

static bool control(const char *name, void *old_value, void *new_value, size_t bytes)
{
    size_t old_bytes = bytes;

    return mallctl(name, old_value, old_value ? &old_bytes : NULL, new_value,
                   new_value ? bytes : 0) == 0;
}

static bool control_arena(unsigned arena, const char *property, void *old_value, void *new_value,
                          size_t bytes)
{
    char name[64];

    snprintf(name, sizeof name, "arena.%u.%s", arena, property);
    return control(name, old_value, new_value, bytes);
}

/* The arena for large allocations follows the automatic ones. Moving a thread there and back
 * creates it while it is still empty. */
static bool create_arena(unsigned *arena)
{
    size_t threshold = 0;
    unsigned own = 0;

    return control("opt.oversize_threshold", &threshold, NULL, sizeof threshold) && threshold > 0 &&
           control("opt.narenas", arena, NULL, sizeof *arena) &&
           control("thread.arena", &own, arena, sizeof own) &&
           control("thread.arena", NULL, &own, sizeof own);
}

/* The purging hooks are left out, since the default ones would not zero a shared page. */
static bool install_hooks(unsigned arena)
{
    extent_hooks_t *own_hooks = &hooks;
    size_t release_bytes = RELEASE_AT_ONCE_BYTES;

    if (!control_arena(arena, "extent_hooks", &default_hooks, NULL, sizeof(extent_hooks_t *)))
        return false;
    hooks = (extent_hooks_t){.alloc = reserve_extent,
                             .commit = commit_pages,
                             .decommit = decommit_pages,
                             .split = default_hooks->split,
                             .merge = default_hooks->merge};
    return control_arena(arena, "oversize_threshold", NULL, &release_bytes, sizeof release_bytes) &&
           control_arena(arena, "extent_hooks", NULL, &own_hooks, sizeof(extent_hooks_t *));
}

void tutti_private_decay_heap(void)
{
    control_arena(shared_arena, "decay", NULL, NULL, 0);
}

/* The library is linked to be initialized first. So no other library's fork handler runs in a child
 * that still shares its parent's pages. */
__attribute__((constructor)) static void start_shared_heap(void)
{
    tutti_private_prepare_sharing();
    if (!create_arena(&shared_arena) || !install_hooks(shared_arena))
        fputs("tutti: jemalloc refuses the settings of --shared-heap, so the heap stays private\n",
              stderr);
}
