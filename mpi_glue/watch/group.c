#include "watch/group.h"

#include "base/random.h"
#include "pmpi/fortran.h"

#include <stdlib.h>
#include <string.h>

struct handle_map groups_by_handle;

/* For each hash of members, how many communicators without a parent this process has made. */
static struct handle_map repeats;

static struct {
    pthread_mutex_t lock;
    struct watched_group *first;
    atomic_int expiries;
    bool (*can_ask)(int rank);
} groups = {.lock = PTHREAD_MUTEX_INITIALIZER};

void groups_lock(void)
{
    pthread_mutex_lock(&groups.lock);
}

void groups_unlock(void)
{
    pthread_mutex_unlock(&groups.lock);
}

struct watched_group *groups_first(void)
{
    return groups.first;
}

struct watched_group *group_with_id(uint64_t id)
{
    struct watched_group *group = groups.first;

    while (group && group->id != id)
        group = group->next;
    return group;
}

static void release_members(struct members *members)
{
    if (--members->references == 0)
        free(members);
}

/* Returns a hash of the members of `side`. */
static uint64_t append_members(struct members *members, MPI_Group side, int size, int *scratch)
{
    int *ranks = members->ranks + members->count;
    uint64_t hash = 1;
    MPI_Group world;

    for (int rank = 0; rank < size; rank++)
        scratch[rank] = rank;
    PMPI_Comm_group(MPI_COMM_WORLD, &world);
    PMPI_Group_translate_ranks(side, size, scratch, world, ranks);
    PMPI_Group_free(&world);
    for (int rank = 0; rank < size; rank++) {
        hash = hash_step(hash, (uint64_t)ranks[rank]);
        if (ranks[rank] == MPI_UNDEFINED || !groups.can_ask(ranks[rank])) {
            ranks[rank] = OTHER_JOB;
            members->has_other_job = true;
        }
    }
    members->count += size;
    return hash;
}

/* `remote` is MPI_GROUP_NULL unless they are those of an intercommunicator. */
static struct members *members_of_groups(MPI_Group local, MPI_Group remote)
{
    int size = 0, remote_size = 0;

    PMPI_Group_size(local, &size);
    if (remote != MPI_GROUP_NULL)
        PMPI_Group_size(remote, &remote_size);
    if (size == 0)
        return NULL;

    size_t bytes = ((size_t)size + (size_t)remote_size) * sizeof(int);
    struct members *members = calloc(1, sizeof *members + bytes);
    int *scratch = malloc(bytes);
    if (members && scratch) {
        members->references = 1;
        members->peer_count = remote != MPI_GROUP_NULL ? remote_size : size;
        if (remote != MPI_GROUP_NULL)
            members->hash = append_members(members, remote, remote_size, scratch);
        members->hash += append_members(members, local, size, scratch);
    } else {
        free(members);
        members = NULL;
    }
    free(scratch);
    return members;
}

static struct members *members_of(MPI_Comm comm)
{
    MPI_Group local, remote = MPI_GROUP_NULL;
    int is_inter = 0;

    PMPI_Comm_test_inter(comm, &is_inter);
    PMPI_Comm_group(comm, &local);
    if (is_inter)
        PMPI_Comm_remote_group(comm, &remote);

    struct members *members = members_of_groups(local, remote);
    PMPI_Group_free(&local);
    if (remote != MPI_GROUP_NULL)
        PMPI_Group_free(&remote);
    return members;
}

static void remove_locked(struct watched_group *group)
{
    if (!group)
        return;
    handle_map_remove(&groups_by_handle, KEY_OF(group->handle));
    if (group->fortran_handle != group->handle)
        handle_map_remove(&groups_by_handle, KEY_OF(group->fortran_handle));
    *(group->previous ? &group->previous->next : &groups.first) = group->next;
    if (group->next)
        group->next->previous = group->previous;
    groups.expiries -= group->expiry != NULL;
    release_members(group->members);
    free(group->expiry);
    free(group);
}

uint64_t group_id_of(uintptr_t handle)
{
    const struct watched_group *group = group_find(handle);

    return group ? group->id : 0;
}

void group_remove(uintptr_t handle, uint64_t id)
{
    groups_lock();
    if (group_id_of(handle) == id)
        remove_locked(group_find(handle));
    groups_unlock();
}

/* Takes over a reference to the members. An object that was freed unseen may have had the handle.
 */
static void add(struct watched_group description)
{
    struct watched_group *group = malloc(sizeof *group);

    if (!group) {
        release_members(description.members);
        return;
    }
    groups_lock();
    remove_locked(group_find(description.handle));
    remove_locked(group_find(description.fortran_handle));
    *group = description;
    group->last_arrival = now();
    group->next = groups.first;
    if (group->next)
        group->next->previous = group;
    groups.first = group;
    if (!handle_map_insert(&groups_by_handle, KEY_OF(group->handle), group) ||
        (group->fortran_handle != group->handle &&
         !handle_map_insert(&groups_by_handle, KEY_OF(group->fortran_handle), group)))
        remove_locked(group);
    groups_unlock();
}

static uintptr_t fortran_handle_of(MPI_Comm comm)
{
#ifdef HAVE_FORTRAN_ENTRIES
    return (uintptr_t)PMPI_Comm_c2f(comm);
#else
    return (uintptr_t)comm;
#endif
}

static void add_comm(MPI_Comm comm, uint64_t id, struct members *members, const void *site)
{
    if (members)
        add((struct watched_group){.id = id,
                                   .members = members,
                                   .handle = (uintptr_t)comm,
                                   .fortran_handle = fortran_handle_of(comm),
                                   .origin = site});
}

static uint64_t id_from_parent(const struct watched_group *parent, const struct members *members)
{
    return hash_step(hash_step(parent->id, GET(parent->sequence)), members->hash);
}

/* The members make such communicators in the same order. */
static uint64_t id_without_parent(const struct members *members)
{
    uintptr_t key = (members->hash >> 2) + 2; /* the map reserves the smallest keys */

    groups_lock();
    uintptr_t count = (uintptr_t)handle_map_remove(&repeats, key) + 1;
    handle_map_insert(&repeats, key, (void *)count);
    groups_unlock();
    return hash_step(members->hash, count);
}

static bool has_same_members(MPI_Comm comm, MPI_Comm parent)
{
    int comparison = MPI_UNEQUAL;

    PMPI_Comm_compare(comm, parent, &comparison);
    return comparison == MPI_CONGRUENT;
}

static struct members *share_members(const struct watched_group *group)
{
    group->members->references++;
    return group->members;
}

void group_add_comm(MPI_Comm comm, MPI_Comm parent, const void *site)
{
    if (!GET(watch_flags.on) || comm == MPI_COMM_NULL)
        return;

    const struct watched_group *source =
        parent == MPI_COMM_NULL ? NULL : group_find((uintptr_t)parent);
    struct members *members =
        source && has_same_members(comm, parent) ? share_members(source) : members_of(comm);
    if (!members)
        return;
    add_comm(comm, source ? id_from_parent(source, members) : id_without_parent(members), members,
             site);
}

void group_add_callers(uintptr_t handle, MPI_Group callers, MPI_Comm parent, const void *site)
{
    struct members *members = GET(watch_flags.on) && callers != MPI_GROUP_NULL
                                  ? members_of_groups(callers, MPI_GROUP_NULL)
                                  : NULL;
    const struct watched_group *source = group_find((uintptr_t)parent);

    if (!members)
        return;

    struct watched_group group = {.id = hash_step(members->hash, source ? source->id : 0),
                                  .members = members,
                                  .handle = handle,
                                  .fortran_handle = handle,
                                  .origin = source ? source->origin : site};
    groups_lock();
    if (source) {
        memcpy(group.name, source->name, sizeof group.name);
        group.name_hash = GET(source->name_hash);
    }
    groups_unlock();
    add(group);
}

void group_add_pending_dup(MPI_Comm comm, MPI_Comm parent, const void *site)
{
    const struct watched_group *source = group_find((uintptr_t)parent);

    if (source)
        add_comm(comm, id_from_parent(source, source->members), share_members(source), site);
}

void group_add_copy(enum group_kind kind, uintptr_t handle, MPI_Comm parent, const void *site)
{
    const struct watched_group *source = group_find((uintptr_t)parent);

    if (source)
        add((struct watched_group){.id = id_from_parent(source, source->members),
                                   .kind = kind,
                                   .members = share_members(source),
                                   .handle = handle,
                                   .fortran_handle = handle,
                                   .origin = site});
}

void group_record_scope(const struct watch_scope *scope, uintptr_t handle, unsigned call)
{
    group_record_call(group_find(handle), scope->thread, handle, call, 0, scope->site);
}

void group_rename(uintptr_t handle, const char *name, size_t length)
{
    groups_lock();
    struct watched_group *group = group_find(handle);
    if (group) {
        size_t kept = min_size(length, sizeof group->name - 1);

        memcpy(group->name, name + length - kept, kept); /* the end of a path tells most */
        group->name[kept] = '\0';
        PUT(group->name_hash, hash_text(group->name, sizeof group->name));
    }
    groups_unlock();
}

void group_expire(uint64_t id, const char *text)
{
    groups_lock();
    struct watched_group *group = group_with_id(id);
    if (group && !group->expiry && (group->expiry = strdup(text)))
        groups.expiries++;
    groups_unlock();
}

char *group_take_expiry(uintptr_t handle)
{
    char *text = NULL;

    if (likely(GET(groups.expiries) == 0))
        return NULL;
    groups_lock();
    struct watched_group *group = group_find(handle);
    if (group && (text = group->expiry)) {
        group->expiry = NULL;
        groups.expiries--;
    }
    groups_unlock();
    return text;
}

static void add_predefined(MPI_Comm comm, const char *name, uint64_t job)
{
    struct members *members = members_of(comm);

    add_comm(comm, members ? hash_step(job + (comm == MPI_COMM_SELF), members->hash) : 0, members,
             NULL);
    group_rename((uintptr_t)comm, name, strlen(name));
}

void groups_start(uint64_t job, bool (*can_ask)(int rank))
{
    groups.can_ask = can_ask;
    add_predefined(MPI_COMM_SELF, "MPI_COMM_SELF", job);
    add_predefined(MPI_COMM_WORLD, "MPI_COMM_WORLD", job);
}

void groups_release(void)
{
    while (groups.first)
        remove_locked(groups.first);
    handle_map_drain(&groups_by_handle, NULL);
    handle_map_drain(&repeats, NULL);
}
