/* What a rank knows about the place where it runs. */
#ifndef TUTTI_INFO_FACTS_H
#define TUTTI_INFO_FACTS_H

#include "base/hardware.h"
#include "tutti_private.h"

enum { NAME_BYTES = 128, UUID_BYTES = 16 };

struct gpu_facts {
    bool driver; /* NVIDIA's kernel module is loaded */
    int count;   /* that this rank can use; the rest is about the one that it would take */
    bool mps;
    unsigned char uuid[UUID_BYTES];
};

/* Plain data, which travels to rank 0. */
struct facts {
    int rank, node;
    char host[NAME_BYTES];
    char mpi[NAME_BYTES]; /* the name and version of the library that is loaded */
    struct hardware hardware;
    struct tutti_private_node tutti;
    int ptrace_scope; /* Yama's; 0 without it */

    char shm_folder[NAME_BYTES];
    size_t shm_free_bytes;
    bool shm_in_memory;

    bool rdma;
    size_t lockable_bytes; /* SIZE_MAX if there is no limit */
    struct gpu_facts gpu;
};

void facts_collect(struct facts *facts, const tutti_comm *comm, int local_rank);

#endif
