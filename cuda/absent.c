/* The device interface in a build without CUDA. No pointer is on a device, so no queue is ever
 * made, and the functions that take one are never reached. */
#include "base/error.h"
#include "device/device_stream.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"
/* NOLINTBEGIN(misc-unused-parameters,readability-non-const-parameter) */

bool device_present;

static tutti_status refuse(int device)
{
    return fail(TUTTI_ERR_UNSUPPORTED,
                "cannot use GPU %d: this build has no CUDA; configure it with --with-cuda", device);
}

void device_classify(const void *pointer, struct memory *memory)
{
    *memory = (struct memory){.range = {0, UINTPTR_MAX}};
}

void device_print(FILE *out)
{
    fputs("CUDA: not built\n", out);
}

/* Each row gives a function's result and its declaration. */
#define RETURNS(result, declaration)                                                               \
    declaration                                                                                    \
    {                                                                                              \
        return result;                                                                             \
    }
#define REFUSES(gpu, declarator) RETURNS(refuse(gpu), tutti_status declarator)
#define DOES_NOTHING(declarator) RETURNS(, void declarator)

RETURNS(device, int device_gpu(int device))
RETURNS(-1, int device_current_gpu(void))
RETURNS(false, bool device_is_alive(int device))
RETURNS(false, bool device_pin(int device, void *host, size_t bytes))
RETURNS(false, bool device_launches_block(void))
RETURNS(1, int device_connections(void))
RETURNS(0, size_t device_capture_get(struct device_queue *queue, const device_node **nodes))

REFUSES(gpu, device_identify(int gpu, struct device_uuid *uuid))
REFUSES(device, device_prepare(int device, struct device_facts *facts))
REFUSES(device, device_check(int device))
REFUSES(device, device_allocate(int device, size_t bytes, void **pointer))
REFUSES(device, device_count_bytes(int device, size_t *free_bytes, size_t *total))
REFUSES(device, device_synchronize(int device))
REFUSES(device,
        device_export(int device, const void *pointer, struct device_handle *handle, void **start))
REFUSES(device, device_import(int device, const struct device_handle *handle, void **start))
REFUSES(device, device_enable_peer(int device, int other))
REFUSES(0, device_stream_examine(tutti_stream stream, struct stream_facts *facts))
REFUSES(0, device_stream_identify(tutti_stream stream, uint64_t *id))
REFUSES(device, device_stream_create(int device, tutti_stream *stream))
REFUSES(device, device_stream_poll(int device, tutti_stream stream, bool *idle))
REFUSES(device, device_event_create(int device, struct device_event **event))
REFUSES(0, device_event_query(struct device_event *event, bool *done))
REFUSES(device, device_backlog_add(int device, struct device_backlog **backlog))
REFUSES(0, device_backlog_poll(struct device_backlog **backlog))

DOES_NOTHING(device_load(void))
DOES_NOTHING(device_classify_for(tutti_stream stream))
DOES_NOTHING(device_free(int device, void *pointer))
DOES_NOTHING(device_unpin(int device, void *host))
DOES_NOTHING(device_close(int device, void *start))
DOES_NOTHING(device_event_destroy(struct device_event *event))
DOES_NOTHING(device_launch(struct device_queue *queue, const struct launch *launch,
                           unsigned blocks))
DOES_NOTHING(device_copy(struct device_queue *queue, void *to, const void *from, size_t bytes))
DOES_NOTHING(device_zero(struct device_queue *queue, void *start, size_t bytes))
DOES_NOTHING(device_signal(struct device_queue *queue, const struct device_signal *signals,
                           size_t count))
DOES_NOTHING(device_record(struct device_queue *queue, struct device_event *event))
DOES_NOTHING(device_wait(struct device_queue *queue, struct device_event *event))
DOES_NOTHING(device_capture_set(struct device_queue *queue, const device_node *nodes, size_t count,
                                bool adds))
DOES_NOTHING(device_capture_move_edge(struct device_queue *queue, device_node node,
                                      device_node from, device_node to))
DOES_NOTHING(device_capture_keep(struct device_queue *queue, void (*release)(void *context),
                                 void *context))
DOES_NOTHING(device_backlog_drop(struct device_backlog **backlog))
DOES_NOTHING(device_range_push(const char *name))
DOES_NOTHING(device_range_pop(void))

/* NOLINTEND(misc-unused-parameters,readability-non-const-parameter) */
