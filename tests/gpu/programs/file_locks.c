/* On NFS, a write from a device holds no lock on the file while it waits for a copy. Without a
 * progress thread that takes a poll, which a call that waits for the lock never makes.
 * ranks: 2 */
#include "errors.h"
#include "gpu.h"

#include <linux/magic.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <unistd.h>

enum { COUNT = 600 * 1000 };

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
__attribute__((visibility("default"))) int fstatfs(int descriptor, struct statfs *system)
{
    int result = (int)syscall(SYS_fstatfs, descriptor, system);
    system->f_type = NFS_SUPER_MAGIC;
    return result;
}

int main(void)
{
    static int values[COUNT], seen[COUNT];
    setenv("WEFT_PROGRESS_THREAD", "off", true);
    gpu_start();
    MPI_Init(NULL, NULL);
    int rank;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (int at = 0; at < COUNT; at++)
        values[at] = rank * COUNT + at;
    struct gpu_buffer buffer = gpu_upload(DEVICE_MEMORY, values, sizeof values);
    MPI_File file, other;
    CHECK_WORKS(MPI_File_open(MPI_COMM_WORLD, "data",
                              MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE,
                              MPI_INFO_NULL, &file));
    CHECK_WORKS(MPI_File_open(MPI_COMM_SELF, "data", MPI_MODE_RDONLY, MPI_INFO_NULL, &other));

    MPI_Request request;
    MPI_Offset offset = (MPI_Offset)sizeof values * rank, size;
    CHECK_WORKS(MPI_File_iwrite_at_all(file, offset, buffer.start, COUNT, MPI_INT, &request));
    for (int is_over = false; !is_over;) {
        CHECK_WORKS(MPI_File_get_size(other, &size));
        CHECK_WORKS(MPI_Test(&request, &is_over, MPI_STATUS_IGNORE));
    }
    CHECK_WORKS(MPI_File_read_at(file, offset, seen, COUNT, MPI_INT, MPI_STATUS_IGNORE));
    CHECK(memcmp(seen, values, sizeof values) == 0);

    CHECK_WORKS(MPI_File_close(&other));
    CHECK_WORKS(MPI_File_close(&file));
    gpu_free(buffer);
    return MPI_Finalize();
}
