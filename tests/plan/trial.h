/* Makes calls for the verifier: a team, every rank's shape and every rank's plan. */
#ifndef TESTS_PLAN_TRIAL_H
#define TESTS_PLAN_TRIAL_H

#include "verifier.h"

enum placement { BLOCK, ROUND_ROBIN, UNEVEN, PLACEMENT_COUNT };
enum in_place { NO_RANK, EVERY_RANK, SOME_RANKS, IN_PLACE_COUNT };
enum kind_of_machine {
    USUAL_MACHINE,
    SMALL_MACHINE,
    RDMA_MACHINE,
    LEAST_UNITS, /* that a tuning file may give */
    MOST_UNITS,
    MACHINE_KINDS
};

struct trial {
    enum collective collective;
    int size, root;
    enum placement placement;
    int spread; /* ranks in a block, or else about how many nodes */
    enum in_place in_place;
    bool rank_order, flat;
    size_t unit;   /* of a reduction; 4 if left out */
    size_t units;  /* in a block, or the most in one if blocks vary */
    unsigned seed; /* for uneven nodes and blocks, and for which ranks are in place */
    enum kind_of_machine machine;
};

/* A number below `limit` that depends only on the arguments. */
unsigned draw(unsigned seed, unsigned index, unsigned limit);

void team_place(struct team *team, const struct trial *trial);

/* Sets up all but the algorithm and the plans. */
void job_init(struct job *job, const struct trial *trial);
void job_release(struct job *job);

/* What the ranks choose when TUTTI_ALGORITHM is `setting`. It fails the test if they differ. */
const struct algorithm *job_choose(struct job *job, const char *setting);
void job_build(struct job *job, const struct algorithm *algorithm);

/* Builds the plans, and fails the test if the verifier finds a fault. */
void job_check(struct job *job, const struct algorithm *algorithm, const struct trial *trial);

#endif
