/* Groups a communicator's ranks by node. */
#include "plan/team.h"

#include "base/error.h"
#include "plan/peers.h"

#include <stdlib.h>

/* Sets `nodes`, `node_of` and `local_of`, and leaves each node's size in `node_start[node + 1]`.
 * `numbers` starts as zeros, and gets the node of each ID, plus one. */
static void number_nodes(struct team *team, const int *node_ids, int *numbers)
{
    for (int rank = 0; rank < team->size; rank++) {
        if (numbers[node_ids[rank]] == 0)
            numbers[node_ids[rank]] = ++team->nodes;
        team->node_of[rank] = numbers[node_ids[rank]] - 1;
        team->local_of[rank] = team->node_start[team->node_of[rank] + 1]++;
    }
}

static void list_members(struct team *team)
{
    team->smallest_node = team->size;
    for (int node = 0; node < team->nodes; node++) {
        int ranks = team->node_start[node + 1];

        team->smallest_node = min_int(team->smallest_node, ranks);
        team->largest_node = max_int(team->largest_node, ranks);
        team->node_start[node + 1] += team->node_start[node];
    }
    team->in_blocks = true;
    for (int rank = 0; rank < team->size; rank++) {
        int position = team->node_start[team->node_of[rank]] + team->local_of[rank];

        team->by_node[position] = rank;
        team->in_blocks &= position == rank;
    }
}

/* Whether every fork of T over the nodes divides their ranks where T over those ranks does. Each
 * node but the first begins the right side of exactly one fork. */
static bool forks_agree(const struct team *team)
{
    const int *start = team->node_start;

    for (int node = 1; node < team->nodes; node++) {
        int width = lowest_bit(node);
        int first = start[node - width];
        int end = start[min_int(node + width, team->nodes)];

        if (start[node] - first != highest_bit(end - first - 1))
            return false;
    }
    return true;
}

static tutti_status check_node_ids(int size, int rank, const int *node_ids, int id_limit)
{
    if (rank < 0 || rank >= size)
        return fail(TUTTI_ERR_INVALID, "a team of %d has no rank %d", size, rank);
    for (int other = 0; other < size; other++)
        if (node_ids[other] < 0 || node_ids[other] >= id_limit)
            return fail(TUTTI_ERR_INVALID, "rank %d is on node %d, which is not from 0 to %d",
                        other, node_ids[other], id_limit - 1);
    return TUTTI_OK;
}

tutti_status team_init(struct team *team, int size, int rank, const int *node_ids, int id_limit)
{
    *team = (struct team){.size = size, .rank = rank, .scale = USUAL_SCALE};

    tutti_status status = check_node_ids(size, rank, node_ids, id_limit);
    if (status != TUTTI_OK)
        return status;

    int *numbers = calloc((size_t)id_limit, sizeof *numbers);
    int *arrays = calloc(4 * (size_t)size + 1, sizeof *arrays);
    if (!numbers || !arrays) {
        free(numbers);
        free(arrays);
        return fail(TUTTI_ERR_NO_MEMORY, "no memory for the node map of %d ranks", size);
    }
    team->node_of = arrays;
    team->local_of = team->node_of + size;
    team->by_node = team->local_of + size;
    team->node_start = team->by_node + size;
    number_nodes(team, node_ids, numbers);
    free(numbers);
    list_members(team);
    team->aligned = team->in_blocks && forks_agree(team);
    return TUTTI_OK;
}

void team_release(struct team *team)
{
    free(team->node_of);
    *team = (struct team){0};
}
