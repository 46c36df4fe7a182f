/* What libtutti exports to Tutti's other libraries, tools and tests. It is not installed, and may
 * change in any release. */
#ifndef TUTTI_PRIVATE_H
#define TUTTI_PRIVATE_H

#include "tutti.h"

#include <stdint.h>
#include <stdio.h>

/* These export fail(), warn() and error_text(), which base/error.h describes. */
__attribute__((format(printf, 2, 3))) tutti_status tutti_private_fail(tutti_status status,
                                                                      const char *format, ...);
__attribute__((format(printf, 1, 2))) void tutti_private_warn(const char *format, ...);
const char *tutti_private_error_text(void);

/* Copies this process's value of a variable such as "TUTTI_TIMEOUT" to `text`, for use where the
 * ranks have not agreed on settings. Like those, it has no surrounding spaces. Returns `text`,
 * which is "" if the variable is unset. */
const char *tutti_private_own_setting(const char *variable, char *text, size_t capacity);

/* Likewise in seconds. That is the default if it is unset, and INFINITY if it is not a duration. */
double tutti_private_own_seconds(const char *variable);

/* Likewise for the variable's `text`, which may be "". */
double tutti_private_seconds(const char *variable, const char *text);

/* Gives numbers that are equal for processes that share a kernel, and a network namespace. */
void tutti_private_identify_host(uint64_t *kernel, uint64_t *network);

/* These export interfaces_list() and interfaces_choose(), which p2p/interfaces.h describes. */
struct interface;
tutti_status tutti_private_list_interfaces(const char *include, const char *exclude,
                                           struct interface **list, size_t *count);
void tutti_private_choose_interfaces(const struct interface *own, size_t own_count,
                                     const struct interface *all, size_t all_count, char *names);

/* Returns false, with `on` unchanged, unless `text` is a setting's word for on or off. */
bool tutti_private_parse_flag(const char *text, bool *on);

/* Parses the `text` of TUTTI_REPORT, which is "" if that is unset. */
enum report_kind { NO_REPORT, REPORT_AS_TABLE, REPORT_AS_JSON };
#define REPORT_SUFFIX ".json"
tutti_status tutti_private_parse_report(const char *text, enum report_kind *kind);

/* Exports stack_call(), which base/stack.h describes. */
void tutti_private_stack_call(void (*function)(void *argument), void *argument);

/* The payload bytes that this process has received, by transport. */
struct tutti_private_traffic {
    uint64_t shm, ucx, cuda;
    /* Point-to-point bytes that UCX itself wrote to a GPU, and that Tutti's kernel wrote. */
    uint64_t ucx_to_gpu, unpacked;
};
struct tutti_private_traffic tutti_private_traffic(void);

/* ---- For the interposer ---- */

/* Leaves the stall warnings and the deadline of `comm` to the interposer's monitor. The runtime's
 * own deadline then comes `grace` seconds later. */
void tutti_private_set_watched(tutti_comm *comm, double grace);

/* Fails the communicator with TUTTI_ERR_TIMEOUT and that text. */
void tutti_private_time_out(tutti_comm *comm, const char *text);

/* Returns the agreed text of a setting, such as "TUTTI_REPORT", or NULL if no rank set it. */
const char *tutti_private_setting(const tutti_comm *comm, const char *name);

/* Replaces the name that messages give the communicator. */
void tutti_private_set_name(tutti_comm *comm, const char *name);

/* Marks later calls on `comm` as intercepted MPI calls. `caller`, which is not 0, tells the naming
 * function which call it is. Such calls never join a thread's open group, and they accept some
 * arguments that MPI libraries tolerate. */
void tutti_private_set_caller(tutti_comm *comm, unsigned char caller);

/* The name that messages give an intercepted call, and its name in TUTTI_DISABLE or NULL.
 * `collective` is an enum collective. */
struct tutti_private_call_name {
    const char *function, *word;
};
typedef struct tutti_private_call_name tutti_private_naming(unsigned char caller, int collective);
void tutti_private_set_naming(tutti_private_naming *naming);

/* Starts the error message when an intercepted call would receive more than it has room for. */
#define TUTTI_PRIVATE_TRUNCATION "size mismatch"

/* Starts the error message when the interposer is refused a communicator by choice, and not by a
 * fault. */
#define TUTTI_PRIVATE_LEFT_TO_MPI "communicators that span nodes stay with MPI"

/* The nonblocking form of tutti_comm_dup(). The copy can be used once the work is done. */
tutti_status tutti_private_idup(tutti_comm *comm, tutti_comm **copy, tutti_work **work);

/* A rank's neighbours in a topology, in the order of their blocks. A rank may be listed several
 * times, and a negative number stands for a missing neighbour.
 *
 * In a graph, the nth block that one rank sends to another is the nth that arrives from it. A
 * Cartesian topology lists the lower and the upper neighbour of each dimension, on both sides, and
 * what a rank sends to its lower neighbour arrives there from the upper one. */
struct tutti_private_neighbors {
    const int *sources, *destinations;
    int indegree, outdegree;
    bool cartesian;
};

/* Each rank calls it once, before its first neighbourhood collective. It involves no other rank. */
tutti_status tutti_private_set_neighbors(tutti_comm *comm,
                                         const struct tutti_private_neighbors *neighbors);

/* The send or receive arguments of a call, which uses those that its MPI call has. */
struct tutti_private_side {
    const void *buffer;
    size_t count;
    tutti_type type;
    const size_t *counts;
    const ptrdiff_t *displacements;
    const tutti_type *types;
};

/* Runs the neighbourhood collective `collective`, an enum collective. It blocks if `work` is NULL.
 */
tutti_status tutti_private_neighbor_collective(int collective,
                                               const struct tutti_private_side *send,
                                               const struct tutti_private_side *recv,
                                               tutti_comm *comm, tutti_work **work);

/* Unlike tutti_work_test(), it advances nothing. */
bool tutti_private_work_is_done(const tutti_work *work);

/* Stops the progress thread and UCX. It is called once MPI_Finalize has returned. */
void tutti_private_finalized(void);

/* ---- For MPI_Alloc_mem and the shared heap ---- */

/* Smaller allocations are never shared. */
#define TUTTI_PRIVATE_SHARED_BYTES 16384

/* Returns the folder in which to share pages, or NULL if no other rank would map them. */
const char *tutti_private_sharing_folder(const tutti_comm *comm);

/* Returns a rank's equal part of its control group's memory limit, or SIZE_MAX. */
size_t tutti_private_memory_share(const tutti_comm *comm);

/* Replaces unused anonymous pages by zeroed ones that the node's other ranks can map. If shared
 * memory is short it returns false, and the pages stay private. Only the first call's folder
 * counts. Neither this nor the next allocates memory or changes errno. */
bool tutti_private_share_pages(const char *folder, void *start, size_t bytes);

/* Gives the memory behind shared or private pages back to the system, and leaves zeroed private
 * ones. It returns false, and changes nothing, during a fork or if too many ranges would result. */
bool tutti_private_release_pages(void *start, size_t bytes);

/* Registers the fork handlers of shared pages. It is also a constructor of the library. */
void tutti_private_prepare_sharing(void);

/* This is in libtutti-heap, which only some jobs load. It gives back the free pages whose time for
 * reuse has passed. jemalloc itself does so only every so many large allocations, and its own
 * background thread would outlive MPI_Finalize. */
void tutti_private_decay_heap(void);

/* ---- For libnccl ---- */

/* Closes the listener of an ID that no rank will use, if that answers within a second. */
void tutti_private_drop_unique_id(const tutti_unique_id *id);

/* The GPU of this thread's current context, and the one that holds `pointer`; or -1. */
int tutti_private_current_gpu(void);
int tutti_private_gpu_of(const void *pointer);

/* From now on, a default stream in a call on `comm` is that GPU's, whichever is current.
 * Before the end of the group that makes `comm` from an ID, it also tells set-up the rank's GPU. */
void tutti_private_set_gpu(tutti_comm *comm, int gpu);

/* Like tutti_reduce_scatter(), where `recv` is this rank's block of `send`. */
tutti_status tutti_private_reduce_scatter_in_place(const void *send, void *recv, size_t count,
                                                   tutti_type type, tutti_op op, tutti_comm *comm,
                                                   tutti_stream stream, tutti_work **work);

/* Like tutti_comm_shrink(). While it waits, it asks `is_aborted` four times a second. */
tutti_status tutti_private_shrink(tutti_comm *comm, const int *excluded, int count,
                                  bool (*is_aborted)(const void *context), const void *context,
                                  tutti_comm **rest);

/* Queues a copy on a stream, which is understood as in a call on `comm`. */
tutti_status tutti_private_copy(void *to, const void *from, size_t bytes, const tutti_comm *comm,
                                tutti_stream stream);

/* Waits until no call on `comm` is under way, and returns false if one still is after `seconds`. */
bool tutti_private_drain(tutti_comm *comm, double seconds);

/* Whether a graph that still exists has captured calls on `comm`. */
bool tutti_private_has_graphs(const tutti_comm *comm);

/* Says that the program counts as having given up on the communicator in `seconds`, unless this is
 * called again by then. A call that has stalled then gets its stall warning at once. */
void tutti_private_give_up_in(tutti_comm *comm, double seconds);

/* Returns the seconds spent waiting for late ranks on `comm` since the last call of this function.
 * `rank` gets the one that was last waited for, or -1. Intercepted MPI calls are not counted. */
double tutti_private_take_lateness(tutti_comm *comm, int *rank);

/* ---- For the tools ---- */

/* Prints every setting with its value in this environment, or as the manual's Markdown table. */
tutti_status tutti_private_print_settings(FILE *out, bool markdown);

/* Prints what was built and what this machine has: vector unit, caches, UCX and GPUs. */
void tutti_private_print_features(FILE *out);

/* What set-up found and chose in this rank's node. */
struct tutti_private_node {
    bool single_copy, single_copy_switched_off;
    size_t chunk, best_chunk; /* the first is smaller where shared memory is short */
    size_t best_footprint;    /* the node's shared memory with the best chunk */
};

/* Returns the folder that backs the node's shared memory. */
const char *tutti_private_describe_node(const tutti_comm *comm, struct tutti_private_node *node);

/* Checks this environment as set-up would, and prints what the file in TUTTI_TUNING says. */
tutti_status tutti_private_check_settings(FILE *out);

/* Replaces the tuning by that of `text`. All ranks do so between the same calls, with none open. */
tutti_status tutti_private_tune(tutti_comm *comm, const char *text);

int tutti_private_nodes(const tutti_comm *comm);

/* Returns the name of the `index`th algorithm as TUTTI_ALGORITHM takes it, or NULL past the
 * last. */
const char *tutti_private_algorithm(int index);

/* Prints the conditions under which each algorithm is chosen. */
void tutti_private_print_rules(FILE *out);

#endif
