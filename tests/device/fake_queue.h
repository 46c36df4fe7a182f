/* The test-only device: its streams, events and jobs. Every function here needs the lock. */
#ifndef TUTTI_TESTS_FAKE_QUEUE_H
#define TUTTI_TESTS_FAKE_QUEUE_H

#include "fake_internal.h"

#include <sys/queue.h>

enum { PIECES = 3 };

struct job;
TAILQ_HEAD(job_list, job);

struct pointers {
    void **items;
    size_t count;
};

struct operand {
    const char *pointer;
    size_t bytes;
    uint64_t id; /* of its region, or 0 for host memory */
};

/* What a job or a graph's node does. With no member set, it only orders others. */
struct work {
    void (*run)(const struct job *job, size_t piece);
    struct operand to, from;
    uint32_t first, step;
    double delay; /* from its start to its first piece */
    bool faults;  /* it ends all jobs of its context, for good */

    unsigned blocks; /* of Tutti's kernel, whose argument is `data` */
    size_t signals;  /* in `data` */
    struct device_event *records, *awaits;
    struct graph *ends; /* it is the end of a launch of this graph */

    const void *data; /* each job and node has its own copy */
    size_t data_bytes;
};

struct job {
    struct work work;
    struct stream *stream;
    int device;
    uint64_t serial; /* rises over all streams */
    int references, unmet;
    struct pointers followers;
    bool holds_queue, ended;
    unsigned idle_polls;
    unsigned progress; /* signals passed, blocks started, or a bit for each piece that is done */
    unsigned blocks_ended;
    double start;
    TAILQ_ENTRY(job) in_pending, in_ready, in_stream;
};

enum stream_kind { NON_BLOCKING, BLOCKING, LEGACY };

/* It is never freed, and its address comes back with a new ID. */
struct stream {
    struct stream *next;
    uint64_t id;
    int device;
    enum stream_kind kind;
    uint64_t thread; /* of a per-thread default stream; otherwise 0 */
    bool destroyed;
    struct job *last;
    struct job_list holders; /* its jobs that hold a hardware queue */
    struct graph *capture;   /* or NULL */
    struct pointers nodes;   /* that the next captured job follows */
};

struct device_event {
    int device;
    int references; /* its maker's, and one for each node */
    bool destroyed;
    struct job *record;
};

extern struct stream *fake_streams;

/* Adds the item unless it is there already. */
void pointers_add(struct pointers *pointers, void *item);
void pointers_clear(struct pointers *pointers);
struct work work_copy(const struct work *work);

/* ---- fake_queue.c ---- */

/* A job is made, is told which jobs it follows, and is then queued, all under one hold of the lock.
 * NULL stands for a job that has ended. */
struct job *job_create(struct stream *stream, const struct work *work);
void job_follow(struct job *job, struct job *earlier);
void job_queue(struct job *job);
void job_end(struct job *job);

/* Keeps a job in `*place` instead of the one that was there. */
void job_keep(struct job **place, struct job *job);
bool job_has_ended(const struct job *job);

/* It gives the lock up while it waits. */
void job_await(struct job *job);

/* ---- fake_stream.c ---- */

/* A default stream is that of `device`. Aborts if there is no such stream. */
struct stream *stream_of(void *handle, int device);

/* Queues or captures the work. Fails if a capture forbids that. */
tutti_status stream_submit(struct stream *stream, const struct work *work);
void event_release(struct device_event *event);

/* ---- fake_graph.c ---- */

bool capture_forbids(const struct stream *stream);
uint64_t capture_id(const struct stream *stream);
void capture_add(struct stream *stream, const struct work *work);

/* Spoils the captures that a use of `stream` outside any graph conflicts with, and fails if any. */
tutti_status capture_conflict(const struct stream *stream);
void graph_release(struct graph *graph);

/* ---- fake_kernel.c ---- */

/* Hands the job's blocks to threads, the last of which ends it. */
void kernel_start(struct job *job);

/* ---- fake_jobs.c ---- */

/* Takes the lock and returns the queue's stream, or returns NULL if the queue has failed. */
struct stream *queue_enter(struct device_queue *queue);

#endif
