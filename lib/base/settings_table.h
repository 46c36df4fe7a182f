/* The one table of settings. Parsing, tutti-info and the manual all come from it.
 *
 * X(NAME, field, kind, default, help) declares the variable TUTTI_NAME. The kinds:
 *   FLAG      bool
 *   DURATION  double, in seconds; INFINITY for "none"
 *   SIZE      size_t, from 4 KiB to 1 GiB; 0 for "auto"
 *   NUMBER    int, from 2 up; 0 for "auto"
 *   SWITCH    enum setting_switch
 *   NUMBERS   struct setting_numbers
 *   TEXT      const char *, which the part that uses it checks; "" if unset
 */
#ifndef TUTTI_BASE_SETTINGS_TABLE_H
#define TUTTI_BASE_SETTINGS_TABLE_H

/* clang-format off */
#define SETTINGS(X) \
    X(TIMEOUT, timeout, DURATION, "none", \
      "Fail an operation after this long: `30`, `1.5s`, `500ms`, `10m`. Under the interposer, " \
      "end the job if any other MPI call stalls for this long.") \
    X(WARN_AFTER, warn_after, DURATION, "10m", \
      "Name the missing ranks on stderr after this long, and keep waiting.") \
    X(REPRODUCIBLE, reproducible, FLAG, "0", \
      "`1`: reductions give the same bits under any placement of the ranks.") \
    X(REPORT, report, TEXT, "", \
      "Under the interposer. `1`: a table on stderr at `MPI_Finalize`. A name that ends in " \
      "`.json`: that file, written by world rank 0. NCCL's calls have a report of their own.") \
    X(DISABLE, disable, TEXT, "", \
      "Under the interposer, leave calls to MPI: `all`, or a list such as `bcast,alltoall`.") \
    X(ACROSS_NODES, across_nodes, SWITCH, "auto", \
      "Under the interposer, run the collectives of communicators that span nodes. `auto` leaves " \
      "them to an MPI that has a faster network than UCX.") \
    X(FLIGHT_RECORDER, flight_recorder, TEXT, "", \
      "A folder in which each rank writes its last calls at a stall or a failure.") \
    X(ALGORITHM, algorithm, TEXT, "", \
      "Force algorithms, in a node too: a list of the names that `tutti-info` shows.") \
    X(TUNING, tuning, TEXT, "", \
      "A file from `tutti-bench --tune`. Rank 0 reads it for all ranks.") \
    X(SHM_DIR, shm_dir, TEXT, "/dev/shm", \
      "The file system that backs shared memory.") \
    X(CHUNK, chunk, SIZE, "auto", \
      "The bytes that a rank stages in shared memory at a time. `auto` follows the L2 cache.") \
    X(SEGMENT, segment, SIZE, "auto", \
      "The bytes that go through the steps of an algorithm between nodes at a time.") \
    X(SINGLE_COPY, single_copy, SWITCH, "auto", \
      "Read peers' buffers with `process_vm_readv`: where it wins, wherever it can, or never.") \
    X(ZERO_COPY, zero_copy, SWITCH, "auto", \
      "Read peers' buffers in place if they come from `MPI_Alloc_mem` or the shared heap: where it " \
      "wins, wherever it can, or never. `off` also leaves `MPI_Alloc_mem` to MPI.") \
    X(FAN_IN, fan_in, NUMBER, "auto", \
      "How many peers' flags a rank scans at each level of a small allreduce or a barrier.") \
    X(YIELD, yield, SWITCH, "auto", \
      "Give up the core at once when waiting. `auto` does when ranks outnumber cores.") \
    X(SIMD, simd, TEXT, "auto", \
      "The widest vector unit to use: `auto`, `avx512`, `avx2` or `portable`.") \
    X(GPU_IPC, gpu_ipc, FLAG, "0", \
      "`1`: peers map buffers from `cudaMalloc`, which is faster. Only for programs that keep " \
      "them until `MPI_Finalize`, since a buffer that is freed stays held.") \
    X(GPU_PEER, gpu_peer, FLAG, "1", \
      "`0`: no rank addresses another's GPU memory, and kernels meet in pinned host memory.") \
    X(STREAM_DIRECT, stream_direct, FLAG, "1", \
      "`0`: calls on streams first meet on the host, which is slower, and lets some ranks of a " \
      "call have host buffers.") \
    X(GPU_DIRECT, gpu_direct, SWITCH, "auto", \
      "Give GPU buffers to a UCX that supports CUDA, and stage none. `auto` does except over TCP, if CUDA was initialized before set-up.") \
    X(NODE_MAP, node_map, NUMBERS, "", \
      "For tests: node numbers cycled over world ranks, such as `0,0,1,1` or `0,1`. Different " \
      "nodes talk through UCX only.") \
    X(GPU_MAP, gpu_map, NUMBERS, "", \
      "For tests: GPU numbers cycled over world ranks. Ranks with different numbers count as " \
      "being on different GPUs.") \
    X(UNPACK_BLOCKS, unpack_blocks, NUMBERS, "", \
      "For tests: the blocks, up to 32, of a kernel that serves a call between nodes, cycled " \
      "over world ranks.")
/* clang-format on */

#endif
