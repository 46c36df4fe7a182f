! Rank 0 waits for a request of a message that is never sent, rank 1 receives from it, and the
! others are in collectives. First they use a file, whose calls have strings, and a window.
program hangs
#if defined(HANGS_F08)
  use mpi_f08
  implicit none
  type(MPI_Request) :: requests(1)
  type(MPI_File) :: file
  type(MPI_Win) :: window
#else
  use mpi
  implicit none
  integer :: requests(1), file, window
#endif
  integer :: rank, word, total, ierror

  call MPI_Init(ierror)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, ierror)
  word = rank
  call MPI_File_open(MPI_COMM_WORLD, 'ranks.dat  ', MPI_MODE_CREATE + MPI_MODE_RDWR, MPI_INFO_NULL, file, ierror)
  call MPI_File_set_view(file, 4_MPI_OFFSET_KIND * rank, MPI_INTEGER, MPI_INTEGER, 'native', MPI_INFO_NULL, ierror)
  call MPI_File_write_all(file, rank, 1, MPI_INTEGER, MPI_STATUS_IGNORE, ierror)
  call MPI_Win_create(word, 4_MPI_ADDRESS_KIND, 4, MPI_INFO_NULL, MPI_COMM_WORLD, window, ierror)
  call MPI_Win_fence(0, window, ierror)
  call MPI_Win_free(window, ierror)
  if (rank == 0) then
    call MPI_Irecv(word, 1, MPI_INTEGER, 1, 4, MPI_COMM_WORLD, requests(1), ierror)
    call MPI_Waitall(1, requests, MPI_STATUSES_IGNORE, ierror) ! site: waitall
  else if (rank == 1) then
    call MPI_Recv(word, 1, MPI_INTEGER, 0, 7, MPI_COMM_WORLD, MPI_STATUS_IGNORE, ierror) ! site: recv
  else if (rank == 3) then
    call MPI_File_close(file, ierror)
  end if
  call MPI_Allreduce(word, total, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, ierror) ! site: sum
  call MPI_Finalize(ierror)
end program
