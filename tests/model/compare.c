/* Runs the model on every algorithm of a collective, to find the fastest. */
#include "compare.h"

#include "base/basics.h"
#include "tutti_private.h"

#include <string.h>

enum { MOST_PLAYED_RANKS = 256, MOST_PLAYED_NODES = 128 };

/* Where all ranks' plans together would grow with the square of their number. */
static bool needs_mirror(const struct setting *setting, const char *name)
{
    if (collective_is(setting->collective, FROM_ROOT | TO_ROOT))
        return false;
    if (collective_is(setting->collective, SPLIT_INPUT | SPLIT_OUTPUT))
        return setting->nodes * setting->node_ranks > MOST_PLAYED_RANKS;
    return setting->nodes > MOST_PLAYED_NODES &&
           (strstr(name, "direct") || strstr(name, "full_exchange"));
}

struct comparison compare_algorithms(const struct machine *machine, struct setting setting)
{
    size_t length = strlen(collective_name(setting.collective));
    const char *name = NULL;

    setting.algorithm = "";
    setting.mirrored = needs_mirror(&setting, "");

    struct prediction chosen = predict(machine, &setting);
    struct comparison comparison = {chosen, chosen};
    for (int index = 0; (name = tutti_private_algorithm(index)); index++) {
        if (strncmp(name, collective_name(setting.collective), length) != 0 ||
            name[length] != ':' || strcmp(name, chosen.algorithm) == 0 ||
            (strcmp(name, "reduce:direct") == 0 && setting.nodes > MOST_PLAYED_NODES))
            continue;
        setting.algorithm = name;
        setting.mirrored = needs_mirror(&setting, name);

        struct prediction other = predict(machine, &setting);
        if (strcmp(other.algorithm, name) == 0 && other.microseconds < comparison.best.microseconds)
            comparison.best = other;
    }
    return comparison;
}

void for_each_call(int nodes, int node_ranks, void (*visit)(struct setting setting, void *context),
                   void *context)
{
    static const enum collective collectives[] = {BARRIER,        BROADCAST, ALLREDUCE, REDUCE,
                                                  REDUCE_SCATTER, SCAN,      ALLGATHER, GATHER,
                                                  SCATTER,        ALLTOALL};
    size_t ranks = (size_t)nodes * (size_t)node_ranks;

    for (size_t index = 0; index < LENGTH_OF(collectives); index++) {
        enum collective collective = collectives[index];
        bool counts_all = collective == ALLGATHER || collective == REDUCE_SCATTER;
        size_t largest = collective_is(collective, SPLIT_INPUT | SPLIT_OUTPUT)
                             ? min_size(MIB, 256 * MIB / ranks)
                             : 16 * MIB;

        for (size_t bytes = 16; bytes <= (collective == BARRIER ? 16 : largest);
             bytes *= bytes < 4 * KIB ? 16 : 4)
            visit((struct setting){collective, nodes, node_ranks,
                                   .bytes = collective == BARRIER
                                                ? 0
                                                : bytes * (counts_all ? ranks : 1)},
                  context);
    }
}
