! Parts of elements as the buffers of calls that use them after they return.
program fortran_components
  use mpi_f08
  implicit none
  type point
    integer :: x, y, z(2)
  end type
  type(point), asynchronous, target :: a(4)
  type(point), asynchronous, allocatable :: b(:)
  complex, asynchronous :: z(4)
  character(4), asynchronous :: names(2)
  integer, asynchronous, pointer :: p(:)
  integer, asynchronous, target :: exposed(4)
  integer, allocatable :: absent(:)
  type(MPI_Request) :: request
  type(MPI_Win) :: window
  type(MPI_File) :: file
  call MPI_Init()
  a = point(0, 9, 8)
  b = a

  call MPI_Irecv(a(:)%y, 4, MPI_INTEGER, 0, 0, MPI_COMM_SELF, request)
  call deliver(1)
  if (any(a%y /= [1, 2, 3, 4]) .or. any(a%x /= 0)) error stop 'components'

  call MPI_Recv_init(b(4:1:-1)%z(2), 4, MPI_INTEGER, 0, 0, MPI_COMM_SELF, request)
  call MPI_Start(request)
  call deliver(2)
  call MPI_Request_free(request)
  if (any(b%z(2) /= [8, 6, 4, 2]) .or. any(b%z(1) /= 8)) error stop 'persistent'

  p => a%y
  call MPI_Irecv(p, 4, MPI_INTEGER, 0, 0, MPI_COMM_SELF, request)
  call deliver(3)
  if (any(a%y /= [3, 6, 9, 12])) error stop 'pointer'

  p => exposed
  call MPI_Irecv(p(1:), 4, MPI_INTEGER, 0, 0, MPI_COMM_SELF, request)
  call deliver(4)
  if (any(exposed /= [4, 8, 12, 16])) error stop 'a section of a plain pointer'

  call MPI_Iallreduce(a%y, b(:)%y, 4, MPI_INTEGER, MPI_SUM, MPI_COMM_SELF, request)
  call MPI_Wait(request, MPI_STATUS_IGNORE)
  if (any(b%y /= a%y)) error stop 'collective'

  z = (7, 0)
  call MPI_Irecv(z%im, 4, MPI_REAL, 0, 0, MPI_COMM_SELF, request)
  call MPI_Send([1., 2., 3., 4.], 4, MPI_REAL, 0, 0, MPI_COMM_SELF)
  call MPI_Wait(request, MPI_STATUS_IGNORE)
  if (any(nint(aimag(z)) /= [1, 2, 3, 4]) .or. any(nint(real(z)) /= 7)) error stop 'complex parts'

  names = '....'
  call MPI_Irecv(names(:)(2:3), 4, MPI_CHARACTER, 0, 0, MPI_COMM_SELF, request)
  call MPI_Send('warp', 4, MPI_CHARACTER, 0, 0, MPI_COMM_SELF)
  call MPI_Wait(request, MPI_STATUS_IGNORE)
  if (any(names /= ['.wa.', '.rp.'])) error stop 'substrings'

  exposed = [5, 6, 7, 8]
  call MPI_Win_create(exposed, int(sizeof(exposed), MPI_ADDRESS_KIND), 1, MPI_INFO_NULL, &
                      MPI_COMM_SELF, window)
  call MPI_Win_fence(0, window)
  call MPI_Get(a%x, 4, MPI_INTEGER, 0, 0_MPI_ADDRESS_KIND, 4, MPI_INTEGER, window)
  call MPI_Win_fence(0, window)
  call MPI_Win_free(window)
  if (any(a%x /= exposed)) error stop 'one-sided'

  call MPI_File_open(MPI_COMM_SELF, 'parts', MPI_MODE_CREATE + MPI_MODE_RDWR, MPI_INFO_NULL, file)
  call MPI_File_write_at(file, 0_MPI_OFFSET_KIND, b%y, 4, MPI_INTEGER, MPI_STATUS_IGNORE)
  call MPI_File_read_all_begin(file, a%x, 4, MPI_INTEGER)
  call MPI_File_read_all_end(file, a%x, MPI_STATUS_IGNORE)
  call MPI_File_close(file)
  if (any(a%x /= b%y)) error stop 'split'

  call MPI_Irecv(absent, 0, MPI_INTEGER, MPI_PROC_NULL, 0, MPI_COMM_SELF, request)
  call MPI_Wait(request, MPI_STATUS_IGNORE)
  deallocate(b)
  call MPI_Finalize()
contains
  subroutine deliver(factor)
    integer, intent(in) :: factor
    call MPI_Send(factor * [1, 2, 3, 4], 4, MPI_INTEGER, 0, 0, MPI_COMM_SELF)
    call MPI_Wait(request, MPI_STATUS_IGNORE)
  end subroutine
end program
