/* Plants one fault at a time in right plans, and expects the verifier to name its kind. */
#include "trial.h"

#include <criterion/criterion.h>
#include <string.h>

static struct job job;

static void finish(void)
{
    job_release(&job);
}

TestSuite(verifier, .fini = finish);

/* Nodes hold `spread` consecutive ranks, and a block holds 1,000 units. */
static void start_as(const char *algorithm, struct trial trial)
{
    trial.units = trial.units ? trial.units : 1000;
    trial.spread = trial.spread ? trial.spread : 1;
    job_init(&job, &trial);
    job_check(&job, job_choose(&job, algorithm), &trial);
    cr_assert_str_eq(algorithm_name(job.algorithm), algorithm);
}

static void start_allreduce(int size, int spread)
{
    start_as("allreduce:recursive_doubling", (struct trial){ALLREDUCE, size, .spread = spread});
}

/* The rank's step of that kind that has `earlier` others of it before. */
static struct step *find_step(int rank, enum step_kind kind, int earlier)
{
    struct plan *plan = &job.plans[rank];
    int index = 0;

    while (index < plan->step_count && (plan->steps[index].kind != kind || earlier-- > 0))
        index++;
    cr_assert_lt(index, plan->step_count, "rank %d has no such step", rank);
    return &plan->steps[index];
}

static struct region *listed(int rank, const struct step *step)
{
    return job.plans[rank].regions + step->first;
}

static void remove_step(int rank, struct step *step)
{
    struct plan *plan = &job.plans[rank];

    plan->step_count--;
    memmove(step, step + 1, (size_t)(plan->steps + plan->step_count - step) * sizeof *step);
}

static void swap_steps(struct step *a, struct step *b)
{
    struct step saved = *a;

    *a = *b;
    *b = saved;
}

static void swap_regions(struct region *a, struct region *b)
{
    struct region saved = *a;

    *a = *b;
    *b = saved;
}

static void expect(enum fault fault)
{
    cr_assert_eq(verify(&job), fault, "fault %d and not %d: %s", job.fault, fault, job.text);
}

Test(verifier, finds_a_missing_operand)
{
    start_allreduce(4, 1);
    remove_step(2, find_step(2, STEP_REDUCE, 1));
    expect(FAULT_DATA);
}

Test(verifier, finds_an_operand_taken_twice)
{
    start_allreduce(2, 1);

    struct region *operands = listed(0, find_step(0, STEP_REDUCE, 0));
    operands[1] = operands[0];
    expect(FAULT_DATA);
}

Test(verifier, finds_operands_from_different_places)
{
    start_as("allreduce:direct", (struct trial){ALLREDUCE, .size = 2, .spread = 1});
    listed(1, find_step(1, STEP_REDUCE, 0))[1].offset = 0;
    expect(FAULT_DATA);
    cr_assert(strstr(job.text, "different places"));
}

Test(verifier, finds_blocks_in_each_others_places)
{
    start_as("alltoall:pairwise", (struct trial){ALLTOALL, .size = 3});
    swap_regions(&find_step(1, STEP_RECV, 0)->to, &find_step(1, STEP_RECV, 1)->to);
    expect(FAULT_DATA);
}

Test(verifier, finds_the_wrong_block_of_the_right_rank)
{
    start_as("scatter:direct", (struct trial){SCATTER, .size = 3});
    swap_regions(&find_step(0, STEP_SEND, 0)->from, &find_step(0, STEP_SEND, 1)->from);
    expect(FAULT_DATA);
}

Test(verifier, finds_one_byte_left_out)
{
    start_as("broadcast:chain", (struct trial){BROADCAST, .size = 2});
    find_step(0, STEP_SEND, 0)->from.bytes--;
    find_step(1, STEP_RECV, 0)->to.bytes--;
    expect(FAULT_DATA);
}

Test(verifier, finds_swapped_operands)
{
    start_allreduce(4, 1);

    struct region *operands = listed(3, find_step(3, STEP_REDUCE, 1));
    swap_regions(operands, operands + 1);
    expect(FAULT_ORDER);
}

/* (0 1 2) (3 4 5) has its operands in rank order, but is not T(0, 6). */
Test(verifier, finds_the_wrong_brackets)
{
    start_allreduce(6, 3);
    job.shapes->rank_order = true;
    expect(FAULT_ORDER);
}

Test(verifier, finds_a_barrier_that_lacks_a_round)
{
    start_as("barrier:dissemination", (struct trial){BARRIER, .size = 4});
    for (int rank = 0; rank < 4; rank++)
        job.plans[rank].step_count -= 2;
    expect(FAULT_EARLY);
}

Test(verifier, finds_a_barrier_that_does_not_hold_its_node)
{
    start_as("barrier:dissemination", (struct trial){BARRIER, .size = 4, .spread = 2});
    for (int rank = 0; rank < 2; rank++)
        remove_step(rank, find_step(rank, STEP_NODE, 1));
    expect(FAULT_EARLY);
}

Test(verifier, finds_two_ranks_that_both_send_first)
{
    start_as("barrier:dissemination", (struct trial){BARRIER, .size = 2});
    for (int rank = 0; rank < 2; rank++) {
        struct plan *plan = &job.plans[rank];

        plan->steps[plan->step_count++] = *find_step(rank, STEP_RECV, 0);
        plan->steps[0] = *find_step(rank, STEP_SEND, 0);
        plan->steps[1].kind = STEP_FENCE;
    }
    expect(FAULT_DEADLOCK);
}

Test(verifier, finds_a_send_that_nobody_receives)
{
    start_as("gather:direct", (struct trial){GATHER, .size = 3});
    remove_step(0, find_step(0, STEP_RECV, 1));
    expect(FAULT_DEADLOCK);
}

Test(verifier, finds_a_rank_that_skips_a_node_step)
{
    start_allreduce(4, 2);
    remove_step(3, find_step(3, STEP_NODE, 1));
    expect(FAULT_DEADLOCK);
}

Test(verifier, finds_a_message_of_another_size)
{
    start_allreduce(2, 1);
    find_step(1, STEP_SEND, 0)->from.bytes -= 4;
    expect(FAULT_SIZE);
}

Test(verifier, finds_a_node_block_of_another_size)
{
    start_as("gatherv:direct", (struct trial){GATHERV, .size = 8, .spread = 4});
    for (int rank = 1; rank < 4; rank++)
        find_step(rank, STEP_NODE, 0)->from.bytes = 0;
    expect(FAULT_SIZE);
}

Test(verifier, finds_a_wrong_tag)
{
    start_allreduce(2, 1);
    find_step(1, STEP_SEND, 0)->tag = 1;
    expect(FAULT_PEER);
}

Test(verifier, finds_a_peer_outside_the_team)
{
    start_allreduce(2, 1);
    find_step(1, STEP_SEND, 0)->peer = 2;
    expect(FAULT_PEER);
}

Test(verifier, finds_a_read_before_the_fence)
{
    start_as("broadcast:chain", (struct trial){BROADCAST, .size = 3});
    remove_step(1, find_step(1, STEP_FENCE, 0));
    expect(FAULT_RACE);
}

Test(verifier, finds_a_write_under_a_send)
{
    start_as("alltoall:pairwise", (struct trial){ALLTOALL, .size = 2, .in_place = EVERY_RANK});

    struct step *send = find_step(0, STEP_SEND, 0);
    swap_steps(send, find_step(0, STEP_RECV, 0));
    swap_steps(find_step(0, STEP_SEND, 0), find_step(0, STEP_COPY, 0));
    expect(FAULT_RACE);
}

Test(verifier, finds_a_race_that_exists_only_in_place)
{
    start_allreduce(2, 1);
    find_step(0, STEP_RECV, 0)->to.area = AREA_OUTPUT;
    listed(0, find_step(0, STEP_REDUCE, 0))[1].area = AREA_OUTPUT;
    expect(FAULT_NONE);
    job.shapes[0].in_place = true;
    expect(FAULT_RACE);
}

Test(verifier, finds_a_copy_onto_itself)
{
    start_as("allgather:bruck", (struct trial){ALLGATHER, .size = 2});

    struct step *copy = find_step(0, STEP_COPY, 1);
    copy->to = copy->from;
    expect(FAULT_ALIAS);
}

Test(verifier, finds_a_node_reduce_scatter_in_place)
{
    start_as("allreduce:direct",
             (struct trial){ALLREDUCE, 4, .spread = 2, .in_place = EVERY_RANK, .units = 100000});

    struct step *step = find_step(0, STEP_NODE, 0);
    step->to = listed(0, step)[0];
    expect(FAULT_ALIAS);
}

Test(verifier, finds_too_little_scratch)
{
    start_allreduce(2, 1);
    job.plans[1].scratch_bytes--;
    expect(FAULT_BOUNDS);
}

Test(verifier, finds_a_region_that_leaves_its_block)
{
    start_as("allgatherv:direct", (struct trial){ALLGATHERV, .size = 2});
    find_step(0, STEP_RECV, 0)->to.offset++;
    expect(FAULT_BOUNDS);
}

Test(verifier, finds_a_write_to_the_input)
{
    start_allreduce(2, 1);
    find_step(0, STEP_REDUCE, 0)->to.area = AREA_INPUT;
    expect(FAULT_ACCESS);
}

Test(verifier, finds_an_output_that_only_the_root_has)
{
    start_as("reduce:knomial", (struct trial){REDUCE, .size = 8, .units = 100000});
    find_step(4, STEP_REDUCE, 0)->to.area = AREA_OUTPUT;
    expect(FAULT_ACCESS);
}

Test(verifier, finds_a_read_of_unwritten_bytes)
{
    start_as("allgather:bruck", (struct trial){ALLGATHER, .size = 2});
    remove_step(1, find_step(1, STEP_COPY, 0));
    expect(FAULT_UNWRITTEN);
}

Test(verifier, finds_a_cut_within_a_unit)
{
    start_allreduce(2, 1);
    find_step(0, STEP_SEND, 0)->from.bytes--;
    expect(FAULT_CUT);
}

Test(verifier, finds_a_node_step_in_a_flat_plan)
{
    start_allreduce(4, 2);
    job.flat = true;
    expect(FAULT_NODE);
}

Test(verifier, finds_a_node_step_between_messages)
{
    start_as("broadcast:chain", (struct trial){BROADCAST, .size = 6, .spread = 2});
    swap_steps(find_step(2, STEP_SEND, 0), find_step(2, STEP_NODE, 0));
    expect(FAULT_NODE);
}

Test(verifier, finds_ranks_that_name_different_node_roots)
{
    start_allreduce(6, 3);
    find_step(2, STEP_NODE, 1)->peer = 1;
    expect(FAULT_NODE);
}

Test(verifier, finds_a_short_list_in_a_node_step)
{
    start_as("alltoallv:pairwise", (struct trial){ALLTOALLV, .size = 4, .spread = 2});
    find_step(1, STEP_NODE, 0)->count--;
    expect(FAULT_NODE);
}

Test(verifier, finds_a_node_alltoall_that_is_partly_in_place)
{
    start_as("alltoall:pairwise", (struct trial){ALLTOALL, .size = 4, .spread = 2});

    struct region *regions = listed(1, find_step(1, STEP_NODE, 0));
    regions[0] = regions[2];
    expect(FAULT_NODE);
}

Test(verifier, finds_an_overfull_window)
{
    start_as("gather:direct", (struct trial){GATHER, .size = 10, .units = MIB});
    remove_step(0, find_step(0, STEP_FENCE, 0));
    expect(FAULT_WINDOW);
}

Test(verifier, finds_a_move_that_stages_too_much)
{
    start_as("allgather:bruck", (struct trial){ALLGATHER, .size = 2});
    job.plans[0].scratch_bytes = 4 * MIB;
    expect(FAULT_MEMORY);
}

Test(verifier, finds_a_reduction_that_outgrows_its_footprint)
{
    start_allreduce(2, 1);
    job.plans[0].scratch_bytes *= 2;
    expect(FAULT_MEMORY);
}

Test(verifier, finds_headers_that_differ)
{
    start_as("gatherv:bundled", (struct trial){GATHERV, 4, .spread = 2});
    listed(0, find_step(0, STEP_RECV, 0))->bytes++;
    expect(FAULT_SIZE);
}
