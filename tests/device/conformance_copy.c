/* Copies, clearing and layouts write the right bytes and no others, in every kind of memory. */
#include "conformance.h"

#include <string.h>

enum { GUARD_BYTES = 160 };

/* ---- Runs of bytes ---- */

/* It spans the middle of both buffers, where VMM chunks meet. */
static void queue_copy(const struct buffer *to, const struct buffer *from, size_t bytes,
                       bool by_kernel)
{
    size_t skews = random_below(2) ? 16 : 1;
    size_t to_start = (to->bytes - bytes) / 32 * 16 + random_below(skews);
    size_t from_start = (from->bytes - bytes) / 32 * 16 + random_below(skews);

    (by_kernel ? launch_copy : device_copy)(&test_queue, to->memory + to_start,
                                            from->memory + from_start, bytes);
    memcpy(to->model + to_start, from->model + from_start, bytes);
}

static void check_alignments(const struct buffer *buffer)
{
    enum { SLOT = 128 };

    for (size_t skews = 0; skews < 16 * 16; skews++) {
        size_t from = skews % 16, to = (skews + 1) * SLOT + skews / 16,
               bytes = 64 + random_below(32);

        launch_copy(&test_queue, buffer->memory + to, buffer->memory + from, bytes);
        memcpy(buffer->model + to, buffer->model + from, bytes);
    }
    finish(&test_queue);
    buffer_compare(buffer, buffer->bytes, "copies at every alignment");
}

void check_copies(void)
{
    static const size_t sizes[] = {0, 1, 4099, 200003, 2, 5, 7, 16};
    struct buffer targets[ALL_KINDS], sources[ALL_KINDS];

    for (int kind = 0; kind < ALL_KINDS; kind++) {
        targets[kind] = buffer_create(kind, 256 * KIB);
        sources[kind] = buffer_create(kind, 256 * KIB);
    }
    for (int to = 0; to < ALL_KINDS; to++)
        for (int from = 0; from < ALL_KINDS; from++)
            for (size_t i = 0; i < 2 * LENGTH_OF(sizes); i++) {
                queue_copy(&targets[to], &sources[from], sizes[i / 2], i % 2);
                finish(&test_queue);
                buffer_compare(&targets[to], targets[to].bytes, "%zu bytes copied from kind %d%s",
                               sizes[i / 2], from, i % 2 ? " by the kernel" : "");
            }
    check_alignments(&targets[TEST_MEMORY_DEVICE]);
    /* Jobs keep their order, whoever runs them. */
    for (int step = 0; step < 200; step++) {
        size_t to = random_below(ALL_KINDS), from = (to + 1 + random_below(ALL_KINDS - 1));
        size_t start = 126 * KIB + random_below(4 * KIB), bytes = 1 + random_below(KIB);

        queue_copy(&targets[to], step % 3 ? &targets[from % ALL_KINDS] : &sources[to], sizes[2],
                   random_below(2));
        if (to == TEST_MEMORY_DEVICE) {
            device_zero(&test_queue, targets[to].memory + start, bytes);
            memset(targets[to].model + start, 0, bytes);
        }
    }
    finish(&test_queue);
    for (int kind = 0; kind < ALL_KINDS; kind++) {
        buffer_compare(&targets[kind], targets[kind].bytes, "a chain of copies");
        buffer_destroy(&targets[kind]);
        buffer_destroy(&sources[kind]);
    }
}

/* ---- Layouts ---- */

enum { SHAPES = 9, INDEXED_BLOCKS = 100 };

static tutti_type make_indexed(tutti_type item, ptrdiff_t item_bytes)
{
    size_t lengths[INDEXED_BLOCKS];
    ptrdiff_t offsets[INDEXED_BLOCKS];
    tutti_type type;

    for (size_t i = 0; i < INDEXED_BLOCKS; i++) {
        lengths[i] = random_below(6);
        offsets[i] = (ptrdiff_t)(i * 37 % INDEXED_BLOCKS) * 6 * item_bytes;
    }
    REQUIRE_OK(tutti_type_indexed(INDEXED_BLOCKS, lengths, offsets, item, &type));
    return type;
}

static tutti_type make_nested(void)
{
    tutti_type parts[] = {make_indexed(TUTTI_INT16, 2), TUTTI_FLOAT64_INT32, TUTTI_INT8};
    tutti_type record, type;

    REQUIRE_OK(tutti_type_struct(3, (size_t[]){2, 3, 1}, (ptrdiff_t[]){64, 0, -3}, parts, &record));
    REQUIRE_OK(tutti_type_vector(3, 1, 4096, record, &type));
    tutti_type_free(parts[0]);
    tutti_type_free(record);
    return type;
}

static tutti_type make_shape(int shape)
{
    tutti_type type = NULL;

    if (shape == 0)
        REQUIRE_OK(tutti_type_vector(64, 64, 128, TUTTI_BYTE, &type));
    else if (shape == 1)
        REQUIRE_OK(tutti_type_vector(11, 3, -40, TUTTI_FLOAT64, &type));
    else if (shape == 2)
        REQUIRE_OK(tutti_type_vector(7, 3, 5, TUTTI_BYTE, &type));
    else if (shape == 3)
        REQUIRE_OK(tutti_type_subarray(3, (size_t[]){6, 7, 8}, (size_t[]){3, 4, 5},
                                       (size_t[]){1, 2, 3}, TUTTI_FLOAT32, &type));
    else if (shape == 4)
        REQUIRE_OK(tutti_type_contiguous(2, TUTTI_INT16_INT32, &type));
    else if (shape == 5) /* dense, but not from its address */
        REQUIRE_OK(tutti_type_indexed(1, (size_t[]){5}, (ptrdiff_t[]){12}, TUTTI_INT32, &type));
    else if (shape == 6)
        type = make_indexed(TUTTI_COMPLEX128, 16);
    else if (shape == 7)
        type = make_indexed(TUTTI_INT16, 2);
    else
        type = make_nested();
    return type;
}

/* One end of a copy: any shape, or with SHAPES one run. */
struct end {
    tutti_type type;
    size_t origin;
    struct gpu_side side;
};

static struct end make_end(const struct buffer *buffer, int shape, bool aligned)
{
    struct end end = {shape < SHAPES ? make_shape(shape) : TUTTI_BYTE,
                      .origin = KIB + (aligned ? 0 : random_below(16))};
    const struct type *type = type_of(end.type);
    size_t room = buffer->bytes - end.origin - GUARD_BYTES - (size_t)type->data_end;
    size_t total = room / (size_t)type->extent * type->size;

    end.side.base = buffer->memory + end.origin;
    if (shape < SHAPES) {
        void *layout = test_memory_allocate(TEST_MEMORY_DEVICE, type->layout->bytes);

        test_memory_upload(layout, type->layout, type->layout->bytes);
        end.side.layout = layout;
        end.side.offset = aligned ? 32 : random_below(total / 8);
    }
    end.side.bytes = total - end.side.offset;
    return end;
}

static void free_end(const struct end *end)
{
    if (!end->side.layout)
        return;
    test_memory_free((void *)end->side.layout);
    tutti_type_free(end->type);
}

static void run_layouts(const struct buffer *target, const struct buffer *source, int to_shape,
                        int from_shape, bool aligned)
{
    struct end to = make_end(target, to_shape, aligned),
               from = make_end(source, from_shape, aligned);
    size_t most = min_size(to.side.bytes, from.side.bytes);
    size_t bytes = random_below(8) == 0 ? random_below(20) : most - random_below(most / 8);
    struct launch launch = copy_launch(NULL, NULL, 0);

    to.side.bytes = from.side.bytes = bytes;
    launch.command.input = from.side;
    launch.command.output = to.side;
    device_launch(&test_queue, &launch, 1 + (unsigned)random_below(4));
    type_pack(type_of(from.type), source->model + from.origin, from.side.offset, bytes,
              source->seen);
    type_unpack(type_of(to.type), target->model + to.origin, to.side.offset, bytes, source->seen);
    finish(&test_queue);
    buffer_compare(target, target->bytes, "%zu bytes from shape %d of kind %d to shape %d%s", bytes,
                   from_shape, source->kind, to_shape, aligned ? "" : ", misaligned");
    free_end(&to);
    free_end(&from);
}

void check_layouts(void)
{
    for (int kind = 0; kind < ALL_KINDS; kind++) {
        struct buffer own = buffer_create(TEST_MEMORY_DEVICE, 128 * KIB),
                      other = buffer_create(kind, 128 * KIB);

        for (int shape = 0; shape <= SHAPES; shape++)
            for (int second = kind == TEST_MEMORY_DEVICE && !quick ? 0 : SHAPES; second <= SHAPES;
                 second++) {
                bool aligned = random_below(2);

                run_layouts(&own, &other, shape, second, aligned);
                run_layouts(&other, &own, second, shape, !aligned);
            }
        buffer_destroy(&own);
        buffer_destroy(&other);
    }
}
