#include "session.h"

#include "fortran.h"
#include "init.h"
#include "interposer.h"
#include "linkage.h"
#include "pmpi_private.h"

#include <pthread.h>

/* Open MPI 4 and 5 share a library name, and a build for 5 must still load where 4 lacks these. */
#if defined(OPEN_MPI) && defined(HAVE_MPI_4_CALLS)
#pragma weak PMPI_Comm_create_from_group
#pragma weak PMPI_Group_from_session_pset
#pragma weak PMPI_Session_f2c
#pragma weak PMPI_Session_finalize
#pragma weak PMPI_Session_init
#pragma weak ompi_mpi_instance_null
#endif

/* The handles change under `lock`, and only while the program has no session to make calls in. */
static struct {
    pthread_mutex_t lock;
    int open; /* the program's sessions */
    MPI_Comm self;
    MPI_Group world;
#ifdef HAVE_MPI_4_CALLS
    MPI_Session own;
#endif
} sessions = {.lock = PTHREAD_MUTEX_INITIALIZER, .self = MPI_COMM_NULL};

MPI_Comm session_self(void)
{
    return sessions.self;
}

void session_attach_runtime(void)
{
    int world_rank;

    if (sessions.self == MPI_COMM_NULL)
        return;
    PMPI_Group_rank(sessions.world, &world_rank);
    tutti_private_attach(sessions.self, world_rank);
}

static bool contains(MPI_Group world, MPI_Comm comm)
{
    MPI_Group group, outside;
    int count;

    PMPI_Comm_group(comm, &group);
    PMPI_Group_difference(group, world, &outside);
    PMPI_Group_size(outside, &count);
    PMPI_Group_free(&outside);
    PMPI_Group_free(&group);
    return count == 0;
}

bool is_within_world(MPI_Comm comm)
{
    MPI_Group world;

    if (interposer.world != RUNNING)
        return sessions.self != MPI_COMM_NULL && contains(sessions.world, comm);
    PMPI_Comm_group(MPI_COMM_WORLD, &world);

    bool within = contains(world, comm);
    PMPI_Group_free(&world);
    return within;
}

bool is_alone_in_larger_world(MPI_Comm comm)
{
    int size, world_size;

    PMPI_Comm_size(comm, &size);
    PMPI_Group_size(sessions.world, &world_size);
    return size == 1 && world_size > 1;
}

#ifdef HAVE_MPI_4_CALLS

/* The program's session comes first, since the first one may set the process's thread level. */
static int after_init(int result)
{
    MPI_Group self;

    pthread_mutex_lock(&sessions.lock);
    if (result == MPI_SUCCESS && sessions.open++ == 0) {
        interposer.threaded = true;
        PMPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &sessions.own);
        PMPI_Group_from_session_pset(sessions.own, "mpi://WORLD", &sessions.world);
        PMPI_Group_from_session_pset(sessions.own, "mpi://SELF", &self);
        PMPI_Comm_create_from_group(self, "tutti", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL,
                                    &sessions.self);
        PMPI_Group_free(&self);
    }
    pthread_mutex_unlock(&sessions.lock);
    return result;
}

/* UCX stays up until the process ends, since peers keep its address for a later session. */
static void before_finalize(MPI_Session session)
{
    pthread_mutex_lock(&sessions.lock);
    if (session != MPI_SESSION_NULL && sessions.open > 0 && --sessions.open == 0) {
        if (interposer.world != RUNNING)
            interposer_stop();
        PMPI_Comm_free(&sessions.self);
        PMPI_Group_free(&sessions.world);
        PMPI_Session_finalize(&sessions.own);
    }
    pthread_mutex_unlock(&sessions.lock);
}

int MPI_Session_init(MPI_Info info, MPI_Errhandler errhandler, MPI_Session *session)
{
    linkage_refuse_other_mpi();
    return after_init(NEXT(MPI_Session_init)(info, errhandler, session));
}

int MPI_Session_finalize(MPI_Session *session)
{
    before_finalize(session ? *session : MPI_SESSION_NULL);
    return NEXT(MPI_Session_finalize)(session);
}

#ifdef HAVE_FORTRAN_ENTRIES
FORTRAN_ENTRY(mpi_session_init, MPI_SESSION_INIT,
              (MPI_Fint * info, MPI_Fint *errhandler, MPI_Fint *session, MPI_Fint *ierror))
{
    MPI_Fint result;

    linkage_refuse_other_mpi();
    NEXT_FORTRAN(mpi_session_init)(info, errhandler, session, &result);
    fortran_return(ierror, after_init(result));
}

FORTRAN_ENTRY(mpi_session_finalize, MPI_SESSION_FINALIZE, (MPI_Fint * session, MPI_Fint *ierror))
{
    MPI_Fint result;

    before_finalize(PMPI_Session_f2c(*session));
    NEXT_FORTRAN(mpi_session_finalize)(session, &result);
    fortran_return(ierror, result);
}
#endif

#endif
