/* Long messages stay right in buffers that are used again and again, also when the sender's is
 * replaced, and the program's own memory is not moved to huge pages.
 * ranks: 2
 * with: WEFT_HUGE_PAGES=off */
#include "check.h"

#include <mpi.h>
#include <sys/mman.h>
#include <sys/prctl.h>

enum { SIZE = 6 << 20, WORDS = SIZE / sizeof(long), ROUNDS = 8, SKEW = 3 };

/* In small pages, whatever the system's default is. */
static long *map_buffer(long *place)
{
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE | (place ? MAP_FIXED : 0);
    prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
    long *buffer = mmap(place, SIZE, PROT_READ | PROT_WRITE, flags, -1, 0);
    prctl(PR_SET_THP_DISABLE, 0, 0, 0, 0);
    CHECK(buffer != MAP_FAILED);
    return buffer;
}

static long *allocate_buffer(long *old)
{
    long *buffer;
    if (old)
        MPI_Free_mem(old);
    MPI_Alloc_mem(SIZE, MPI_INFO_NULL, &buffer);
    return buffer;
}

static bool file_has(const char *path, const char *word)
{
    char text[4096] = "";
    FILE *file = fopen(path, "r");
    if (!file)
        return false;
    bool found = fread(text, 1, sizeof text - 1, file) > 0 && strstr(text, word);
    fclose(file);
    return found;
}

static long *send_often(int rank, long *(*obtain)(long *old))
{
    long *buffer = obtain(NULL);
    for (long round = 1; round <= ROUNDS; round++) {
        if (rank == 0) {
            buffer = round == ROUNDS / 2 ? obtain(buffer) : buffer;
            for (long i = 0; i < WORDS; i++)
                buffer[i] = i * round;
            MPI_Send(buffer + SKEW, WORDS - SKEW, MPI_LONG, 1, 0, MPI_COMM_WORLD);
        } else {
            buffer[SKEW - 1] = -1;
            MPI_Recv(buffer + SKEW, WORDS - SKEW, MPI_LONG, 0, 0, MPI_COMM_WORLD,
                     MPI_STATUS_IGNORE);
            for (long i = SKEW - 1; i < WORDS; i++)
                CHECK_EQUAL(buffer[i], i < SKEW ? -1 : i * round);
        }
    }
    return buffer;
}

static bool has_no_huge_pages(void)
{
    return file_has("/proc/self/smaps_rollup", "AnonHugePages:         0 kB");
}

int main(void)
{
    int rank;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    bool only_on_request =
        has_no_huge_pages() && file_has("/sys/kernel/mm/transparent_hugepage/enabled", "[madvise]");
    send_often(rank, map_buffer);
    CHECK(!only_on_request || has_no_huge_pages());
    MPI_Free_mem(send_often(rank, allocate_buffer));
    return MPI_Finalize();
}
