/* Reductions with a predefined op. Every input is read once. A job that one kernel can do goes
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
    WORTH_BYPASSING = 2 * LINE_BYTES /* so that one whole line is there */
};

static const struct shape {
    uint8_t input_bytes, output_bytes; /* of a lane */
    uint8_t narrow_lanes;              /* in NARROW_BYTES of partial results */
    uint8_t fan_in;
} shapes[KERNEL_END] = {
#define AS_SHAPE(name, op, from, to, fan_in)                                                       \
    [KERNEL_##name] = {sizeof(from##_element), sizeof(to##_element),                               \
                       NARROW_BYTES / sizeof(to##_partial), fan_in},
    VECTOR_KERNELS(AS_SHAPE) SCALAR_KERNELS(AS_SHAPE)
#undef AS_SHAPE
};

/* ---- One kernel, over any number of lanes ---- */

typedef uint64_t narrow_vector __attribute__((vector_size(NARROW_BYTES)));

/* Up to 7 bytes, as they would lie in a word that zeros fill up. */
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
ALWAYS_INLINE void gather(const struct pass *pass, size_t bytes, narrow_vector *operands,
                          const void **inputs)
{
    for (int i = 0; i < pass->operands; i++) {
        const char *from = (const char *)pass->inputs[i] + pass->offset;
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

/* Less than a narrow vector, which is filled up with zeros. One number is the commonest job. */
static void apply_to_rest(int kernel, const struct pass *pass)
{
    const struct shape *shape = &shapes[kernel];
    size_t bytes = pass->lanes * shape->input_bytes;
    narrow_vector operands[KERNEL_MAX_FAN_IN], result;
    const void *inputs[KERNEL_MAX_FAN_IN];

    if (bytes == 8)
        gather(pass, 8, operands, inputs);
    else if (bytes == 4)
        gather(pass, 4, operands, inputs);
    else
        gather(pass, bytes, operands, inputs);
    narrow_unit.kernels[kernel](&(struct pass){.inputs = inputs,
                                               .operands = pass->operands,
                                               .divisor = pass->divisor,
                                               .lanes = shape->narrow_lanes,
                                               .output = (char *)&result});
    bytes = pass->lanes * shape->output_bytes % NARROW_BYTES; /* the bound is for the compiler */
    copy_tiny(pass->output, (const char *)&result, bytes);
    if (pass->copy)
        copy_tiny(pass->copy, (const char *)&result, bytes);
}

static void skip_lanes(struct pass *pass, const struct shape *shape, size_t lanes)
{
    pass->offset += lanes * shape->input_bytes;
    pass->output += lanes * shape->output_bytes;
    if (pass->copy)
        pass->copy += lanes * shape->output_bytes;
}

/* Uses up the pass. */
ALWAYS_INLINE void apply(int kernel, struct pass *pass)
{
    if (kernel > VECTOR_KERNEL_END) {
        scalar_kernels[kernel](pass);
        return;
    }
    const struct shape *shape = &shapes[kernel];
    size_t narrow = shape->narrow_lanes, line = narrow * (LINE_BYTES / NARROW_BYTES);
    size_t left = pass->lanes;

    if (left >= line) {
        pass->lanes = left & -line;
        vector_unit()->kernels[kernel](pass);
        skip_lanes(pass, shape, pass->lanes);
        left -= pass->lanes;
    }
    if (left >= narrow) {
        pass->lanes = left & -narrow;
        narrow_unit.kernels[kernel](pass);
        skip_lanes(pass, shape, pass->lanes);
        left -= pass->lanes;
    }
    if (left > 0) {
        pass->lanes = left;
        apply_to_rest(kernel, pass);
    }
}

/* ---- The tree, over any number of operands ---- */

struct stages {
    int leaves, inner, finish;
    size_t tile_bytes;
};

/* One tile. T over groups whose size is a power of two, of T within each, is T over all. Partial
 * results go to the tiles from `spare` on. */
static void combine(const struct stages *stages, struct pass *pass, char *spare)
{
    int group = shapes[stages->leaves].fan_in, groups = 0;

    if (pass->operands <= group) {
        apply(stages->leaves, pass);
        return;
    }
    const void *partials[INNER_FAN_IN];

    while (group <= (pass->operands - 1) / INNER_FAN_IN)
        group *= INNER_FAN_IN;
    for (int left = pass->operands; left > 0; left -= group, groups++) {
        char *tile = spare + groups * stages->tile_bytes;

        combine(stages,
                &(struct pass){.inputs = pass->inputs + (pass->operands - left),
                               .operands = left < group ? left : group,
                               .offset = pass->offset,
                               .lanes = pass->lanes,
                               .output = tile},
                tile + stages->tile_bytes);
        partials[groups] = tile;
    }
    apply(stages->inner, &(struct pass){.inputs = partials,
                                        .operands = groups,
                                        .lanes = pass->lanes,
                                        .output = pass->output,
                                        .copy = pass->copy});
}

static void combine_and_finish(const struct stages *stages, const struct pass *pass, char *tile)
{
    const void *partial = tile;

    combine(stages,
            &(struct pass){.inputs = pass->inputs,
                           .operands = pass->operands,
                           .offset = pass->offset,
                           .lanes = pass->lanes,
                           .output = tile},
            tile + stages->tile_bytes);
    apply(stages->finish, &(struct pass){.inputs = &partial,
                                         .operands = 1,
                                         .divisor = pass->divisor,
                                         .lanes = pass->lanes,
                                         .output = pass->output,
                                         .copy = pass->copy});
}

/* The lanes before the output reaches the start of a cache line, or 0 if no lane starts there. */
static size_t lanes_before_line(const struct pass *pass, size_t lane_bytes)
{
    size_t bytes = -(uintptr_t)pass->output % LINE_BYTES;

    return bytes % lane_bytes == 0 ? min_size(bytes / lane_bytes, pass->lanes) : 0;
}

static void run_tiles(const struct stages *stages, struct pass *rest, bool bypass, char *result)
{
    char *spare = result + stages->tile_bytes;
    const struct shape *leaves = &shapes[stages->leaves];
    struct shape ends = {.input_bytes = leaves->input_bytes,
                         .output_bytes =
                             (stages->finish ? &shapes[stages->finish] : leaves)->output_bytes};
    size_t most = rest->lanes, lanes = 0;

    if (most * leaves->output_bytes > stages->tile_bytes) {
        most = stages->tile_bytes / leaves->output_bytes;
        lanes = min_size(most, lanes_before_line(rest, ends.output_bytes));
    }
    for (lanes = lanes ? lanes : most; lanes > 0; lanes = min_size(rest->lanes, most)) {
        struct pass tile = {.inputs = rest->inputs,
                            .operands = rest->operands,
                            .divisor = rest->divisor,
                            .offset = rest->offset,
                            .lanes = lanes,
                            .output = bypass ? result : rest->output,
                            .copy = rest->copy};

        if (stages->finish)
            combine_and_finish(stages, &tile, spare);
        else
            combine(stages, &tile, spare);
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
    return min_size(room / tiles / LINE_BYTES * LINE_BYTES, TILE_BYTES);
}

static void run_in_tiles(struct stages *stages, struct pass *pass, bool bypass)
{
    _Alignas(LINE_BYTES) char small[TILE_BYTES + 8 * LINE_BYTES];
    const struct shape *leaves = &shapes[stages->leaves];
    size_t tiles = 2; /* the result, before and after it is finished */
    struct workspace *workspace = NULL;

    for (long covered = leaves->fan_in; covered < pass->operands; covered *= INNER_FAN_IN)
        tiles += INNER_FAN_IN;
    if (round_up(pass->lanes * leaves->output_bytes, LINE_BYTES) * tiles <= sizeof small) {
        stages->tile_bytes = round_up(pass->lanes * leaves->output_bytes, LINE_BYTES);
    } else {
        workspace = take_workspace();
        stages->tile_bytes =
            tile_bytes_in(workspace ? sizeof workspace->tiles : sizeof small, tiles);
    }
    run_tiles(stages, pass, bypass, workspace ? workspace->tiles : small);
    if (workspace)
        spin_unlock(&workspace->taken);
}

/* A vector kernel, whose stores are to fill whole cache lines. */
static void run_aligned(int kernel, struct pass *pass, bool bypass)
{
    struct pass head = *pass;
    size_t lanes = lanes_before_line(pass, shapes[kernel].output_bytes);

    head.lanes = lanes;
    apply(kernel, &head);
    skip_lanes(pass, &shapes[kernel], lanes);
    pass->lanes -= lanes;
    pass->bypass = bypass;
    apply(kernel, pass);
}

ALWAYS_INLINE void run_job(const struct recipe *recipe, const struct reduce_job *job)
{
    struct stages stages = {job->form & FROM_PARTIAL ? recipe->inner : recipe->leaves,
                            recipe->inner, job->form & TO_PARTIAL ? KERNEL_NONE : recipe->finish,
                            0};
    struct pass pass = {.inputs = job->inputs,
                        .operands = job->operands,
                        .divisor = job->divisor,
                        .lanes = job->count * recipe->lanes,
                        .output = job->output,
                        .copy = job->copy};
    const struct shape *shape = &shapes[stages.leaves];
    size_t bytes = pass.lanes * shape->output_bytes;
    bool bypass = job->bypass && bytes >= WORTH_BYPASSING;
    bool one_kernel = job->operands <= shape->fan_in && !stages.finish;

    if (one_kernel && !bypass && (bytes < WORTH_ALIGNING || stages.leaves > VECTOR_KERNEL_END))
        apply(stages.leaves, &pass);
    else if (one_kernel && stages.leaves < VECTOR_KERNEL_END &&
             (!bypass || (uintptr_t)pass.output % shape->output_bytes == 0))
        run_aligned(stages.leaves, &pass, bypass);
    else
        run_in_tiles(&stages, &pass, bypass);
    if (bypass)
        bypass_fence();
}

void reduce_by_copying(const struct reduce_job *job, size_t bytes)
{
    if (bytes == 0)
        return;
    if (job->copy)
        memcpy(job->copy, job->inputs[0], bytes);
    if (job->output == job->inputs[0])
        return;
    if (job->bypass)
        copy_bypassing_cache(job->output, job->inputs[0], bytes);
    else
        memcpy(job->output, job->inputs[0], bytes);
}

tutti_status reduce_predefined(const struct reducer *reducer, const struct reduce_job *job)
{
    bool from_partial = job->form & FROM_PARTIAL, to_partial = job->form & TO_PARTIAL;

    if (job->operands == 1 && (!reducer->finishes || from_partial == to_partial)) {
        reduce_by_copying(job, job->count *
                                   (to_partial ? reducer->partial_bytes : reducer->element_bytes));
        return TUTTI_OK;
    }
    uint64_t mode = reducer->recipe->floating ? float_mode_get() : FLOAT_MODE_DEFAULT;

    if (unlikely(!float_mode_is_default(mode)))
        float_mode_set(FLOAT_MODE_DEFAULT);
    run_job(reducer->recipe, job);
    if (unlikely(!float_mode_is_default(mode)))
        float_mode_set(mode);
    return TUTTI_OK;
}
