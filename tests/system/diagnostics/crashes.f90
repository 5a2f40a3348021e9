! With an argument, a call lacks its ierror. Without, a module's procedure follows a null pointer.
module grid
  implicit none
  real, pointer, volatile :: cell => null()
contains
  subroutine relax()
    call update() ! RELAX
  contains
    subroutine update()
      cell = 1 ! UPDATE
    end subroutine
  end subroutine
end module

program heat
  use grid
  implicit none
  include "mpif.h"
  integer :: error
  call MPI_Init(error)
  if (command_argument_count() > 0) call MPI_Barrier(MPI_COMM_WORLD, %val(8_8)) ! BARRIER
  call relax() ! MAIN
  call MPI_Finalize(error)
end program
