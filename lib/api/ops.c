/* Creates the ops that may refer to GPU memory, which lib/data cannot recognize. */
#include "data/reduce.h"
#include "device/device.h"

tutti_status tutti_op_create_scaled_sum(const void *scalar, tutti_type type, tutti_op *op)
{
    struct memory memory;

    device_load();
    device_classify(scalar, &memory);
    return op_create_scaled_sum(scalar, memory.on_device, type, op);
}
