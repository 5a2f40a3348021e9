/* Usage: stale_registrations WAY [blind|no_guards|no_monitor]
 *
 * Moves a message, replaces the pages under its buffer in the named way, and moves another through
 * the same address: first on the sender, then on the receiver. Rank 1 prints what each second
 * message held. `blind` keeps the kernel from reporting to Weft, which switches invalidation off.
 * The others stand in for Linux before 6.13 and 5.11. With them, rank 1 also prints whether
 * its cache had a hit when the first message was repeated.
 */
#include "check.h"

#include <errno.h>
#include <linux/userfaultfd.h>
#include <malloc.h>
#include <mpi.h>
#include <stdarg.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum { SIZE = 512 * 1024, PART = 64 * 1024, HUGE_SIZE = 16 << 20 };
enum { GUARD_INSTALL = 102, GUARD_REMOVE = 103 };

static bool blind, no_guards, no_monitor;
static int file;
static char *neighbour;
static uint64_t invalidations_expected;
static MPI_T_pvar_session session;

static uint64_t read_counter(const char *name)
{
    int index, count;
    unsigned long long value;
    static MPI_T_pvar_handle handles[2];
    MPI_T_pvar_handle *handle = &handles[strcmp(name, "registration_hits") == 0];
    if (!*handle) {
        CHECK_EQUAL(MPI_T_pvar_get_index(name, MPI_T_PVAR_CLASS_COUNTER, &index), 0);
        MPI_T_pvar_handle_alloc(session, index, NULL, handle, &count);
        MPI_T_pvar_start(session, *handle);
    }
    CHECK_EQUAL(MPI_T_pvar_read(session, *handle, &value), 0);
    return value;
}

static int refuse(void)
{
    errno = EINVAL;
    return -1;
}

/* These two take the place of libc's. */
int madvise(void *start, size_t size, int advice)
{
    return no_guards && advice == GUARD_INSTALL ? refuse()
                                                : (int)syscall(SYS_madvise, start, size, advice);
}

int ioctl(int fd, unsigned long request, ...)
{
    va_list arguments;
    va_start(arguments, request);
    void *argument = va_arg(arguments, void *);
    va_end(arguments);
    if ((blind && request == UFFDIO_CONTINUE) || (no_monitor && request == UFFDIO_API))
        return refuse();
    return blind && request == UFFDIO_REGISTER ? 0 : (int)syscall(SYS_ioctl, fd, request, argument);
}

static char *map(char *place, size_t size, int flags, int descriptor)
{
    char *memory =
        mmap(place, size, PROT_READ | PROT_WRITE, flags | (place ? MAP_FIXED : 0), descriptor, 0);
    CHECK(memory != MAP_FAILED);
    return memory;
}

static char *map_fresh(char *place, size_t size)
{
    return map(place, size, MAP_PRIVATE | MAP_ANONYMOUS, -1);
}

static char *anonymous(void)
{
    return map_fresh(NULL, SIZE);
}

static char *by_munmap(char *buffer)
{
    CHECK_EQUAL(munmap(buffer, SIZE), 0);
    return map_fresh(buffer, SIZE);
}

static char *by_munmap_of_part(char *buffer)
{
    CHECK_EQUAL(munmap(buffer + PART, PART), 0);
    return map_fresh(buffer + PART, PART) - PART;
}

static char *by_mapping_over(char *buffer)
{
    return map_fresh(buffer, SIZE);
}

static char *by_shrinking(char *buffer)
{
    return mremap(mremap(buffer, SIZE, PART, 0), PART, SIZE, 0);
}

static char *by_moving_away(char *buffer)
{
    CHECK(mremap(buffer, SIZE, SIZE, MREMAP_MAYMOVE | MREMAP_FIXED, anonymous()) != MAP_FAILED);
    return map_fresh(buffer, SIZE);
}

static char *by_moving_pages_away(char *buffer)
{
    CHECK(mremap(buffer, SIZE, SIZE, MREMAP_MAYMOVE | MREMAP_DONTUNMAP, NULL) != MAP_FAILED);
    return buffer;
}

static char *by_moving_over(char *buffer)
{
    return mremap(anonymous(), SIZE, SIZE, MREMAP_MAYMOVE | MREMAP_FIXED, buffer);
}

static char *by_dontneed(char *buffer)
{
    CHECK_EQUAL(madvise(buffer, SIZE, MADV_DONTNEED), 0);
    return buffer;
}

static char *by_lazy_free(char *buffer)
{
    CHECK_EQUAL(madvise(buffer, SIZE, MADV_FREE), 0);
    CHECK_EQUAL(madvise(buffer, SIZE, MADV_PAGEOUT), 0);
    return buffer;
}

static char *by_fork(char *buffer)
{
    fflush(stdout);
    pid_t child = fork();
    if (child == 0) {
        memset(buffer, 0, SIZE);
        exit(munmap(buffer, SIZE));
    }
    int status;
    memset(buffer, 0, SIZE);
    CHECK(waitpid(child, &status, 0) == child && status == 0);
    return buffer;
}

/* Before Linux 5.12 a later write may leave the pinned page, so the cache must start afresh. */
static char *by_fork_alone(char *buffer)
{
    uint64_t before = read_counter("registration_invalidations");
    if (fork() == 0)
        _exit(0);
    CHECK(wait(NULL) > 0);
    invalidations_expected = before + 1;
    return buffer;
}

static char *large_block(void)
{
    mallopt(M_MMAP_THRESHOLD, PART);
    return malloc(HUGE_SIZE);
}

static char *by_free(char *buffer)
{
    free(buffer);
    return large_block();
}

static char *heap_block(void)
{
    mallopt(M_MMAP_THRESHOLD, HUGE_SIZE);
    return malloc(SIZE);
}

static char *by_trimming(char *buffer)
{
    free(buffer);
    malloc_trim(0);
    return heap_block();
}

/* With room to spare in the heap, malloc leaves the break alone meanwhile. */
static char *past_the_heap(void)
{
    mallopt(M_TRIM_THRESHOLD, HUGE_SIZE);
    void *volatile spare = heap_block();
    free(spare);
    return sbrk(SIZE);
}

static char *by_brk(char *buffer)
{
    CHECK(sbrk(-SIZE) == buffer + SIZE);
    return sbrk(SIZE);
}

static char *attach_segment(char *place)
{
    int segment = shmget(IPC_PRIVATE, SIZE, 0600);
    char *memory = shmat(segment, place, 0);
    CHECK_EQUAL(shmctl(segment, IPC_RMID, NULL), 0);
    return memory;
}

static char *segment(void)
{
    return attach_segment(NULL);
}

static char *by_shmdt(char *buffer)
{
    CHECK_EQUAL(shmdt(buffer), 0);
    return attach_segment(buffer);
}

static char *by_segment_on_top(char *buffer)
{
    int segment = shmget(IPC_PRIVATE, SIZE, 0600);
    char *memory = shmat(segment, buffer, SHM_REMAP);
    CHECK_EQUAL(shmctl(segment, IPC_RMID, NULL), 0);
    return memory;
}

static char *by_segment_on_part(char *buffer)
{
    int segment = shmget(IPC_PRIVATE, PART, 0600);
    char *memory = shmat(segment, buffer + 3 * PART, SHM_REMAP);
    CHECK_EQUAL(shmctl(segment, IPC_RMID, NULL), 0);
    return memory - 3 * PART;
}

static char *half_of_a_mapping(void)
{
    return map_fresh(NULL, 2 * SIZE);
}

/* A message from next to it then has Weft watch the new mapping. */
static char *by_segment_and_neighbour(char *buffer)
{
    CHECK_EQUAL(shmdt(by_segment_on_top(buffer)), 0);
    CHECK_EQUAL(shmdt(by_segment_on_top(buffer + SIZE)), 0);
    neighbour = map_fresh(buffer, 2 * SIZE) + SIZE;
    return buffer;
}

static char *by_segment_and_moving_in(char *buffer)
{
    CHECK_EQUAL(shmdt(by_segment_on_top(buffer)), 0);
    return mremap(buffer + SIZE, SIZE, SIZE, MREMAP_MAYMOVE | MREMAP_FIXED, buffer);
}

static char *upper_half_of_a_mapping(void)
{
    return half_of_a_mapping() + SIZE;
}

/* The kernel reports none of this, and the new pages lie in a mapping that is still watched. */
static char *by_segment_and_growing_in(char *buffer)
{
    CHECK_EQUAL(shmdt(by_segment_on_top(buffer)), 0);
    return (char *)mremap(buffer - SIZE, SIZE, 2 * SIZE, 0) + SIZE;
}

static char *two_mappings(void)
{
    char *memory = anonymous();
    CHECK_EQUAL(madvise(memory, 3 * PART, MADV_DONTDUMP), 0);
    return memory;
}

static char *from_mpi(void)
{
    char *memory;
    MPI_Alloc_mem(HUGE_SIZE / 16, MPI_INFO_NULL, &memory);
    return memory;
}

static char *own_block(void)
{
    mallopt(M_MMAP_THRESHOLD, PART);
    return from_mpi();
}

static char *pages_of_own_block(void)
{
    uintptr_t page = (uintptr_t)getpagesize();
    return (char *)(((uintptr_t)own_block() + page - 1) / page * page);
}

static char *by_free_mem(char *buffer)
{
    MPI_Free_mem(buffer);
    return from_mpi();
}

/* Before Linux 6.13 there are no guards, and the pages stay. */
static char *by_guarding(char *buffer)
{
    if (madvise(buffer, SIZE, GUARD_INSTALL) == 0)
        CHECK_EQUAL(madvise(buffer, SIZE, GUARD_REMOVE), 0);
    return buffer;
}

/* Where the program may have a userfaultfd, it can watch its buffer. */
static char *by_own_userfaultfd(char *buffer)
{
    int events = (int)syscall(SYS_userfaultfd, UFFD_USER_MODE_ONLY);
    if (events < 0)
        return buffer;
    uintptr_t page = (uintptr_t)getpagesize();
    struct uffdio_register request = {.range = {(uintptr_t)buffer / page * page, SIZE},
                                      .mode = UFFDIO_REGISTER_MODE_MISSING};
    CHECK_EQUAL(ioctl(events, UFFDIO_API, &(struct uffdio_api){.api = UFFD_API}), 0);
    CHECK_EQUAL(ioctl(events, UFFDIO_REGISTER, &request), 0);
    close(events);
    return buffer;
}

static char *map_file(int sharing)
{
    file = memfd_create("test", 0);
    CHECK_EQUAL(ftruncate(file, SIZE), 0);
    return map(NULL, SIZE, sharing, file);
}

static char *shared_file(void)
{
    return map_file(MAP_SHARED);
}

static char *private_file(void)
{
    return map_file(MAP_PRIVATE);
}

static char *by_truncating(char *buffer)
{
    CHECK(ftruncate(file, 0) == 0 && ftruncate(file, SIZE) == 0);
    return buffer;
}

static const struct way {
    const char *name;
    char *(*obtain)(void);
    char *(*replace)(char *buffer);
} ways[] = {
    {"munmap", anonymous, by_munmap},
    {"munmap_part", anonymous, by_munmap_of_part},
    {"mmap_over", anonymous, by_mapping_over},
    {"mremap_shrink", anonymous, by_shrinking},
    {"mremap_away", anonymous, by_moving_away},
    {"mremap_pages_away", anonymous, by_moving_pages_away},
    {"mremap_over", anonymous, by_moving_over},
    {"madvise_dontneed", anonymous, by_dontneed},
    {"madvise_free", anonymous, by_lazy_free},
    {"fork", anonymous, by_fork},
    {"free", large_block, by_free},
    {"malloc_trim", heap_block, by_trimming},
    {"brk", past_the_heap, by_brk},
    {"shmdt", segment, by_shmdt},
    {"shm_remap", anonymous, by_segment_on_top},
    {"shm_remap_part", anonymous, by_segment_on_part},
    {"shm_remap_neighbour", half_of_a_mapping, by_segment_and_neighbour},
    {"shm_remap_moved_in", half_of_a_mapping, by_segment_and_moving_in},
    {"shm_remap_grown_in", upper_half_of_a_mapping, by_segment_and_growing_in},
    {"two_mappings", two_mappings, by_dontneed},
    {"free_mem", own_block, by_free_mem},
    {"fork_alloc_mem", own_block, by_fork_alone},
    {"guard", anonymous, by_guarding},
    {"own_userfaultfd", anonymous, by_own_userfaultfd},
    {"dontneed_alloc_mem", pages_of_own_block, by_dontneed},
    {"truncate_shared", shared_file, by_truncating},
    {"truncate_private", private_file, by_truncating},
};

/* Says whether the message arrived as it was sent. */
static bool move(int rank, char *buffer, char value)
{
    memset(buffer, rank == 0 ? value : 0, SIZE);
    if (rank == 0)
        MPI_Send(buffer, SIZE, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
    else
        MPI_Recv(buffer, SIZE, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    return buffer[0] == value && memcmp(buffer, buffer + 1, SIZE - 1) == 0;
}

static void print_whether_cached(int rank, char *buffer)
{
    uint64_t before = read_counter("registration_hits");
    CHECK(move(rank, buffer, 4));
    if (rank == 1)
        puts(read_counter("registration_hits") > before ? "hit" : "miss");
}

int main(int argc, char **argv)
{
    CHECK(argc > 1);
    const char *kernel = argc > 2 ? argv[2] : "";
    blind = strcmp(kernel, "blind") == 0;
    no_monitor = strcmp(kernel, "no_monitor") == 0;
    no_guards = no_monitor || strcmp(kernel, "no_guards") == 0;
    const struct way *way = ways;
    while (strcmp(way->name, argv[1]) != 0)
        CHECK(++way < ways + sizeof ways / sizeof *ways);

    int rank, level;
    MPI_Init(NULL, NULL);
    MPI_T_init_thread(MPI_THREAD_SINGLE, &level);
    MPI_T_pvar_session_create(&session);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    char *steady = anonymous();
    CHECK(move(rank, steady, 1));
    for (int side = 0; side < 2; side++) {
        char *buffer = rank == side ? way->obtain() : steady;
        CHECK(move(rank, buffer, 2));
        if (side == 1 && no_guards)
            print_whether_cached(rank, buffer);
        uintptr_t address = (uintptr_t)buffer;
        if (rank == side)
            buffer = way->replace(buffer);
        CHECK_EQUAL(buffer, address);
        CHECK(move(rank, neighbour ? neighbour : steady, 5));
        bool current = move(rank, buffer, 3);
        if (rank == 1)
            puts(current ? "current" : "stale");
    }
    CHECK(read_counter("registration_invalidations") >= invalidations_expected);
    MPI_T_pvar_session_free(&session);
    MPI_T_finalize();
    MPI_Finalize();
    return 0;
}
