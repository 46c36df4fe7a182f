/* NCCL's allocator and registration, on Tutti's. */
#include "base/basics.h"
#include "handle.h"

#include <stdlib.h>

/* NCCL's blocks are multiples of this too, and programs count on their alignment. */
#define ALLOCATION_UNIT (2 * MIB)

struct nccl_registration {
    void *buffer;
    bool is_on_gpu; /* NCCL also takes pinned host memory, which Tutti's peers never map */
    nccl_registration *next;
};

nccl_result ncclMemAlloc(void **pointer, size_t bytes)
{
    return result_of(
        tutti_malloc(pointer, max_size(round_up(bytes, ALLOCATION_UNIT), bytes), TUTTI_NO_STREAM));
}

/* The memory goes back to CUDA, since the program may need it for another allocator. */
nccl_result ncclMemFree(void *pointer)
{
    int gpu = tutti_private_gpu_of(pointer);
    tutti_status status = tutti_free(pointer);

    return result_of(status == TUTTI_OK && gpu >= 0 ? tutti_memory_trim(gpu) : status);
}

static void add(nccl_comm *comm, nccl_registration *registration)
{
    pthread_mutex_lock(&comm->lock);
    registration->next = comm->registrations;
    comm->registrations = registration;
    pthread_mutex_unlock(&comm->lock);
}

static nccl_result register_range(const char *caller, nccl_comm *comm, void *buffer, size_t bytes,
                                  nccl_registration **handle)
{
    if (!handle || !buffer)
        return refuse("%s: %s is NULL", caller, handle ? "the buffer" : "the result");
    *handle = NULL;
    nccl_result result = handle_enter(comm, caller);
    if (result != NCCL_OK)
        return result;

    nccl_registration *registration = malloc(sizeof *registration);
    bool is_on_gpu = tutti_private_gpu_of(buffer) >= 0;
    if (!registration)
        result = fail_for_memory(caller);
    else if (is_on_gpu)
        result = result_of(tutti_register(buffer, bytes));
    if (registration && result == NCCL_OK) {
        *registration = (nccl_registration){buffer, is_on_gpu, NULL};
        add(comm, *handle = registration);
    } else {
        free(registration);
    }
    handle_leave(comm);
    return result;
}

static nccl_result deregister(const char *caller, nccl_comm *comm, nccl_registration *handle)
{
    nccl_result result = handle_enter(comm, caller);

    if (result != NCCL_OK)
        return result;
    pthread_mutex_lock(&comm->lock);
    nccl_registration **link = &comm->registrations;
    while (*link && *link != handle)
        link = &(*link)->next;
    nccl_registration *found = *link;
    if (found)
        *link = found->next;
    pthread_mutex_unlock(&comm->lock);

    if (!found && handle)
        result =
            refuse("%s: %p is not a registration on this communicator", caller, (void *)handle);
    if (found && found->is_on_gpu &&
        (result = result_of(tutti_deregister(found->buffer))) != NCCL_OK)
        add(comm, found);
    else
        free(found);
    handle_leave(comm);
    return result;
}

void handle_free_registrations(nccl_comm *comm)
{
    for (nccl_registration *first = NULL; (first = comm->registrations); free(first)) {
        comm->registrations = first->next;
        if (first->is_on_gpu)
            tutti_deregister(first->buffer);
    }
}

nccl_result ncclCommRegister(nccl_comm *comm, void *buffer, size_t bytes,
                             nccl_registration **handle)
{
    return register_range(__func__, comm, buffer, bytes, handle);
}

nccl_result ncclCommDeregister(nccl_comm *comm, nccl_registration *handle)
{
    return deregister(__func__, comm, handle);
}

nccl_result ncclCommWindowRegister(nccl_comm *comm, void *buffer, size_t bytes,
                                   nccl_registration **window, int flags)
{
    (void)flags; /* they only promise what would let NCCL take a faster kernel */
    return register_range(__func__, comm, buffer, bytes, window);
}

nccl_result ncclCommWindowDeregister(nccl_comm *comm, nccl_registration *window)
{
    return deregister(__func__, comm, window);
}
