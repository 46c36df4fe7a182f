/* Tutti: collective operations on host and GPU buffers.
 *
 * Unless shown otherwise a call returns a tutti_status, and tutti_last_error() describes a failure.
 * A call that returns TUTTI_ERR_INVALID or TUTTI_ERR_UNSUPPORTED has changed no buffer and leaves
 * the communicator usable. Any other failure of an operation fails its communicator on every rank.
 * Once an error is reported, nothing writes to the operation's buffers.
 *
 * All ranks of a communicator call its collectives in the same order, one thread at a time.
 * Different communicators may be used by different threads at once.
 */
#ifndef TUTTI_H
#define TUTTI_H

#include <stdbool.h>
#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

#define TUTTI_VERSION_MAJOR 0
#define TUTTI_VERSION_MINOR 1
#define TUTTI_VERSION_PATCH 0

/* ---- Status ---- */

typedef enum {
    TUTTI_OK = 0,
    TUTTI_ERR_INVALID = 1,     /* a bad argument or setting */
    TUTTI_ERR_UNSUPPORTED = 2, /* a valid request that this build or machine cannot serve */
    TUTTI_ERR_NO_MEMORY = 3,
    TUTTI_ERR_MISMATCH = 4, /* the ranks made different calls */
    TUTTI_ERR_TIMEOUT = 5,
    TUTTI_ERR_ABORTED = 6,
    TUTTI_ERR_PEER_LOST = 7,
    TUTTI_ERR_SYSTEM = 8 /* the operating system, MPI, UCX or CUDA failed */
} tutti_status;

/** Describes this thread's last failure. The text is valid until the thread's next failing call. */
const char *tutti_last_error(void);

/** The name of a status, such as "TUTTI_ERR_TIMEOUT". */
const char *tutti_status_name(tutti_status status);

/** The version of the library that is loaded, such as "0.1.0". */
const char *tutti_version(void);

/* ---- Types ---- */

typedef struct tutti_type_object *tutti_type;

#define TUTTI_INT8 ((tutti_type)1)
#define TUTTI_INT16 ((tutti_type)2)
#define TUTTI_INT32 ((tutti_type)3)
#define TUTTI_INT64 ((tutti_type)4)
#define TUTTI_UINT8 ((tutti_type)5)
#define TUTTI_UINT16 ((tutti_type)6)
#define TUTTI_UINT32 ((tutti_type)7)
#define TUTTI_UINT64 ((tutti_type)8)
#define TUTTI_FLOAT16 ((tutti_type)9)
#define TUTTI_BFLOAT16 ((tutti_type)10)
#define TUTTI_FLOAT32 ((tutti_type)11)
#define TUTTI_FLOAT64 ((tutti_type)12)
#define TUTTI_LONG_DOUBLE ((tutti_type)13)
#define TUTTI_COMPLEX64 ((tutti_type)14)  /* two float32 */
#define TUTTI_COMPLEX128 ((tutti_type)15) /* two float64 */
#define TUTTI_LONG_DOUBLE_COMPLEX ((tutti_type)16)
#define TUTTI_BYTE ((tutti_type)17)
#define TUTTI_BOOL ((tutti_type)18)
/* Pairs for TUTTI_MINLOC and TUTTI_MAXLOC, laid out as C lays out struct { value; index; }. */
#define TUTTI_INT16_INT32 ((tutti_type)19)
#define TUTTI_INT32_INT32 ((tutti_type)20)
#define TUTTI_INT64_INT32 ((tutti_type)21)
#define TUTTI_FLOAT32_INT32 ((tutti_type)22)
#define TUTTI_FLOAT64_INT32 ((tutti_type)23)
#define TUTTI_LONG_DOUBLE_INT32 ((tutti_type)24)
#define TUTTI_FLOAT32_FLOAT32 ((tutti_type)25)
#define TUTTI_FLOAT64_FLOAT64 ((tutti_type)26)
/* The OCP 8-bit floats. They accumulate as float32 and round once, to the nearest finite value. */
#define TUTTI_FLOAT8_E4M3 ((tutti_type)27)
#define TUTTI_FLOAT8_E5M2 ((tutti_type)28)

/** `count` items of `item`, one extent apart. */
tutti_status tutti_type_contiguous(size_t count, tutti_type item, tutti_type *type);

/** `count` blocks of `block_length` items, whose starts are `stride_bytes` apart. */
tutti_status tutti_type_vector(size_t count, size_t block_length, ptrdiff_t stride_bytes,
                               tutti_type item, tutti_type *type);

/** `count` blocks, block i being `block_lengths[i]` items at `byte_offsets[i]`. */
tutti_status tutti_type_indexed(size_t count, const size_t *block_lengths,
                                const ptrdiff_t *byte_offsets, tutti_type item, tutti_type *type);

/** A box of `subsizes` items at `starts` in an array of `sizes`, whose last dimension varies
 * fastest. Its extent is the whole array's. */
tutti_status tutti_type_subarray(int dimensions, const size_t *sizes, const size_t *subsizes,
                                 const size_t *starts, tutti_type item, tutti_type *type);

/** As tutti_type_indexed(), with a type for each block. The extent is padded as C pads a struct. */
tutti_status tutti_type_struct(size_t count, const size_t *block_lengths,
                               const ptrdiff_t *byte_offsets, const tutti_type *items,
                               tutti_type *type);

/** The data of `item`, with a new lower bound and extent in bytes. */
tutti_status tutti_type_resized(tutti_type item, ptrdiff_t lower_bound, ptrdiff_t extent,
                                tutti_type *type);

/** Releases a derived type. Types and operations that use it keep working. */
tutti_status tutti_type_free(tutti_type type);

/** The bytes of data in one item, gaps left out. */
tutti_status tutti_type_size(tutti_type type, size_t *bytes);

/** Where an item starts, and the distance in bytes from one item to the next. */
tutti_status tutti_type_extent(tutti_type type, ptrdiff_t *lower_bound, ptrdiff_t *extent);

/* ---- Ops ---- */

typedef struct tutti_op_object *tutti_op;

#define TUTTI_SUM ((tutti_op)1)
#define TUTTI_PROD ((tutti_op)2)
#define TUTTI_MIN ((tutti_op)3)
#define TUTTI_MAX ((tutti_op)4)
#define TUTTI_AVG ((tutti_op)5)
#define TUTTI_LAND ((tutti_op)6)
#define TUTTI_LOR ((tutti_op)7)
#define TUTTI_LXOR ((tutti_op)8)
#define TUTTI_BAND ((tutti_op)9)
#define TUTTI_BOR ((tutti_op)10)
#define TUTTI_BXOR ((tutti_op)11)
#define TUTTI_MINLOC ((tutti_op)12)
#define TUTTI_MAXLOC ((tutti_op)13)

/** Sets `right[i] = left[i] op right[i]` for `count` items in host memory, laid out as the call's
 * type says. It must not call Tutti. A nonblocking operation may run it on another thread. */
typedef void tutti_op_function(const void *left, void *right, size_t count, void *context);

/** Makes an op from an associative function. One that does not commute keeps rank order. */
tutti_status tutti_op_create(tutti_op_function *function, void *context, bool commutative,
                             tutti_op *op);

/** Makes a sum in which each rank first multiplies its input by its own scalar. Each product is
 * rounded to `type`, which is a predefined integer or real type other than long double, and which
 * the operation's type must be made of. A scalar in host memory is read by this call. One in GPU
 * memory is read each time that an operation runs, and must live until then. */
tutti_status tutti_op_create_scaled_sum(const void *scalar, tutti_type type, tutti_op *op);

/** Releases a user op or a scaled sum. Operations that use it keep working. */
tutti_status tutti_op_free(tutti_op op);

/* ---- Communicators ---- */

typedef struct tutti_comm tutti_comm;
typedef struct tutti_work tutti_work;

typedef struct {
    unsigned char bytes[16];
} tutti_id;

/** Start from TUTTI_OPTIONS_INIT. A zero field takes its default, and later releases append. */
typedef struct {
    size_t size;      /* sizeof(tutti_options) as the caller was compiled */
    double timeout;   /* seconds for each operation; 0: TUTTI_TIMEOUT; INFINITY: none */
    const char *name; /* shown in messages */
} tutti_options;

/* clang-format off */
#define TUTTI_OPTIONS_INIT {sizeof(tutti_options), 0, NULL}
/* clang-format on */

/** The colour of a rank that opts out of a split. */
#define TUTTI_NO_COLOR (-1)

/** Makes `n` ranks in this process, rank i for GPU `devices[i]`, or for host memory alone if
 * `devices` is NULL. A device may repeat. Drive them by a thread each, or by one in a group. */
tutti_status tutti_comm_init_all(int n, const int *devices, const tutti_options *options,
                                 tutti_comm **comms);

typedef struct {
    unsigned char bytes[128];
} tutti_unique_id;

/** Makes the ID of one new communicator, and listens on a TCP port until its ranks have come. Carry
 * the ID to them by MPI_Bcast(), a file or a store. It holds a secret, so show it to nobody else.
 * This process need not have a rank, but must live until they have their communicator. */
tutti_status tutti_get_unique_id(tutti_unique_id *id);

/** Collective over the `size` ranks that give this ID. Makes a communicator from a unique ID,
 * without MPI. A process may have several of the ranks, with a thread for each, or in a group. The
 * timeout also limits the wait for the other ranks. In a group it gives the communicator at once,
 * and tutti_comm_abort() on that ends the wait. */
tutti_status tutti_comm_init_rank(int size, const tutti_unique_id *id, int rank,
                                  const tutti_options *options, tutti_comm **comm);

/** Collective. Makes a communicator of the ranks that give `color`, ordered by `key` and then by
 * rank. A rank that gives TUTTI_NO_COLOR gets NULL. */
tutti_status tutti_comm_split(tutti_comm *comm, int color, int key, tutti_comm **part);

/** Collective. Makes a communicator with the same ranks and timeout, and an ID of its own. */
tutti_status tutti_comm_dup(tutti_comm *comm, tutti_comm **copy);

/** Collective over the survivors of a communicator, failed or not: makes one without the `count`
 * ranks in `excluded`, which take no part. All survivors give the same list, and keep their order.
 * It blocks, and cannot be called in a group. */
tutti_status tutti_comm_shrink(tutti_comm *comm, const int *excluded, int count, tutti_comm **rest);

/** The ID, which is equal on all members and differs between any two communicators. */
tutti_id tutti_comm_id(const tutti_comm *comm);

/** This rank's number, or -1 for NULL. */
int tutti_comm_rank(const tutti_comm *comm);

/** The number of ranks, or -1 for NULL. */
int tutti_comm_size(const tutti_comm *comm);

/** The node of `rank`, or -1 if there is no such rank. Ranks of a node share memory, and nodes are
 * numbered from 0 in the order of their lowest ranks. */
int tutti_comm_node(const tutti_comm *comm, int rank);

/** The path or algorithm that the last finished collective took, for people to read. */
const char *tutti_comm_last_path(const tutti_comm *comm);

/** The communicator's first failure, which stays. Later operations fail with it at entry. */
tutti_status tutti_comm_status(const tutti_comm *comm);

/** Fails the communicator on every rank. Safe from any thread, at any time, and twice. */
tutti_status tutti_comm_abort(tutti_comm *comm);

/** Releases the communicator, without waiting for any peer. Operations under way still finish. */
tutti_status tutti_comm_destroy(tutti_comm *comm);

/* ---- Operations ----
 *
 * With TUTTI_NO_STREAM and `work` NULL an operation blocks. Otherwise it returns at once, and its
 * buffers belong to Tutti until it is done. So do its arrays of counts, displacements and types,
 * but on a stream only until the call, or its group, has returned. A communicator's first calls on
 * a stream may wait briefly for the peers to connect.
 *
 * On a stream an operation starts after what is queued there. With `work` NULL, later work on the
 * stream waits for it, and tutti_comm_status() tells of a failure. With a work handle it runs
 * beside the stream until tutti_work_join(). A stream that is capturing a CUDA graph captures
 * the operation, which then runs in each replay; its work can only be joined, within that capture.
 * A user's op cannot be captured. In a node, a call in which some ranks are on streams with GPU
 * buffers and others have host buffers needs TUTTI_STREAM_DIRECT=0.
 *
 * Displacements count extents of the type, except in tutti_alltoallw(), where they count bytes.
 */

/** A cudaStream_t, or TUTTI_NO_STREAM. With that, an operation on GPU buffers starts after what is
 * queued on CUDA's legacy default stream. */
typedef struct CUstream_st *tutti_stream;
#define TUTTI_NO_STREAM ((tutti_stream)-1)

/** In place of a buffer, where and as MPI allows MPI_IN_PLACE. */
#define TUTTI_IN_PLACE ((void *)-1)

/** Returns once every rank has called it. */
tutti_status tutti_barrier(tutti_comm *comm, tutti_stream stream, tutti_work **work);

/** Copies the root's buffer to every rank. */
tutti_status tutti_broadcast(void *buffer, size_t count, tutti_type type, int root,
                             tutti_comm *comm, tutti_stream stream, tutti_work **work);

/** Gives every rank the reduction of all ranks' `send`. */
tutti_status tutti_allreduce(const void *send, void *recv, size_t count, tutti_type type,
                             tutti_op op, tutti_comm *comm, tutti_stream stream, tutti_work **work);

/** Gives the root the reduction of all ranks' `send`. */
tutti_status tutti_reduce(const void *send, void *recv, size_t count, tutti_type type, tutti_op op,
                          int root, tutti_comm *comm, tutti_stream stream, tutti_work **work);

/** Reduces one block of `recv_count` items for each rank, and gives rank r block r. */
tutti_status tutti_reduce_scatter(const void *send, void *recv, size_t recv_count, tutti_type type,
                                  tutti_op op, tutti_comm *comm, tutti_stream stream,
                                  tutti_work **work);

/** As tutti_reduce_scatter(), with `recv_counts[r]` items in block r. */
tutti_status tutti_reduce_scatterv(const void *send, void *recv, const size_t *recv_counts,
                                   tutti_type type, tutti_op op, tutti_comm *comm,
                                   tutti_stream stream, tutti_work **work);

/** Gives rank r the reduction of ranks 0 to r. */
tutti_status tutti_scan(const void *send, void *recv, size_t count, tutti_type type, tutti_op op,
                        tutti_comm *comm, tutti_stream stream, tutti_work **work);

/** Gives rank r the reduction of ranks 0 to r - 1, and leaves rank 0's `recv` unchanged. */
tutti_status tutti_exscan(const void *send, void *recv, size_t count, tutti_type type, tutti_op op,
                          tutti_comm *comm, tutti_stream stream, tutti_work **work);

/** Puts rank r's `send` in block r of every rank's `recv`. */
tutti_status tutti_allgather(const void *send, size_t send_count, tutti_type send_type, void *recv,
                             size_t recv_count, tutti_type recv_type, tutti_comm *comm,
                             tutti_stream stream, tutti_work **work);

/** As tutti_allgather(), with a count and a displacement for each block. */
tutti_status tutti_allgatherv(const void *send, size_t send_count, tutti_type send_type, void *recv,
                              const size_t *recv_counts, const ptrdiff_t *recv_displacements,
                              tutti_type recv_type, tutti_comm *comm, tutti_stream stream,
                              tutti_work **work);

/** Puts rank r's `send` in block r of the root's `recv`. */
tutti_status tutti_gather(const void *send, size_t send_count, tutti_type send_type, void *recv,
                          size_t recv_count, tutti_type recv_type, int root, tutti_comm *comm,
                          tutti_stream stream, tutti_work **work);

/** As tutti_gather(), with a count and a displacement for each block. */
tutti_status tutti_gatherv(const void *send, size_t send_count, tutti_type send_type, void *recv,
                           const size_t *recv_counts, const ptrdiff_t *recv_displacements,
                           tutti_type recv_type, int root, tutti_comm *comm, tutti_stream stream,
                           tutti_work **work);

/** Puts block r of the root's `send` in rank r's `recv`. */
tutti_status tutti_scatter(const void *send, size_t send_count, tutti_type send_type, void *recv,
                           size_t recv_count, tutti_type recv_type, int root, tutti_comm *comm,
                           tutti_stream stream, tutti_work **work);

/** As tutti_scatter(), with a count and a displacement for each block. */
tutti_status tutti_scatterv(const void *send, const size_t *send_counts,
                            const ptrdiff_t *send_displacements, tutti_type send_type, void *recv,
                            size_t recv_count, tutti_type recv_type, int root, tutti_comm *comm,
                            tutti_stream stream, tutti_work **work);

/** Puts block q of rank r's `send` in block r of rank q's `recv`. */
tutti_status tutti_alltoall(const void *send, size_t send_count, tutti_type send_type, void *recv,
                            size_t recv_count, tutti_type recv_type, tutti_comm *comm,
                            tutti_stream stream, tutti_work **work);

/** As tutti_alltoall(), with a count and a displacement for each block. */
tutti_status tutti_alltoallv(const void *send, const size_t *send_counts,
                             const ptrdiff_t *send_displacements, tutti_type send_type, void *recv,
                             const size_t *recv_counts, const ptrdiff_t *recv_displacements,
                             tutti_type recv_type, tutti_comm *comm, tutti_stream stream,
                             tutti_work **work);

/** As tutti_alltoallv(), with a type for each block too. */
tutti_status tutti_alltoallw(const void *send, const size_t *send_counts,
                             const ptrdiff_t *send_displacements, const tutti_type *send_types,
                             void *recv, const size_t *recv_counts,
                             const ptrdiff_t *recv_displacements, const tutti_type *recv_types,
                             tutti_comm *comm, tutti_stream stream, tutti_work **work);

/** Sends to `peer`, whose receives from this rank match in order and give the same bytes. It may
 * wait for that receive, so exchange in a group; without a stream, work handles do too. */
tutti_status tutti_send(const void *buffer, size_t count, tutti_type type, int peer,
                        tutti_comm *comm, tutti_stream stream, tutti_work **work);

/** Receives the next message from `peer`. */
tutti_status tutti_recv(void *buffer, size_t count, tutti_type type, int peer, tutti_comm *comm,
                        tutti_stream stream, tutti_work **work);

/* ---- Groups and work ---- */

/** Opens a group on this thread: operations, splits, dups and tutti_comm_init_rank() are recorded
 * and return at once. Groups nest, and the outermost end starts everything. */
tutti_status tutti_group_start(void);

/** Closes a group, and gives one work for it. If `work` is NULL it blocks for the operations that
 * have no stream, and each stream waits for its operations that have no work of their own. */
tutti_status tutti_group_end(tutti_work **work);

/** For tutti_work_wait(): keep the work's deadline. */
#define TUTTI_KEEP_TIMEOUT (-1.0)

/** Waits for the work and returns its result. `seconds`, counted from now, replaces the deadline;
 * INFINITY removes it. Expiry aborts every communicator of the work. */
tutti_status tutti_work_wait(tutti_work *work, double seconds);

/** Advances the work and tells whether it is done. If it is, returns its result. */
tutti_status tutti_work_test(tutti_work *work, bool *done);

/** Makes later work on `stream` wait for the work. The host does not wait, so it returns the work's
 * failure only if that is known by now. */
tutti_status tutti_work_join(tutti_work *work, tutti_stream stream);

/** Aborts every communicator of this work. */
tutti_status tutti_work_abort(tutti_work *work);

/** Releases the handle. Work under way still finishes. */
tutti_status tutti_work_free(tutti_work *work);

/* ---- GPU memory ---- */

/** Allocates memory on the stream's GPU, at a multiple of 256, for work on that stream from now on.
 * With TUTTI_NO_STREAM it is on the current GPU, and ready for any use. Zero bytes give NULL. Where
 * memory runs out, it waits for freed blocks and gives its cache back before it fails. It serves
 * only a GPU's primary context, and not after cudaDeviceReset(). */
tutti_status tutti_malloc(void **pointer, size_t bytes, tutti_stream stream);

/** Frees a block, or NULL, and never blocks. The block is reused only after what is queued so far
 * on its own stream and on recorded ones, and after all of Tutti's operations on it. A CUDA graph
 * holds it until the graph is destroyed, if its capture allocated it, recorded it, or gave it to an
 * operation. */
tutti_status tutti_free(void *pointer);

/** Notes that `stream` uses the block that holds `pointer`. The stream must exist until the free,
 * or until tutti_forget_stream(). If it is capturing a CUDA graph, the graph holds the block. */
tutti_status tutti_record_stream(void *pointer, tutti_stream stream);

/** Lets `stream` be destroyed while blocks on which it was recorded are not freed yet. They stay
 * held for what is queued on it so far. It waits for no stream. */
tutti_status tutti_forget_stream(tutti_stream stream);

/** Lets peers map a range of GPU memory, which speeds up large calls without a stream. The range
 * must live until tutti_deregister() has returned. */
tutti_status tutti_register(void *buffer, size_t bytes);

/** Ends the registration that starts at `buffer`, which no operation is using, and waits until
 * peers have closed their mappings. After 30 s that is TUTTI_ERR_TIMEOUT, and the range is still
 * registered. */
tutti_status tutti_deregister(void *buffer);

/** Start from TUTTI_MEMORY_STATS_INIT. Blocks count as multiples of 512 bytes. */
typedef struct {
    size_t size;            /* sizeof(tutti_memory_stats) as the caller was compiled */
    size_t allocated_bytes; /* not freed yet */
    size_t pending_bytes;   /* freed but still in use, or staging an operation's data */
    size_t reserved_bytes;  /* taken from CUDA: the two above, and the cache */
    size_t peak_allocated_bytes, peak_reserved_bytes;
    size_t allocations;      /* blocks handed out so far */
    size_t slab_allocations; /* how often memory was taken from CUDA */
} tutti_memory_stats;

/* clang-format off */
#define TUTTI_MEMORY_STATS_INIT {sizeof(tutti_memory_stats), 0, 0, 0, 0, 0, 0, 0}
/* clang-format on */

/** The allocator's figures for one GPU in this process. */
tutti_status tutti_memory_get_stats(int device, tutti_memory_stats *stats);

/** Gives the GPU's unused slabs back to CUDA, and has peers unmap buffers that this process has
 * freed. Like cudaFree(), it may wait for every stream. A slab stays cached if a peer that has
 * mapped it does not unmap it within a second. */
tutti_status tutti_memory_trim(int device);

/** Limits what the allocator may reserve on the GPU from now on; 0 removes the limit. */
tutti_status tutti_memory_set_limit(int device, size_t bytes);

/** Reports that what is queued so far on `stream` uses the GPU allocation that holds `pointer`. It
 * runs on the calling thread before the operation, or its group, returns, and must not call
 * Tutti. */
typedef void tutti_stream_hook(const void *pointer, tutti_stream stream, void *context);

/** Sets the process's one hook, which is called for the buffers of every operation on a stream. It
 * is for frameworks with an allocator of their own. NULL removes it, but does not wait for threads
 * that are running it. */
tutti_status tutti_set_stream_hook(tutti_stream_hook *hook, void *context);

#ifdef __cplusplus
}
#endif

#endif
