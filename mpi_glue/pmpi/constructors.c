/* Wrappers of the calls that make and name communicators. MPI makes each one, and then Tutti
 * sets up its own. */
#include "communicator.h"
#include "failure.h"
#include "fortran.h"
#include "init.h"
#include "interposer.h"
#include "linkage.h"
#include "request.h"
#include "session.h"

/* clang-format off */

/* A(type, name) is a parameter between the old communicator and the new. */
#define INFO(A) A(MPI_Info, info)
#define SPLIT(A) A(int, color) A(int, key)
#define SPLIT_TYPE(A) A(int, split_type) A(int, key) INFO(A)
#define CREATE(A) A(MPI_Group, group)
#define CREATE_GROUP(A) CREATE(A) A(int, tag)
#define MERGE(A) A(int, high)
#define CART(A) A(int, ndims) A(const int *, dims) A(const int *, periods) A(int, reorder)
#define CART_SUB(A) A(const int *, remain_dims)
#define GRAPH(A) A(int, nnodes) A(const int *, index) A(const int *, edges) A(int, reorder)
#define DIST_GRAPH(A) \
    A(int, n) A(const int *, nodes) A(const int *, degrees) A(const int *, targets) \
    A(const int *, weights) INFO(A) A(int, reorder)
#define ADJACENT(A) \
    A(int, indegree) A(const int *, sources) A(const int *, sourceweights) A(int, outdegree) \
    A(const int *, destinations) A(const int *, destweights) INFO(A) A(int, reorder)

/* X(NAME, Name, name, the function that runs afterwards, parameters) */
#define CONSTRUCTORS(X) \
    X(COMM_DUP, Comm_dup, comm_dup, after_dup, NO_PARAMETERS) \
    X(COMM_DUP_WITH_INFO, Comm_dup_with_info, comm_dup_with_info, after_dup, INFO) \
    X(COMM_SPLIT, Comm_split, comm_split, after_subset, SPLIT) \
    X(COMM_SPLIT_TYPE, Comm_split_type, comm_split_type, after_subset, SPLIT_TYPE) \
    X(COMM_CREATE, Comm_create, comm_create, after_subset, CREATE) \
    X(COMM_CREATE_GROUP, Comm_create_group, comm_create_group, after_subset, CREATE_GROUP) \
    X(INTERCOMM_MERGE, Intercomm_merge, intercomm_merge, after_merge, MERGE) \
    X(CART_CREATE, Cart_create, cart_create, after_subset, CART) \
    X(CART_SUB, Cart_sub, cart_sub, after_subset, CART_SUB) \
    X(GRAPH_CREATE, Graph_create, graph_create, after_subset, GRAPH) \
    X(DIST_GRAPH_CREATE, Dist_graph_create, dist_graph_create, after_subset, DIST_GRAPH) \
    X(DIST_GRAPH_CREATE_ADJACENT, Dist_graph_create_adjacent, dist_graph_create_adjacent, \
      after_subset, ADJACENT)

#ifdef HAVE_MPI_4_CALLS
#define NONBLOCKING_CONSTRUCTORS(X) \
    X(COMM_IDUP, Comm_idup, comm_idup, NO_PARAMETERS) \
    X(COMM_IDUP_WITH_INFO, Comm_idup_with_info, comm_idup_with_info, INFO)
#else
#define NONBLOCKING_CONSTRUCTORS(X) X(COMM_IDUP, Comm_idup, comm_idup, NO_PARAMETERS)
#endif

/* clang-format on */

static int after_creation(MPI_Comm old, MPI_Comm made, const struct communicator *original)
{
    int result = made == MPI_COMM_NULL ? MPI_SUCCESS : communicator_adopt(made, original);

    return result == MPI_SUCCESS ? result : raise_error(old, result);
}

static int after_dup(MPI_Comm old, MPI_Comm made)
{
    const struct communicator *original = communicator_find(old);

    return original ? after_creation(old, made, original) : MPI_SUCCESS;
}

static int after_subset(MPI_Comm old, MPI_Comm made)
{
    return communicator_find(old) ? after_creation(old, made, NULL) : MPI_SUCCESS;
}

static int after_merge(MPI_Comm old, MPI_Comm made)
{
    bool adopts = interposer.running && is_within_world(made);

    return adopts ? after_creation(old, made, NULL) : MPI_SUCCESS;
}

#ifdef HAVE_MPI_4_CALLS
/* It has no parent, so it may be the first that the interposer sees of its ranks. */
static int after_group(MPI_Comm made)
{
    bool adopts = made != MPI_COMM_NULL && is_within_world(made) &&
                  (interposer.running || !is_alone_in_larger_world(made));
    int result = adopts ? interposer_join(made) : MPI_SUCCESS;

    return result == MPI_SUCCESS ? result : raise_error(made, result);
}
#endif

#define PARAMETER(type, name) type name,
#define ARGUMENT(type, name) name,

#define WRAP(NAME, Name, name, after, PARAMETERS)                                                  \
    int MPI_##Name(MPI_Comm comm, PARAMETERS(PARAMETER) MPI_Comm *newcomm)                         \
    {                                                                                              \
        int result = NEXT(MPI_##Name)(comm, PARAMETERS(ARGUMENT) newcomm);                         \
                                                                                                   \
        return result == MPI_SUCCESS ? after(comm, *newcomm) : result;                             \
    }

#define WRAP_NONBLOCKING(NAME, Name, name, PARAMETERS)                                             \
    int MPI_##Name(MPI_Comm comm, PARAMETERS(PARAMETER) MPI_Comm *newcomm, MPI_Request *request)   \
    {                                                                                              \
        int result = NEXT(MPI_##Name)(comm, PARAMETERS(ARGUMENT) newcomm, request);                \
                                                                                                   \
        return result == MPI_SUCCESS ? request_wrap_idup(comm, *newcomm, request) : result;        \
    }

/* Each MPI's header names these parameters in its own way. */
/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */
CONSTRUCTORS(WRAP)
NONBLOCKING_CONSTRUCTORS(WRAP_NONBLOCKING)

#ifdef HAVE_MPI_4_CALLS
int MPI_Comm_create_from_group(MPI_Group group, const char *tag, MPI_Info info,
                               MPI_Errhandler handler, MPI_Comm *newcomm)
{
    int result = NEXT(MPI_Comm_create_from_group)(group, tag, info, handler, newcomm);

    return result == MPI_SUCCESS ? after_group(*newcomm) : result;
}
#endif
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

#ifdef OMPI_HAVE_MPI_EXT_FTMPI
int MPIX_Comm_shrink(MPI_Comm comm, MPI_Comm *newcomm)
{
    int result = NEXT(MPIX_Comm_shrink)(comm, newcomm);

    return result == MPI_SUCCESS ? after_subset(comm, *newcomm) : result;
}
#endif

int MPI_Comm_set_name(MPI_Comm comm, const char *comm_name)
{
    int result = NEXT(MPI_Comm_set_name)(comm, comm_name);

    communicator_rename(comm);
    return result;
}

#ifdef HAVE_FORTRAN_ENTRIES
#define ADDRESS(type, name) void *name,

#define FORTRAN_WRAPPER(name, NAME, after, PARAMETERS)                                             \
    FORTRAN_ENTRY(name, NAME,                                                                      \
                  (MPI_Fint * comm, PARAMETERS(ADDRESS) MPI_Fint * newcomm, MPI_Fint * ierror))    \
    {                                                                                              \
        MPI_Fint result;                                                                           \
                                                                                                   \
        NEXT_FORTRAN(name)(comm, PARAMETERS(ARGUMENT) newcomm, &result);                           \
        if (result == MPI_SUCCESS && may_convert_handles())                                        \
            result = after(PMPI_Comm_f2c(*comm), PMPI_Comm_f2c(*newcomm));                         \
        fortran_return(ierror, result);                                                            \
    }

#define WRAP_FORTRAN(NAME, Name, name, ...) FORTRAN_WRAPPER(mpi_##name, MPI_##NAME, __VA_ARGS__)

static int after_fortran_idup(MPI_Fint old, MPI_Fint made, MPI_Fint *fortran_request)
{
    MPI_Request request = PMPI_Request_f2c(*fortran_request);
    int result = request_wrap_idup(PMPI_Comm_f2c(old), PMPI_Comm_f2c(made), &request);

    *fortran_request = PMPI_Request_c2f(request);
    return result;
}

#define WRAP_FORTRAN_NONBLOCKING(NAME, Name, name, PARAMETERS)                                     \
    FORTRAN_ENTRY(mpi_##name, MPI_##NAME,                                                          \
                  (MPI_Fint * comm, PARAMETERS(ADDRESS) MPI_Fint * newcomm, MPI_Fint * request,    \
                   MPI_Fint * ierror))                                                             \
    {                                                                                              \
        MPI_Fint result;                                                                           \
                                                                                                   \
        NEXT_FORTRAN(mpi_##name)(comm, PARAMETERS(ARGUMENT) newcomm, request, &result);            \
        if (result == MPI_SUCCESS && may_convert_handles())                                        \
            result = after_fortran_idup(*comm, *newcomm, request);                                 \
        fortran_return(ierror, result);                                                            \
    }

CONSTRUCTORS(WRAP_FORTRAN)
NONBLOCKING_CONSTRUCTORS(WRAP_FORTRAN_NONBLOCKING)
#ifdef OMPI_HAVE_MPI_EXT_FTMPI
FORTRAN_WRAPPER(mpix_comm_shrink, MPIX_COMM_SHRINK, after_subset, NO_PARAMETERS)
#endif

#ifdef HAVE_MPI_4_CALLS
FORTRAN_ENTRY(mpi_comm_create_from_group, MPI_COMM_CREATE_FROM_GROUP,
              (MPI_Fint * group, char *tag, MPI_Fint *info, MPI_Fint *handler, MPI_Fint *newcomm,
               MPI_Fint *ierror, size_t tag_length))
{
    MPI_Fint result;

    NEXT_FORTRAN(mpi_comm_create_from_group)
    (group, tag, info, handler, newcomm, &result, tag_length);
    fortran_return(ierror, result == MPI_SUCCESS ? after_group(PMPI_Comm_f2c(*newcomm)) : result);
}
#endif

FORTRAN_ENTRY(mpi_comm_set_name, MPI_COMM_SET_NAME,
              (MPI_Fint * comm, char *name, MPI_Fint *ierror, size_t name_length))
{
    MPI_Fint result;

    NEXT_FORTRAN(mpi_comm_set_name)(comm, name, &result, name_length);
    if (may_convert_handles())
        communicator_rename(PMPI_Comm_f2c(*comm));
    fortran_return(ierror, result);
}
#endif
