/* Communicators that have no parent, and the world that the process keeps for the next one. */
#include "api/runtime.h"

#include "api/creation.h"
#include "api/setup.h"
#include "base/error.h"
#include "base/stack.h"
#include "comm/agree.h"
#include "device/device.h"
#include "engine/buffered.h"
#include "engine/engine.h"
#include "engine/teardown.h"

#include <stdlib.h>

enum {
    IN_PROCESS_LIMIT = 1024,
    FIRST_OPTIONS_BYTES = offsetof(tutti_options, name) + sizeof(char *)
};

static struct kept_world kept_world;

/* The C API has no MPI to leave calls to, so it takes no world that has skipped the network. */
static struct world *take_usable_world(bool interposed)
{
    struct world *world = world_take_kept(&kept_world);

    if (!world || !world->skipped_network || interposed)
        return world;
    world_release(world);
    return NULL;
}

/* Peers that wait for a call on it then give up, as they do after a destroy. */
static void close_if_idle(const tutti_comm *comm, void *context)
{
    (void)context;
    if (comm->world->node_rank_count < comm->world->size && !comm->world->outlives_mpi &&
        atomic_load(&engine_of(comm)->queued) == 0)
        atomic_store(&comm->channel->own->closed, true);
}

void tutti_private_shutdown(void)
{
    engine_progress(0); /* it may lag behind streams that the program has waited for */
    comm_visit_all(close_if_idle, NULL);
    buffered_flush(); /* a peer may first need a message that this rank's MPI has not sent yet */
    engine_set_launcher(NULL);
    comm_visit_all(close_if_idle, NULL);
    world_keep(&kept_world, NULL);
    scratch_trim();
    teardown_after_finalize();
}

tutti_status allocate_with_options(const tutti_options *options, tutti_comm **comm)
{
    *comm = NULL;
    if (options && options->size < FIRST_OPTIONS_BYTES)
        return fail(TUTTI_ERR_INVALID, "the options' size is %zu; start from TUTTI_OPTIONS_INIT",
                    options->size);
    if (options && !(options->timeout >= 0))
        return fail(TUTTI_ERR_INVALID, "the options' timeout is %g; it must not be negative",
                    options->timeout);
    for (size_t index = sizeof *options; options && index < options->size; index++)
        if (((const char *)options)[index] != 0)
            return fail(TUTTI_ERR_UNSUPPORTED,
                        "the options set a field that Tutti %s does not have", tutti_version());
    *comm = engine_allocate_comm(options ? options->timeout : 0, options ? options->name : NULL);
    return *comm ? TUTTI_OK : TUTTI_ERR_NO_MEMORY;
}

static tutti_status create_in(struct world *world, const struct bootstrap *bootstrap,
                              tutti_status status, tutti_comm *comm, bool *mixed_worlds)
{
    struct creation creation;

    creation_begin(&creation, status, comm, world, world ? world->rank : 0, bootstrap->rank, 0, 0);
    return creation_run(&creation, bootstrap, mixed_worlds);
}

struct world_request {
    const struct bootstrap *bootstrap; /* NULL for `size` ranks in this process */
    int size;
    struct world **world;
    tutti_status status;
};

static void serve_world_request(void *argument)
{
    struct world_request *request = argument;

    if (!request->bootstrap) {
        request->status = world_in_process(request->size, request->world);
        return;
    }
    struct bootstrap bootstrap = *request->bootstrap;

    if (bootstrap.ask_launcher)
        bootstrap.ask_launcher(&bootstrap);
    request->status = world_from_bootstrap(&bootstrap, request->world);
}

static tutti_status make_world(const struct bootstrap *bootstrap, int size, struct world **world)
{
    struct world_request request = {bootstrap, size, world, TUTTI_OK};

    stack_call(serve_world_request, &request);
    return request.status;
}

tutti_status tutti_private_comm_from_bootstrap(const struct bootstrap *bootstrap,
                                               const tutti_options *options, tutti_comm **created)
{
    struct world *world = take_usable_world(bootstrap->interposed);
    tutti_comm *comm = NULL;
    tutti_status own = allocate_with_options(options, &comm);
    bool mixed_worlds = false;
    tutti_status status = create_in(world, bootstrap, own, comm, &mixed_worlds);

    if (mixed_worlds) {
        world_release(world);
        world = NULL;
        status = agree(bootstrap, own);
        if (status == TUTTI_OK)
            status = make_world(bootstrap, 0, &world);
        if (status == TUTTI_OK) {
            world_keep(&kept_world, world);
            status = create_in(world, bootstrap, own, comm, &mixed_worlds);
        }
    }
    world_release(world);
    if (status != TUTTI_OK && comm)
        comm_release(comm);
    if (status == TUTTI_OK)
        engine_set_launcher(bootstrap->progress);
    *created = status == TUTTI_OK ? comm : NULL;
    return status;
}

static tutti_status create_all(struct world *world, const tutti_options *options,
                               tutti_comm **comms, struct creation *creations,
                               struct creation_record *records)
{
    tutti_status status = TUTTI_OK;
    int count = 0;

    for (; count < world->size && status == TUTTI_OK; count++) {
        status = allocate_with_options(options, &comms[count]);
        creation_begin(&creations[count], status, comms[count], world, count, count, 0, 0);
        records[count] = creations[count].own;
        status = records[count].status;
    }
    for (int rank = 0; rank < count && status == TUTTI_OK; rank++)
        status = creation_build(&creations[rank], records, count);
    for (int rank = 0; rank < count; rank++) {
        creation_end(&creations[rank], status);
        if (status != TUTTI_OK && comms[rank]) {
            comm_release(comms[rank]);
            comms[rank] = NULL;
        }
    }
    return status;
}

tutti_status tutti_comm_init_all(int n, const int *devices, const tutti_options *options,
                                 tutti_comm **comms)
{
    struct world *world = NULL;
    struct device_uuid uuid;

    if (!comms)
        return fail(TUTTI_ERR_INVALID, "tutti_comm_init_all: the array of communicators is NULL");
    if (n < 1 || n > IN_PROCESS_LIMIT)
        return fail(TUTTI_ERR_INVALID, "tutti_comm_init_all: %d ranks; it takes from 1 to %d", n,
                    IN_PROCESS_LIMIT);
    for (int rank = 0; rank < n; rank++)
        comms[rank] = NULL;
    tutti_status status = make_world(NULL, n, &world);
    for (int rank = 0; devices && rank < n && status == TUTTI_OK; rank++)
        status = device_identify(devices[rank], &uuid);
    if (devices && status == TUTTI_OK)
        world_set_gpus(world, devices);

    struct creation *creations =
        calloc((size_t)n, sizeof *creations + sizeof(struct creation_record));
    if (status == TUTTI_OK && !creations)
        status = fail(TUTTI_ERR_NO_MEMORY, "no memory for %d communicators", n);
    if (status == TUTTI_OK)
        status =
            create_all(world, options, comms, creations, (struct creation_record *)(creations + n));
    free(creations);
    world_release(world);
    return status;
}

const char *tutti_version(void)
{
    return PACKAGE_VERSION;
}
