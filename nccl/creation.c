/* Makes communicators. Each creation first starts, without waiting, and is then awaited: by the
 * caller if it is the only one and blocks, and otherwise by a thread of its own. */
#include "base/thread.h"
#include "group.h"
#include "handle.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { NAME_BYTES = 64 };

struct new_comm {
    enum { FROM_ID, BY_SPLIT, BY_SHRINK } kind;
    nccl_comm *comm, *parent; /* a reference to each; the first is NULL on a rank that opts out */
    nccl_comm **place;        /* the program's */
    bool blocking, has_thread;
    char name[NAME_BYTES];
    int size, rank, color, key;
    tutti_unique_id id;
    tutti_work *work;
    nccl_result result;
    pthread_t thread;
    struct new_comm *next;
    size_t list_bytes;
    int list[]; /* the ranks that a shrink excludes, or the IDs that are left over */
};

/* Gives the handle its communicator, which an abort may have missed. */
static void attach(nccl_comm *comm, tutti_comm *made)
{
    atomic_store(&comm->comm, made);
    atomic_store(&comm->has_started, true);
    if (atomic_load(&comm->is_closed))
        tutti_comm_abort(made);
}

/* Two shrinks of one parent would take each other's messages. */
static void start_shrink(struct new_comm *task)
{
    atomic_store(&task->comm->has_started, true);
    if (atomic_exchange(&task->parent->is_shrinking, true))
        task->result = handle_publish(
            task->comm, tutti_private_fail(TUTTI_ERR_UNSUPPORTED,
                                           "ncclCommShrink: another shrink of this communicator is "
                                           "under way; let that end first"));
}

static void start(struct new_comm *task)
{
    tutti_options options = TUTTI_OPTIONS_INIT;
    tutti_comm *made = NULL;

    if (task->kind == BY_SHRINK) {
        start_shrink(task);
        return;
    }
    options.name = task->name;
    tutti_status status = tutti_group_start();
    if (status == TUTTI_OK) {
        status = task->kind == FROM_ID
                     ? tutti_comm_init_rank(task->size, &task->id, task->rank, &options, &made)
                     : tutti_comm_split(task->parent->comm, task->color, task->key, &made);
        if (made) {
            tutti_private_set_name(made, task->name);
            tutti_private_set_gpu(made, task->comm->gpu); /* another may be current by now */
        }
        tutti_group_end(status == TUTTI_OK ? &task->work : NULL);
    }
    if (made)
        attach(task->comm, made);
    if (status != TUTTI_OK)
        task->result = task->comm ? handle_publish(task->comm, status) : result_of(status);
}

/* The parent's own state cannot tell, since it may have failed before the shrink. */
static bool shrink_is_aborted(const void *context)
{
    const struct new_comm *task = context;

    return atomic_load(&task->comm->is_closed) || atomic_load(&task->parent->is_aborted);
}

static tutti_status shrink(struct new_comm *task)
{
    tutti_comm *made = NULL;
    tutti_status status =
        tutti_private_shrink(task->parent->comm, task->list, (int)(task->list_bytes / sizeof(int)),
                             shrink_is_aborted, task, &made);

    atomic_store(&task->parent->is_shrinking, false);
    if (status == TUTTI_OK) {
        tutti_private_set_name(made, task->name);
        attach(task->comm, made);
        atomic_store(&task->parent->hides_failure,
                     tutti_comm_status(task->parent->comm) != TUTTI_OK);
    }
    return status;
}

/* Each rank has the same list, and closes the listeners of its share of it. */
static void drop_other_ids(const struct new_comm *task)
{
    const tutti_unique_id *ids = (const tutti_unique_id *)task->list;

    for (size_t index = (size_t)task->rank; index < task->list_bytes / sizeof *ids;
         index += task->size)
        if (memcmp(&ids[index], &task->id, sizeof *ids) != 0)
            tutti_private_drop_unique_id(&ids[index]);
}

static void *finish(void *argument)
{
    struct new_comm *task = argument;

    if (task->result == NCCL_OK) {
        if (task->kind == FROM_ID)
            drop_other_ids(task);
        tutti_status status = task->kind == BY_SHRINK
                                  ? shrink(task)
                                  : tutti_work_wait(task->work, TUTTI_KEEP_TIMEOUT);

        task->result = task->comm ? handle_publish(task->comm, status) : result_of(status);
    }
    tutti_work_free(task->work);
    if (task->parent) {
        atomic_fetch_sub(&task->parent->creations, 1);
        handle_leave(task->parent);
    }
    if (task->comm)
        handle_leave(task->comm);
    return NULL;
}

static void *finish_and_free(void *task)
{
    finish(task);
    free(task);
    return NULL;
}

nccl_result creations_run(struct new_comm *list, nccl_result refusal)
{
    struct new_comm *blocking = NULL;
    nccl_result result = NCCL_OK;
    bool is_alone = !list->next;

    for (struct new_comm *task = list; task; task = task->next)
        if ((task->result = refusal) == NCCL_OK)
            start(task);
    for (struct new_comm *task = list, *next = NULL; task; task = next) {
        bool blocks = task->blocking || task->result != NCCL_OK;
        pthread_t thread;

        next = task->next;
        if (blocks) {
            task->next = blocking;
            blocking = task;
            task->has_thread = !is_alone && thread_start(&task->thread, finish, task) == 0;
            continue;
        }
        result = NCCL_IN_PROGRESS;
        if (thread_start(&thread, finish_and_free, task) == 0)
            pthread_detach(thread);
        else
            finish_and_free(task);
    }
    for (struct new_comm *task = blocking, *next = NULL; task; task = next) {
        next = task->next;
        if (task->has_thread)
            pthread_join(task->thread, NULL);
        else
            finish(task);
        if (task->result != NCCL_OK) {
            result = task->result;
            *task->place = NULL;
            if (task->comm && !atomic_exchange(&task->comm->is_closed, true))
                handle_leave(task->comm);
        }
        free(task);
    }
    return result;
}

static nccl_result read_config(const char *caller, const struct nccl_config *config,
                               struct new_comm *task)
{
    const char *forced = getenv("NCCL_COMM_BLOCKING");

    task->blocking = !task->parent || task->parent->blocking;
    if (config && (config->size < offsetof(struct nccl_config, launch_limits) ||
                   config->magic != NCCL_CONFIG_MAGIC))
        return refuse("%s: the configuration does not start from NCCL_CONFIG_INITIALIZER", caller);
    if (config && config->blocking != NCCL_UNSET && config->blocking != 0 && config->blocking != 1)
        return refuse("%s: the configuration's `blocking` is %d; give 0 or 1", caller,
                      config->blocking);
    if (config)
        task->blocking = config->blocking != 0;
    if (forced && (strcmp(forced, "0") == 0 || strcmp(forced, "1") == 0))
        task->blocking = *forced == '1';
    if (config && config->size >= sizeof *config && config->name)
        snprintf(task->name, sizeof task->name, "%s", config->name);
    return NCCL_OK;
}

/* A thread with no context is on GPU 0, as it is for the CUDA runtime. */
static int gpu_for(const struct new_comm *task)
{
    int gpu = task->parent ? task->parent->gpu : tutti_private_current_gpu();

    return gpu < 0 ? 0 : gpu;
}

/* The program gets its handle at once, so that another thread can abort the creation. */
static nccl_result prepare(const char *caller, struct new_comm *wanted,
                           const struct nccl_config *config, const void *list,
                           struct new_comm **prepared)
{
    nccl_result result = read_config(caller, config, wanted);
    bool opts_out = wanted->kind == BY_SPLIT && wanted->color == TUTTI_NO_COLOR;

    if (result != NCCL_OK)
        return result;
    struct new_comm *task = malloc(sizeof *task + wanted->list_bytes);
    if (!task ||
        (!opts_out && !(wanted->comm = handle_create(gpu_for(wanted), wanted->blocking)))) {
        free(task);
        return fail_for_memory(caller);
    }
    *task = *wanted;
    if (task->list_bytes > 0)
        memcpy(task->list, list, task->list_bytes);
    if (task->comm)
        atomic_fetch_add(&task->comm->references, 1);
    if (task->parent)
        atomic_fetch_add(&task->parent->creations, 1);
    *task->place = task->comm;
    *prepared = task;
    return NCCL_OK;
}

/* It takes over the reference to the parent. */
static nccl_result create(const char *caller, struct new_comm *wanted,
                          const struct nccl_config *config, const void *list)
{
    struct new_comm *task = NULL, **end = group_creations();
    nccl_result result = prepare(caller, wanted, config, list, &task);

    if (!task) {
        if (wanted->parent)
            handle_leave(wanted->parent);
        return group_note(result);
    }
    if (!end)
        return creations_run(task, NCCL_OK);
    while (*end)
        end = &(*end)->next;
    *end = task;
    return NCCL_OK;
}

static nccl_result clear_place(const char *caller, nccl_comm **place)
{
    if (!place)
        return refuse("%s: the place for the communicator is NULL", caller);
    *place = NULL;
    return NCCL_OK;
}

nccl_result ncclGetUniqueId(tutti_unique_id *id)
{
    return result_of(tutti_get_unique_id(id));
}

static nccl_result init_rank(const char *caller, nccl_comm **comm, int size, int rank, int id_count,
                             const tutti_unique_id *ids, const struct nccl_config *config)
{
    nccl_result result = clear_place(caller, comm);

    if (result != NCCL_OK)
        return group_note(result);
    if (rank < 0 || rank >= size)
        return group_note(refuse("%s: there is no rank %d among %d ranks", caller, rank, size));
    if (id_count < 1 || !ids)
        return group_note(refuse("%s: it needs at least one unique ID", caller));
    struct new_comm task = {.kind = FROM_ID,
                            .place = comm,
                            .size = size,
                            .rank = rank,
                            .id = ids[0],
                            .list_bytes = (size_t)(id_count - 1) * sizeof *ids};
    return create(caller, &task, config, ids + 1);
}

nccl_result ncclCommInitRank(nccl_comm **comm, int size, tutti_unique_id id, int rank)
{
    return init_rank(__func__, comm, size, rank, 1, &id, NULL);
}

nccl_result ncclCommInitRankConfig(nccl_comm **comm, int size, tutti_unique_id id, int rank,
                                   const struct nccl_config *config)
{
    return init_rank(__func__, comm, size, rank, 1, &id, config);
}

nccl_result ncclCommInitRankScalable(nccl_comm **comm, int size, int rank, int id_count,
                                     const tutti_unique_id *ids, const struct nccl_config *config)
{
    return init_rank(__func__, comm, size, rank, id_count, ids, config);
}

nccl_result ncclCommSplit(nccl_comm *parent, int color, int key, nccl_comm **comm,
                          const struct nccl_config *config)
{
    struct new_comm task = {
        .kind = BY_SPLIT, .parent = parent, .place = comm, .color = color, .key = key};
    nccl_result result = clear_place(__func__, comm);

    if (result == NCCL_OK)
        result = handle_enter(parent, __func__);
    return result == NCCL_OK ? create(__func__, &task, config, NULL) : group_note(result);
}

nccl_result ncclCommShrink(nccl_comm *parent, const int *excluded, int count, nccl_comm **comm,
                           const struct nccl_config *config, int flags)
{
    struct new_comm task = {.kind = BY_SHRINK,
                            .parent = parent,
                            .place = comm,
                            .list_bytes = (size_t)count * sizeof *excluded};
    nccl_result result = clear_place(__func__, comm);

    if (result == NCCL_OK &&
        (count < 0 || (count > 0 && !excluded) || (flags & ~NCCL_SHRINK_ABORTS)))
        result =
            refuse("ncclCommShrink: the list is NULL, its count is negative, or a flag is unknown");
    if (result == NCCL_OK)
        result = handle_enter(parent, __func__);
    if (result != NCCL_OK)
        return group_note(result);
    if (flags & NCCL_SHRINK_ABORTS) {
        atomic_store(&parent->failure_is_printed, true);
        tutti_comm_abort(parent->comm);
        tutti_private_drain(parent->comm, INFINITY);
    }
    return create(__func__, &task, config, excluded);
}

static nccl_result init_all(nccl_comm **comms, int size, const int *gpus, tutti_comm **made)
{
    nccl_result result = result_of(tutti_comm_init_all(size, gpus, NULL, made));
    bool is_made = result == NCCL_OK;

    for (int rank = 0; is_made && rank < size; rank++) {
        if (result == NCCL_OK && !(comms[rank] = handle_create(gpus[rank], true)))
            result = fail_for_memory("ncclCommInitAll");
        if (!comms[rank]) {
            tutti_comm_destroy(made[rank]);
            continue;
        }
        comms[rank]->comm = made[rank];
        result = handle_publish(comms[rank], TUTTI_OK);
    }
    for (int rank = 0; result != NCCL_OK && rank < size; rank++) {
        ncclCommDestroy(comms[rank]);
        comms[rank] = NULL;
    }
    return result;
}

nccl_result ncclCommInitAll(nccl_comm **comms, int size, const int *gpus)
{
    if (!comms || size < 1)
        return refuse("ncclCommInitAll: the array of communicators is NULL, or has no ranks");
    tutti_comm **made = calloc((size_t)size, sizeof *made);
    int *first_gpus = calloc((size_t)size, sizeof *first_gpus);

    for (int rank = 0; first_gpus && rank < size; rank++) {
        comms[rank] = NULL;
        first_gpus[rank] = rank;
    }
    nccl_result result = made && first_gpus ? init_all(comms, size, gpus ? gpus : first_gpus, made)
                                            : fail_for_memory(__func__);
    free((void *)made);
    free(first_gpus);
    return result;
}
