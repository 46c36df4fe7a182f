/* Plain MPI programs that know nothing of Tutti. Each scenario checks its own results, and the
 * test that launches it checks the report. */
#ifndef TUTTI_TESTS_PMPI_PROGRAM_H
#define TUTTI_TESTS_PMPI_PROGRAM_H

#include <mpi.h>
#include <stdbool.h>
#include <stddef.h>

#if defined(OPEN_MPI) && __has_include(<mpi-ext.h>)
#include <mpi-ext.h>
#endif

#if MPI_VERSION >= 4 || (defined(OPEN_MPI) && OMPI_MAJOR_VERSION >= 5)
#define HAVE_MPI_4_CALLS 1
#define PERSISTENT(Name) MPI_##Name
#else
#define PERSISTENT(Name) MPIX_##Name
#endif

/* The sources that use these are built a second time, for MPI's large-count calls. */
#if defined(LARGE_COUNTS) && MPI_VERSION >= 4
typedef MPI_Count count_type;
typedef MPI_Aint offset_type;
#define SIZED(name) name##_c
#else
typedef int count_type;
typedef int offset_type;
#define SIZED(name) name
#endif

#define LENGTH_OF(array) ((int)(sizeof(array) / sizeof *(array)))

/* In MPI_COMM_WORLD. */
extern int rank, size;

enum { WITHOUT_INIT = -1 };

/* Defines `program NAME`. It runs after MPI has been initialized at the thread level. */
#define SCENARIO_AT(name, level)                                                                   \
    static void name(void);                                                                        \
    __attribute__((constructor)) static void register_##name(void)                                 \
    {                                                                                              \
        register_scenario(#name, name, level);                                                     \
    }                                                                                              \
    static void name(void)
#define SCENARIO(name) SCENARIO_AT(name, MPI_THREAD_SINGLE)

void register_scenario(const char *name, void (*run)(void), int level);

#define CHECK(claim) CHECK_THAT(claim, "%s", #claim)
#define CHECK_THAT(claim, ...) ((claim) ? (void)0 : fail_at(__FILE__, __LINE__, __VA_ARGS__))

__attribute__((format(printf, 3, 4))) _Noreturn void fail_at(const char *file, int line,
                                                             const char *format, ...);

/* Ends the program on all ranks, with the status that means "skipped". */
_Noreturn void skip(const char *why);

/* Zeroed memory, or the end of the program. */
void *allocate(size_t count, size_t item_bytes);

void sleep_for(double seconds);

/* Each runs `function` on a thread with such a stack, and waits for it. */
void run_on_stack_of(size_t bytes, void *(*function)(void *), void *argument);
void run_on_16_kib(void *(*function)(void *), void *argument);

/* Returns the inode of the file behind an address in shared pages, or else 0. Such pages lie at the
 * offset that equals their address, which tells them from the shared memory of an MPI. */
unsigned long shared_inode(const void *address);

/* Skips the scenario if /dev/shm is too small for blocks to be shared. */
void need_room_to_share(void);

/* One allreduce, whose result shows that `comm` has the members that MPI says it has. */
void check_members(MPI_Comm comm);

#endif
