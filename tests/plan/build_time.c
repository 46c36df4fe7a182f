/* Prints how long one rank takes to choose an algorithm and build its plan. */
#include "base/basics.h"
#include "plan/plan.h"

#include <stdio.h>
#include <stdlib.h>

enum { RANKS_IN_NODE = 8, MOST_RANKS = 65536, REPEATS = 1000 };

static void require_ok(tutti_status status)
{
    if (status != TUTTI_OK) {
        fprintf(stderr, "%s\n", tutti_last_error());
        exit(EXIT_FAILURE);
    }
}

static void measure(const struct team *team, enum collective collective, size_t bytes)
{
    struct shape shape = {collective, .unit = collective_is(collective, REDUCES) ? 4 : 1,
                          .input.each = bytes, .output.each = bytes};
    struct plan plan = {0};
    const struct algorithm *algorithm = NULL;
    double start = now();

    for (int i = 0; i < REPEATS; i++) {
        algorithm = algorithm_choose(team, &shape, NULL, false);
        require_ok(plan_build(&plan, algorithm, team, &shape));
    }

    double microseconds = (now() - start) * 1e6 / REPEATS;
    printf("%6d %8zu %6d %7.2f  %s\n", team->size, bytes, plan.step_count, microseconds,
           algorithm_name(algorithm));
    plan_release(&plan);
}

int main(void)
{
    static const enum collective collectives[] = {ALLREDUCE, REDUCE, BROADCAST};
    static int node_ids[MOST_RANKS];

    for (int rank = 0; rank < MOST_RANKS; rank++)
        node_ids[rank] = rank / RANKS_IN_NODE;
    printf("%6s %8s %6s %7s  %s\n", "ranks", "bytes", "steps", "us", "algorithm");
    for (int size = 16; size <= MOST_RANKS; size *= 64) {
        struct team team;

        require_ok(team_init(&team, size, 0, node_ids, size));
        measure(&team, BARRIER, 0);
        for (size_t i = 0; i < LENGTH_OF(collectives); i++) {
            measure(&team, collectives[i], 16);
            measure(&team, collectives[i], MIB);
        }
        team_release(&team);
    }
    return EXIT_SUCCESS;
}
