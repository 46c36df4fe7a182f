#include "watch/dependencies.h"

#include "watch/job.h"

#include <fcntl.h>
#include <string.h>
#include <sys/syscall.h>

enum { MOST_REQUESTS = 4096 };

/* An item of 8 bytes takes this long at 10 MB/s, a rank's share of a slow network. */
#define ITEM_SECONDS 0.8e-6

static bool has_other_jobs(void)
{
    return GET(watch_flags.has_other_jobs) || !job.hosts_connect;
}

static struct dependency unknown(void)
{
    return (struct dependency){.kind = has_other_jobs() ? ON_OTHER_JOB : ON_ANYONE};
}

/* Messages that differ only in their tag count as one. The last place is for all that do not fit.
 */
static void add(struct wait *wait, struct dependency added)
{
    for (const struct dependency *known = wait->dependencies;
         known < wait->dependencies + wait->dependency_count; known++)
        if (known->kind == added.kind && known->group == added.group && known->peer == added.peer &&
            known->sequence == added.sequence)
            return;
    if (wait->dependency_count < MOST_DEPENDENCIES - 1)
        wait->dependencies[wait->dependency_count++] = added;
    else
        wait->dependencies[(wait->dependency_count = MOST_DEPENDENCIES) - 1] = unknown();
}

void dependencies_add_unknown(struct wait *wait)
{
    add(wait, unknown());
}

static void add_peer(struct wait *wait, enum dependency_kind kind,
                     const struct watched_group *group, int peer, int tag)
{
    if (peer == MPI_PROC_NULL)
        return;
    if (!group || (peer != MPI_ANY_SOURCE && (peer < 0 || peer >= group->members->peer_count)))
        add(wait, unknown());
    else
        add(wait, (struct dependency){.kind = kind,
                                      .group = group->id,
                                      .peer = peer == MPI_ANY_SOURCE ? ANY_PEER
                                                                     : group->members->ranks[peer],
                                      .tag = tag == MPI_ANY_TAG ? ANY_TAG : tag});
}

static void add_group(struct wait *wait, enum dependency_kind kind,
                      const struct watched_group *group, unsigned state, int peer,
                      unsigned sequence)
{
    if (!group) {
        wait->may_be_working = true;
        add(wait, unknown());
        return;
    }
    add(wait, (struct dependency){.kind = kind,
                                  .group = group->id,
                                  .by_tutti = (state & STATE_BY_TUTTI) != 0,
                                  .call = state & STATE_CALL,
                                  .peer = peer,
                                  .sequence = sequence});
}

static void add_request(struct wait *wait, uintptr_t request)
{
    const struct request_record *record = request_record_of(request);
    unsigned state = GET(record->state), call = state & STATE_CALL;
    const struct watched_group *group = group_find(GET(record->comm));
    struct call_info info = call_info(call);

    wait->requests++;
    if (GET(record->request) != request) {
        add(wait, unknown());
    } else if (info.awaits == AWAITS_SENDER || info.awaits == AWAITS_RECEIVER) {
        add_peer(wait, info.awaits == AWAITS_SENDER ? ON_SENDER : ON_RECEIVER, group,
                 GET(record->peer), GET(record->tag));
        wait->transfer_seconds += GET(record->count) * ITEM_SECONDS;
    } else if (is_collective_call(call) && FORM_OF(call) == PERSISTENT) {
        wait->may_be_working = true; /* since its starts have no numbers */
        add_group(wait, ON_MEMBER, group, state, ANY_PEER, 0);
    } else if (info.awaits == AWAITS_ARRIVALS) {
        add_group(wait, ON_ARRIVALS, group, state, GET(record->peer), GET(record->count));
    } else {
        wait->may_be_working = true;
        add(wait, unknown());
    }
}

/* The program may have freed the array by now. The kernel then fails the write, where a load would
 * end the process. Sanitizers and tools do not see the raw call. */
static bool copy_safely(void *to, const void *from, size_t bytes)
{
    int ends[2];

    if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) != 0)
        return false;

    bool copied = syscall(SYS_write, ends[1], from, bytes) == (long)bytes &&
                  read(ends[0], to, bytes) == (ssize_t)bytes;
    close(ends[0]);
    close(ends[1]);
    return copied;
}

static void add_requests(struct wait *wait, const struct thread_record *thread, unsigned state)
{
    static union {
        MPI_Request c[MOST_REQUESTS];
        int fortran[MOST_REQUESTS];
    } copy;
    const void *array = GET(thread->requests);
    bool is_fortran = state & STATE_FORTRAN;
    bool has_handle =
        (state & STATE_CALL) == CALL_TEST || (state & STATE_CALL) == CALL_REQUEST_GET_STATUS;
    size_t count = array ? GET(thread->count) : has_handle; /* an empty array may be NULL */

    if (array && (count > MOST_REQUESTS ||
                  !copy_safely(&copy, array,
                               count * (is_fortran ? sizeof *copy.fortran : sizeof *copy.c)))) {
        wait->requests = (uint32_t)count;
        wait->may_be_working = true;
        add(wait, unknown());
        return;
    }
    for (size_t i = 0; i < count; i++) {
        uintptr_t request = array ? request_in(&copy, i, is_fortran) : GET(thread->handle);

        if (request_is_pending(request, is_fortran))
            add_request(wait, request);
    }
}

static int world_rank_of(const struct watched_group *group, int peer)
{
    return group && peer >= 0 && peer < group->members->peer_count ? group->members->ranks[peer]
                                                                   : ANY_PEER;
}

static bool is_own_rank(const struct watched_group *group, int peer)
{
    return world_rank_of(group, peer) == job.rank || (group && group->members->count == 1);
}

void dependencies_find(const struct thread_record *thread, unsigned state, struct wait *wait)
{
    struct call_info info = call_info(state & STATE_CALL);
    const struct watched_group *group = group_find(GET(thread->handle));
    int peer = GET(thread->peer);

    wait->may_be_working |= (info.traits & MAY_BE_WORKING) != 0;
    switch (info.awaits) {
    case AWAITS_BOTH:
        add_peer(wait, ON_RECEIVER, group, GET(thread->dest), GET(thread->send_tag));
        add_peer(wait, ON_SENDER, group, peer, GET(thread->tag));
        wait->transfer_seconds = GET(thread->count) * ITEM_SECONDS;
        break;
    case AWAITS_SENDER:
        add_peer(wait, ON_SENDER, group, peer, GET(thread->tag));
        /* A rank probes itself to let MPI make progress while it waits for something else. */
        if (info.traits & POLLS && is_own_rank(group, peer))
            add(wait, unknown());
        break;
    case AWAITS_RECEIVER:
        add_peer(wait, ON_RECEIVER, group, peer, GET(thread->tag));
        break;
    case AWAITS_TARGET:
        add_peer(wait, ON_TARGET, group, peer, 0);
        break;
    case AWAITS_REQUESTS:
        add_requests(wait, thread, state);
        break;
    case AWAITS_ARRIVALS:
        add_group(wait, ON_ARRIVALS, group, state, peer, GET(thread->sequence));
        break;
    case AWAITS_MEMBER:
        add_group(wait, ON_MEMBER, group, state,
                  info.traits & NAMES_TARGET ? world_rank_of(group, peer) : ANY_PEER, 0);
        break;
    case AWAITS_ANYONE:
        add(wait, unknown());
        break;
    case AWAITS_FINALIZE:
        add(wait, (struct dependency){.kind = ON_FINALIZE, .call = CALL_FINALIZE});
        if (has_other_jobs())
            add(wait, unknown());
        break;
    case AWAITS_OTHER_JOB:
        add(wait, (struct dependency){.kind = ON_OTHER_JOB});
        break;
    case AWAITS_NOBODY:
        add(wait, (struct dependency){.kind = ON_NOBODY, .group = group ? group->id : 0});
        break;
    }
}
