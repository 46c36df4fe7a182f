/* Reduces with a predefined op. Every input is read once. A job that one kernel can do goes
 * straight to its output; any other goes a tile at a time, with the partial results in L1. */
#include "base/basics.h"
#include "base/spinlock.h"
#include "data/copy.h"
#include "data/float_mode.h"
#include "data/kernel.h"
#include "data/op.h"
#include "data/scalar.h"

enum {
    TILE_BYTES = 2048,
    INNER_FAN_IN = 4,                /* which every combiner takes */
    WORTH_ALIGNING = 4096,           /* bytes of output */
    WORTH_BYPASSING = 2 * CACHE_LINE /* so that one whole line is there */
};

static const struct kernel_info {
    uint8_t input_bytes, output_bytes; /* of a lane */
    uint8_t narrow_lanes;              /* in NARROW_BYTES of partial results */
    uint8_t fan_in;
} kernel_infos[KERNEL_END] = {
#define AS_INFO(name, op, from, to, fan_in)                                                        \
    [KERNEL_##name] = {sizeof(from##_element), sizeof(to##_element),                               \
                       NARROW_BYTES / sizeof(to##_partial), fan_in},
    VECTOR_KERNELS(AS_INFO) SCALAR_KERNELS(AS_INFO)
#undef AS_INFO
};

/* ---- One kernel, over any number of lanes ---- */

typedef uint64_t narrow_vector __attribute__((vector_size(NARROW_BYTES)));

/* Loads up to 7 bytes into a word, and pads it with zeros. */
ALWAYS_INLINE uint64_t load_short(const char *from, size_t bytes)
{
    _Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the shifts are little-endian");
    uint32_t four = 0;
    uint16_t two = 0;
    uint64_t one = 0;

    if (bytes & 4)
        memcpy(&four, from, sizeof four);
    if (likely(bytes % 4 == 0))
        return four;
    if (bytes & 2)
        memcpy(&two, from + (bytes & 4), sizeof two);
    if (bytes & 1)
        one = (unsigned char)from[bytes - 1];
    return four | (uint64_t)two << 8 * (bytes & 4) | one << 8 * (bytes & 6);
}

/* Each vector is put together in registers, as a load that spans two recent stores would stall. */
ALWAYS_INLINE void gather(const struct kernel_args *args, size_t bytes, narrow_vector *operands,
                          const void **inputs)
{
    for (int i = 0; i < args->operands; i++) {
        const char *from = (const char *)args->inputs[i] + args->offset;
        uint64_t word, rest = load_short(from + (bytes & 8), bytes % 8);

        if (bytes & 8) {
            memcpy(&word, from, sizeof word);
            operands[i] = (narrow_vector){word, rest};
        } else {
            operands[i] = (narrow_vector){rest, 0};
        }
        inputs[i] = &operands[i];
    }
}

/* Runs a kernel on less than a narrow vector, which it pads with zeros. A single number is the
 * commonest job. */
static void apply_to_rest(int kernel, const struct kernel_args *args)
{
    const struct kernel_info *info = &kernel_infos[kernel];
    size_t bytes = args->lanes * info->input_bytes;
    narrow_vector operands[KERNEL_MAX_FAN_IN], result;
    const void *inputs[KERNEL_MAX_FAN_IN];

    if (bytes == 8)
        gather(args, 8, operands, inputs);
    else if (bytes == 4)
        gather(args, 4, operands, inputs);
    else
        gather(args, bytes, operands, inputs);
    narrow_unit.kernels[kernel](&(struct kernel_args){.inputs = inputs,
                                                      .operands = args->operands,
                                                      .divisor = args->divisor,
                                                      .lanes = info->narrow_lanes,
                                                      .output = (char *)&result});
    bytes = args->lanes * info->output_bytes % NARROW_BYTES; /* the bound is for the compiler */
    copy_tiny(args->output, (const char *)&result, bytes);
    if (args->copy)
        copy_tiny(args->copy, (const char *)&result, bytes);
}

static void skip_lanes(struct kernel_args *args, const struct kernel_info *info, size_t lanes)
{
    args->offset += lanes * info->input_bytes;
    args->output += lanes * info->output_bytes;
    if (args->copy)
        args->copy += lanes * info->output_bytes;
}

/* This modifies `args`, which cannot be used again. */
ALWAYS_INLINE void apply(int kernel, struct kernel_args *args)
{
    if (kernel > VECTOR_KERNEL_END) {
        scalar_kernels[kernel](args);
        return;
    }
    const struct kernel_info *info = &kernel_infos[kernel];
    size_t narrow = info->narrow_lanes, line = narrow * (CACHE_LINE / NARROW_BYTES);
    size_t left = args->lanes;

    if (left >= line) {
        args->lanes = left & -line;
        vector_unit()->kernels[kernel](args);
        skip_lanes(args, info, args->lanes);
        left -= args->lanes;
    }
    if (left >= narrow) {
        args->lanes = left & -narrow;
        narrow_unit.kernels[kernel](args);
        skip_lanes(args, info, args->lanes);
        left -= args->lanes;
    }
    if (left > 0) {
        args->lanes = left;
        apply_to_rest(kernel, args);
    }
}

/* ---- The tree, over any number of operands ---- */

struct tree_kernels {
    int leaves, inner, finish;
    size_t tile_bytes;
};

/* Reduces one tile. Applying T within groups whose size is a power of two, and then over the
 * groups, gives T over all operands. Partial results go to the tiles from `spare` on. */
static void combine(const struct tree_kernels *tree, struct kernel_args *args, char *spare)
{
    int group = kernel_infos[tree->leaves].fan_in, groups = 0;

    if (args->operands <= group) {
        apply(tree->leaves, args);
        return;
    }
    const void *partials[INNER_FAN_IN];

    while (group <= (args->operands - 1) / INNER_FAN_IN)
        group *= INNER_FAN_IN;
    for (int left = args->operands; left > 0; left -= group, groups++) {
        char *tile = spare + groups * tree->tile_bytes;

        combine(tree,
                &(struct kernel_args){.inputs = args->inputs + (args->operands - left),
                                      .operands = left < group ? left : group,
                                      .offset = args->offset,
                                      .lanes = args->lanes,
                                      .output = tile},
                tile + tree->tile_bytes);
        partials[groups] = tile;
    }
    apply(tree->inner, &(struct kernel_args){.inputs = partials,
                                             .operands = groups,
                                             .lanes = args->lanes,
                                             .output = args->output,
                                             .copy = args->copy});
}

static void combine_and_finish(const struct tree_kernels *tree, const struct kernel_args *args,
                               char *tile)
{
    const void *partial = tile;

    combine(tree,
            &(struct kernel_args){.inputs = args->inputs,
                                  .operands = args->operands,
                                  .offset = args->offset,
                                  .lanes = args->lanes,
                                  .output = tile},
            tile + tree->tile_bytes);
    apply(tree->finish, &(struct kernel_args){.inputs = &partial,
                                              .operands = 1,
                                              .divisor = args->divisor,
                                              .lanes = args->lanes,
                                              .output = args->output,
                                              .copy = args->copy});
}

/* Returns the number of lanes before the output reaches the start of a cache line, or 0 if no lane
 * starts there. */
static size_t lanes_before_line(const struct kernel_args *args, size_t lane_bytes)
{
    size_t bytes = -(uintptr_t)args->output % CACHE_LINE;

    return bytes % lane_bytes == 0 ? min_size(bytes / lane_bytes, args->lanes) : 0;
}

static void run_tiles(const struct tree_kernels *tree, struct kernel_args *rest, bool bypass,
                      char *result)
{
    char *spare = result + tree->tile_bytes;
    const struct kernel_info *leaves = &kernel_infos[tree->leaves];
    struct kernel_info ends = {
        .input_bytes = leaves->input_bytes,
        .output_bytes = (tree->finish ? &kernel_infos[tree->finish] : leaves)->output_bytes};
    size_t most = rest->lanes, lanes = 0;

    if (most * leaves->output_bytes > tree->tile_bytes) {
        most = tree->tile_bytes / leaves->output_bytes;
        lanes = min_size(most, lanes_before_line(rest, ends.output_bytes));
    }
    for (lanes = lanes ? lanes : most; lanes > 0; lanes = min_size(rest->lanes, most)) {
        struct kernel_args tile = {.inputs = rest->inputs,
                                   .operands = rest->operands,
                                   .divisor = rest->divisor,
                                   .offset = rest->offset,
                                   .lanes = lanes,
                                   .output = bypass ? result : rest->output,
                                   .copy = rest->copy};

        if (tree->finish)
            combine_and_finish(tree, &tile, spare);
        else
            combine(tree, &tile, spare);
        if (bypass)
            bypass_copy(rest->output, result, lanes * ends.output_bytes);
        skip_lanes(rest, &ends, lanes);
        rest->lanes -= lanes;
    }
}

/* A caller's stack may be as small as 16 KiB, so full tiles lie here. A thread that finds all
 * workspaces taken makes do with small tiles. */
static struct workspace {
    _Alignas(LINE_PAIR) spinlock taken;
    _Alignas(LINE_PAIR) char tiles[16 * TILE_BYTES];
} workspaces[32];

static struct workspace *take_workspace(void)
{
    static _Thread_local size_t last;

    for (size_t tries = 0; tries < LENGTH_OF(workspaces); tries++) {
        if (spin_try(&workspaces[last].taken))
            return &workspaces[last];
        last = (last + 1) % LENGTH_OF(workspaces);
    }
    return NULL;
}

static size_t tile_bytes_in(size_t room, size_t tiles)
{
    return min_size(room / tiles / CACHE_LINE * CACHE_LINE, TILE_BYTES);
}

static void run_in_tiles(struct tree_kernels *tree, struct kernel_args *args, bool bypass)
{
    _Alignas(CACHE_LINE) char small[TILE_BYTES + 8 * CACHE_LINE];
    const struct kernel_info *leaves = &kernel_infos[tree->leaves];
    size_t tiles = 2; /* the result, before and after it is finished */
    struct workspace *workspace = NULL;

    for (long covered = leaves->fan_in; covered < args->operands; covered *= INNER_FAN_IN)
        tiles += INNER_FAN_IN;
    if (round_up(args->lanes * leaves->output_bytes, CACHE_LINE) * tiles <= sizeof small) {
        tree->tile_bytes = round_up(args->lanes * leaves->output_bytes, CACHE_LINE);
    } else {
        workspace = take_workspace();
        tree->tile_bytes = tile_bytes_in(workspace ? sizeof workspace->tiles : sizeof small, tiles);
    }
    run_tiles(tree, args, bypass, workspace ? workspace->tiles : small);
    if (workspace)
        spin_unlock(&workspace->taken);
}

/* Runs a vector kernel so that its stores fill whole cache lines. */
static void run_aligned(int kernel, struct kernel_args *args, bool bypass)
{
    struct kernel_args head = *args;
    size_t lanes = lanes_before_line(args, kernel_infos[kernel].output_bytes);

    head.lanes = lanes;
    apply(kernel, &head);
    skip_lanes(args, &kernel_infos[kernel], lanes);
    args->lanes -= lanes;
    args->bypass = bypass;
    apply(kernel, args);
}

ALWAYS_INLINE void run_job(const struct kernel_set *kernels, const struct reduce_job *job)
{
    struct tree_kernels tree = {job->form & FROM_PARTIAL ? kernels->inner : kernels->leaves,
                                kernels->inner,
                                job->form & TO_PARTIAL ? KERNEL_NONE : kernels->finish, 0};
    struct kernel_args args = {.inputs = job->inputs,
                               .operands = job->operands,
                               .divisor = job->divisor,
                               .lanes = job->count * kernels->lanes,
                               .output = job->output,
                               .copy = job->copy};
    const struct kernel_info *info = &kernel_infos[tree.leaves];
    size_t bytes = args.lanes * info->output_bytes;
    bool bypass = job->bypass && bytes >= WORTH_BYPASSING;
    bool one_kernel = job->operands <= info->fan_in && !tree.finish;

    if (one_kernel && !bypass && (bytes < WORTH_ALIGNING || tree.leaves > VECTOR_KERNEL_END))
        apply(tree.leaves, &args);
    else if (one_kernel && tree.leaves < VECTOR_KERNEL_END &&
             (!bypass || (uintptr_t)args.output % info->output_bytes == 0))
        run_aligned(tree.leaves, &args, bypass);
    else
        run_in_tiles(&tree, &args, bypass);
    if (bypass)
        bypass_fence();
}

void reduce_by_copying(const struct reduce_job *job, size_t bytes)
{
    if (bytes == 0)
        return;
    if (job->copy)
        copy_data(job->copy, job->inputs[0], bytes);
    if (job->output == job->inputs[0])
        return;
    if (job->bypass)
        copy_bypassing_cache(job->output, job->inputs[0], bytes);
    else
        copy_data(job->output, job->inputs[0], bytes);
}

tutti_status reduce_predefined(const struct reducer *reducer, const struct reduce_job *job)
{
    bool from_partial = job->form & FROM_PARTIAL, to_partial = job->form & TO_PARTIAL;

    if (job->operands == 1 && (!reducer->finishes || from_partial == to_partial)) {
        reduce_by_copying(job, job->count *
                                   (to_partial ? reducer->partial_bytes : reducer->element_bytes));
        return TUTTI_OK;
    }
    uint64_t mode = reducer->kernels->floating ? float_mode_get() : FLOAT_MODE_DEFAULT;

    if (unlikely(!float_mode_is_default(mode)))
        float_mode_set(FLOAT_MODE_DEFAULT);
    run_job(reducer->kernels, job);
    if (unlikely(!float_mode_is_default(mode)))
        float_mode_set(mode);
    return TUTTI_OK;
}
