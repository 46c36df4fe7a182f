/* Reads, writes and reduces the verifier's symbolic memory. */
#include "symbols.h"

#include <stdlib.h>
#include <string.h>

static uint64_t scramble(uint64_t bits)
{
    bits = (bits ^ (bits >> 31)) * 0x9e3779b97f4a7c15U;
    bits = (bits ^ (bits >> 29)) * 0xd6e8feb86659fd93U;
    return bits ^ (bits >> 32);
}

struct symbol symbol_of_rank(int rank)
{
    uint64_t hash = scramble((uint64_t)rank + 1);

    return (struct symbol){hash, hash};
}

/* Pairing neighbours, level by level, builds T. */
struct symbol symbol_reduce(struct symbol *operands, int count)
{
    for (int width = 1; width < count; width *= 2)
        for (int left = 0; left + width < count; left += 2 * width) {
            struct symbol right = operands[left + width];

            operands[left].tree = scramble(scramble(operands[left].tree) + right.tree);
            operands[left].operands += right.operands;
        }
    return operands[0];
}

/* The first run that ends after `address`. */
static int find(const struct memory *memory, uint64_t address)
{
    int low = 0;
    int high = memory->count;

    while (low < high) {
        int middle = (low + high) / 2;

        if (memory->runs[middle].end > address)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

/* Makes room for `count` runs in place of the addresses from `start` to `end`. */
static struct run *clear(struct memory *memory, uint64_t start, uint64_t end, int count)
{
    int first = find(memory, start);
    int after = find(memory, end);

    if (memory->count + count + 1 > memory->capacity) {
        memory->capacity = 2 * (memory->count + count + 1);
        memory->runs = reallocate(memory->runs, (size_t)memory->capacity, sizeof *memory->runs);
    }

    struct run *runs = memory->runs;
    int head = first < memory->count && runs[first].start < start;
    int tail = first + head + count;
    memmove(runs + tail, runs + after, (size_t)(memory->count - after) * sizeof *runs);
    memory->count += tail - after;
    if (head)
        runs[first].end = start;
    if (tail < memory->count && runs[tail].start < end)
        runs[tail].start = end;
    return runs + first + head;
}

void memory_put(struct memory *memory, struct run run)
{
    if (run.start < run.end)
        *clear(memory, run.start, run.end, 1) = run;
}

static struct run moved(struct run run, uint64_t by)
{
    return (struct run){run.start + by, run.end + by, run.shift - by, run.symbol};
}

void memory_write(struct memory *memory, uint64_t address, const struct memory *value)
{
    if (value->count == 0)
        return;

    uint64_t end = address + value->runs[value->count - 1].end;
    struct run *runs = clear(memory, address, end, value->count);
    for (int i = 0; i < value->count; i++)
        runs[i] = moved(value->runs[i], address);
}

/* Joins runs where it can, so that values stay short. */
static void append(struct memory *value, struct run run)
{
    if (value->count > 0) {
        struct run *last = &value->runs[value->count - 1];

        if (last->shift == run.shift && last->symbol.tree == run.symbol.tree) {
            last->end = run.end;
            return;
        }
    }
    if (value->count == value->capacity) {
        value->capacity = 2 * value->count + 4;
        value->runs = reallocate(value->runs, (size_t)value->capacity, sizeof *value->runs);
    }
    value->runs[value->count++] = run;
}

bool memory_read(const struct memory *memory, uint64_t address, size_t bytes, struct memory *value)
{
    uint64_t next = address;

    value->count = 0;
    for (int i = find(memory, address); next < address + bytes; i++) {
        if (i == memory->count || memory->runs[i].start > next)
            return false;

        struct run run = memory->runs[i];
        run.start = next;
        next = run.end = min_size(run.end, address + bytes);
        append(value, moved(run, -address));
    }
    return true;
}

bool values_reduce(const struct memory *values, int count, size_t bytes, struct memory *result)
{
    struct symbol *operands = allocate((size_t)count, sizeof *operands);
    bool lined_up = true;

    result->count = 0;
    for (uint64_t next = 0; next < bytes;) {
        struct run joint = {.start = next, .end = bytes};

        for (int i = 0; i < count; i++) {
            const struct run *run = &values[i].runs[find(&values[i], next)];

            lined_up &= i == 0 || run->shift == joint.shift;
            joint.shift = run->shift;
            joint.end = min_size(joint.end, run->end);
            operands[i] = run->symbol;
        }
        joint.symbol = symbol_reduce(operands, count);
        append(result, joint);
        next = joint.end;
    }
    free(operands);
    return lined_up;
}
