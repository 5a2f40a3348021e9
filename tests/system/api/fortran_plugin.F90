! A library for a program to open after it has opened MPI, as Python opens its modules. On 2 ranks.
subroutine use_sentinels() bind(C)
  implicit none
  include 'mpif.h'
  integer :: total, comm, degree, ierror
  logical :: weighted
  total = 21
  call MPI_Allreduce(MPI_IN_PLACE, total, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, ierror)
  if (total /= 42) error stop 'MPI_IN_PLACE'

  call MPI_Sendrecv_replace(total, 1, MPI_INTEGER, 0, 5, 0, 5, MPI_COMM_SELF, MPI_STATUS_IGNORE, &
                            ierror)
  if (any(MPI_STATUS_IGNORE /= 0)) error stop 'MPI_STATUS_IGNORE'

  call MPI_Dist_graph_create_adjacent(MPI_COMM_SELF, 1, [0], MPI_UNWEIGHTED, 1, [0], &
                                      MPI_UNWEIGHTED, MPI_INFO_NULL, .false., comm, ierror)
  call MPI_Dist_graph_neighbors_count(comm, degree, total, weighted, ierror)
  if (weighted) error stop 'MPI_UNWEIGHTED'
  call MPI_Comm_free(comm, ierror)
end subroutine
