/* Writes and checks the labels of messages; plan.h says what they are. */
#include "base/error.h"
#include "exec/plan_run.h"

void pass_write_label(const struct pass *pass, const struct step *step)
{
    char *label = pass_view(pass, &step->from).base;

    for (int index = 0; index < step->count; index++, label += HEADER_ENTRY_BYTES)
        memcpy(label, &pass->plan->regions[step->first + index].bytes, HEADER_ENTRY_BYTES);
}

tutti_status pass_check_label(const struct pass *pass, const struct step *step, size_t received)
{
    const char *label = pass_view(pass, &step->to).base;
    bool scatters = collective_is(pass->plan->collective, FROM_ROOT);

    for (size_t index = 0; index < min_size((size_t)step->count, received / HEADER_ENTRY_BYTES);
         index++) {
        const struct region *expected = &pass->plan->regions[(size_t)step->first + index];
        size_t sent = 0;

        memcpy(&sent, label + index * HEADER_ENTRY_BYTES, HEADER_ENTRY_BYTES);
        if (sent != expected->bytes)
            return fail(TUTTI_ERR_MISMATCH, SIZE_MISMATCH_FORMAT,
                        scatters ? step->peer : expected->block, sent,
                        scatters ? expected->block : pass->comm->team.rank, expected->bytes);
    }
    if (received != step->to.bytes)
        return fail(TUTTI_ERR_SYSTEM, "a message from rank %d is malformed", step->peer);
    return TUTTI_OK;
}
