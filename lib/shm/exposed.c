#include "shm/exposed.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

/* A peer's file is mapped in multiples of this, so that a few mappings serve all of its buffers. */
#define MAPPING_BYTES (32 * MIB)

/* Constant once it is in a list. */
struct peer_mapping {
    uint64_t start, end; /* addresses in the peer */
    char *base;
    struct peer_mapping *next;
};

bool exposed_is_shared(const struct node_rank *own, const void *start, size_t bytes)
{
    const struct file_identity *file =
        own->tuning.zero_copy == SWITCH_OFF ? NULL : shared_pages_find(start, bytes);
    struct control_block *control = own->control;

    if (file && !atomic_load_explicit(&control->has_shared_pages, memory_order_acquire)) {
        static spinlock publishing;

        spin_lock(&publishing);
        if (!control->has_shared_pages)
            control->shared_pages = *file;
        atomic_store_explicit(&control->has_shared_pages, true, memory_order_release);
        spin_unlock(&publishing);
    }
    return file != NULL;
}

/* The path may lead to an unrelated file, which must not even be opened. */
static int open_pages_of(const struct control_block *peer)
{
    char path[sizeof "/proc/-2147483648/fd/-2147483648"];
    struct stat facts;

    snprintf(path, sizeof path, "/proc/%d/fd/%d", peer->pid, peer->shared_pages.descriptor);
    if (stat(path, &facts) != 0 || !file_has_identity(&facts, &peer->shared_pages))
        return -1;
    return open(path, O_RDONLY | O_CLOEXEC);
}

static struct peer_mapping *create_mapping(const struct control_block *peer, uint64_t start,
                                           uint64_t end)
{
    int file = open_pages_of(peer);

    if (file < 0)
        return NULL;
    struct peer_mapping *mapping = malloc(sizeof *mapping);
    char *base =
        mapping ? mmap(NULL, end - start, PROT_READ, MAP_SHARED, file, (off_t)start) : MAP_FAILED;

    close(file);
    if (base == MAP_FAILED) {
        free(mapping);
        return NULL;
    }
    madvise(base, end - start, MADV_DONTDUMP);
    madvise(base, end - start, MADV_DONTFORK);
    *mapping = (struct peer_mapping){.start = start, .end = end, .base = base};
    return mapping;
}

const char *exposed_map(const struct node_rank *own, int node_rank, uint64_t address, size_t bytes)
{
    if (!(address & IN_SHARED_PAGES))
        return NULL;
    struct peer_mapping *_Atomic *list = &own->peer_mappings[node_rank];
    struct peer_mapping *mapping = atomic_load_explicit(list, memory_order_acquire);

    address &= ~IN_SHARED_PAGES;
    while (mapping && (address < mapping->start || address + bytes > mapping->end))
        mapping = mapping->next;
    if (unlikely(!mapping)) {
        mapping = create_mapping(shm_control_block(own->shm, node_rank),
                                 address / MAPPING_BYTES * MAPPING_BYTES,
                                 round_up(address + bytes, MAPPING_BYTES));
        if (!mapping)
            return NULL;
        while (!atomic_compare_exchange_weak(list, &mapping->next, mapping))
            ;
    }
    return mapping->base + (address - mapping->start);
}

bool exposed_get(const struct node_rank *own, int node_rank, void *to, uint64_t address,
                 size_t bytes)
{
    return own->tuning.single_copy != SWITCH_OFF &&
           shm_get(own->shm, node_rank, to, address & ~IN_SHARED_PAGES, bytes);
}

void exposed_unmap_all(struct node_rank *own)
{
    for (int node_rank = 0; node_rank < own->shm->node_ranks; node_rank++) {
        for (struct peer_mapping *mapping = own->peer_mappings[node_rank], *next = NULL; mapping;
             mapping = next) {
            next = mapping->next;
            munmap(mapping->base, mapping->end - mapping->start);
            free(mapping);
        }
    }
    free(own->peer_mappings);
}
