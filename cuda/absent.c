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

tutti_status device_identify(int device, struct device_uuid *uuid)
{
    return refuse(device);
}

bool device_reaches(int device, const struct device_uuid *other)
{
    return false;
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

tutti_status device_queue_create(int device, struct device_queue **queue)
{
    return refuse(device);
}

void device_queue_destroy(struct device_queue *queue)
{
}

void device_copy(struct device_queue *queue, void *to, const void *from, size_t bytes)
{
}

void device_move(struct device_queue *queue, const struct device_move *moves, size_t count,
                 bool local)
{
}

bool device_can_reduce(int basic, int op)
{
    return false;
}

void device_reduce(struct device_queue *queue, const struct device_reduction *jobs, size_t count)
{
}

void device_pack(struct device_queue *queue, const struct type *type, const void *items,
                 size_t offset, size_t bytes, void *packed)
{
}

void device_unpack(struct device_queue *queue, const struct type *type, void *items, size_t offset,
                   size_t bytes, const void *packed)
{
}

void device_move_layouts(struct device_queue *queue, const struct device_layout_move *moves,
                         size_t count, bool local)
{
}

void *device_pinned_address(struct device_queue *queue, const void *host, size_t bytes)
{
    return NULL;
}

unsigned device_unpack_blocks(const struct device_queue *queue)
{
    return 0;
}

bool device_copies_as_rows(const struct layout *layout, size_t offset, size_t bytes)
{
    return false;
}

void device_place_layouts(struct device_queue *queue, const struct layout **layouts, size_t count)
{
}

void device_unpack_arrivals(struct device_queue *queue, const struct device_unpacking *job)
{
}

tutti_status device_queue_check(const struct device_queue *queue)
{
    return refuse(0);
}

tutti_status device_poll(struct device_queue *queue, bool *idle)
{
    return refuse(0);
}

tutti_status device_stream_examine(tutti_stream stream, int *device, bool *capturing)
{
    return refuse(0);
}

tutti_status device_stream_identify(tutti_stream stream, uint64_t *id)
{
    return refuse(0);
}

tutti_stream device_queue_stream(struct device_queue *queue)
{
    return NULL;
}

void device_queue_borrow(struct device_queue *queue, tutti_stream stream)
{
}

int device_connections(void)
{
    return 0;
}

tutti_status device_backlog_add(int device, struct device_backlog **backlog)
{
    return refuse(device);
}

tutti_status device_backlog_poll(struct device_backlog **backlog)
{
    return TUTTI_OK;
}

void device_backlog_drop(struct device_backlog **backlog)
{
}

tutti_status device_event_create(int device, struct device_event **event)
{
    return refuse(device);
}

void device_event_destroy(struct device_event *event)
{
}

tutti_status device_event_record(struct device_event *event, tutti_stream stream)
{
    return refuse(0);
}

tutti_status device_event_query(struct device_event *event, bool *done)
{
    return refuse(0);
}

tutti_status device_stream_wait(tutti_stream stream, struct device_event *event)
{
    return refuse(0);
}

void device_signal(struct device_queue *queue, const struct device_signal *signals, size_t count)
{
}

void device_set_veto(struct device_queue *queue, const device_flag *veto)
{
}

void device_set_stores(struct device_queue *queue, const struct device_stores *stores)
{
}

void device_end_stores(struct device_queue *queue)
{
}

tutti_status device_queue_status(struct device_queue *queue)
{
    return refuse(0);
}

void device_range_push(const char *name)
{
}

void device_range_pop(void)
{
}

/* NOLINTEND(misc-unused-parameters,readability-non-const-parameter) */
