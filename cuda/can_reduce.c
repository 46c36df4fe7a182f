/* Which reductions have kernels. The test-only device gives the same answers. */
#include "device/device.h"

bool device_can_reduce(int basic, int op)
{
#define AS_TRUE(id, name, family) [TYPE_##id] = true,
    static const bool has_kernel[TYPE_PREDEFINED_COUNT] = {DEVICE_TYPES(AS_TRUE)};
#undef AS_TRUE

    return op_fits(basic, op) && has_kernel[basic];
}
