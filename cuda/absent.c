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

void device_load(void)
{
}

void device_classify(const void *pointer, struct memory *memory)
{
    *memory = (struct memory){.range = {0, UINTPTR_MAX}};
}

void device_classify_for(tutti_stream stream)
{
    (void)stream;
}

tutti_status device_identify(int gpu, struct device_uuid *uuid)
{
    return refuse(gpu);
}

int device_gpu(int device)
{
    return device;
}

int device_current_gpu(void)
{
    return -1;
}

bool device_is_alive(int device)
{
    return false;
}

tutti_status device_prepare(int device, struct device_facts *facts)
{
    return refuse(device);
}

tutti_status device_check(int device)
{
    return refuse(device);
}

void device_print(FILE *out)
{
    fputs("CUDA: not built\n", out);
}

tutti_status device_allocate(int device, size_t bytes, void **pointer)
{
    return refuse(device);
}

void device_free(int device, void *pointer)
{
}

tutti_status device_count_bytes(int device, size_t *free_bytes, size_t *total)
{
    return refuse(device);
}

tutti_status device_synchronize(int device)
{
    return refuse(device);
}

bool device_pin(int device, void *host, size_t bytes)
{
    return false;
}

void device_unpin(int device, void *host)
{
}

tutti_status device_export(int device, const void *pointer, struct device_handle *handle,
                           void **start)
{
    return refuse(device);
}

tutti_status device_import(int device, const struct device_handle *handle, void **start)
{
    return refuse(device);
}

void device_close(int device, void *start)
{
}

tutti_status device_enable_peer(int device, int other)
{
    return refuse(device);
}

tutti_status device_stream_examine(tutti_stream stream, struct stream_facts *facts)
{
    return refuse(0);
}

tutti_status device_stream_identify(tutti_stream stream, uint64_t *id)
{
    return refuse(0);
}

tutti_status device_stream_create(int device, tutti_stream *stream)
{
    return refuse(device);
}

tutti_status device_stream_poll(int device, tutti_stream stream, bool *idle)
{
    return refuse(device);
}

bool device_launches_block(void)
{
    return false;
}

int device_connections(void)
{
    return 1;
}

tutti_status device_event_create(int device, struct device_event **event)
{
    return refuse(device);
}

void device_event_destroy(struct device_event *event)
{
}

tutti_status device_event_query(struct device_event *event, bool *done)
{
    return refuse(0);
}

void device_launch(struct device_queue *queue, const struct launch *launch, unsigned blocks)
{
}

void device_copy(struct device_queue *queue, void *to, const void *from, size_t bytes)
{
}

void device_zero(struct device_queue *queue, void *start, size_t bytes)
{
}

void device_signal(struct device_queue *queue, const struct device_signal *signals, size_t count)
{
}

void device_record(struct device_queue *queue, struct device_event *event)
{
}

void device_wait(struct device_queue *queue, struct device_event *event)
{
}

size_t device_capture_get(struct device_queue *queue, const device_node **nodes)
{
    return 0;
}

void device_capture_set(struct device_queue *queue, const device_node *nodes, size_t count,
                        bool adds)
{
}

void device_capture_move_edge(struct device_queue *queue, device_node node, device_node from,
                              device_node to)
{
}

void device_capture_keep(struct device_queue *queue, void (*release)(void *context), void *context)
{
}

tutti_status device_backlog_add(int device, struct device_backlog **backlog)
{
    return refuse(device);
}

tutti_status device_backlog_poll(struct device_backlog **backlog)
{
    return refuse(0);
}

void device_backlog_drop(struct device_backlog **backlog)
{
}

void device_range_push(const char *name)
{
}

void device_range_pop(void)
{
}

/* NOLINTEND(misc-unused-parameters,readability-non-const-parameter) */
