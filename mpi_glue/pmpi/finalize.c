/* The interposer and the runtime stop in attribute callbacks, as MPI_Finalize begins. This ends
 * what other nodes may need until it returns. */
#include "fortran.h"
#include "linkage.h"
#include "tutti_private.h"

int MPI_Finalize(void)
{
    int result = NEXT(MPI_Finalize)();

    tutti_private_finalized();
    return result;
}

#ifdef HAVE_FORTRAN_ENTRIES
FORTRAN_ENTRY(mpi_finalize, MPI_FINALIZE, (MPI_Fint * ierror))
{
    MPI_Fint result;

    NEXT(mpi_finalize_)(&result);
    tutti_private_finalized();
    fortran_return(ierror, result);
}
#endif
