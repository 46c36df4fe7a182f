/* Puts the buffers of the test program on the test-only device, with no change to its scenarios.
 *
 * The linker sends the program's allocations here, and they get the host's view of device memory.
 * It also sends every request here, and Tutti gets the device's address, which no host code may
 * touch. MPI keeps the host's view. Buffers on the stack stay on the host. */
#include "../device/fake.h"
#include "call/request.h"

#include <stdlib.h>

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names */
#ifdef IN_LIBRARY

__typeof__(request_describe) __real_request_describe, __wrap_request_describe;

tutti_status __wrap_request_describe(const struct request *request, int rank, int size,
                                     bool lenient, struct description *description)
{
    struct request moved = *request;

    moved.send.buffer = tutti_fake_device_address(request->send.buffer);
    moved.recv.buffer = tutti_fake_device_address(request->recv.buffer);
    return __real_request_describe(&moved, rank, size, lenient, description);
}

#else

__typeof__(calloc) __wrap_calloc;
__typeof__(free) __real_free, __wrap_free;

void *__wrap_calloc(size_t count, size_t bytes)
{
    void *pointer = test_memory_allocate(TEST_MEMORY_DEVICE, count * bytes);

    return memset(tutti_fake_host_address(pointer), 0, count * bytes);
}

void __wrap_free(void *pointer)
{
    if (tutti_fake_device_address(pointer) == pointer)
        __real_free(pointer);
    else
        test_memory_free(tutti_fake_device_address(pointer));
}

#endif
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
