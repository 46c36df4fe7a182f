#include "kernels.h"

#include "embed.h"

EMBED(copy_image, "cuda/copy_kernels.fatbin");
EMBED(reduce_image, "cuda/reduce_kernels.fatbin");
#ifdef PLANTED_FAULTS
EMBED(layout_image, "tests/device/layout_kernels.fatbin");
#else
EMBED(layout_image, "cuda/layout_kernels.fatbin");
#endif

/* It remembers its first failure, so no step needs a check. */
struct loader {
    CUresult result;
    CUmodule module;
    int multiprocessors;
};

static void load_module(struct loader *loader, const void *image)
{
    if (loader->result == CUDA_SUCCESS)
        loader->result = driver.cuModuleLoadData(&loader->module, image);
}

/* Getting a function loads it, even under lazy loading. */
static void load_kernel(struct loader *loader, const char *name, struct kernel *kernel)
{
    int blocks = 0;

    if (loader->result == CUDA_SUCCESS)
        loader->result = driver.cuModuleGetFunction(&kernel->function, loader->module, name);
    if (loader->result == CUDA_SUCCESS)
        loader->result = driver.cuOccupancyMaxActiveBlocksPerMultiprocessor(
            &blocks, kernel->function, BLOCK_THREADS, 0);
    kernel->resident_blocks = (unsigned)(blocks * loader->multiprocessors);
}

CUresult kernels_load(int device, struct kernels *kernels)
{
    struct loader loader = {0};
    int major = 0;

    loader.result = driver.cuDeviceGetAttribute(&loader.multiprocessors,
                                                CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, device);
    kernels->multiprocessors = (unsigned)loader.multiprocessors;
    driver.cuDeviceGetAttribute(&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device);
    driver.cuDeviceGetAttribute(&kernels->cache_bytes, CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE, device);
    kernels->can_start_early = major >= 9;

    load_module(&loader, layout_image);
    load_kernel(&loader, "unpack_arrivals", &kernels->unpack_arrivals);
#define LOAD_LAYOUTS(capacity)                                                                     \
    load_kernel(&loader, "copy_layouts_" #capacity,                                                \
                &kernels->copy_layouts[LAYOUT_KERNEL_##capacity]);
    LAYOUT_CAPACITIES(LOAD_LAYOUTS)

    load_module(&loader, copy_image);
#define LOAD_MOVE(capacity)                                                                        \
    load_kernel(&loader, "move_" #capacity, &kernels->move[MOVE_KERNEL_##capacity]);
    MOVE_CAPACITIES(LOAD_MOVE)

    load_module(&loader, reduce_image);
#define LOAD_REDUCTIONS(id, name, family)                                                          \
    load_kernel(&loader, "reduce_narrow_" #name, &kernels->reduce_narrow[TYPE_##id]);              \
    load_kernel(&loader, "reduce_wide_" #name, &kernels->reduce_wide[TYPE_##id]);
    DEVICE_TYPES(LOAD_REDUCTIONS)
    return loader.result;
}
