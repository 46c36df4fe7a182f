! One program for MPI's three Fortran bindings, chosen by MPIF_H, USE_MPI or USE_MPI_F08.
! mpi_f08 leaves every `ierror` out.
#ifdef USE_MPI_F08
#define HANDLE(kind) type(kind)
#define STATUSES(count) type(MPI_Status) :: statuses(count), status
#define SOURCE_OF(status) status%MPI_SOURCE
#define SOURCE_AT(index) statuses(index)%MPI_SOURCE
#define IERROR
#define ONLY_IERROR
#else
#define HANDLE(kind) integer
#define STATUSES(count) integer :: statuses(MPI_STATUS_SIZE, count), status(MPI_STATUS_SIZE)
#define SOURCE_OF(status) status(MPI_SOURCE)
#define SOURCE_AT(index) statuses(MPI_SOURCE, index)
#define IERROR , ierror
#define ONLY_IERROR ierror
#endif

! Before version 5, Open MPI has the persistent collectives as an extension.
#if OPEN_MPI_MAJOR == 4
#define ALLREDUCE_INIT MPIX_Allreduce_init
#define NEIGHBOR_ALLTOALL_INIT MPIX_Neighbor_alltoall_init
#else
#define ALLREDUCE_INIT MPI_Allreduce_init
#define NEIGHBOR_ALLTOALL_INIT MPI_Neighbor_alltoall_init
#endif

program bindings
#if defined(USE_MPI_F08)
    use mpi_f08
#if OPEN_MPI_MAJOR == 4
    use mpi_f08_ext
#endif
#elif defined(USE_MPI)
    use mpi
#endif
    implicit none
#ifdef MPIF_H
    include 'mpif.h'
#endif
    integer :: rank, ranks, ierror = MPI_SUCCESS
    HANDLE(MPI_Comm) :: world

    call MPI_Init(ONLY_IERROR)
    world = MPI_COMM_WORLD
    call MPI_Comm_rank(world, rank IERROR)
    call MPI_Comm_size(world, ranks IERROR)
    call check(ranks == 4, 'it needs 4 ranks')
    call reductions()
    call absolute_address()
    call typed_exchange()
    call every_wait_call()
    call new_communicators()
    call neighbors()
    call barriers()
    call allocated_memory()
#if OPEN_MPI_MAJOR != 4
    call session()
#endif
    call MPI_Finalize(ONLY_IERROR)

contains

    subroutine check(claim, what)
        logical, intent(in) :: claim
        character(*), intent(in) :: what

        if (claim .and. ierror == MPI_SUCCESS) return
        print *, 'check failed on rank', rank, ': ', what
        error stop 3
    end subroutine

    ! A block that Tutti has given out would crash MPI's own MPI_Free_mem.
    subroutine allocated_memory()
        use, intrinsic :: iso_c_binding
        type(c_ptr) :: address
        integer, pointer :: block(:)

        call MPI_Alloc_mem(400000_MPI_ADDRESS_KIND, MPI_INFO_NULL, address IERROR)
        call c_f_pointer(address, block, [100000])
        block = rank
        call check(all(block == rank), 'allocated memory')
        call MPI_Free_mem(block IERROR)
    end subroutine

    subroutine reductions()
        integer :: total(1)
        logical :: flags(2)
        double precision :: best(2)
        HANDLE(MPI_Op) :: op
#ifdef USE_MPI_F08
        procedure(MPI_User_function) :: append_digit
#else
        external :: append_digit
#endif

        total = rank + 1
        call MPI_Allreduce(MPI_IN_PLACE, total, 1, MPI_INTEGER, MPI_SUM, world IERROR)
        call check(total(1) == 10, 'sum in place')
        flags = [.true., rank /= 2]
        call MPI_Allreduce(MPI_IN_PLACE, flags, 2, MPI_LOGICAL, MPI_LAND, world IERROR)
        call check(flags(1) .and. .not. flags(2), 'logical and')
        best = [mod(rank, 3), rank]
        call MPI_Allreduce(MPI_IN_PLACE, best, 1, MPI_2DOUBLE_PRECISION, MPI_MAXLOC, world IERROR)
        call check(all(nint(best) == 2), 'maxloc')
        total = rank + 1
        call MPI_Op_create(append_digit, .false., op IERROR)
        call MPI_Allreduce(MPI_IN_PLACE, total, 1, MPI_INTEGER, op, world IERROR)
        call check(total(1) == 1234, 'an op that does not commute')
        call MPI_Op_free(op IERROR)
    end subroutine

    subroutine absolute_address()
        integer, volatile :: secret(1)
        integer(MPI_ADDRESS_KIND) :: address(1)
        HANDLE(MPI_Datatype) :: located

        secret = 100 + rank
        call MPI_Get_address(secret, address(1) IERROR)
        call MPI_Type_create_hindexed(1, [1], address, MPI_INTEGER, located IERROR)
        call MPI_Type_commit(located IERROR)
        call MPI_Bcast(MPI_BOTTOM, 1, located, 2, world IERROR)
        call check(secret(1) == 102, 'broadcast from MPI_BOTTOM')
        call MPI_Type_free(located IERROR)
    end subroutine

    subroutine typed_exchange()
        integer :: sent(4), received(4), ones(4) = 1, offsets(4) = [0, 4, 8, 12]
        HANDLE(MPI_Datatype) :: types(4)

        types = MPI_INTEGER
        sent = 10 * rank + [0, 1, 2, 3]
        call MPI_Alltoallw(sent, ones, offsets, types, received, ones, offsets, types, world IERROR)
        call check(all(received == rank + [0, 10, 20, 30]), 'alltoallw')
    end subroutine

    ! The first request is a collective's, and the second a receive from the left.
    subroutine complete(way, requests, source)
        integer, intent(in) :: way
        HANDLE(MPI_Request), intent(inout) :: requests(2)
        integer, intent(out) :: source
        STATUSES(2)
        integer :: count, indices(2), i
        logical :: done

        do while (requests(1) /= MPI_REQUEST_NULL .or. requests(2) /= MPI_REQUEST_NULL)
            done = .true.
            count = 0
            select case (way)
            case (1, 2, 3)
                indices(1) = merge(1, 2, requests(1) /= MPI_REQUEST_NULL)
                if (way == 3) call MPI_Request_get_status(requests(indices(1)), done, status IERROR)
                if (way == 2) call MPI_Test(requests(indices(1)), done, status IERROR)
                if (way /= 2 .and. done) call MPI_Wait(requests(indices(1)), status IERROR)
            case (4)
                call MPI_Waitany(2, requests, indices(1), status IERROR)
            case (5)
                call MPI_Testany(2, requests, indices(1), done, status IERROR)
            case (6, 7)
                if (way == 6) call MPI_Waitall(2, requests, statuses IERROR)
                if (way == 7) call MPI_Testall(2, requests, done, statuses IERROR)
                if (done) source = SOURCE_AT(2)
            case (8)
                call MPI_Waitsome(2, requests, count, indices, statuses IERROR)
            case (9)
                call MPI_Testsome(2, requests, count, indices, statuses IERROR)
            end select
            if (way <= 5 .and. done .and. indices(1) == 2) source = SOURCE_OF(status)
            do i = 1, count
                if (indices(i) == 2) source = SOURCE_AT(i)
            end do
        end do
    end subroutine

    subroutine every_wait_call()
        integer, volatile :: total(1), received(1)
        integer :: way, source
        HANDLE(MPI_Request) :: requests(2)

        do way = 1, 9
            total = rank + way
            source = -1
            call MPI_Irecv(received, 1, MPI_INTEGER, MPI_ANY_SOURCE, 0, world, requests(2) IERROR)
            call MPI_Iallreduce(MPI_IN_PLACE, total, 1, MPI_INTEGER, MPI_SUM, world, requests(1) IERROR)
            call MPI_Send([way], 1, MPI_INTEGER, mod(rank + 1, 4), 0, world IERROR)
            call complete(way, requests, source)
            call check(total(1) == 6 + 4 * way .and. received(1) == way, 'a wait call')
            call check(source == mod(rank + 3, 4), 'a status')
        end do

        call ALLREDUCE_INIT(MPI_IN_PLACE, total, 1, MPI_INTEGER, MPI_SUM, world, MPI_INFO_NULL, requests(1) IERROR)
        total = 1
        call MPI_Start(requests(1) IERROR)
        call MPI_Wait(requests(1), MPI_STATUS_IGNORE IERROR)
        call MPI_Startall(1, requests IERROR)
        call MPI_Waitall(1, requests, MPI_STATUSES_IGNORE IERROR)
        call MPI_Request_free(requests(1) IERROR)
        call check(total(1) == 16 .and. requests(1) == MPI_REQUEST_NULL, 'a persistent allreduce')
    end subroutine

    subroutine new_communicators()
        HANDLE(MPI_Comm) :: ring, half, copy
        HANDLE(MPI_Request) :: request
        integer :: gathered(2)

        call MPI_Cart_create(world, 1, [4], [.true.], .false., ring IERROR)
        call MPI_Comm_split(ring, mod(rank, 2), 0, half IERROR)
        call MPI_Comm_idup(half, copy, request IERROR)
        call MPI_Wait(request, MPI_STATUS_IGNORE IERROR)
        call MPI_Comm_set_name(copy, 'halves' IERROR)
        call MPI_Allgather([rank], 1, MPI_INTEGER, gathered, 1, MPI_INTEGER, copy IERROR)
        call check(all(gathered == mod(rank, 2) + [0, 2]), 'a copy of a half')
        call MPI_Comm_free(copy IERROR)
        call MPI_Comm_free(half IERROR)
        call MPI_Comm_free(ring IERROR)
    end subroutine

    subroutine neighbors()
        HANDLE(MPI_Comm) :: ring
        HANDLE(MPI_Request) :: request
        HANDLE(MPI_Datatype) :: types(2)
        integer(MPI_ADDRESS_KIND) :: forwards(2) = [0, 4], backwards(2) = [4, 0]
        integer :: sources(2), ones(2) = 1, reversed(2) = [1, 0]
        integer, volatile :: sent(2), got(2)

        sources = mod(rank + [3, 1], 4)
        sent = 10 * rank + [0, 1]
        types = MPI_INTEGER
        call MPI_Dist_graph_create_adjacent(world, 2, sources, ones, 2, sources, ones, &
                                            MPI_INFO_NULL, .false., ring IERROR)
        call MPI_Neighbor_allgather(sent, 1, MPI_INTEGER, got, 1, MPI_INTEGER, ring IERROR)
        call check(all(got == 10 * sources), 'neighbor_allgather')
        call MPI_Ineighbor_allgatherv(sent, 1, MPI_INTEGER, got, ones, reversed, MPI_INTEGER, &
                                      ring, request IERROR)
        call MPI_Wait(request, MPI_STATUS_IGNORE IERROR)
        call check(all(got(2:1:-1) == 10 * sources), 'ineighbor_allgatherv')
        call NEIGHBOR_ALLTOALL_INIT(sent, 1, MPI_INTEGER, got, 1, MPI_INTEGER, ring, &
                                    MPI_INFO_NULL, request IERROR)
        call MPI_Start(request IERROR)
        call MPI_Wait(request, MPI_STATUS_IGNORE IERROR)
        call MPI_Request_free(request IERROR)
        call check(all(got == 10 * sources + [1, 0]), 'neighbor_alltoall_init')
        call MPI_Neighbor_alltoallv(sent, ones, reversed, MPI_INTEGER, got, ones, [0, 1], &
                                    MPI_INTEGER, ring IERROR)
        call check(all(got == 10 * sources + [0, 1]), 'neighbor_alltoallv')
        call MPI_Neighbor_alltoallw(sent, ones, forwards, types, got, ones, backwards, types, &
                                    ring IERROR)
        call check(all(got(2:1:-1) == 10 * sources + [1, 0]), 'neighbor_alltoallw')
        call MPI_Comm_free(ring IERROR)
    end subroutine

    subroutine barriers()
        HANDLE(MPI_Request) :: request

        call MPI_Barrier(world IERROR)
        call MPI_Ibarrier(world, request IERROR)
        call MPI_Wait(request, MPI_STATUS_IGNORE IERROR)
        call check(request == MPI_REQUEST_NULL, 'barriers')
    end subroutine

#if OPEN_MPI_MAJOR != 4
    subroutine session()
        HANDLE(MPI_Session) :: own
        HANDLE(MPI_Group) :: group
        HANDLE(MPI_Comm) :: comm
        integer :: total(1)

        call MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, own IERROR)
        call MPI_Group_from_session_pset(own, 'mpi://WORLD', group IERROR)
        call MPI_Comm_create_from_group(group, 'test', MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, comm IERROR)
        call MPI_Scan([1], total, 1, MPI_INTEGER, MPI_SUM, comm IERROR)
        call check(total(1) == rank + 1, 'a communicator from a session')
        call MPI_Comm_free(comm IERROR)
        call MPI_Group_free(group IERROR)
        call MPI_Session_finalize(own IERROR)
    end subroutine
#endif
end program

! Writes the digits of two numbers one after the other.
#ifdef USE_MPI_F08
subroutine append_digit(left_address, right_address, count, datatype)
    use, intrinsic :: iso_c_binding
    use mpi_f08
    type(c_ptr), value :: left_address, right_address
    integer :: count
    type(MPI_Datatype) :: datatype
    integer, pointer :: left(:), right(:)

    call c_f_pointer(left_address, left, [count])
    call c_f_pointer(right_address, right, [count])
#else
subroutine append_digit(left, right, count, datatype)
    integer :: count, datatype, left(count), right(count)
#endif
    right = left * 10**(1 + int(log10(real(right)))) + right
end subroutine
