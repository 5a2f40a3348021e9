! Array sections in GPU memory: a message takes one, and a call that would copy it says so.
program sections
  use, intrinsic :: iso_c_binding
  use mpi_f08
  implicit none
  interface
    integer(c_int) function cuInit(flags) bind(c, name="cuInit")
      import
      integer(c_int), value :: flags
    end function
    integer(c_int) function cuCtxCreate(context, flags, device) bind(c, name="cuCtxCreate_v2")
      import
      type(c_ptr) :: context
      integer(c_int), value :: flags, device
    end function
    integer(c_int) function cuMemAlloc(start, bytes) bind(c, name="cuMemAlloc_v2")
      import
      type(c_ptr) :: start
      integer(c_size_t), value :: bytes
    end function
  end interface
  type(c_ptr) :: context, start
  integer, pointer :: on_device(:)
  integer :: numbers(8), got(4), at, error, length
  character(MPI_MAX_ERROR_STRING) :: text

  if (cuInit(0) /= 0) error stop "cuInit"
  if (cuCtxCreate(context, 0, 0) /= 0) error stop "cuCtxCreate"
  if (cuMemAlloc(start, 32_c_size_t) /= 0) error stop "cuMemAlloc"
  call c_f_pointer(start, on_device, [8])
  call MPI_Init()
  call MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN)

  numbers = [(at, at=1, 8)]
  call MPI_Allreduce(numbers, on_device, 8, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD)
  call MPI_Sendrecv(on_device(1:8:2), 4, MPI_INTEGER, 0, 0, got, 4, MPI_INTEGER, 0, 0, &
                    MPI_COMM_WORLD, MPI_STATUS_IGNORE)
  if (any(got /= numbers(1:8:2))) error stop "wrong data"

  call MPI_Allreduce(on_device(1:8:2), got, 4, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, error)
  call MPI_Error_string(error, text, length)
  print "(a)", text(:length)
  call MPI_Finalize()
end program
