#include "harness.h"

#include "../device/test_memory.h"
#include "base/random.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <tutti_private.h>
#include <unistd.h>

enum { GUARD = 256, FILLER = 0xa5 };

const char *const memory_names[MEMORY_KIND_COUNT] = {"",    "host",    "device", "pool",
                                                     "vmm", "managed", "mixed",  "tutti"};

static size_t whole_length(const struct buffer *buffer)
{
    return buffer->lead + buffer->bytes + GUARD;
}

static size_t whole_pages(const struct buffer *buffer)
{
    return round_up(whole_length(buffer), (size_t)getpagesize());
}

static unsigned char *map_shared(const struct buffer *buffer)
{
    unsigned char *start =
        mmap(NULL, whole_pages(buffer), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    if (start == MAP_FAILED)
        return NULL;
    tutti_private_share_pages("/dev/shm", start, whole_pages(buffer));
    return start;
}

static void unmap_shared(const struct buffer *buffer)
{
    tutti_private_release_pages(buffer->data - buffer->lead, whole_pages(buffer));
    munmap(buffer->data - buffer->lead, whole_pages(buffer));
}

struct buffer buffer_create(enum memory_kind kind, size_t bytes, size_t misalignment)
{
    struct buffer buffer = {.bytes = bytes, .lead = GUARD + misalignment, .ignored_from = bytes};
    size_t length = whole_length(&buffer);
    unsigned char *start, *image = malloc(length);

    buffer.kind = kind == MEMORY_OF_JOB ? job.memory : kind;
    if (buffer.kind == MEMORY_MIXED)
        buffer.kind = MEMORY_HOST + job.rank % (MEMORY_MIXED - MEMORY_HOST);
    buffer.is_shared =
        buffer.kind == MEMORY_HOST &&
        hash_step(hash_step(bytes, misalignment), (uint64_t)job.rank) % 100 < job.shared_percent;
    if (buffer.is_shared)
        start = map_shared(&buffer);
    else if (buffer.kind == MEMORY_HOST)
        start = aligned_alloc(GUARD, round_up(length, GUARD));
    else if (buffer.kind == MEMORY_TUTTI)
        MUST(tutti_malloc((void **)&start, length, own_stream()));
    else
        start = test_memory_allocate((enum test_memory_kind)(buffer.kind - MEMORY_DEVICE), length);
    if (!start || !image)
        give_up("no memory for a buffer of %zu bytes", bytes);
    /* Ranks differ in their filler, so that a gap copied from a peer shows. */
    memset(image, FILLER ^ job.rank, length);
    buffer.data = start + buffer.lead;
    buffer.image = image + buffer.lead;
    return buffer;
}

struct buffer buffer_of(enum memory_kind kind, const void *contents, size_t bytes)
{
    struct buffer buffer = buffer_create(kind, bytes, 0);

    memcpy(buffer.image, contents, bytes);
    buffer_store(&buffer);
    return buffer;
}

void buffer_store(const struct buffer *buffer)
{
    if (!buffer->data)
        return;
    if (buffer->kind == MEMORY_HOST)
        memcpy(buffer->data - buffer->lead, buffer->image - buffer->lead, whole_length(buffer));
    else
        test_memory_upload(buffer->data - buffer->lead, buffer->image - buffer->lead,
                           whole_length(buffer));
}

void buffer_store_late(const struct buffer *buffer)
{
    if (!buffer->data || buffer->kind == MEMORY_HOST)
        return;
    test_memory_set(buffer->data, 0, buffer->bytes);
    test_memory_copy(buffer->data - buffer->lead, buffer->image - buffer->lead,
                     whole_length(buffer));
}

static bool compare(const struct buffer *buffer, const unsigned char *found, const char *role,
                    const char *context)
{
    const unsigned char *wanted = buffer->image - buffer->lead;
    size_t length = whole_length(buffer), first = 0, last = 0, wrong = 0;

    memcpy(buffer->image + buffer->ignored_from, found + buffer->lead + buffer->ignored_from,
           buffer->bytes - buffer->ignored_from);
    if (memcmp(found, wanted, length) != 0)
        for (size_t i = 0; i < length; i++)
            if (found[i] != wanted[i]) {
                first = wrong++ ? first : i;
                last = i;
            }
    return expect(wrong == 0,
                  "%s: %zu wrong bytes from %td to %td of the %s (%zu bytes, %s memory, misaligned "
                  "by %zu); the first is %#04x, not %#04x",
                  context, wrong, (ptrdiff_t)(first - buffer->lead),
                  (ptrdiff_t)(last - buffer->lead), role, buffer->bytes, memory_names[buffer->kind],
                  buffer->lead - GUARD, found[first], wanted[first]);
}

bool buffer_check(const struct buffer *buffer, const char *role, const char *context)
{
    if (!buffer->data)
        return true;
    if (buffer->kind == MEMORY_HOST)
        return compare(buffer, buffer->data - buffer->lead, role, context);

    unsigned char *copy = allocate(whole_length(buffer));
    test_memory_download(copy, buffer->stash ? buffer->stash : buffer->data - buffer->lead,
                         whole_length(buffer));
    bool right = compare(buffer, copy, role, context);
    free(copy);
    return right;
}

void buffer_withhold(struct buffer *buffer)
{
    if (!buffer->data || buffer->kind == MEMORY_HOST)
        return;
    unsigned char *zeros = allocate(whole_length(buffer));

    if (!buffer->stash)
        buffer->stash = test_memory_allocate(TEST_MEMORY_DEVICE, whole_length(buffer));
    test_memory_upload(buffer->stash, buffer->image - buffer->lead, whole_length(buffer));
    test_memory_upload(buffer->data - buffer->lead, zeros, whole_length(buffer));
    free(zeros);
}

void buffer_queue_arrival(const struct buffer *buffer, void *stream)
{
    if (buffer->stash)
        test_stream_copy(stream, buffer->data - buffer->lead, buffer->stash, whole_length(buffer));
}

void buffer_queue_snapshot(const struct buffer *buffer, void *stream)
{
    if (buffer->stash)
        test_stream_copy(stream, buffer->stash, buffer->data - buffer->lead, whole_length(buffer));
}

void buffer_free_early(struct buffer *buffer)
{
    if (buffer->data)
        MUST(tutti_free(buffer->data - buffer->lead));
    buffer->freed = true;
}

void buffer_release(struct buffer *buffer)
{
    if (!buffer->data)
        return;
    if (buffer->is_shared)
        unmap_shared(buffer);
    else if (buffer->kind == MEMORY_HOST)
        free(buffer->data - buffer->lead);
    else if (buffer->kind != MEMORY_TUTTI)
        test_memory_free(buffer->data - buffer->lead);
    else if (!buffer->freed)
        buffer_free_early(buffer);
    if (buffer->stash)
        test_memory_free(buffer->stash);
    free(buffer->image - buffer->lead);
    *buffer = (struct buffer){0};
}
