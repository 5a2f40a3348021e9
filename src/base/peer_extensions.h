/* Functions outside the standard that a peer has and Weft does not. Libraries such as PETSc import
 * some for options that are off by default, and do not load without them. So the peer's ABI has
 * each name, and a call gives an error. `weft info PROGRAM` lists those that a program imports. */
#pragma once

/* clang-format off */
#define MPICH_REFUSED(X) \
    X(MPIX_Allreduce_enqueue) X(MPIX_Allreduce_enqueue_c) X(MPIX_Irecv_enqueue) \
    X(MPIX_Irecv_enqueue_c) X(MPIX_Isend_enqueue) X(MPIX_Isend_enqueue_c) X(MPIX_Recv_enqueue) \
    X(MPIX_Recv_enqueue_c) X(MPIX_Send_enqueue) X(MPIX_Send_enqueue_c) X(MPIX_Wait_enqueue) \
    X(MPIX_Waitall_enqueue) \
    X(MPIX_Stream_create) X(MPIX_Stream_free) X(MPIX_Stream_comm_create) \
    X(MPIX_Stream_comm_create_multiplex) X(MPIX_Comm_get_stream) X(MPIX_Stream_progress) \
    X(MPIX_Stream_irecv) X(MPIX_Stream_irecv_c) X(MPIX_Stream_isend) X(MPIX_Stream_isend_c) \
    X(MPIX_Stream_recv) X(MPIX_Stream_recv_c) X(MPIX_Stream_send) X(MPIX_Stream_send_c) \
    X(MPIX_Start_progress_thread) X(MPIX_Stop_progress_thread) X(MPIX_Async_start) \
    X(MPIX_Async_spawn) \
    X(MPIX_Threadcomm_init) X(MPIX_Threadcomm_free) X(MPIX_Threadcomm_start) \
    X(MPIX_Threadcomm_finish) X(MPIX_Comm_test_threadcomm) \
    X(MPIX_Grequest_start) X(MPIX_Grequest_class_create) X(MPIX_Grequest_class_allocate) \
    X(MPIX_Op_create_x) X(MPIX_Comm_create_errhandler_x) X(MPIX_File_create_errhandler_x) \
    X(MPIX_Session_create_errhandler_x) X(MPIX_Win_create_errhandler_x) \
    X(MPIX_Info_set_hex) X(MPIX_Type_iov) X(MPIX_Type_iov_len)
/* clang-format on */

#define OPENMPI_REFUSED(X) X(OMPI_Affinity_str)
