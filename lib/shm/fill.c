#include "shm/fill.h"

#include "data/copy.h"
#include "data/reduce.h"

#include <stdatomic.h>

enum { MOST_VOTES = 3, COPIES_BETWEEN_TRIALS = 16 };

/* What a trial copies each way. */
#define TRIAL_BYTES (8 * KIB)

/* Readers too are slower from memory than from a cache nearby, so a tie goes to the cache. */
#define MARGIN 1.25

static void run_trial(struct fill_policy *policy, char *to, const char *from)
{
    double start = now();

    copy_data(to, from, TRIAL_BYTES);
    atomic_thread_fence(memory_order_seq_cst); /* the stores must be complete */
    double middle = now();
    copy_bypassing_cache(to + TRIAL_BYTES, from + TRIAL_BYTES, TRIAL_BYTES);
    atomic_thread_fence(memory_order_seq_cst);

    if (middle - start > MARGIN * (now() - middle))
        policy->votes += policy->votes < MOST_VOTES;
    else
        policy->votes -= policy->votes > 1 - MOST_VOTES;
}

/* While the votes are close, every copy is a trial. */
static bool trial_is_due(struct fill_policy *policy)
{
    return policy->copies++ % COPIES_BETWEEN_TRIALS == 0 ||
           (policy->votes < MOST_VOTES && policy->votes > 1 - MOST_VOTES);
}

void fill(struct fill_policy *policy, char *to, const char *from, size_t bytes)
{
    size_t done = 0;

    if (bytes >= 2 * TRIAL_BYTES && trial_is_due(policy)) {
        run_trial(policy, to, from);
        done = 2 * TRIAL_BYTES;
    }
    if (fill_bypasses(policy))
        copy_bypassing_cache(to + done, from + done, bytes - done);
    else
        copy_data(to + done, from + done, bytes - done);
}
