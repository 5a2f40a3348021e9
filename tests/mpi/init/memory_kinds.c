/* What a program learns when it asks which memory its buffers may be in.
 * ranks: 2 */
#include "errors.h"

#include <mpi-ext.h>

#if !MPIX_CUDA_AWARE_SUPPORT || !OMPI_HAVE_MPI_EXT_CUDA || MPIX_ROCM_AWARE_SUPPORT
#error "programs test these when they are compiled"
#endif

#define KINDS "mpi_memory_alloc_kinds"
#define ASSERTED "mpi_assert_memory_alloc_kinds"

static void check_key(MPI_Info info, const char *key, const char *expected)
{
    char value[MPI_MAX_INFO_VAL + 1] = "not set";
    MPI_Info_get_string(info, key, &(int){sizeof value}, value, &(int){0});
    CHECK_TEXT(value, expected);
}

static void check_and_free(MPI_Info *info, const char *kinds, const char *asserted)
{
    check_key(*info, KINDS, kinds);
    check_key(*info, ASSERTED, asserted);
    MPI_Info_free(info);
}

static MPI_Info info_with(const char *key, const char *value)
{
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, key, value);
    return info;
}

/* Each object reports its session's kinds, and an assertion if Weft has all that it names. */
static void check_objects(MPI_Comm parent, const char *kinds, const char *assertion, bool is_kept)
{
    const char *asserted = is_kept ? assertion : "not set";
    MPI_Info hints = info_with(ASSERTED, assertion), info;
    MPI_Comm comm, child;
    MPI_Comm_dup_with_info(parent, hints, &comm);
    MPI_Comm_get_info(comm, &info);
    check_and_free(&info, kinds, asserted);

    MPI_Comm_dup(comm, &child);
    MPI_Comm_get_info(child, &info);
    check_and_free(&info, kinds, "not set");
    MPI_Comm_set_info(child, hints);
    MPI_Comm_get_info(child, &info);
    check_and_free(&info, kinds, asserted);

    MPI_File file;
    CHECK_WORKS(MPI_File_open(
        parent, "data", MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE, hints, &file));
    MPI_File_get_info(file, &info);
    check_and_free(&info, kinds, asserted);
    MPI_File_close(&file);

    MPI_Win window;
    MPI_Win_create_dynamic(hints, parent, &window);
    MPI_Win_get_info(window, &info);
    check_and_free(&info, kinds, asserted);
    MPI_Win_free(&window);

    MPI_Comm_free(&child);
    MPI_Comm_free(&comm);
    MPI_Info_free(&hints);
}

static void check_session(const char *key, const char *requested, const char *kinds)
{
    MPI_Info info = info_with(key, requested);
    MPI_Session session;
    MPI_Session_init(info, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Info_free(&info);
    MPI_Session_get_info(session, &info);
    check_and_free(&info, kinds, "not set");

    MPI_Group group;
    MPI_Comm comm;
    MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
    MPI_Comm_create_from_group(group, "kinds", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    check_objects(comm, kinds, "cuda:managed", true);
    MPI_Comm_free(&comm);
    MPI_Group_free(&group);
    MPI_Session_finalize(&session);
}

int main(void)
{
    static const char of_job[] = "mpi,system,cuda,cuda:device";
    setenv("WEFT_MEMORY_ALLOC_KINDS", "cuda:device,rocm", true);
    MPI_Info info;
    MPI_Info_create_env(0, NULL, &info);
    check_and_free(&info, "cuda:device,rocm", "not set");
    CHECK(MPIX_Query_cuda_support() == 1 && MPIX_Query_rocm_support() == 0);
    CHECK(MPIX_Query_hip_support() == 0 && MPIX_Query_ze_support() == 0);
    for (int type = MPIX_GPU_SUPPORT_CUDA, answer = -1; type <= MPIX_GPU_SUPPORT_HIP; type++) {
        CHECK_WORKS(MPIX_GPU_query_support(type, &answer));
        CHECK_EQUAL(answer, type == MPIX_GPU_SUPPORT_CUDA);
    }

    MPI_Init(NULL, NULL);
    check_key(MPI_INFO_ENV, KINDS, "cuda:device,rocm");
    check_objects(MPI_COMM_WORLD, of_job, "system, CUDA:host:device,mpi:alloc_mem", true);
    check_objects(MPI_COMM_WORLD, of_job, "", true);
    check_objects(MPI_COMM_WORLD, of_job, "system,rocm", false);
    check_objects(MPI_COMM_WORLD, of_job, "cuda:dev", false);
    check_session("another_key", "cuda:host", of_job);
    check_session(KINDS, "system:host,, Cuda:Managed ,level_zero,cuda,mpi:win_allocate,cuda:",
                  "mpi,system,cuda,Cuda:Managed,mpi:win_allocate");
    return MPI_Finalize();
}
