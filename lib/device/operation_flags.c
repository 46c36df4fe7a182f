#include "device/operation_flags.h"

#include "base/error.h"
#include "base/spinlock.h"

#include <stdlib.h>
#include <string.h>

/* This is a multiple of the page size on every system. */
#define BATCH_BYTES (64 * KIB)

static spinlock lock;
static struct operation_flags *spares;

static bool add_batch(int device)
{
    struct operation_flags *batch = aligned_alloc(BATCH_BYTES, BATCH_BYTES);

    if (!batch || !device_pin(device, memset(batch, 0, BATCH_BYTES), BATCH_BYTES)) {
        free(batch);
        error_set("cannot pin host memory for a stream of GPU %d to wait on", device);
        return false;
    }
    for (size_t index = 0; index < BATCH_BYTES / sizeof *batch; index++)
        operation_flags_give(&batch[index]);
    return true;
}

struct operation_flags *operation_flags_take(int device)
{
    struct operation_flags *flags = NULL;

    do {
        spin_lock(&lock);
        if ((flags = spares))
            spares = flags->next;
        spin_unlock(&lock);
    } while (!flags && add_batch(device));
    if (!flags)
        return NULL;

    /* A use need not set every flag, and one that lagged by 2^31 would seem set. */
    device_flag *each[] = {&flags->ready, &flags->done, &flags->unpacking, &flags->finished};
    for (size_t index = 0; index < LENGTH_OF(each); index++)
        atomic_store_explicit(each[index], flags->value, memory_order_relaxed);
    atomic_store(&flags->veto, 0);
    flags->value++;
    return flags;
}

void operation_flags_give(struct operation_flags *flags)
{
    if (!flags)
        return;
    spin_lock(&lock);
    flags->next = spares;
    spares = flags;
    spin_unlock(&lock);
}
