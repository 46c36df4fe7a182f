#include "ipc/chunks.h"

#include "base/planted.h"
#include "base/random.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

/* The first chunk of windows on a GPU and the staging buffers take 61 MiB together. Each later
 * chunk is twice as large as the one before. */
#define FIRST_GPU_CHUNK (8 * MIB)
#define LATER_GPU_CHUNK (2 * MIB)
#define FIRST_HOST_CHUNK (256 * KIB)
#define SPARE_ROOM MIB /* of the first chunk, which no window of the preferred size takes */

/* What peers need to map a chunk. */
struct chunk_listing {
    uint64_t id;
    char *start;          /* in its owner */
    size_t bytes, offset; /* the second is in the node's file */
    int device;
    bool on_host, is_exported;
    struct device_handle handle;
};

enum { LISTINGS = CHUNK_AREA_BYTES / sizeof(struct chunk_listing) };

struct chunk {
    struct chunk_listing listing;
    struct node_rank *owner; /* NULL on a GPU */
    bool has_windows;
    size_t used;
    struct own_memory *parts; /* its staging buffers, or its free windows */
    struct chunk *next;
};

struct mapping {
    uint64_t id;
    int device;
    struct node_rank *owner; /* on the host: the rank that has mapped it */
    char *start;
    size_t bytes;
    enum map_result result;
    struct command_status *test; /* while the test runs, with its result in `echo` */
    uint32_t tested_at;
    uint64_t *echo;
    struct mapping *next;
};

/* The mutex is held during CUDA calls. The lists of free windows have their own lock. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static spinlock parts_lock;
static struct chunk *chunks;
static struct mapping *mappings;

static struct chunk_listing *listings_of(const struct node_rank *node_rank, int owner)
{
    return (struct chunk_listing *)shm_control_block(node_rank->shm, owner)->chunk_area;
}

static char *map_on_host(struct node_rank *node_rank, int device, size_t offset, size_t bytes)
{
    char *start = shm_map_part(node_rank->shm, offset, bytes);

    if (!start || device_pin(device, start, bytes))
        return start;
    munmap(start, bytes);
    return NULL;
}

static struct chunk *add_chunk(struct node_rank *node_rank, int device, enum chunk_place place,
                               size_t bytes, bool has_windows)
{
    struct chunk *chunk = calloc(1, sizeof *chunk);
    struct chunk_listing listing = {.id = random_word() | 1,
                                    .bytes = round_up(bytes, 64 * KIB),
                                    .device = device,
                                    .on_host = place == ON_HOST};

    if (chunk && place == ON_GPU)
        device_allocate(device, listing.bytes, (void **)&listing.start);
    else if (chunk && shm_reserve_part(node_rank->shm, node_rank->index, &node_rank->chunk_bytes,
                                       listing.bytes, &listing.offset))
        listing.start = map_on_host(node_rank, device, listing.offset, listing.bytes);
    if (!listing.start) {
        free(chunk);
        return NULL;
    }
    *chunk = (struct chunk){.listing = listing,
                            .owner = place == ON_HOST ? node_rank : NULL,
                            .has_windows = has_windows,
                            .next = chunks};
    return chunks = chunk;
}

static bool serves(const struct chunk *chunk, const struct node_rank *node_rank, int device,
                   enum chunk_place place, bool has_windows)
{
    return chunk->listing.device == device && chunk->has_windows == has_windows &&
           chunk->owner == (place == ON_HOST ? node_rank : NULL);
}

static struct own_memory *cut_part(struct chunk *chunk, size_t bytes)
{
    struct own_memory *memory = chunk ? calloc(1, sizeof *memory) : NULL;

    if (memory) {
        *memory = (struct own_memory){
            .chunk = chunk, .start = chunk->listing.start + chunk->used, .bytes = bytes};
        chunk->used += bytes;
    }
    return memory;
}

/* Begins some jobs on a stream of Tutti's. */
static struct device_queue begin_jobs(int device, struct pooled_stream **stream,
                                      struct command_status **status)
{
    struct device_queue queue = {.device = device, .status = TUTTI_ERR_NO_MEMORY};

    *stream = NULL;
    if ((*status = status_take(device)))
        queue.status = stream_take(device, false, NULL, stream);
    queue.stream = *stream ? (*stream)->stream : NULL;
    return queue;
}

/* They are over once the status has reached `*value`. None of them waits for a peer, so the stream
 * may be used again at once. */
static bool end_jobs(struct device_queue *queue, struct pooled_stream *stream,
                     struct command_status **status, uint32_t *value)
{
    if (*status) {
        *value = atomic_load(&(*status)->finished) + 1;
        device_signal(queue, &(struct device_signal){&(*status)->finished, *value, false}, 1);
    }
    stream_give(stream);
    if (queue->status != TUTTI_OK)
        *status = NULL;
    return queue->status == TUTTI_OK;
}

/* Zeroes the first `bytes`. With a `pattern` in pinned memory, they are a staging header. */
static bool start_zeroing(struct own_memory *memory, size_t bytes, const uint64_t *pattern)
{
    const struct chunk_listing *listing = &memory->chunk->listing;
    struct pooled_stream *stream = NULL;

    if (listing->on_host) {
        memset(memory->start, 0, bytes);
        return true;
    }
    struct device_queue queue = begin_jobs(listing->device, &stream, &memory->zeroing);
    device_zero(&queue, memory->start, bytes);
    if (pattern)
        device_copy(&queue, ((struct staging_header *)memory->start)->pattern, pattern, UNIT_BYTES);
    return end_jobs(&queue, stream, &memory->zeroing, &memory->zeroed_at);
}

bool memory_is_ready(struct own_memory *memory)
{
    pthread_mutex_lock(&lock);
    if (memory->zeroing && flag_has_reached(&memory->zeroing->finished, memory->zeroed_at)) {
        status_give(memory->chunk->listing.device, memory->zeroing);
        memory->zeroing = NULL;
    }
    bool ready = !memory->zeroing;
    pthread_mutex_unlock(&lock);
    return ready;
}

static struct own_memory *add_staging(struct node_rank *node_rank, int device,
                                      enum chunk_place place)
{
    size_t bytes =
        sizeof(struct staging_header) + staging_count(place) * sizeof(struct gpu_staging);
    struct chunk *chunk = add_chunk(node_rank, device, place, bytes, false);
    struct own_memory *memory = cut_part(chunk, bytes);
    uint64_t *pattern = memory ? pinned_take(device, UNIT_BYTES) : NULL;

    if (pattern) {
        pattern[0] = chunk->listing.id;
        pattern[1] = ~chunk->listing.id;
    }
    if (pattern && start_zeroing(memory, sizeof(struct staging_header), pattern))
        return chunk->parts = memory;
    free(memory);
    return NULL;
}

struct own_memory *chunks_staging(struct node_rank *node_rank, int device, enum chunk_place place)
{
    pthread_mutex_lock(&lock);
    struct chunk *chunk = chunks;
    while (chunk && !serves(chunk, node_rank, device, place, false))
        chunk = chunk->next;
    struct own_memory *memory = chunk ? chunk->parts : add_staging(node_rank, device, place);
    pthread_mutex_unlock(&lock);
    return memory;
}

static struct own_memory *take_free(struct chunk *chunk, size_t bytes)
{
    struct own_memory **link = &chunk->parts;

    spin_lock(&parts_lock);
    while (*link && (*link)->bytes != bytes)
        link = &(*link)->next;
    struct own_memory *window = *link;
    if (window)
        *link = window->next;
    spin_unlock(&parts_lock);
    return window;
}

static struct own_memory *find_window(struct node_rank *node_rank, int device,
                                      enum chunk_place place, size_t bytes, size_t preferred)
{
    struct own_memory *window = NULL;
    struct chunk *first = NULL, *last = NULL;
    size_t next_bytes = place == ON_GPU ? LATER_GPU_CHUNK / 2 : FIRST_HOST_CHUNK;

    for (struct chunk *chunk = chunks; chunk; chunk = chunk->next) {
        if (!serves(chunk, node_rank, device, place, true))
            continue;
        first = chunk;
        last = last ? last : chunk;
        next_bytes *= 2;
    }
    if (!first && !(first = last = add_chunk(
                        node_rank, device, place,
                        place == ON_GPU ? FIRST_GPU_CHUNK : max_size(next_bytes, bytes), true)))
        return NULL;
    if ((window = take_free(first, preferred)))
        return window;
    if (first->used + preferred + SPARE_ROOM <= first->listing.bytes)
        return cut_part(first, preferred);
    for (struct chunk *chunk = chunks; chunk && !window; chunk = chunk->next)
        window = serves(chunk, node_rank, device, place, true) ? take_free(chunk, bytes) : NULL;
    if (!window && last->used + bytes > last->listing.bytes)
        last = add_chunk(node_rank, device, place, max_size(next_bytes, bytes), true);
    return window ? window : cut_part(last, bytes);
}

struct own_memory *chunks_take_window(struct node_rank *node_rank, int device,
                                      enum chunk_place place, size_t bytes, size_t preferred)
{
    pthread_mutex_lock(&lock);
    struct own_memory *window = find_window(node_rank, device, place, bytes, preferred);
    if (window && !start_zeroing(window, window->bytes, NULL)) {
        free(window);
        window = NULL;
    }
    pthread_mutex_unlock(&lock);
    return window;
}

/* A window that is still being zeroed is not reused, since that could end during its next use. */
void chunks_give_window(struct own_memory *window)
{
    if (!window || window->zeroing) {
        free(window);
        return;
    }
    spin_lock(&parts_lock);
    window->next = window->chunk->parts;
    window->chunk->parts = window;
    spin_unlock(&parts_lock);
}

int chunks_publish(struct node_rank *node_rank, const struct own_memory *memory, uint32_t *offset)
{
    struct chunk_listing *own = listings_of(node_rank, node_rank->index),
                         *listing = &memory->chunk->listing;
    void *start = NULL;
    int index = 0;

    *offset = (uint32_t)(memory->start - listing->start);
    pthread_mutex_lock(&lock);
    if (!listing->on_host && !listing->is_exported && node_rank->shm->file >= 0)
        listing->is_exported =
            device_export(listing->device, listing->start, &listing->handle, &start) == TUTTI_OK;
    while (index < LISTINGS && own[index].id != 0 && own[index].id != listing->id)
        index++;
    if (index < LISTINGS && own[index].id == 0)
        own[index] = *listing;
    pthread_mutex_unlock(&lock);
    return index < LISTINGS ? index : -1;
}

/* The kernel copies the owner's pattern within the owner's memory, and from there to the host. */
static bool start_test(const struct node_rank *node_rank, struct mapping *mapping)
{
    struct staging_header *header = (struct staging_header *)mapping->start;
    char *remote = (char *)header->echoes[node_rank->index % LENGTH_OF(header->echoes)];
    struct launch launch = {.command = {.kind = COMMAND_COPY, .unit_bytes = UNIT_BYTES}};
    struct pooled_stream *stream = NULL;

    if (!(mapping->echo = pinned_take(mapping->device, UNIT_BYTES)))
        return false;
    memset(mapping->echo, 0, UNIT_BYTES);
    struct device_queue queue = begin_jobs(mapping->device, &stream, &mapping->test);
    launch.command.input = (struct gpu_side){.base = (char *)header->pattern, .bytes = UNIT_BYTES};
    launch.command.output = (struct gpu_side){.base = remote, .bytes = UNIT_BYTES};
    device_launch(&queue, &launch, 1);
    launch.command.input.base = remote;
    launch.command.output.base = (char *)mapping->echo;
    device_launch(&queue, &launch, 1);
    return end_jobs(&queue, stream, &mapping->test, &mapping->tested_at);
}

static void poll_test(struct mapping *mapping)
{
    if (!flag_has_reached(&mapping->test->finished, mapping->tested_at))
        return;
    bool is_right = mapping->echo[0] == mapping->id && mapping->echo[1] == ~mapping->id;

    mapping->result = is_right ? MAP_DONE : MAP_REFUSED;
    status_give(mapping->device, mapping->test);
    pinned_give(mapping->device, mapping->echo, UNIT_BYTES);
}

static void open_mapping(struct node_rank *node_rank, int owner,
                         const struct chunk_listing *listing, bool tests, struct mapping *mapping)
{
    if (shm_control_block(node_rank->shm, owner)->process == node_rank->control->process) {
        if (listing->on_host || device_enable_peer(mapping->device, listing->device) == TUTTI_OK)
            mapping->start = listing->start;
    } else if (listing->on_host) {
        mapping->start = map_on_host(node_rank, mapping->device, listing->offset, listing->bytes);
        mapping->bytes = mapping->start ? listing->bytes : 0;
    } else if (!listing->is_exported || PLANTED(node_rank->import_fault) ||
               device_import(mapping->device, &listing->handle, (void **)&mapping->start) !=
                   TUTTI_OK) {
        mapping->start = NULL;
    }
    mapping->result = !mapping->start || (tests && !start_test(node_rank, mapping)) ? MAP_REFUSED
                      : tests                                                       ? MAP_PENDING
                                                                                    : MAP_DONE;
}

enum map_result chunks_map(struct node_rank *node_rank, int device, int owner, int index,
                           bool tests, char **start)
{
    const struct chunk_listing *listing = &listings_of(node_rank, owner)[index];
    struct node_rank *holder = listing->on_host ? node_rank : NULL;

    pthread_mutex_lock(&lock);
    struct mapping *mapping = mappings;
    while (mapping &&
           (mapping->id != listing->id || mapping->device != device || mapping->owner != holder))
        mapping = mapping->next;
    if (!mapping && (mapping = calloc(1, sizeof *mapping))) {
        *mapping = (struct mapping){
            .id = listing->id, .device = device, .owner = holder, .next = mappings};
        mappings = mapping;
        open_mapping(node_rank, owner, listing, tests, mapping);
    }
    if (mapping && mapping->result == MAP_PENDING)
        poll_test(mapping);
    enum map_result result = mapping ? mapping->result : MAP_REFUSED;
    *start = mapping ? mapping->start : NULL;
    pthread_mutex_unlock(&lock);
    return result;
}

static void unmap_on_host(int device, char *start, size_t bytes)
{
    if (bytes > 0) {
        device_unpin(device, start);
        munmap(start, bytes);
    }
}

void chunks_release(struct node_rank *node_rank)
{
    pthread_mutex_lock(&lock);
    for (struct mapping **link = &mappings, *mapping = NULL; (mapping = *link);) {
        if (mapping->owner != node_rank) {
            link = &mapping->next;
            continue;
        }
        *link = mapping->next;
        unmap_on_host(mapping->device, mapping->start, mapping->bytes);
        free(mapping);
    }
    for (struct chunk **link = &chunks, *chunk = NULL; (chunk = *link);) {
        if (chunk->owner != node_rank) {
            link = &chunk->next;
            continue;
        }
        *link = chunk->next;
        for (struct own_memory *part = NULL; (part = chunk->parts); free(part))
            chunk->parts = part->next;
        unmap_on_host(chunk->listing.device, chunk->listing.start, chunk->listing.bytes);
        free(chunk);
    }
    pthread_mutex_unlock(&lock);
}
