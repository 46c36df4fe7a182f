! Rank 0 waits for a request of a message that is never sent, rank 1 receives from it, and the
! others are in a collective.
program hangs
#if defined(HANGS_F08)
  use mpi_f08
  implicit none
  type(MPI_Request) :: requests(1)
#else
  use mpi
  implicit none
  integer :: requests(1)
#endif
  integer :: rank, word, total, ierror

  call MPI_Init(ierror)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, ierror)
  word = rank
  if (rank == 0) then
    call MPI_Irecv(word, 1, MPI_INTEGER, 1, 4, MPI_COMM_WORLD, requests(1), ierror)
    call MPI_Waitall(1, requests, MPI_STATUSES_IGNORE, ierror) ! site: waitall
  else if (rank == 1) then
    call MPI_Recv(word, 1, MPI_INTEGER, 0, 7, MPI_COMM_WORLD, MPI_STATUS_IGNORE, ierror) ! site: recv
  end if
  call MPI_Allreduce(word, total, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, ierror) ! site: sum
  call MPI_Finalize(ierror)
end program
