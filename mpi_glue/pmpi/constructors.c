/* Wrappers of the calls that make and name communicators. MPI makes each one, and then Tutti
 * sets up its own. */
#include "communicator.h"
#include "constructor_table.h"
#include "failure.h"
#include "fortran.h"
#include "init.h"
#include "interposer.h"
#include "linkage.h"
#include "request.h"
#include "session.h"

#include <limits.h>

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

/* A shrink goes without the ranks that have failed, so it has no number on its parent. */
static void begin(struct watch_scope *scope, unsigned call, MPI_Comm parent, const void *site)
{
    struct thread_record *thread = watch_enter(scope, site);

    if (call == CALL_COMM_SHRINK)
        PUT(thread->handle, (uintptr_t)parent);
    else
        group_record_scope(scope, (uintptr_t)parent, call);
    watch_begin(scope, call);
}

/* For a call that only the members of an MPI_Group make. While it lasts, they are a watched group
 * whose handle is the scope's address. */
static void begin_among(struct watch_scope *scope, unsigned call, MPI_Comm parent,
                        MPI_Group members, const void *site)
{
    watch_enter(scope, site);
    group_add_callers((uintptr_t)scope, members, parent, site);
    group_record_scope(scope, (uintptr_t)scope, call);
    watch_begin(scope, call);
}

static bool is_numbered_on_parent(unsigned call)
{
    return call != CALL_COMM_CREATE_GROUP && call != CALL_COMM_SHRINK;
}

/* Tutti's own set-up is collective over the new communicator, and is watched as its call #0. */
static void watch_setup(struct watch_scope *scope, MPI_Comm parent, MPI_Comm made)
{
    group_add_comm(made, is_numbered_on_parent(scope->state) ? parent : MPI_COMM_NULL, scope->site);
    if (made == MPI_COMM_NULL)
        return;

    struct watched_group *group = group_find((uintptr_t)made);
    if (group)
        PUT(group->sequence, UINT_MAX);
    record_end(scope->thread, scope->state);
    group_record_scope(scope, (uintptr_t)made, scope->state);
    record_begin(scope->thread, scope->state, scope->site);
}

static int end(struct watch_scope *scope, int result)
{
    uint64_t callers = group_id_of((uintptr_t)scope);

    record_end(scope->thread, scope->state);
    watch_leave(scope);
    if (callers != 0)
        group_remove((uintptr_t)scope, callers);
    return result;
}

static void watch_idup(const struct watch_scope *scope, MPI_Comm parent, uintptr_t request)
{
    const struct watched_group *group = group_find((uintptr_t)parent);

    record_request(request, scope->state, (uintptr_t)parent, 0, 0,
                   group ? GET(group->sequence) : 0);
}

static int after_idup(const struct watch_scope *scope, MPI_Comm old, MPI_Comm made,
                      MPI_Request *request)
{
    group_add_pending_dup(made, old, scope->site);

    int result = request_wrap_idup(old, made, request);
    watch_idup(scope, old, (uintptr_t)*request);
    return result;
}

#define PARAMETER(type, name) type name,
#define ARGUMENT(type, name) name,

#define BEGIN_PARENT(call, parent, members) begin(&scope, call, parent, CALL_SITE)
#define BEGIN_GROUP(call, parent, members) begin_among(&scope, call, parent, members, CALL_SITE)

#define WRAP(NAME, Name, name, CALLERS, after, PARAMETERS)                                         \
    int MPI_##Name(MPI_Comm comm, PARAMETERS(PARAMETER) MPI_Comm *newcomm)                         \
    {                                                                                              \
        struct watch_scope scope;                                                                  \
                                                                                                   \
        BEGIN_##CALLERS(CALL_##NAME, comm, group);                                                 \
        int result = NEXT(MPI_##Name)(comm, PARAMETERS(ARGUMENT) newcomm);                         \
        if (result != MPI_SUCCESS)                                                                 \
            return end(&scope, result);                                                            \
        watch_setup(&scope, comm, *newcomm);                                                       \
        return end(&scope, after(comm, *newcomm));                                                 \
    }

#define WRAP_NONBLOCKING(NAME, Name, name, PARAMETERS)                                             \
    int MPI_##Name(MPI_Comm comm, PARAMETERS(PARAMETER) MPI_Comm *newcomm, MPI_Request *request)   \
    {                                                                                              \
        struct watch_scope scope;                                                                  \
                                                                                                   \
        begin(&scope, CALL_##NAME, comm, CALL_SITE);                                               \
        int result = NEXT(MPI_##Name)(comm, PARAMETERS(ARGUMENT) newcomm, request);                \
        return end(&scope,                                                                         \
                   result == MPI_SUCCESS ? after_idup(&scope, comm, *newcomm, request) : result);  \
    }

/* Each MPI's header names these parameters in its own way. */
/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */
CONSTRUCTORS(WRAP)
NONBLOCKING_CONSTRUCTORS(WRAP_NONBLOCKING)

#ifdef HAVE_MPI_4_CALLS
int MPI_Comm_create_from_group(MPI_Group group, const char *tag, MPI_Info info,
                               MPI_Errhandler handler, MPI_Comm *newcomm)
{
    struct watch_scope scope;

    BEGIN_GROUP(CALL_COMM_CREATE_FROM_GROUP, MPI_COMM_NULL, group);
    int result = NEXT(MPI_Comm_create_from_group)(group, tag, info, handler, newcomm);
    if (result != MPI_SUCCESS)
        return end(&scope, result);
    watch_setup(&scope, MPI_COMM_NULL, *newcomm);
    return end(&scope, after_group(*newcomm));
}
#endif
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

#ifdef OMPI_HAVE_MPI_EXT_FTMPI
int MPIX_Comm_shrink(MPI_Comm comm, MPI_Comm *newcomm)
{
    struct watch_scope scope;

    begin(&scope, CALL_COMM_SHRINK, comm, CALL_SITE);
    int result = NEXT(MPIX_Comm_shrink)(comm, newcomm);
    if (result != MPI_SUCCESS)
        return end(&scope, result);
    watch_setup(&scope, comm, *newcomm);
    return end(&scope, after_subset(comm, *newcomm));
}
#endif

static void after_naming(MPI_Comm comm)
{
    char name[MPI_MAX_OBJECT_NAME];
    int length;

    communicator_rename(comm);
    if (group_find((uintptr_t)comm) && PMPI_Comm_get_name(comm, name, &length) == MPI_SUCCESS)
        group_rename((uintptr_t)comm, name, min_size((size_t)length, GROUP_NAME_BYTES - 1));
}

int MPI_Comm_set_name(MPI_Comm comm, const char *comm_name)
{
    int result = NEXT(MPI_Comm_set_name)(comm, comm_name);

    after_naming(comm);
    return result;
}

#ifdef HAVE_FORTRAN_ENTRIES
#define ADDRESS(type, name) void *name,

static MPI_Comm c_comm(const MPI_Fint *comm)
{
    return may_convert_handles() ? PMPI_Comm_f2c(*comm) : MPI_COMM_NULL;
}

static MPI_Group c_group(const MPI_Fint *group)
{
    return may_convert_handles() ? PMPI_Group_f2c(*group) : MPI_GROUP_NULL;
}

#define FORTRAN_WRAPPER(name, NAME, call, CALLERS, after, PARAMETERS)                              \
    FORTRAN_ENTRY(name, NAME,                                                                      \
                  (MPI_Fint * comm, PARAMETERS(ADDRESS) MPI_Fint * newcomm, MPI_Fint * ierror))    \
    {                                                                                              \
        struct watch_scope scope;                                                                  \
        MPI_Fint result;                                                                           \
                                                                                                   \
        BEGIN_##CALLERS(call, c_comm(comm), c_group(group));                                       \
        NEXT_FORTRAN(name)(comm, PARAMETERS(ARGUMENT) newcomm, &result);                           \
        if (result == MPI_SUCCESS && may_convert_handles()) {                                      \
            watch_setup(&scope, c_comm(comm), c_comm(newcomm));                                    \
            result = after(c_comm(comm), c_comm(newcomm));                                         \
        }                                                                                          \
        fortran_return(ierror, end(&scope, result));                                               \
    }

#define WRAP_FORTRAN(NAME, Name, name, ...)                                                        \
    FORTRAN_WRAPPER(mpi_##name, MPI_##NAME, CALL_##NAME, __VA_ARGS__)

static int after_fortran_idup(const struct watch_scope *scope, MPI_Fint old, MPI_Fint made,
                              MPI_Fint *fortran_request)
{
    MPI_Request request = PMPI_Request_f2c(*fortran_request);
    int result = after_idup(scope, PMPI_Comm_f2c(old), PMPI_Comm_f2c(made), &request);

    *fortran_request = PMPI_Request_c2f(request);
    watch_idup(scope, PMPI_Comm_f2c(old), (uintptr_t)*fortran_request);
    return result;
}

#define WRAP_FORTRAN_NONBLOCKING(NAME, Name, name, PARAMETERS)                                     \
    FORTRAN_ENTRY(mpi_##name, MPI_##NAME,                                                          \
                  (MPI_Fint * comm, PARAMETERS(ADDRESS) MPI_Fint * newcomm, MPI_Fint * request,    \
                   MPI_Fint * ierror))                                                             \
    {                                                                                              \
        struct watch_scope scope;                                                                  \
        MPI_Fint result;                                                                           \
                                                                                                   \
        begin(&scope, CALL_##NAME, c_comm(comm), CALL_SITE);                                       \
        NEXT_FORTRAN(mpi_##name)(comm, PARAMETERS(ARGUMENT) newcomm, request, &result);            \
        if (result == MPI_SUCCESS && may_convert_handles())                                        \
            result = after_fortran_idup(&scope, *comm, *newcomm, request);                         \
        fortran_return(ierror, end(&scope, result));                                               \
    }

CONSTRUCTORS(WRAP_FORTRAN)
NONBLOCKING_CONSTRUCTORS(WRAP_FORTRAN_NONBLOCKING)
#ifdef OMPI_HAVE_MPI_EXT_FTMPI
FORTRAN_WRAPPER(mpix_comm_shrink, MPIX_COMM_SHRINK, CALL_COMM_SHRINK, PARENT, after_subset,
                NO_PARAMETERS)
#endif

#ifdef HAVE_MPI_4_CALLS
FORTRAN_ENTRY(mpi_comm_create_from_group, MPI_COMM_CREATE_FROM_GROUP,
              (MPI_Fint * group, char *tag, MPI_Fint *info, MPI_Fint *handler, MPI_Fint *newcomm,
               MPI_Fint *ierror, size_t tag_length))
{
    struct watch_scope scope;
    MPI_Fint result;

    BEGIN_GROUP(CALL_COMM_CREATE_FROM_GROUP, MPI_COMM_NULL, c_group(group));
    NEXT_FORTRAN(mpi_comm_create_from_group)
    (group, tag, info, handler, newcomm, &result, tag_length);
    if (result == MPI_SUCCESS) {
        watch_setup(&scope, MPI_COMM_NULL, PMPI_Comm_f2c(*newcomm));
        result = after_group(PMPI_Comm_f2c(*newcomm));
    }
    fortran_return(ierror, end(&scope, result));
}
#endif

FORTRAN_ENTRY(mpi_comm_set_name, MPI_COMM_SET_NAME,
              (MPI_Fint * comm, char *name, MPI_Fint *ierror, size_t name_length))
{
    MPI_Fint result;

    NEXT_FORTRAN(mpi_comm_set_name)(comm, name, &result, name_length);
    if (may_convert_handles())
        after_naming(PMPI_Comm_f2c(*comm));
    fortran_return(ierror, result);
}
#endif
