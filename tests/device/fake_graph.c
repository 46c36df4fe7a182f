/* The test-only device: captures and graphs. A launch makes a job of each node. */
#include "base/error.h"
#include "fake_queue.h"

#include <stdlib.h>

struct node {
    struct node *next, *next_sorted;
    struct graph *graph;
    struct work work;
    struct pointers needs;
    bool is_joined, is_visited, is_sorted;
    bool was_replaced;
    struct job *job; /* during a launch */
};

struct kept_object {
    struct kept_object *next;
    void (*release)(void *context);
    void *context;
};

struct graph {
    uint64_t id;
    const struct stream *origin;
    int device;
    bool is_spoiled;
    int references;              /* the application's, and one for each launch that has not ended */
    struct node *nodes, **end;   /* as they were captured */
    struct node *sorted;         /* each after those that it needs */
    struct kept_object *objects; /* the last is first */
    struct job *last_launch;
};

/* ---- Captures ---- */

static bool conflicts(const struct stream *stream, const struct stream *other)
{
    return other->capture &&
           (other == stream ||
            (stream->kind == LEGACY && other->kind == BLOCKING && other->device == stream->device));
}

bool capture_forbids(const struct stream *stream)
{
    const struct stream *other = fake_streams;

    if (stream->capture)
        return stream->capture->is_spoiled;
    while (other && !conflicts(stream, other))
        other = other->next;
    return other != NULL;
}

tutti_status capture_conflict(const struct stream *stream)
{
    tutti_status status = TUTTI_OK;

    for (const struct stream *other = fake_streams; other; other = other->next)
        if (conflicts(stream, other)) {
            other->capture->is_spoiled = true;
            status = fail(TUTTI_ERR_SYSTEM, "a use of stream %p has invalidated a capture",
                          (const void *)stream);
        }
    return status;
}

uint64_t capture_id(const struct stream *stream)
{
    return stream->capture ? stream->capture->id : 0;
}

static struct device_event *event_of(const struct work *work)
{
    return work->records ? work->records : work->awaits;
}

void capture_add(struct stream *stream, const struct work *work)
{
    struct node *node = fake_allocate_zeroed(sizeof *node);

    *node =
        (struct node){.graph = stream->capture, .work = work_copy(work), .needs = stream->nodes};
    if (event_of(work))
        event_of(work)->references++;
    *stream->capture->end = node;
    stream->capture->end = &node->next;
    stream->nodes = (struct pointers){0};
    pointers_add(&stream->nodes, node);
}

/* As queue_enter(), for a stream that must be capturing. */
static struct stream *enter_capture(struct device_queue *queue)
{
    struct stream *stream = queue_enter(queue);

    if (stream && !stream->capture)
        fake_abort("stream %p is not capturing", (void *)queue->stream);
    if (!stream || !stream->capture->is_spoiled)
        return stream;
    queue->status = capture_conflict(stream);
    fake_unlock();
    return NULL;
}

static struct node *node_of(const struct stream *stream, device_node node)
{
    if (!node || ((struct node *)node)->graph != stream->capture)
        fake_abort("%p is no node of the graph that is being captured", node);
    return node;
}

size_t device_capture_get(struct device_queue *queue, const device_node **nodes)
{
    struct stream *stream = enter_capture(queue);
    struct pointers found = stream ? stream->nodes : (struct pointers){0};

    if (stream)
        fake_unlock();
    *nodes = found.items;
    return found.count;
}

void device_capture_set(struct device_queue *queue, const device_node *nodes, size_t count,
                        bool adds)
{
    struct stream *stream = enter_capture(queue);
    struct pointers set = {0};

    if (!stream)
        return;
    for (size_t i = 0; i < stream->nodes.count; i++) {
        if (adds)
            pointers_add(&set, stream->nodes.items[i]);
        else
            node_of(stream, stream->nodes.items[i])->was_replaced = true;
    }
    for (size_t i = 0; i < count; i++)
        pointers_add(&set, node_of(stream, nodes[i]));
    pointers_clear(&stream->nodes);
    stream->nodes = set;
    fake_unlock();
}

void device_capture_move_edge(struct device_queue *queue, device_node node, device_node from,
                              device_node to)
{
    struct stream *stream = enter_capture(queue);

    if (!stream)
        return;

    struct pointers *needs = &node_of(stream, node)->needs;
    size_t count = needs->count;

    for (size_t i = 0; i < needs->count; i++)
        if (needs->items[i] == from)
            needs->items[i] = needs->items[--needs->count];
    if (needs->count == count)
        fake_abort("node %p does not follow node %p", node, from);
    pointers_add(needs, node_of(stream, to));
    if (needs->count != count)
        fake_abort("node %p follows node %p already", node, to);
    fake_unlock();
}

void device_capture_keep(struct device_queue *queue, void (*release)(void *context), void *context)
{
    struct stream *stream = enter_capture(queue);

    if (!stream)
        return;

    struct kept_object *object = fake_allocate_zeroed(sizeof *object);

    *object = (struct kept_object){stream->capture->objects, release, context};
    stream->capture->objects = object;
    fake_unlock();
}

void tutti_fake_begin_capture(void *handle)
{
    static uint64_t last_id;
    struct graph *graph = fake_allocate_zeroed(sizeof *graph);

    fake_lock();

    struct stream *stream = stream_of(handle, fake_current_device());

    if (stream->capture || stream->kind == LEGACY)
        fake_abort("stream %p cannot begin a capture", handle);
    *graph =
        (struct graph){++last_id, stream, stream->device, .references = 1, .end = &graph->nodes};
    stream->capture = graph;
    fake_unlock();
}

void tutti_fake_wait_stream(void *waiter_handle, void *other_handle)
{
    fake_lock();

    struct stream *waiter = stream_of(waiter_handle, fake_current_device());
    struct stream *other = stream_of(other_handle, fake_current_device());
    struct device_event event = {0};

    if (waiter->capture ? waiter->capture != other->capture
                        : other->capture && waiter->kind == LEGACY)
        fake_abort("stream %p cannot wait across the bounds of a capture", waiter_handle);
    waiter->capture = other->capture;
    for (size_t i = 0; i < other->nodes.count; i++)
        pointers_add(&waiter->nodes, other->nodes.items[i]);
    if (!other->capture && (stream_submit(other, &(struct work){.records = &event}) != TUTTI_OK ||
                            stream_submit(waiter, &(struct work){.awaits = &event}) != TUTTI_OK))
        fake_abort("%s", error_text());
    job_keep(&event.record, NULL);
    fake_unlock();
}

static void mark_joined(struct node *node)
{
    if (node->is_joined)
        return;
    node->is_joined = true;
    for (size_t i = 0; i < node->needs.count; i++)
        mark_joined(node->needs.items[i]);
}

/* Appends the node to a list, after all that it needs. Returns the list's new end. */
static struct node **sort(struct node *node, struct node **end)
{
    if (node->is_sorted)
        return end;
    if (node->is_visited)
        fake_abort("a graph has a cycle");
    node->is_visited = true;
    for (size_t i = 0; i < node->needs.count; i++)
        end = sort(node->needs.items[i], end);
    node->is_sorted = true;
    *end = node;
    return &node->next_sorted;
}

void *tutti_fake_end_capture(void *handle)
{
    fake_lock();

    struct stream *origin = stream_of(handle, fake_current_device());
    struct graph *graph = origin->capture;

    if (!graph || graph->origin != origin)
        fake_abort("stream %p began no capture", handle);

    struct node **end = &graph->sorted;

    for (size_t i = 0; i < origin->nodes.count; i++)
        mark_joined(origin->nodes.items[i]);
    for (struct node *node = graph->nodes; node; node = node->next) {
        end = sort(node, end);
        if (node->was_replaced)
            mark_joined(node);
    }
    for (struct stream *stream = fake_streams; stream; stream = stream->next) {
        if (stream->capture != graph)
            continue;
        for (size_t i = 0; i < stream->nodes.count; i++)
            graph->is_spoiled |= !node_of(stream, stream->nodes.items[i])->is_joined;
        pointers_clear(&stream->nodes);
        stream->capture = NULL;
    }
    if (graph->is_spoiled) {
        graph_release(graph);
        graph = NULL;
    }
    fake_unlock();
    return graph;
}

/* ---- Graphs ---- */

static void *release_objects(void *first)
{
    fake_forbids_calls = true;
    for (struct kept_object *object = first, *next; object; object = next) {
        next = object->next;
        object->release(object->context);
        free(object);
    }
    return NULL;
}

void graph_release(struct graph *graph)
{
    if (--graph->references > 0)
        return;
    for (struct node *node = graph->nodes, *next; node; node = next) {
        next = node->next;
        if (event_of(&node->work))
            event_release(event_of(&node->work));
        pointers_clear(&node->needs);
        free((void *)node->work.data);
        free(node);
    }
    if (graph->objects)
        fake_start_thread(release_objects, graph->objects);
    job_keep(&graph->last_launch, NULL);
    free(graph);
}

void tutti_fake_graph_destroy(void *graph)
{
    fake_lock();
    graph_release(graph);
    fake_unlock();
}

void tutti_fake_graph_launch(void *handle, void *stream_handle)
{
    struct graph *graph = handle;

    fake_lock();

    struct stream *stream = stream_of(stream_handle, fake_current_device());
    struct device_event earlier = {.record = graph->last_launch};

    if (stream->device != graph->device || stream->capture ||
        stream_submit(stream, &(struct work){.awaits = &earlier}) != TUTTI_OK)
        fake_abort("stream %p cannot launch this graph", stream_handle);
    for (struct node *node = graph->sorted; node; node = node->next_sorted) {
        const struct device_event *event = event_of(&node->work);

        if (event && (event->destroyed || !device_is_alive(event->device)))
            fake_abort("a graph is launched after one of its events was destroyed");
        node->job = job_create(stream, &node->work);
        job_follow(node->job, node->needs.count == 0 ? stream->last : NULL);
        for (size_t i = 0; i < node->needs.count; i++)
            job_follow(node->job, ((struct node *)node->needs.items[i])->job);
        job_queue(node->job);
    }

    struct job *end = job_create(stream, &(struct work){.ends = graph});

    graph->references++;
    job_follow(end, stream->last);
    for (const struct node *node = graph->nodes; node; node = node->next)
        job_follow(end, node->job);
    job_queue(end);
    job_keep(&stream->last, end);
    job_keep(&graph->last_launch, end);
    if (device_launches_block())
        job_await(end);
    fake_unlock();
}
