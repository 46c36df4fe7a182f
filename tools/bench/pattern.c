/* Writes the benchmark's input data, and compares results with what is expected. */
#include "pattern.h"

#include "base/basics.h"

#include <string.h>
#include <strings.h>

#define ELEMENTS(X)                                                                                \
    X(float32, float, MPI_FLOAT)                                                                   \
    X(float64, double, MPI_DOUBLE)                                                                 \
    X(int32, int32_t, MPI_INT32_T)                                                                 \
    X(int64, int64_t, MPI_INT64_T)                                                                 \
    X(uint8, uint8_t, MPI_UINT8_T)

#define DEFINE_ACCESS(name, item, type)                                                            \
    static void store_##name(void *items, size_t index, int value)                                 \
    {                                                                                              \
        ((item *)items)[index] = (item)value;                                                      \
    }                                                                                              \
    static double load_##name(const void *items, size_t index)                                     \
    {                                                                                              \
        return (double)((const item *)items)[index];                                               \
    }
ELEMENTS(DEFINE_ACCESS)

const struct element *element_named(const char *name)
{
#define AS_ROW(name, item, type) {#name, sizeof(item), type, store_##name, load_##name},
    static const struct element elements[] = {ELEMENTS(AS_ROW)};

    for (size_t i = 0; i < LENGTH_OF(elements); i++)
        if (strcasecmp(name, elements[i].name) == 0)
            return &elements[i];
    return NULL;
}

size_t pattern_offset(int rank)
{
    return (size_t)rank * 1009 % PERIOD;
}

void pattern_init(struct pattern *pattern, const struct element *element, int ranks)
{
    pattern->element = element;
    for (size_t index = 0; index < PERIOD; index++) {
        int sum = 0;

        for (int rank = 0; rank < ranks; rank++)
            sum += 1 + (int)(scramble((index + pattern_offset(rank)) % PERIOD) % 250);
        element->store(pattern->items, index, sum);
    }
}

void pattern_write(const struct pattern *pattern, size_t start, void *items, size_t count)
{
    size_t width = pattern->element->bytes;

    for (size_t done = 0, run; done < count; done += run) {
        size_t place = (start + done) % PERIOD;

        run = min_size(count - done, PERIOD - place);
        memcpy((char *)items + done * width, pattern->items + place * width, run * width);
    }
}

size_t pattern_compare(const struct pattern *pattern, size_t start, const void *items, size_t count)
{
    size_t width = pattern->element->bytes;

    for (size_t done = 0, run; done < count; done += run) {
        size_t place = (start + done) % PERIOD, same = 0;
        const char *got = (const char *)items + done * width;
        const char *wanted = pattern->items + place * width;

        run = min_size(count - done, PERIOD - place);
        if (memcmp(got, wanted, run * width) == 0)
            continue;
        while (got[same] == wanted[same])
            same++;
        return done + same / width;
    }
    return count;
}
