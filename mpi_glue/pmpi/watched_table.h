/* The table of the calls that MPI runs and Tutti only watches: those that can block, and those that
 * start a request or an access to a window. Their wrappers in every binding come from it.
 *
 * X(NAME, Name, name, RECORD, SHAPE, parameters) is a call. RECORD names the macros in
 * watched_wrapper.h that record it, which find their arguments by the names used here. SHAPE is:
 *   BUFFER   it has a buffer, and in MPI 4 a form with large counts
 *   ADDRESS  it has a buffer, and no such form
 *   SIZED    it has no buffer, and has such a form
 *   PLAIN    it has neither
 *   STRINGS  it is plain but for one or two strings, whose lengths Fortran passes last
 *
 * A(type, name) is a parameter. Each form defines the types COUNT and UNIT. */
#ifndef TUTTI_PMPI_WATCHED_TABLE_H
#define TUTTI_PMPI_WATCHED_TABLE_H

#include "table.h"

/* A list of parameters or arguments is written with a comma before each. */
#define WITHOUT_FIRST(first, ...) __VA_ARGS__
#define LISTED(...) WITHOUT_FIRST(__VA_ARGS__)

/* clang-format off */
#define P_COMM(A) A(MPI_Comm, comm)
#define P_FILE(A) A(MPI_File, file)
#define P_WIN(A) A(MPI_Win, win)
#define P_INFO(A) A(MPI_Info, info)
#define P_STATUS(A) A(MPI_Status *, status)
#define P_REQUEST(A) A(MPI_Request *, request)
#define P_FLAG(A) A(int *, flag)
#define P_OUT(A) A(const void *, buffer) A(COUNT, count) A(MPI_Datatype, type)
#define P_IN(A) A(void *, buffer) A(COUNT, count) A(MPI_Datatype, type)
#define P_ENVELOPE(A) A(int, peer) A(int, tag) P_COMM(A)

#define P_SEND(A) P_OUT(A) P_ENVELOPE(A)
#define P_ISEND(A) P_SEND(A) P_REQUEST(A)
#define P_RECV(A) P_IN(A) P_ENVELOPE(A) P_STATUS(A)
#define P_IRECV(A) P_IN(A) P_ENVELOPE(A) P_REQUEST(A)
#define P_EXCHANGE(A) \
    P_OUT(A) A(int, dest) A(int, sendtag) A(void *, recvbuf) A(COUNT, recvcount) \
    A(MPI_Datatype, recvtype) P_ENVELOPE(A)
#define P_REPLACE(A) P_IN(A) A(int, dest) A(int, sendtag) P_ENVELOPE(A)
#define P_SENDRECV(A) P_EXCHANGE(A) P_STATUS(A)
#define P_ISENDRECV(A) P_EXCHANGE(A) P_REQUEST(A)
#define P_SENDRECV_REPLACE(A) P_REPLACE(A) P_STATUS(A)
#define P_ISENDRECV_REPLACE(A) P_REPLACE(A) P_REQUEST(A)
#define P_PROBE(A) P_ENVELOPE(A) P_STATUS(A)
#define P_IPROBE(A) P_ENVELOPE(A) P_FLAG(A) P_STATUS(A)
#define P_MPROBE(A) P_ENVELOPE(A) A(MPI_Message *, message) P_STATUS(A)
#define P_IMPROBE(A) P_ENVELOPE(A) P_FLAG(A) A(MPI_Message *, message) P_STATUS(A)
#define P_MRECV(A) P_IN(A) A(MPI_Message *, message) P_STATUS(A)
#define P_IMRECV(A) P_IN(A) A(MPI_Message *, message) P_REQUEST(A)
#define P_DETACH(A) A(void *, address) A(COUNT *, size)
#define P_PARTITIONS(A) \
    A(void *, buffer) A(int, partitions) A(MPI_Count, count) A(MPI_Datatype, type) P_ENVELOPE(A) \
    P_INFO(A) P_REQUEST(A)
#define P_GREQUEST(A) \
    A(MPI_Grequest_query_function *, query) A(MPI_Grequest_free_function *, release) \
    A(MPI_Grequest_cancel_function *, cancel) A(void *, context) P_REQUEST(A)

#define P_REQUESTS(A) A(int, count) A(MPI_Request *, requests)
#define P_WAIT(A) P_REQUEST(A) P_STATUS(A)
#define P_TEST(A) P_REQUEST(A) P_FLAG(A) P_STATUS(A)
#define P_GET_STATUS(A) A(MPI_Request, handle) P_FLAG(A) P_STATUS(A)
#define P_WAITALL(A) P_REQUESTS(A) P_STATUS(A)
#define P_TESTALL(A) P_REQUESTS(A) P_FLAG(A) P_STATUS(A)
#define P_WAITANY(A) P_REQUESTS(A) A(int *, index) P_STATUS(A)
#define P_TESTANY(A) P_REQUESTS(A) A(int *, index) P_FLAG(A) P_STATUS(A)
#define P_SOME(A) P_REQUESTS(A) A(int *, outcount) A(int *, indices) P_STATUS(A)

#define P_AT(A) P_FILE(A) A(MPI_Offset, offset)
#define P_OPEN(A) P_COMM(A) A(const char *, path) A(int, mode) P_INFO(A) A(MPI_File *, made)
#define P_CLOSE(A) A(MPI_File *, freed)
#define P_DELETE(A) A(const char *, path) P_INFO(A)
#define P_FILE_INFO(A) P_FILE(A) P_INFO(A)
#define P_ATOMICITY(A) P_FILE(A) A(int, atomic)
#define P_SEEK(A) P_AT(A) A(int, whence)
#define P_VIEW(A) \
    P_AT(A) A(MPI_Datatype, etype) A(MPI_Datatype, filetype) A(const char *, datarep) P_INFO(A)
#define P_READ_BEGIN(A) P_FILE(A) P_IN(A)
#define P_WRITE_BEGIN(A) P_FILE(A) P_OUT(A)
#define P_READ_AT_BEGIN(A) P_AT(A) P_IN(A)
#define P_WRITE_AT_BEGIN(A) P_AT(A) P_OUT(A)
#define P_READ_END(A) P_FILE(A) A(void *, buffer) P_STATUS(A)
#define P_WRITE_END(A) P_FILE(A) A(const void *, buffer) P_STATUS(A)
#define P_READ(A) P_READ_BEGIN(A) P_STATUS(A)
#define P_WRITE(A) P_WRITE_BEGIN(A) P_STATUS(A)
#define P_READ_AT(A) P_READ_AT_BEGIN(A) P_STATUS(A)
#define P_WRITE_AT(A) P_WRITE_AT_BEGIN(A) P_STATUS(A)
#define P_IREAD(A) P_READ_BEGIN(A) P_REQUEST(A)
#define P_IWRITE(A) P_WRITE_BEGIN(A) P_REQUEST(A)
#define P_IREAD_AT(A) P_READ_AT_BEGIN(A) P_REQUEST(A)
#define P_IWRITE_AT(A) P_WRITE_AT_BEGIN(A) P_REQUEST(A)

#define P_MEMORY(A) A(MPI_Aint, size) A(UNIT, unit) P_INFO(A) P_COMM(A)
#define P_WIN_CREATE(A) A(void *, base) P_MEMORY(A) A(MPI_Win *, made)
#define P_WIN_ALLOCATE(A) P_MEMORY(A) A(void *, base) A(MPI_Win *, made)
#define P_WIN_DYNAMIC(A) P_INFO(A) P_COMM(A) A(MPI_Win *, made)
#define P_WIN_FREE(A) A(MPI_Win *, freed)
#define P_WIN_INFO(A) P_WIN(A) P_INFO(A)
#define P_FENCE(A) A(int, assertion) P_WIN(A)
#define P_WIN_START(A) A(MPI_Group, group) P_FENCE(A)
#define P_WIN_TEST(A) P_WIN(A) P_FLAG(A)
#define P_LOCK(A) A(int, lock_type) A(int, peer) P_FENCE(A)
#define P_TARGET(A) A(int, peer) P_WIN(A)
#define P_REMOTE(A) \
    A(int, peer) A(MPI_Aint, displacement) A(COUNT, target_count) A(MPI_Datatype, target_type)
#define P_PUT(A) P_OUT(A) P_REMOTE(A) P_WIN(A)
#define P_GET(A) P_IN(A) P_REMOTE(A) P_WIN(A)
#define P_COMBINE(A) P_REMOTE(A) A(MPI_Op, op) P_WIN(A)
#define P_ACCUMULATE(A) P_OUT(A) P_COMBINE(A)
#define P_GET_ACCUMULATE(A) \
    P_OUT(A) A(void *, fetched) A(COUNT, fetched_count) A(MPI_Datatype, fetched_type) P_COMBINE(A)
#define P_ONE_ITEM(A) A(void *, fetched) A(MPI_Datatype, type) A(int, peer) A(MPI_Aint, displacement)
#define P_FETCH_AND_OP(A) A(const void *, buffer) P_ONE_ITEM(A) A(MPI_Op, op) P_WIN(A)
#define P_COMPARE_AND_SWAP(A) \
    A(const void *, buffer) A(const void *, expected) P_ONE_ITEM(A) P_WIN(A)
#define P_RPUT(A) P_PUT(A) P_REQUEST(A)
#define P_RGET(A) P_GET(A) P_REQUEST(A)
#define P_RACCUMULATE(A) P_ACCUMULATE(A) P_REQUEST(A)
#define P_RGET_ACCUMULATE(A) P_GET_ACCUMULATE(A) P_REQUEST(A)

#define P_INTERCOMM(A) \
    P_COMM(A) A(int, leader) A(MPI_Comm, bridge) A(int, remote_leader) A(int, tag) \
    A(MPI_Comm *, made)
#define P_ROOTED(A) A(int, root) P_COMM(A) A(MPI_Comm *, made)
#define P_PORT(A) A(const char *, port) P_INFO(A) P_ROOTED(A)
#define P_SPAWN(A) \
    A(const char *, command) A(char **, words) A(int, most) P_INFO(A) P_ROOTED(A) A(int *, codes)
#define P_SPAWN_MULTIPLE(A) \
    A(int, count) A(char **, commands) A(char ***, words) A(const int *, most) \
    A(const MPI_Info *, infos) P_ROOTED(A) A(int *, codes)
#define P_JOIN(A) A(int, descriptor) A(MPI_Comm *, made)
#define P_COMM_FREE(A) A(MPI_Comm *, freed)

/* completion.c has a function for each of these, which runs while a request of Tutti's is active. */
#define COMPLETION_CALLS(X) \
    X(WAIT, Wait, wait, WAIT_ONE, PLAIN, P_WAIT) \
    X(WAITALL, Waitall, waitall, WAIT_MANY, PLAIN, P_WAITALL) \
    X(WAITANY, Waitany, waitany, WAIT_ANY, PLAIN, P_WAITANY) \
    X(WAITSOME, Waitsome, waitsome, WAIT_SOME, PLAIN, P_SOME) \
    X(TEST, Test, test, TEST_ONE, PLAIN, P_TEST) \
    X(TESTALL, Testall, testall, TEST_ALL, PLAIN, P_TESTALL) \
    X(TESTANY, Testany, testany, TEST_ANY, PLAIN, P_TESTANY) \
    X(TESTSOME, Testsome, testsome, TEST_SOME, PLAIN, P_SOME) \
    X(REQUEST_GET_STATUS, Request_get_status, request_get_status, GET_STATUS, PLAIN, P_GET_STATUS)

/* It has one for each of these too, which always runs. */
#define START_CALLS(X) \
    X(START, Start, start, START_ONE, PLAIN, P_REQUEST) \
    X(STARTALL, Startall, startall, START_MANY, PLAIN, P_REQUESTS)

#define MESSAGE_CALLS(X) \
    X(SEND, Send, send, SEND, BUFFER, P_SEND) \
    X(SSEND, Ssend, ssend, SEND, BUFFER, P_SEND) \
    X(RSEND, Rsend, rsend, SEND, BUFFER, P_SEND) \
    X(BSEND, Bsend, bsend, SEND, BUFFER, P_SEND) \
    X(RECV, Recv, recv, RECV, BUFFER, P_RECV) \
    X(SENDRECV, Sendrecv, sendrecv, EXCHANGE, BUFFER, P_SENDRECV) \
    X(SENDRECV_REPLACE, Sendrecv_replace, sendrecv_replace, EXCHANGE, BUFFER, P_SENDRECV_REPLACE) \
    X(PROBE, Probe, probe, RECV, PLAIN, P_PROBE) \
    X(MPROBE, Mprobe, mprobe, RECV, PLAIN, P_MPROBE) \
    X(IPROBE, Iprobe, iprobe, IPROBE, PLAIN, P_IPROBE) \
    X(IMPROBE, Improbe, improbe, IPROBE, PLAIN, P_IMPROBE) \
    X(MRECV, Mrecv, mrecv, TRANSFER, BUFFER, P_MRECV) \
    X(BUFFER_DETACH, Buffer_detach, buffer_detach, ANYONE, SIZED, P_DETACH)

#define REQUEST_CALLS(X) \
    X(ISEND, Isend, isend, ISEND, BUFFER, P_ISEND) \
    X(ISSEND, Issend, issend, ISEND, BUFFER, P_ISEND) \
    X(IRSEND, Irsend, irsend, ISEND, BUFFER, P_ISEND) \
    X(IBSEND, Ibsend, ibsend, ISEND, BUFFER, P_ISEND) \
    X(IRECV, Irecv, irecv, IRECV, BUFFER, P_IRECV) \
    X(SEND_INIT, Send_init, send_init, ISEND, BUFFER, P_ISEND) \
    X(SSEND_INIT, Ssend_init, ssend_init, ISEND, BUFFER, P_ISEND) \
    X(RSEND_INIT, Rsend_init, rsend_init, ISEND, BUFFER, P_ISEND) \
    X(BSEND_INIT, Bsend_init, bsend_init, ISEND, BUFFER, P_ISEND) \
    X(RECV_INIT, Recv_init, recv_init, IRECV, BUFFER, P_IRECV) \
    X(IMRECV, Imrecv, imrecv, ITRANSFER, BUFFER, P_IMRECV) \
    X(GREQUEST_START, Grequest_start, grequest_start, ITRANSFER, PLAIN, P_GREQUEST) \
    X(RPUT, Rput, rput, ITRANSFER, BUFFER, P_RPUT) \
    X(RGET, Rget, rget, ITRANSFER, BUFFER, P_RGET) \
    X(RACCUMULATE, Raccumulate, raccumulate, ITRANSFER, BUFFER, P_RACCUMULATE) \
    X(RGET_ACCUMULATE, Rget_accumulate, rget_accumulate, ITRANSFER, BUFFER, P_RGET_ACCUMULATE) \
    MPI_4_REQUEST_CALLS(X)

#if MPI_VERSION >= 4
#define MPI_4_REQUEST_CALLS(X) \
    X(ISENDRECV, Isendrecv, isendrecv, ITRANSFER, BUFFER, P_ISENDRECV) \
    X(ISENDRECV_REPLACE, Isendrecv_replace, isendrecv_replace, ITRANSFER, BUFFER, \
      P_ISENDRECV_REPLACE) \
    X(PSEND_INIT, Psend_init, psend_init, ISEND, ADDRESS, P_PARTITIONS) \
    X(PRECV_INIT, Precv_init, precv_init, IRECV, ADDRESS, P_PARTITIONS)
#else
#define MPI_4_REQUEST_CALLS(X)
#endif

#define FILE_ACCESS_CALLS(X, READ, read) \
    X(FILE_##READ, File_##read, file_##read, FILE_ACCESS, BUFFER, P_##READ) \
    X(FILE_##READ##_AT, File_##read##_at, file_##read##_at, FILE_ACCESS, BUFFER, P_##READ##_AT) \
    X(FILE_##READ##_SHARED, File_##read##_shared, file_##read##_shared, FILE_ACCESS, BUFFER, \
      P_##READ) \
    X(FILE_##READ##_ALL, File_##read##_all, file_##read##_all, ON_FILE, BUFFER, P_##READ) \
    X(FILE_##READ##_AT_ALL, File_##read##_at_all, file_##read##_at_all, ON_FILE, BUFFER, \
      P_##READ##_AT) \
    X(FILE_##READ##_ORDERED, File_##read##_ordered, file_##read##_ordered, ON_FILE, BUFFER, \
      P_##READ) \
    X(FILE_##READ##_ALL_BEGIN, File_##read##_all_begin, file_##read##_all_begin, ON_FILE, BUFFER, \
      P_##READ##_BEGIN) \
    X(FILE_##READ##_AT_ALL_BEGIN, File_##read##_at_all_begin, file_##read##_at_all_begin, ON_FILE, \
      BUFFER, P_##READ##_AT_BEGIN) \
    X(FILE_##READ##_ORDERED_BEGIN, File_##read##_ordered_begin, file_##read##_ordered_begin, \
      ON_FILE, BUFFER, P_##READ##_BEGIN) \
    X(FILE_##READ##_ALL_END, File_##read##_all_end, file_##read##_all_end, ON_FILE, ADDRESS, \
      P_##READ##_END) \
    X(FILE_##READ##_AT_ALL_END, File_##read##_at_all_end, file_##read##_at_all_end, ON_FILE, \
      ADDRESS, P_##READ##_END) \
    X(FILE_##READ##_ORDERED_END, File_##read##_ordered_end, file_##read##_ordered_end, ON_FILE, \
      ADDRESS, P_##READ##_END) \
    X(FILE_I##READ, File_i##read, file_i##read, ITRANSFER, BUFFER, P_I##READ) \
    X(FILE_I##READ##_AT, File_i##read##_at, file_i##read##_at, ITRANSFER, BUFFER, P_I##READ##_AT) \
    X(FILE_I##READ##_SHARED, File_i##read##_shared, file_i##read##_shared, ITRANSFER, BUFFER, \
      P_I##READ) \
    X(FILE_I##READ##_ALL, File_i##read##_all, file_i##read##_all, ITRANSFER, BUFFER, P_I##READ) \
    X(FILE_I##READ##_AT_ALL, File_i##read##_at_all, file_i##read##_at_all, ITRANSFER, BUFFER, \
      P_I##READ##_AT)

#define FILE_CALLS(X) \
    X(FILE_OPEN, File_open, file_open, OPEN_FILE, STRINGS, P_OPEN) \
    X(FILE_CLOSE, File_close, file_close, CLOSE_FILE, PLAIN, P_CLOSE) \
    X(FILE_DELETE, File_delete, file_delete, ALONE, STRINGS, P_DELETE) \
    X(FILE_SET_SIZE, File_set_size, file_set_size, ON_FILE, PLAIN, P_AT) \
    X(FILE_PREALLOCATE, File_preallocate, file_preallocate, ON_FILE, PLAIN, P_AT) \
    X(FILE_SET_INFO, File_set_info, file_set_info, ON_FILE, PLAIN, P_FILE_INFO) \
    X(FILE_SET_VIEW, File_set_view, file_set_view, ON_FILE, STRINGS, P_VIEW) \
    X(FILE_SET_ATOMICITY, File_set_atomicity, file_set_atomicity, ON_FILE, PLAIN, P_ATOMICITY) \
    X(FILE_SYNC, File_sync, file_sync, ON_FILE, PLAIN, P_FILE) \
    X(FILE_SEEK_SHARED, File_seek_shared, file_seek_shared, ON_FILE, PLAIN, P_SEEK) \
    FILE_ACCESS_CALLS(X, READ, read) \
    FILE_ACCESS_CALLS(X, WRITE, write)

#define WINDOW_CALLS(X) \
    X(PUT, Put, put, ACCESS, BUFFER, P_PUT) \
    X(GET, Get, get, ACCESS, BUFFER, P_GET) \
    X(ACCUMULATE, Accumulate, accumulate, ACCESS, BUFFER, P_ACCUMULATE) \
    X(GET_ACCUMULATE, Get_accumulate, get_accumulate, ACCESS, BUFFER, P_GET_ACCUMULATE) \
    X(FETCH_AND_OP, Fetch_and_op, fetch_and_op, ACCESS, ADDRESS, P_FETCH_AND_OP) \
    X(COMPARE_AND_SWAP, Compare_and_swap, compare_and_swap, ACCESS, ADDRESS, P_COMPARE_AND_SWAP) \
    X(WIN_CREATE, Win_create, win_create, MAKE_WINDOW, BUFFER, P_WIN_CREATE) \
    X(WIN_ALLOCATE, Win_allocate, win_allocate, MAKE_WINDOW, SIZED, P_WIN_ALLOCATE) \
    X(WIN_ALLOCATE_SHARED, Win_allocate_shared, win_allocate_shared, MAKE_WINDOW, SIZED, \
      P_WIN_ALLOCATE) \
    X(WIN_CREATE_DYNAMIC, Win_create_dynamic, win_create_dynamic, MAKE_WINDOW, PLAIN, \
      P_WIN_DYNAMIC) \
    X(WIN_FREE, Win_free, win_free, FREE_WINDOW, PLAIN, P_WIN_FREE) \
    X(WIN_SET_INFO, Win_set_info, win_set_info, ON_WINDOW, PLAIN, P_WIN_INFO) \
    X(WIN_FENCE, Win_fence, win_fence, ON_WINDOW, PLAIN, P_FENCE) \
    X(WIN_START, Win_start, win_start, EPOCH, PLAIN, P_WIN_START) \
    X(WIN_COMPLETE, Win_complete, win_complete, EPOCH, PLAIN, P_WIN) \
    X(WIN_WAIT, Win_wait, win_wait, EPOCH, PLAIN, P_WIN) \
    X(WIN_TEST, Win_test, win_test, TEST_EPOCH, PLAIN, P_WIN_TEST) \
    X(WIN_LOCK, Win_lock, win_lock, LOCK, PLAIN, P_LOCK) \
    X(WIN_LOCK_ALL, Win_lock_all, win_lock_all, EPOCH, PLAIN, P_FENCE) \
    X(WIN_UNLOCK, Win_unlock, win_unlock, FLUSH, PLAIN, P_TARGET) \
    X(WIN_FLUSH, Win_flush, win_flush, FLUSH, PLAIN, P_TARGET) \
    X(WIN_FLUSH_LOCAL, Win_flush_local, win_flush_local, FLUSH, PLAIN, P_TARGET) \
    X(WIN_UNLOCK_ALL, Win_unlock_all, win_unlock_all, FLUSH_ALL, PLAIN, P_WIN) \
    X(WIN_FLUSH_ALL, Win_flush_all, win_flush_all, FLUSH_ALL, PLAIN, P_WIN) \
    X(WIN_FLUSH_LOCAL_ALL, Win_flush_local_all, win_flush_local_all, FLUSH_ALL, PLAIN, P_WIN)

#define COMM_CALLS(X) \
    X(INTERCOMM_CREATE, Intercomm_create, intercomm_create, MAKE_INTERCOMM, PLAIN, P_INTERCOMM) \
    X(COMM_ACCEPT, Comm_accept, comm_accept, CONNECT, STRINGS, P_PORT) \
    X(COMM_CONNECT, Comm_connect, comm_connect, CONNECT, STRINGS, P_PORT) \
    X(COMM_SPAWN, Comm_spawn, comm_spawn, CONNECT, STRINGS, P_SPAWN) \
    X(COMM_SPAWN_MULTIPLE, Comm_spawn_multiple, comm_spawn_multiple, CONNECT, STRINGS, \
      P_SPAWN_MULTIPLE) \
    X(COMM_JOIN, Comm_join, comm_join, CONNECT, PLAIN, P_JOIN) \
    X(COMM_DISCONNECT, Comm_disconnect, comm_disconnect, FREE_COMM, PLAIN, P_COMM_FREE) \
    X(COMM_FREE, Comm_free, comm_free, FREE_COMM, PLAIN, P_COMM_FREE)

#define PASSED_CALLS(X) \
    MESSAGE_CALLS(X) REQUEST_CALLS(X) FILE_CALLS(X) WINDOW_CALLS(X) COMM_CALLS(X)
/* clang-format on */

#endif
