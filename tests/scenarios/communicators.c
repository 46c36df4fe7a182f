/* Making and releasing communicators, and their identity. */
#include "call.h"
#include "process.h"
#include "suites.h"

#include <stdlib.h>
#include <string.h>
#include <tutti_mpi.h>

struct seen_ids {
    tutti_id ids[16 * MAX_RANKS];
    size_t count;
};

/* Ranks that give one colour hold one ID, which is not blank and which no other communicator has
 * had. Destroying each at once would let a reused ID show. */
static void expect_new_id(struct seen_ids *seen, tutti_comm *comm, int color, const char *way)
{
    struct entry {
        tutti_id id;
        int color;
    } mine = {tutti_comm_id(comm), color}, all[MAX_RANKS];

    MPI_Allgather(&mine, sizeof mine, MPI_BYTE, all, sizeof mine, MPI_BYTE, MPI_COMM_WORLD);
    for (size_t i = 0; i < seen->count; i++)
        expect(memcmp(&seen->ids[i], &mine.id, sizeof mine.id) != 0,
               "%s gave an ID that is blank or was seen before", way);
    for (int rank = 0; rank < job.size; rank++) {
        bool same = memcmp(&all[rank].id, &mine.id, sizeof mine.id) == 0;

        expect(same == (all[rank].color == color), "after %s, rank %d has %s ID", way, rank,
               same ? "the same" : "another");
        seen->ids[seen->count++] = all[rank].id;
    }
    expect_usable(comm);
    MUST(tutti_comm_destroy(comm));
}

static void every_way_of_making_gives_a_new_id(void)
{
    struct seen_ids seen = {.count = 1};
    tutti_comm *comm, *part;

    for (int repeat = 0; repeat < 2; repeat++) {
        MUST(tutti_comm_from_mpi(MPI_COMM_WORLD, NULL, &comm));
        expect_new_id(&seen, comm, 0, "from_mpi");
        MUST(tutti_comm_dup(world(), &comm));
        expect_new_id(&seen, comm, 0, "dup");
        MUST(tutti_comm_split(world(), job.rank % 2, 0, &comm));
        MUST(tutti_comm_split(comm, 0, 0, &part));
        expect_new_id(&seen, comm, job.rank % 2, "split");
        expect_new_id(&seen, part, job.rank % 2, "a split of a split");
        MUST(tutti_comm_split(world(), job.rank, 0, &comm));
        expect_new_id(&seen, comm, job.rank, "a split into single ranks");
        MUST(tutti_comm_init_all(1, NULL, NULL, &comm));
        expect_new_id(&seen, comm, job.rank, "init_all");
    }
}

static int color_of(int rank, uint64_t round)
{
    static const int colors[] = {0, 0, INT32_MAX, INT32_MAX, 7, TUTTI_NO_COLOR};

    return colors[mix(mix(job.seed, round), (uint64_t)rank) % LENGTH_OF(colors)];
}

static int key_of(int rank, uint64_t round)
{
    static const int keys[] = {INT32_MIN, -1, 0, 0, INT32_MAX};

    return keys[mix(mix(job.seed, round + 100), (uint64_t)rank) % LENGTH_OF(keys)];
}

static void split_orders_by_key_then_rank(void)
{
    for (uint64_t round = 0; round < 12; round++) {
        int color = color_of(job.rank, round), key = key_of(job.rank, round), rank = 0, size = 0;
        tutti_comm *part = world();

        MUST(tutti_comm_split(world(), color, key, &part));
        expect((part == NULL) == (color == TUTTI_NO_COLOR), "opting out did not give NULL");
        if (color == TUTTI_NO_COLOR)
            continue;
        for (int other = 0; other < job.size; other++)
            if (color_of(other, round) == color) {
                size++;
                rank += key_of(other, round) == key ? other < job.rank : key_of(other, round) < key;
            }
        expect(tutti_comm_rank(part) == rank && tutti_comm_size(part) == size,
               "a split gave rank %d of %d, not %d of %d", tutti_comm_rank(part),
               tutti_comm_size(part), rank, size);
        expect_usable(part);
        MUST(tutti_comm_destroy(part));
    }
}

/* The number that TUTTI_NODE_MAP gives this rank, or else the lowest rank of its host. */
static int node_label(void)
{
    const char *map = getenv("TUTTI_NODE_MAP");
    char *next = (char *)map;
    int label = job.rank;
    MPI_Comm host;

    for (int rank = 0; map && rank <= job.rank; rank++) {
        label = (int)strtol(next, &next, 10);
        next = *next ? next + 1 : (char *)map;
    }
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
    if (!map)
        MPI_Bcast(&label, 1, MPI_INT, 0, host);
    MPI_Comm_free(&host);
    return label;
}

/* The oracle takes the nodes from Tutti, so this is what ties them to the real placement. */
static void nodes_follow_the_placement(void)
{
    int label = node_label(), labels[MAX_RANKS], nodes[MAX_RANKS];
    tutti_comm *backwards;

    MPI_Allgather(&label, 1, MPI_INT, labels, 1, MPI_INT, MPI_COMM_WORLD);
    MUST(tutti_comm_split(world(), 0, -job.rank, &backwards));
    for (int way = 0; way < 2; way++)
        for (int rank = 0, count = 0; rank < job.size; rank++) {
            int first = 0, last = job.size - 1;

            while (labels[way ? last - first : first] != labels[way ? last - rank : rank])
                first++;
            nodes[rank] = first == rank ? count++ : nodes[first];
            expect(tutti_comm_node(way ? backwards : world(), rank) == nodes[rank],
                   "rank %d is not on node %d", rank, nodes[rank]);
        }
    MUST(tutti_comm_destroy(backwards));
}

static void parts_outlive_their_parent(void)
{
    tutti_comm *parent = world_with_timeout(0), *part;

    MUST(tutti_comm_split(parent, job.rank % 2, 0, &part));
    MUST(tutti_comm_destroy(parent));
    expect_usable(part);
    MUST(tutti_comm_destroy(part));
}

static void destroy_waits_for_no_peer(void)
{
    tutti_comm *comm = world_with_timeout(0);
    struct pending pending = {0};

    /* One rank at a time starts a call and lets go, while the later ones have done neither. */
    for (int turn = 0; turn < job.size; turn++) {
        if (turn == job.rank) {
            pending = start_trial((struct trial){.collective = ALLREDUCE, .count = 30000}, comm);
            MUST(tutti_comm_destroy(comm));
        }
        meet();
    }
    finish_trial(pending);
}

/* The root may be done, and on to a new communicator, before the last rank has read anything. */
static void root_may_leave_before_its_readers_come(void)
{
    for (size_t count = 1; count < 100000; count *= 10) {
        struct trial trial = {.collective = BROADCAST, .count = count};
        tutti_comm *comm, *others, *next;

        MUST(tutti_comm_dup(world(), &comm));
        MUST(tutti_comm_split(world(), job.rank == job.size - 1, 0, &others));
        if (job.rank == job.size - 1)
            pause_for(count == 1 ? 0.4 : 0.02);
        run_trial(trial, comm);
        MUST(tutti_comm_destroy(comm));
        MUST(tutti_comm_dup(others, &next));
        run_trial(trial, next);
        MUST(tutti_comm_destroy(next));
        MUST(tutti_comm_destroy(others));
    }
}

/* The launch's status shows whether MPI_Finalize and the exit then go well. */
static void communicator_may_be_left_alive(void)
{
    static tutti_comm *kept;

    MUST(tutti_comm_dup(world(), &kept));
    expect_usable(kept);
}

static void make_use_and_destroy(int count)
{
    tutti_comm **comms = allocate((size_t)count * sizeof *comms);

    for (int i = 0; i < count; i++)
        MUST(tutti_comm_dup(world(), &comms[i]));
    for (int i = 0; i < count; i++)
        run_trial((struct trial){.collective = ALLREDUCE, .count = 1, .salt = i}, comms[i]);
    for (int i = 0; i < count; i++)
        MUST(tutti_comm_destroy(comms[job.rank % 2 ? i : count - 1 - i]));
    free(comms);
}

static void a_thousand_communicators_at_once(void)
{
    make_use_and_destroy(1000);
}

static void make_abort_and_destroy(void)
{
    tutti_comm *comm;

    MUST(tutti_comm_dup(world(), &comm));
    expect_usable(comm);
    struct call *call = call_prepare((struct trial){.collective = ALLREDUCE, .count = 50000}, comm);
    meet();
    if (job.rank == 0)
        MUST(tutti_comm_abort(comm));
    else
        EXPECT_STATUS(call_start(call, NULL), TUTTI_ERR_ABORTED, NULL);
    call_release(call);
    MUST(tutti_comm_destroy(comm));
}

static void destroyed_communicators_leak_nothing(void)
{
    size_t mapped = 0;
    int descriptors = 0;

    /* The first pass fills the caches that are meant to stay. */
    for (int pass = 0; pass < 2; pass++) {
        mapped = process_bytes("VmRSS");
        descriptors = open_descriptors();
        for (int i = 0; i < 100; i++) {
            make_use_and_destroy(5);
            make_abort_and_destroy();
        }
    }
    expect(FREED_MEMORY_LINGERS || process_bytes("VmRSS") < mapped + 2 * MIB,
           "600 communicators left %zu KiB behind", (process_bytes("VmRSS") - mapped) / KIB);
    expect(open_descriptors() <= descriptors, "600 communicators left %d descriptors open",
           open_descriptors() - descriptors);
}

const struct scenario communicators_scenarios[] = {
    SCENARIO(every_way_of_making_gives_a_new_id, 2),
    SCENARIO(split_orders_by_key_then_rank, 1),
    SCENARIO(nodes_follow_the_placement, 1),
    SCENARIO(parts_outlive_their_parent, 1),
    SCENARIO(destroy_waits_for_no_peer, 2),
    SCENARIO(root_may_leave_before_its_readers_come, 3),
    SCENARIO(communicator_may_be_left_alive, 1),
    SCENARIO(a_thousand_communicators_at_once, 1),
    SCENARIO(destroyed_communicators_leak_nothing, 2),
    END_OF_SCENARIOS};
