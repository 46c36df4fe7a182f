/* Writes and checks the header of block sizes that starts some messages. plan/plan.h describes
 * it. */
#include "base/error.h"
#include "exec/plan_run.h"

void plan_run_write_header(const struct plan_run *run, const struct step *step)
{
    char *header = plan_run_view(run, &step->from).base;

    for (int index = 0; index < step->count; index++, header += HEADER_ENTRY_BYTES)
        memcpy(header, &run->plan->regions[step->first + index].bytes, HEADER_ENTRY_BYTES);
}

tutti_status plan_run_check_header(const struct plan_run *run, const struct step *step,
                                   size_t received)
{
    const char *header = plan_run_view(run, &step->to).base;
    bool scatters = collective_is(run->plan->collective, FROM_ROOT);

    for (size_t index = 0; index < min_size((size_t)step->count, received / HEADER_ENTRY_BYTES);
         index++) {
        const struct region *expected = &run->plan->regions[(size_t)step->first + index];
        size_t sent = 0;

        memcpy(&sent, header + index * HEADER_ENTRY_BYTES, HEADER_ENTRY_BYTES);
        if (sent != expected->bytes)
            return fail(TUTTI_ERR_MISMATCH, SIZE_MISMATCH_FORMAT,
                        scatters ? step->peer : expected->block, sent,
                        scatters ? expected->block : run->comm->team.rank, expected->bytes);
    }
    if (received != step->to.bytes)
        return fail(TUTTI_ERR_SYSTEM, "a message from rank %d is malformed", step->peer);
    return TUTTI_OK;
}
