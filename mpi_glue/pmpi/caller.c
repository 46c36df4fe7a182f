#include "caller.h"

#ifdef HAVE_MPI_4_CALLS
#define INIT_PREFIX "MPI_"
#else
#define INIT_PREFIX "MPIX_"
#endif

/* clang-format off */
#define AS_FUNCTIONS(NAME, Name, name, collective, PARAMETERS) \
    {{"MPI_" #Name, "MPI_I" #name, INIT_PREFIX #Name "_init"}, \
     "MPI_Start of " INIT_PREFIX #Name "_init", collective},
/* clang-format on */

static const struct {
    const char *names[FORM_COUNT], *start;
    enum collective collective;
} functions[ROW_COUNT] = {MPI_COLLECTIVES(AS_FUNCTIONS)};

const char *function_name(enum table_row row, enum form form)
{
    return functions[row].names[form];
}

static struct tutti_private_call_name named(enum table_row row, enum form form)
{
    return (struct tutti_private_call_name){function_name(row, form), row_name(row, form)};
}

struct tutti_private_call_name caller_name(unsigned char caller, int collective)
{
    enum table_row row = 0;

    while (row + 1 < ROW_COUNT && (int)functions[row].collective != collective)
        row++;
    switch (caller) {
    case BLOCKING_CALLER:
        return named(row, BLOCKING);
    case NONBLOCKING_CALLER:
        return named(row, NONBLOCKING);
    case START_CALLER:
        return (struct tutti_private_call_name){functions[row].start, row_name(row, PERSISTENT)};
    case DUP_CALLER:
        return (struct tutti_private_call_name){"MPI_Comm_dup", NULL};
    case IDUP_CALLER:
        return (struct tutti_private_call_name){"MPI_Comm_idup", NULL};
    default:
        return named((caller - INIT_CALLER) % ROW_COUNT, PERSISTENT);
    }
}
