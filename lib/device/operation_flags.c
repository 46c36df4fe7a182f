#include "device/operation_flags.h"

#include "base/error.h"
#include "base/spinlock.h"

#include <stdlib.h>
#include <string.h>

/* Whole pages on every system. */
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
    struct operation_flags *latch = NULL;

    do {
        spin_lock(&lock);
        if ((latch = spares))
            spares = latch->next;
        spin_unlock(&lock);
    } while (!latch && add_batch(device));
    if (!latch)
        return NULL;

    /* A use need not set every flag, and one that lagged by 2^31 would seem set. */
    device_flag *flags[] = {&latch->ready, &latch->done, &latch->unpacking, &latch->finished};
    for (size_t index = 0; index < LENGTH_OF(flags); index++)
        atomic_store_explicit(flags[index], latch->value, memory_order_relaxed);
    atomic_store(&latch->veto, 0);
    latch->value++;
    return latch;
}

void operation_flags_give(struct operation_flags *latch)
{
    if (!latch)
        return;
    spin_lock(&lock);
    latch->next = spares;
    spares = latch;
    spin_unlock(&lock);
}
