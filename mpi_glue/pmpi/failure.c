#include "failure.h"

#include "base/basics.h"
#include "base/text.h"
#include "interposer.h"
#include "session.h"
#include "tutti_private.h"
#include "ulfm.h"
#include "watch/monitor.h"
#include "watch/record.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#define PREFIX "tutti: "

#define READER_SECONDS 0.5

/* An error may end the job next, and Hydra then drops what is still in the pipe. */
static void wait_for_reader(void)
{
    struct stat file;
    int unread = 0;

    if (fstat(STDERR_FILENO, &file) != 0 || !S_ISFIFO(file.st_mode))
        return;
    for (double end = now() + READER_SECONDS;
         ioctl(STDERR_FILENO, FIONREAD, &unread) == 0 && unread > 0 && now() < end;)
        nanosleep(&(struct timespec){.tv_nsec = 200000}, NULL);
}

/* fprintf() would take 8 KiB of stack for stderr. */
void print_error(const char *format, ...)
{
    char text[1536] = PREFIX;
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text + strlen(PREFIX), sizeof text - sizeof PREFIX, format, arguments);
    va_end(arguments);
    text[strlen(text)] = '\n';
    fputs(text, stderr);
    wait_for_reader();
}

void print_long_error(const char *text)
{
    struct iovec parts[] = {{PREFIX, strlen(PREFIX)}, {(char *)text, strlen(text)}, {"\n", 1}};

    if (writev(STDERR_FILENO, parts, LENGTH_OF(parts)) > 0)
        wait_for_reader();
}

/* All ranks of a communicator get these with the same text. */
static bool is_shared(tutti_status status)
{
    return status == TUTTI_ERR_MISMATCH || status == TUTTI_ERR_TIMEOUT ||
           status == TUTTI_ERR_ABORTED || status == TUTTI_ERR_PEER_LOST;
}

int print_failure(MPI_Comm comm, tutti_status status)
{
    return print_failure_in(comm, 0, status);
}

int print_failure_in(MPI_Comm comm, unsigned sequence, tutti_status status)
{
    int fault = interposer.fault_tolerant ? ulfm_cause(comm, status) : MPI_SUCCESS;

    /* An abort that only follows from a fault that MPI has found needs no message. */
    if ((fault == MPI_SUCCESS || status != TUTTI_ERR_ABORTED) &&
        !(is_shared(status) &&
          monitor_print_failure(comm, sequence, status, tutti_private_error_text())))
        print_error("%s", tutti_private_error_text());
    if (fault != MPI_SUCCESS)
        return fault;
    switch (status) {
    case TUTTI_ERR_INVALID:
        return MPI_ERR_BUFFER; /* the wrappers have checked the other arguments */
    case TUTTI_ERR_UNSUPPORTED:
        return MPI_ERR_UNSUPPORTED_OPERATION;
    case TUTTI_ERR_NO_MEMORY:
        return MPI_ERR_NO_MEM;
    case TUTTI_ERR_MISMATCH:
        return starts_with(tutti_private_error_text(), TUTTI_PRIVATE_TRUNCATION) ? MPI_ERR_TRUNCATE
                                                                                 : MPI_ERR_NOT_SAME;
    default:
        return MPI_ERR_OTHER;
    }
}

int abort_on_failure(tutti_comm *comm, int error_class)
{
    if (comm && (error_class == MPI_ERR_NO_MEM || error_class == MPI_ERR_OTHER))
        tutti_comm_abort(comm);
    return error_class;
}

int raise_error(MPI_Comm comm, int error_class)
{
    /* A request may outlive its communicator. */
    if (comm == MPI_COMM_NULL)
        comm = mpi_is_up() ? MPI_COMM_WORLD : session_self();
    watch_before_handler();
    PMPI_Comm_call_errhandler(comm, error_class);
    return error_class;
}

int out_of_memory(const char *what)
{
    print_error("no memory for %s", what);
    return MPI_ERR_NO_MEM;
}
