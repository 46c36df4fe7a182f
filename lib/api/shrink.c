/* Implements tutti_comm_shrink(). It cannot use the parent's collectives, which need every rank and
 * may have failed. Each surviving rank sends to the first survivor, which answers with the data of
 * all or with its own failure. */
#include "api/creation.h"
#include "base/error.h"
#include "base/random.h"
#include "base/waiter.h"
#include "engine/start.h"
#include "p2p/net.h"
#include "tutti_private.h"

#define CHECK_INTERVAL 0.25

struct shrink {
    tutti_comm *parent;
    int *survivors;
    int count, self;
    uint64_t signature; /* of the list */
    uint32_t step;
    unsigned earlier_aborts; /* the parent's, which do not end this call */
    double started, warned;
    bool (*is_aborted)(const void *context); /* or NULL */
    const void *context;
};

/* What the first survivor sends ahead of the data. */
struct shrink_answer {
    tutti_status status;
    char text[FAILURE_BYTES];
};

static bool is_lost(const tutti_comm *comm, int rank)
{
    struct route route = comm_route(comm, rank);
    struct envelope query = {
        .key = {.comm = comm->id,
                .sequence = UINT64_MAX,
                .from = comm->team.rank,
                .to = rank,
                .kind = P2P_QUERY},
    };

    if (!route.link)
        return !shm_alive(route.node_rank->shm, route.peer_node_rank);
    p2p_send_control(route.link, &query, NULL, 0); /* a link fails only when it is used */
    return net_link_error(route.link) != NULL;
}

/* The parent may have failed before the shrink, so its status cannot tell. The caller knows of
 * aborts that the runtime cannot see: of the new communicator, which does not exist yet, and those
 * that came before its thread got here. */
static bool was_aborted(const struct shrink *shrink)
{
    return shrink->parent->aborts != shrink->earlier_aborts ||
           (shrink->is_aborted && shrink->is_aborted(shrink->context));
}

static tutti_status check_peer(struct shrink *shrink, int rank, double time)
{
    tutti_comm *parent = shrink->parent;
    double waited = time - shrink->started;
    /* Only the first survivor knows which rank is missing, so the others give it time to report. */
    double grace = shrink->self == 0 ? 0 : 4 * CHECK_INTERVAL;

    if (is_lost(parent, rank))
        return fail(TUTTI_ERR_PEER_LOST,
                    "cannot shrink %s: rank %d has exited, and is not excluded",
                    comm_title(parent).text, rank);
    if (was_aborted(shrink))
        return fail(TUTTI_ERR_ABORTED, "shrinking %s was aborted by rank %d\n  missing: rank %d",
                    comm_title(parent).text, parent->team.rank, rank);
    if (waited > parent->timeout + grace)
        return fail(TUTTI_ERR_TIMEOUT, "shrinking %s timed out after %g s\n  missing: rank %d",
                    comm_title(parent).text, parent->timeout, rank);
    if (waited > parent->world->settings.warn_after + 2 * shrink->warned + grace) {
        shrink->warned = waited;
        warn("shrinking %s has waited %.3g s, and keeps waiting\n  missing: rank %d",
             comm_title(parent).text, waited, rank);
    }
    return TUTTI_OK;
}

static tutti_status send_or_receive(struct shrink *shrink, int survivor, bool sending, uint32_t tag,
                                    void *data, size_t bytes)
{
    tutti_comm *parent = shrink->parent;
    int self = parent->team.rank, peer = shrink->survivors[survivor];
    struct waiter waiter = {.oversubscribed = parent->channel->node_rank->tuning.oversubscribed};
    struct transfer transfer = {
        .route = comm_route(parent, peer),
        .key = {parent->id, parent->shrinks, shrink->step, tag, sending ? self : peer,
                sending ? peer : self, P2P_SHRINK},
        .signature = sending || shrink->self == 0 ? shrink->signature : 0,
        .view = host_view(data, bytes),
        .sending = sending,
    };
    tutti_status status = TUTTI_OK;

    /* Only the first survivor compares lists, so that it reports a difference to all. */
    if (shrink->self == 0 && sending)
        transfer.signature = 0;
    for (double next_check = now() + CHECK_INTERVAL;
         status == TUTTI_OK && (status = transfer_advance(&transfer)) == TUTTI_OK &&
         !transfer.done;) {
        double time = waiter_pause(&waiter, 0);

        p2p_progress();
        if (time > next_check) {
            status = check_peer(shrink, peer, time);
            next_check = time + CHECK_INTERVAL;
        }
    }
    while (status != TUTTI_OK && !transfer_abandon(&transfer, true))
        p2p_progress();
    if (status == TUTTI_ERR_MISMATCH)
        return fail(status, "mismatch in shrinking %s: ranks %d and %d exclude different ranks",
                    comm_title(parent).text, self, peer);
    return status;
}

static tutti_status exchange(struct shrink *shrink, void *mine, char *all, size_t bytes)
{
    size_t total = bytes * (size_t)shrink->count;
    struct shrink_answer answer = {0};

    shrink->step++;
    if (shrink->self != 0) {
        tutti_status status = send_or_receive(shrink, 0, true, 0, mine, bytes);

        if (status == TUTTI_OK)
            status = send_or_receive(shrink, 0, false, 0, &answer, sizeof answer);
        if (status == TUTTI_OK && answer.status != TUTTI_OK)
            return fail(answer.status, "%.*s", FAILURE_BYTES, answer.text);
        return status == TUTTI_OK ? send_or_receive(shrink, 0, false, 1, all, total) : status;
    }
    memcpy(all, mine, bytes);
    for (int other = 1; other < shrink->count && answer.status == TUTTI_OK; other++)
        answer.status = send_or_receive(shrink, other, false, 0, all + other * bytes, bytes);
    if (answer.status != TUTTI_OK)
        snprintf(answer.text, sizeof answer.text, "%s", error_text());
    /* A survivor that is lost from here on is found by the next step, or the next call. */
    for (int other = 1; other < shrink->count; other++)
        if (send_or_receive(shrink, other, true, 0, &answer, sizeof answer) == TUTTI_OK &&
            answer.status == TUTTI_OK)
            send_or_receive(shrink, other, true, 1, all, total);
    return answer.status == TUTTI_OK ? TUTTI_OK : fail(answer.status, "%s", answer.text);
}

static tutti_status list_survivors(struct shrink *shrink, const int *excluded, int count)
{
    const struct team *team = &shrink->parent->team;
    int *survivors = shrink->survivors;

    for (int index = 0; index < count; index++) {
        if (excluded[index] < 0 || excluded[index] >= team->size || excluded[index] == team->rank)
            return fail(TUTTI_ERR_INVALID,
                        "tutti_comm_shrink: rank %d of %d cannot exclude rank %d", team->rank,
                        team->size, excluded[index]);
        survivors[excluded[index]] = -1;
    }
    for (int rank = 0; rank < team->size; rank++) {
        if (survivors[rank] < 0)
            continue;
        if (rank == team->rank)
            shrink->self = shrink->count;
        survivors[shrink->count++] = rank;
        shrink->signature = hash_step(shrink->signature, (uint64_t)rank + 1);
    }
    return TUTTI_OK;
}

static tutti_status create(struct shrink *shrink, struct creation_record *records,
                           tutti_comm **rest)
{
    tutti_comm *parent = shrink->parent, *comm = engine_allocate_comm(parent->timeout, NULL);
    char *results = (char *)(records + shrink->count), text[FAILURE_BYTES];
    struct creation creation;

    parent->shrinks++;
    creation_begin(&creation, comm ? TUTTI_OK : TUTTI_ERR_NO_MEMORY, comm, parent->world,
                   parent->members[parent->team.rank], shrink->self, 0, 0);
    tutti_status status = exchange(shrink, &creation.own, (char *)records, sizeof *records);
    if (status == TUTTI_OK) {
        char result = (char)creation_build(&creation, records, shrink->count);

        snprintf(text, sizeof text, "%s", error_text());
        status = exchange(shrink, &result, results, 1);
    }
    if (status == TUTTI_OK) {
        status = creation_first_failure(results, shrink->count, shrink->self, text);
        creation_end(&creation, status);
    } else {
        creation_interrupt(&creation, status);
    }
    if (status == TUTTI_OK)
        *rest = comm;
    else if (comm)
        comm_release(comm);
    return status;
}

tutti_status tutti_private_shrink(tutti_comm *comm, const int *excluded, int count,
                                  bool (*is_aborted)(const void *context), const void *context,
                                  tutti_comm **rest)
{
    if (rest)
        *rest = NULL;
    if (!comm || atomic_load(&comm->state) != COMM_READY)
        return comm_check(comm, "tutti_comm_shrink");
    if (!rest || count < 0 || (count > 0 && !excluded))
        return fail(TUTTI_ERR_INVALID,
                    "tutti_comm_shrink: a pointer is NULL, or the count is negative");
    if (group_is_open())
        return fail(TUTTI_ERR_INVALID, "tutti_comm_shrink: it cannot be called in a group");

    /* Scratch space has a reserve, so a rank that is out of memory can still tell the others. */
    size_t size = (size_t)comm->team.size;
    struct scratch *survivors = scratch_take(size * sizeof(int));
    struct scratch *records = scratch_take(size * (sizeof(struct creation_record) + 1));
    struct shrink shrink = {.parent = comm,
                            .earlier_aborts = comm->aborts,
                            .started = now(),
                            .is_aborted = is_aborted,
                            .context = context};
    tutti_status status = TUTTI_ERR_NO_MEMORY;

    if (survivors && records) {
        shrink.survivors = memset(survivors->data, 0, size * sizeof(int));
        status = list_survivors(&shrink, excluded, count);
        if (status == TUTTI_OK)
            status = create(&shrink, (struct creation_record *)records->data, rest);
    }
    scratch_give(survivors);
    scratch_give(records);
    return status;
}

tutti_status tutti_comm_shrink(tutti_comm *comm, const int *excluded, int count, tutti_comm **rest)
{
    return tutti_private_shrink(comm, excluded, count, NULL, NULL, rest);
}
