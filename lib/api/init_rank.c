/* Implements tutti_comm_init_rank(). The ranks that a process gives one ID share a thread, which
 * connects to the ID's listener and makes their communicators. So neither the order of several IDs
 * nor the threads that drive the ranks can deadlock. */
#include "api/creation.h"
#include "api/runtime.h"
#include "api/setup.h"
#include "base/thread.h"
#include "bootstrap/client.h"
#include "comm/agree.h"
#include "comm/failure.h"
#include "engine/start.h"
#include "engine/teardown.h"
#include "engine/work.h"
#include "tutti_private.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* A timeout is sized for operations. Once all ranks have come, set-up gets this much more. */
#define SET_UP_GRACE 30.0

struct local_rank {
    struct unique_id id;
    int size, rank, gpu;
    pthread_t caller;
    struct operation *operation;
    struct creation creation;
    bool is_announced;
    struct local_rank *next;
};

struct local_group {
    struct client client;
    struct local_rank *ranks; /* after the roster, in the order of their world ranks */
    bool has_roster;
    struct local_group *next;
};

/* The lock guards the groups that still take ranks, and their lists of ranks. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct local_group *open_groups;

/* Only worlds in which this process has one rank are kept. This is not the one that is kept for
 * MPI, which ends with MPI and knows its ranks by MPI's numbers. */
static struct kept_world kept_world;

#define FOR_RANKS(local, group)                                                                    \
    for (struct local_rank *local = (group)->ranks; local; local = local->next)

static tutti_status check_rank(const struct local_group *group, const struct local_rank *local)
{
    const struct watch *watch = &local->operation->watch;
    char host[HOST_NAME_BYTES] = "";

    if (failure_is_aborted_early(local->operation->comm)) {
        gethostname(host, sizeof host - 1);
        return fail(TUTTI_ERR_ABORTED,
                    "making a communicator of %d ranks was aborted by rank %d (host %s, pid %d)",
                    local->size, local->rank, host, getpid());
    }
    if (now() > atomic_load(&watch->deadline) + (group->has_roster ? SET_UP_GRACE : 0))
        return fail(TUTTI_ERR_TIMEOUT, "making a communicator of %d ranks timed out after %g s",
                    local->size, atomic_load(&watch->limit));
    return TUTTI_OK;
}

static tutti_status check_group(struct client *client)
{
    struct local_group *group = (struct local_group *)client;
    tutti_status status = TUTTI_OK;

    pthread_mutex_lock(&lock);
    FOR_RANKS(local, group)
    {
        if (client->is_welcome && !local->is_announced) {
            client_announce(client, local->rank);
            local->is_announced = true;
        }
        if (status == TUTTI_OK)
            status = check_rank(group, local);
    }
    pthread_mutex_unlock(&lock);
    return status;
}

/* Ends a rank's operation, and frees the rank. The last error describes a failure. */
static void finish(struct local_rank *local, tutti_status status)
{
    struct operation *operation = local->operation;

    if (atomic_load(&operation->comm->state) == COMM_PENDING)
        creation_end(&local->creation, status);
    if ((operation->status = status) != TUTTI_OK)
        operation->error = strdup(error_text());
    failure_end_creation(operation->comm);
    work_complete(operation);
    free(local);
}

static void finish_all(struct local_rank *ranks, tutti_status status)
{
    for (struct local_rank *next = NULL; ranks; ranks = next) {
        next = ranks->next;
        finish(ranks, status);
    }
}

static void close_group(struct local_group *group)
{
    struct local_group **link = &open_groups;

    pthread_mutex_lock(&lock);
    while (*link != group)
        link = &(*link)->next;
    *link = group->next;
    pthread_mutex_unlock(&lock);
}

/* Puts the group's ranks in the roster's order, and fails any that came after it was full. */
static void follow_roster(struct local_group *group)
{
    const struct bootstrap *bootstrap = &group->client.bootstrap;
    struct local_rank *rest = group->ranks, **end = &group->ranks;

    for (int index = 0; index <= bootstrap->extra_ranks; index++) {
        struct local_rank **link = &rest;

        while ((*link)->rank != bootstrap->job_ranks[bootstrap->rank + index])
            link = &(*link)->next;
        *end = *link;
        *link = (*end)->next;
        end = &(*end)->next;
    }
    *end = NULL;
    group->has_roster = true;
    if (rest)
        finish_all(rest, fail(TUTTI_ERR_MISMATCH,
                              "cannot make the communicator: all its %d ranks have come already",
                              bootstrap->size));
}

static tutti_status make_world(struct local_group *group, struct world **world)
{
    struct bootstrap bootstrap = group->client.bootstrap;
    int *gpus = calloc((size_t)bootstrap.extra_ranks + 1, sizeof *gpus), count = 0;
    char *interfaces = NULL;
    tutti_status status =
        agree(&bootstrap, gpus ? selected_interfaces(&interfaces)
                               : fail(TUTTI_ERR_NO_MEMORY, "no memory to list the ranks' GPUs"));

    bootstrap.included_interfaces = interfaces;
    if (status == TUTTI_OK)
        status = world_from_bootstrap(&bootstrap, world);
    if (status == TUTTI_OK && gpus) {
        FOR_RANKS(local, group)
        {
            int chosen = local->operation->comm->gpu;

            gpus[count++] = chosen >= 0 ? chosen : local->gpu;
        }
        world_set_gpus(*world, gpus);
        (*world)->outlives_mpi = true;
        if (world_spans_nodes(*world))
            teardown_keep_network();
    }
    free(interfaces);
    free(gpus);
    return status;
}

/* Gives a reference to the world that all the processes have kept, or else to a new one. */
static tutti_status find_world(struct local_group *group, struct world **world)
{
    const struct bootstrap *bootstrap = &group->client.bootstrap;
    void *ids = NULL;
    bool has_one_rank = bootstrap->extra_ranks == 0;
    struct world *kept = has_one_rank ? world_take_kept(&kept_world) : NULL;
    uint64_t own = kept ? kept->id : 0;
    tutti_status status = agree_and_gather(bootstrap, TUTTI_OK, &own, sizeof own, &ids);
    bool is_common = kept && status == TUTTI_OK;
    for (int rank = 0; rank < bootstrap->size && is_common; rank++)
        is_common = ((const uint64_t *)ids)[rank] == own;
    free(ids);
    if (is_common) {
        *world = kept;
        return TUTTI_OK;
    }
    world_release(kept);
    if (status == TUTTI_OK && (status = make_world(group, world)) == TUTTI_OK && has_one_rank)
        world_keep(&kept_world, *world);
    return status;
}

/* `records` has room for those of all ranks, and then for those of this process. */
static tutti_status create(struct local_group *group, struct world *world,
                           struct creation_record *records)
{
    struct client *client = &group->client;
    struct creation_record *own = records + client->size;
    int count = 0;

    FOR_RANKS(local, group)
    {
        creation_begin(&local->creation, TUTTI_OK, local->operation->comm, world,
                       world->rank + count, local->rank, 0, 0);
        own[count++] = local->creation.own;
    }
    tutti_status status = client_gather(client, own, records, sizeof *records), built = TUTTI_OK;
    FOR_RANKS(local, group)
    {
        const tutti_comm *comm = local->operation->comm;

        if (status == TUTTI_OK && built == TUTTI_OK)
            built = creation_build(&local->creation, records, client->size);
        if (comm->channel)
            comm->channel->own->creator = (uintptr_t)local->caller;
    }
    if (status == TUTTI_OK)
        status = agree(&client->bootstrap, built);
    FOR_RANKS(local, group)
    if (client->status != TUTTI_OK)
        creation_interrupt(&local->creation, status);
    return status;
}

static void set_up(struct local_group *group)
{
    struct client *client = &group->client;
    struct world *world = NULL;
    tutti_status status = find_world(group, &world);
    struct creation_record *records =
        calloc((size_t)client->size + client->bootstrap.extra_ranks + 1, sizeof *records);

    if (status == TUTTI_OK && !records)
        status = client_fail(client, fail(TUTTI_ERR_NO_MEMORY,
                                          "no memory for the records of %d ranks", client->size));
    if (status == TUTTI_OK && records)
        status = create(group, world, records);
    free(records);
    client_close(client);
    finish_all(group->ranks, status);
    world_release(world);
}

static void *run_group(void *argument)
{
    struct local_group *group = argument;
    tutti_status status = client_connect(&group->client);

    pthread_setname_np(pthread_self(), "tutti-set-up");
    if (status == TUTTI_OK)
        status = client_await_roster(&group->client);
    close_group(group);
    if (status == TUTTI_OK) {
        follow_roster(group);
        set_up(group);
    } else {
        client_close(&group->client);
        finish_all(group->ranks, status);
    }
    free(group);
    return NULL;
}

/* A forked child has neither the threads nor the rank of its parent. */
static void forget_in_child(void)
{
    lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    open_groups = NULL;
    kept_world = (struct kept_world){0};
}

static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, forget_in_child);
}

/* The caller holds the lock. Returns NULL and sets the last error on failure. */
static struct local_group *open_group(const struct local_rank *first)
{
    struct local_group *group = calloc(1, sizeof *group);
    pthread_t thread;
    int error = ENOMEM;

    if (group) {
        group->client =
            (struct client){.id = first->id,
                            .size = first->size,
                            .check = check_group,
                            .warn_after = tutti_private_own_seconds("TUTTI_WARN_AFTER")};
        group->next = open_groups;
        error = thread_start(&thread, run_group, group);
    }
    if (error != 0) {
        error_set("tutti_comm_init_rank: cannot start a thread: %s", strerror(error));
        free(group);
        return NULL;
    }
    pthread_detach(thread);
    return open_groups = group;
}

static void start_rank(struct operation *operation)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    struct local_rank *local = operation->context;
    double timeout = operation->comm->timeout;

    pthread_once(&once, watch_forks);
    local->operation = operation;
    watch_set_deadline(&operation->watch, now(),
                       timeout > 0 ? timeout : tutti_private_own_seconds("TUTTI_TIMEOUT"));
    pthread_mutex_lock(&lock);
    struct local_group *group = open_groups;
    while (group && (group->client.size != local->size ||
                     !secrets_equal(group->client.id.client_secret, local->id.client_secret)))
        group = group->next;
    if (group || (group = open_group(local))) {
        struct local_rank **end = &group->ranks;

        while (*end)
            end = &(*end)->next;
        *end = local;
    }
    pthread_mutex_unlock(&lock);
    if (!group)
        finish(local, TUTTI_ERR_SYSTEM);
}

static tutti_status record_rank(const struct local_rank *wanted)
{
    struct local_rank *local = malloc(sizeof *local);
    tutti_status status = TUTTI_OK;

    if (!local)
        return fail(TUTTI_ERR_NO_MEMORY, "tutti_comm_init_rank: no memory");
    *local = *wanted;
    if ((status = record_creation(local->creation.comm, start_rank, local)) != TUTTI_OK)
        free(local);
    return status;
}

tutti_status tutti_comm_init_rank(int size, const tutti_unique_id *id, int rank,
                                  const tutti_options *options, tutti_comm **comm)
{
    struct local_rank local = {.size = size, .rank = rank, .caller = pthread_self()};

    if (comm)
        *comm = NULL;
    if (!comm || !id)
        return fail(TUTTI_ERR_INVALID, "tutti_comm_init_rank: %s is NULL",
                    comm ? "the ID" : "the result");
    if (size < 1 || size > MOST_RANKS)
        return fail(TUTTI_ERR_INVALID, "tutti_comm_init_rank: %d ranks; it takes from 1 to %d",
                    size, MOST_RANKS);
    if (rank < 0 || rank >= size)
        return fail(TUTTI_ERR_INVALID,
                    "tutti_comm_init_rank: the rank is %d, but the ranks are 0 to %d", rank,
                    size - 1);
    local.gpu = tutti_private_current_gpu();
    tutti_status status = unique_id_read(id, &local.id);
    if (status == TUTTI_OK)
        status = allocate_with_options(options, &local.creation.comm);
    if (status == TUTTI_OK && (status = tutti_group_start()) == TUTTI_OK) {
        tutti_status recorded = record_rank(&local);

        status = tutti_group_end(NULL);
        status = recorded == TUTTI_OK ? status : recorded;
    }
    if (status == TUTTI_OK)
        *comm = local.creation.comm;
    else if (local.creation.comm)
        comm_release(local.creation.comm);
    return status;
}

static tutti_status give_up(struct client *client)
{
    (void)client;
    return fail(TUTTI_ERR_TIMEOUT, "the unique ID is not needed");
}

void tutti_private_drop_unique_id(const tutti_unique_id *id)
{
    struct client client = {.check = give_up, .warn_after = INFINITY};

    if (unique_id_read(id, &client.id) != TUTTI_OK)
        return;
    if (client_connect(&client) == TUTTI_OK)
        client_fail(&client, fail(TUTTI_ERR_INVALID, "the unique ID has been used"));
    client_close(&client);
}
