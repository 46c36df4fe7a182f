#include "reproducible.h"

#include "caller.h"
#include "choices.h"
#include "datatype_map.h"
#include "failure.h"
#include "interposer.h"
#include "tutti_private.h"

#include <stdlib.h>

/* Until the interposer has started, the ranks have not agreed on settings. */
static bool is_reproducible(const struct interposed_call *call)
{
    struct choices choices;
    char flag[16];
    bool on = false;

    if (interposer.running || interposer.world == STOPPED)
        return interposer.reproducible && interposer.running;

    const char *disable = getenv("TUTTI_DISABLE"); /* its parser skips spaces */

    tutti_private_own_setting("TUTTI_REPRODUCIBLE", flag, sizeof flag);
    return tutti_private_parse_flag(flag, &on) && on &&
           choices_parse(disable ? disable : "", "", &choices) == TUTTI_OK &&
           !(choices.disabled[call->form] >> call->row & 1);
}

static bool has_peers(MPI_Comm handle)
{
    int inter = 0, size = 0;

    if (!handle || handle == MPI_COMM_NULL)
        return false;
    PMPI_Comm_test_inter(handle, &inter);
    PMPI_Comm_size(handle, &size);
    return inter || size > 1;
}

bool needs_fixed_order(const struct interposed_call *call)
{
    if (!collective_is(call->collective, REDUCES) ||
        (call->collective != REDUCE_SCATTERV && call->output.count <= 0) ||
        !is_reproducible(call) || !has_peers(call->comm))
        return false;
    return datatype_has_floats(call->output.type);
}

int refuse_other_order(const struct interposed_call *call, enum reason reason)
{
    print_error("%s would go to MPI (%s), which does not give the bits that TUTTI_REPRODUCIBLE=1 "
                "promises; add %s to TUTTI_DISABLE to allow that",
                function_name(call->row, call->form), reason_text(reason),
                row_name(call->row, call->form));
    return MPI_ERR_OTHER;
}
