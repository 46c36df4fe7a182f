/* The pages of this process that the other ranks of its node can map, and so read in place.
 *
 * They are backed by one sparse file, in which a page's offset is its address. So an address means
 * the same to a peer that maps the file as to one that calls process_vm_readv, and a peer's mapping
 * never becomes stale. The file belongs to the process, since allocations outlive every world.
 * tutti_private.h declares the calls that share pages and give them back. */
#ifndef TUTTI_SHM_SHARED_PAGES_H
#define TUTTI_SHM_SHARED_PAGES_H

#include "base/basics.h"

#include <stdbool.h>
#include <sys/stat.h>

/* A program may close a descriptor and open another file in its place. */
struct file_identity {
    int descriptor;
    uint64_t device, inode;
};

static inline bool file_has_identity(const struct stat *facts, const struct file_identity *identity)
{
    return facts->st_dev == identity->device && facts->st_ino == identity->inode;
}

/* Returns the file if all of the range is shared, and otherwise NULL. While another thread forks,
 * no range counts as shared. */
const struct file_identity *shared_pages_find(const void *start, size_t bytes);

#endif
