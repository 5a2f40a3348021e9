! The bindings of mpi_f08, on 2 ranks. -DSECTIONS adds array sections, -DMPI_4 large counts and
! status conversions, and -DMPI_5 automatic buffering.
module f08_checks
  use, intrinsic :: iso_c_binding
  use mpi_f08
  implicit none
  integer :: rank
contains
  subroutine check(condition, what)
    logical, intent(in) :: condition
    character(*), intent(in) :: what
    if (.not. condition) error stop what
  end subroutine

  subroutine add(invec, inoutvec, length, datatype)
    type(c_ptr), value :: invec, inoutvec
    integer :: length
    type(MPI_Datatype) :: datatype
    real, pointer :: in(:), inout(:)
    call check(datatype == MPI_REAL, 'type given to an op')
    call c_f_pointer(invec, in, [length])
    call c_f_pointer(inoutvec, inout, [length])
    inout = in + inout
  end subroutine

  subroutine test_basics()
    type(MPI_Op) :: op
    type(MPI_Status) :: status
    type(MPI_Comm) :: comm
    type(MPI_Request) :: requests(1)
    real :: values(2)
    integer :: ierror, count, keyval
    integer(MPI_ADDRESS_KIND) :: value
    logical :: flag
    values = [1, rank]
    call MPI_Op_create(add, .true., op)
    call MPI_Allreduce(MPI_IN_PLACE, values, 2, MPI_REAL, op, MPI_COMM_WORLD, ierror)
    call check(ierror == MPI_SUCCESS .and. all(nint(values) == [2, 1]), 'MPI_IN_PLACE')
    call MPI_Op_free(op)
    call check(op == MPI_OP_NULL .and. op /= MPI_SUM, 'operators')

    call MPI_Isend(rank, 1, MPI_INTEGER, 1 - rank, 3, MPI_COMM_WORLD, requests(1))
    call MPI_Recv(count, 1, MPI_INTEGER, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, status)
    call MPI_Waitall(1, requests, MPI_STATUSES_IGNORE)
    call check(count == 1 - rank .and. status%MPI_SOURCE == count .and. status%MPI_TAG == 3, 'Recv')
    call MPI_Sizeof(value, count, ierror)
    call check(count == 8, 'Sizeof')

    call MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, 1, [rank], MPI_UNWEIGHTED, 1, [rank], &
                                        MPI_UNWEIGHTED, MPI_INFO_NULL, .false., comm)
    call MPI_Dist_graph_neighbors_count(comm, count, count, flag)
    call check(.not. flag, 'MPI_UNWEIGHTED')
    value = 0
    call MPI_Comm_create_keyval(MPI_COMM_DUP_FN, MPI_COMM_NULL_DELETE_FN, keyval, value)
    call MPI_Comm_set_attr(comm, keyval, MPI_Aint_add(value, 9_MPI_ADDRESS_KIND))
    call MPI_Comm_get_attr(comm, keyval, value, flag)
    call check(flag .and. value == 9, 'attribute')
    call MPI_Comm_free(comm)
  end subroutine

  subroutine test_attached_buffer()
    character, target, save :: room(1000)
    type(c_ptr) :: address
    integer :: length
    call MPI_Buffer_attach(room, size(room))
    call MPI_Buffer_detach(address, length)
    call check(c_associated(address, c_loc(room)) .and. length == size(room), 'Buffer_detach')
  end subroutine

  subroutine test_polymorphic_handles()
    class(*), allocatable :: first, second
    type(MPI_Status) :: status
    allocate(first, source=MPI_COMM_SELF)
    allocate(second, source=first)
    call check(storage_size(second) == storage_size(MPI_COMM_SELF), 'size of a handle')
    call check(same_type_as(first, second), 'type of a handle')
    call check(transfer(second, MPI_COMM_NULL) == MPI_COMM_SELF, 'a handle in class(*)')
    deallocate(second)
    allocate(second, mold=status)
    call check(storage_size(second) == storage_size(status), 'size of a status')
    call check(.not. same_type_as(first, second), 'a status is no handle')
  end subroutine

#ifdef SECTIONS
  ! Against the compiler's own idea of a section, for every count up to the whole of it.
  subroutine test_sections_in_messages()
    integer, asynchronous :: from(5, 4, 3), to(7, 8)
    integer :: expected(7, 8), sent(12), received(12), count, i
    type(MPI_Request) :: requests(2)
    from = reshape([(i, i = 1, size(from))], shape(from))
    sent = reshape(from(5:1:-2, 2:3, 1:3:2), [12])
    do count = 0, 12
      to = 0
      call MPI_Irecv(to(2:7:2, 1:8:2), 12, MPI_INTEGER, 1 - rank, 0, MPI_COMM_WORLD, requests(1))
      call MPI_Isend(from(5:1:-2, 2:3, 1:3:2), count, MPI_INTEGER, 1 - rank, 0, MPI_COMM_WORLD, &
                     requests(2))
      call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE)
      received = 0
      received(:count) = sent(:count)
      expected = 0
      expected(2:7:2, 1:8:2) = reshape(received, [3, 4])
      call check(all(to == expected), 'sections in messages')
    end do
  end subroutine

  subroutine test_types_over_sections()
    integer, asynchronous :: values(8)
    integer :: ierror
    type(MPI_Datatype) :: pair
    type(MPI_Request) :: request
    values = 0
    call MPI_Type_contiguous(2, MPI_INTEGER, pair)
    call MPI_Type_commit(pair)
    call MPI_Irecv(values(1:8:2), 2, pair, 0, 0, MPI_COMM_SELF, request)
    call MPI_Send([1, 2, 3, 4], 4, MPI_INTEGER, 0, 0, MPI_COMM_SELF)
    call MPI_Wait(request, MPI_STATUS_IGNORE)
    call check(all(values == [1, 0, 2, 0, 3, 0, 4, 0]), 'a type that spans elements')
    call MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN)
    call MPI_Irecv(values(1:8:2), 3, pair, 0, 0, MPI_COMM_SELF, request, ierror)
    call check(ierror == MPI_ERR_COUNT, 'a section that is too small')
    call MPI_Type_free(pair)
  end subroutine

  subroutine test_sections_in_collectives()
    integer, asynchronous :: values(2, 3), gathered(4)
    type(MPI_Request) :: request
    integer :: round
    values = 1
    call MPI_Iallreduce(MPI_IN_PLACE, values(1, :), 3, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, request)
    call MPI_Wait(request, MPI_STATUS_IGNORE)
    call check(all(values(1, :) == 2) .and. all(values(2, :) == 1), 'Iallreduce')

    gathered = -1
    call MPI_Allgather(rank, 1, MPI_INTEGER, gathered(4:1:-2), 1, MPI_INTEGER, MPI_COMM_WORLD)
    call check(all(gathered == [-1, 1, -1, 0]), 'Allgather')

    call MPI_Allreduce_init(values(1, :), values(2, :), 3, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, &
                            MPI_INFO_NULL, request)
    do round = 1, 2
      values(1, :) = round * [1, 2, 3]
      call MPI_Start(request)
      call MPI_Wait(request, MPI_STATUS_IGNORE)
      call check(all(values(2, :) == 2 * round * [1, 2, 3]), 'Allreduce_init')
    end do
    values = 0
    call MPI_Request_free(request)
    call check(all(values == 0), 'freeing a persistent request')
  end subroutine

  subroutine test_pending_calls_share_a_section()
    integer, asynchronous :: values(2, 5), sent(2)
    type(MPI_Request) :: requests(2)
    integer :: i
    values = 0
    sent = 10 * rank + [1, 2]
    do i = 1, 2
      call MPI_Iallgatherv(sent(i), 1, MPI_INTEGER, values(1, :), [1, 1], [i - 1, i + 1], &
                           MPI_INTEGER, MPI_COMM_WORLD, requests(i))
    end do
    values(1, 5) = 99
    call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE)
    call check(all(values(1, :) == [1, 2, 11, 12, 99]), 'what a pending call does not receive')
  end subroutine

  ! On rank 1, the message arrives while the collective waits.
  subroutine test_blocking_call_shares_a_section()
    integer, asynchronous :: values(2, 2)
    type(MPI_Request) :: request
    values = 0
    call MPI_Irecv(values(1, 2), 1, MPI_INTEGER, 0, 0, MPI_COMM_WORLD, request)
    if (rank == 0) then
      call MPI_Send(7, 1, MPI_INTEGER, 0, 0, MPI_COMM_WORLD)
      call MPI_Ssend(7, 1, MPI_INTEGER, 1, 0, MPI_COMM_WORLD)
    end if
    call MPI_Allreduce(1, values(1, :), 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD)
    call MPI_Wait(request, MPI_STATUS_IGNORE)
    call check(all(values(1, :) == [2, 7]), 'what a blocking call does not receive')
  end subroutine

  subroutine test_pointers_to_components()
    type :: particle
      real(c_double) :: mass
      integer :: id
    end type
    type(particle), target :: particles(3)
    integer, pointer :: ids(:)
    particles = [particle(1, rank), particle(2, 10 + rank), particle(3, 20 + rank)]
    ids => particles%id
    call exchange_and_add(ids)
    call check(all(particles%id == [1, 21, 41]), 'a pointer to components')
    call check(all(nint(particles%mass) == [1, 2, 3]), 'the components beside them')
  end subroutine

  subroutine exchange_and_add(ids)
    integer, pointer :: ids(:)
    call MPI_Sendrecv_replace(ids, 3, MPI_INTEGER, 1 - rank, 0, 1 - rank, 0, MPI_COMM_WORLD, &
                              MPI_STATUS_IGNORE)
    call check(all(ids == [1, 11, 21] - rank), 'components in a message')
    call MPI_Allreduce(MPI_IN_PLACE, ids, 3, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD)
  end subroutine
#endif

#ifdef MPI_4
  subroutine test_large_counts()
    integer(MPI_COUNT_KIND), parameter :: many = 2_8**33
    integer(MPI_COUNT_KIND) :: bytes
    type(MPI_Datatype) :: datatype
    integer :: value
    call MPI_Type_contiguous(many, MPI_INTEGER, datatype)
    call MPI_Type_size(datatype, bytes)
    call check(bytes == 4 * many, 'large type')
    call MPI_Type_free(datatype)
    value = rank
    call MPI_Bcast(value, 1_MPI_COUNT_KIND, MPI_INTEGER, 1, MPI_COMM_WORLD)
    call check(value == 1, 'large Bcast')
  end subroutine

  subroutine test_status_conversions()
    type(MPI_Status) :: status, copy
    integer :: integers(MPI_STATUS_SIZE)
    status%MPI_TAG = 12
    call MPI_Status_f082f(status, integers)
    call MPI_Status_f2f08(integers, copy)
    call check(integers(MPI_TAG) == 12 .and. copy%MPI_TAG == 12, 'status conversions')
  end subroutine
#endif

#ifdef MPI_5
  subroutine test_automatic_buffer()
    type(c_ptr) :: address
    integer :: length
    call MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0)
    call MPI_Buffer_detach(address, length)
    call check(c_associated(address, c_loc(MPI_BUFFER_AUTOMATIC)), 'MPI_BUFFER_AUTOMATIC')
  end subroutine
#endif
end module

program fortran_f08
  use f08_checks
  implicit none
  integer, external :: barriers_seen
  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  call test_basics()
  call test_attached_buffer()
  call test_polymorphic_handles()
#ifdef SECTIONS
  call test_sections_in_messages()
  call test_types_over_sections()
  call test_sections_in_collectives()
  call test_pending_calls_share_a_section()
  call test_blocking_call_shares_a_section()
  call test_pointers_to_components()
#endif
#ifdef MPI_4
  call test_large_counts()
  call test_status_conversions()
#endif
#ifdef MPI_5
  call test_automatic_buffer()
#endif
  call MPI_Barrier(MPI_COMM_WORLD)
  call PMPI_Barrier(MPI_COMM_WORLD)
  call check(barriers_seen() == 1, 'profiling')
  call MPI_Finalize()
end program
