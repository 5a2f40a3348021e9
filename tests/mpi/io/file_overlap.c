/* Nonblocking and split file calls return while the disk is still at work, and end without help.
 * The program's own pread and pwrite stand in for a slow disk: they wait until a gate opens.
 * ranks: 1 3
 * labels: threads */
#include "file_forms.h"

#include <errno.h>
#include <glob.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { COUNT = 4096 };

static int rank, size, values[COUNT], others[COUNT];
static pthread_t main_thread;
static atomic_bool is_closed, is_full;
static atomic_long moved_bytes, calls_by_program;

/* A fault in a buffer must reach the program's handler, or be reported. */
static void check_signal_mask(void)
{
    sigset_t mask;
    pthread_sigmask(SIG_BLOCK, NULL, &mask);
    CHECK(!sigismember(&mask, SIGSEGV) && !sigismember(&mask, SIGBUS));
    CHECK(sigismember(&mask, SIGALRM) || pthread_equal(pthread_self(), main_thread));
}

static ssize_t use_disk(long call, int descriptor, uintptr_t data, size_t length, off_t offset)
{
    check_signal_mask();
    calls_by_program += pthread_equal(pthread_self(), main_thread) != 0;
    CHECK(!is_closed || !pthread_equal(pthread_self(), main_thread));
    while (is_closed)
        usleep(100);
    if (is_full) {
        errno = ENOSPC;
        return -1;
    }
    ssize_t moved = syscall(call, descriptor, data, length, offset);
    moved_bytes += moved;
    return moved;
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
__attribute__((visibility("default"))) ssize_t pwrite(int descriptor, const void *data,
                                                      size_t length, off_t offset)
{
    return use_disk(SYS_pwrite64, descriptor, (uintptr_t)data, length, offset);
}

__attribute__((visibility("default"))) ssize_t pread(int descriptor, void *data, size_t length,
                                                     off_t offset)
{
    return use_disk(SYS_pread64, descriptor, (uintptr_t)data, length, offset);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

#define DATA values, COUNT, MPI_INT
#define ACCESS(file, form, writes) (&(struct file_access){file, form, writes, DATA})

/* No rank has less to do than that, even as an aggregator. */
static void compute_until_disk_has_moved_data(void)
{
    while (moved_bytes < (long)sizeof values / 2)
        usleep(100);
}

static void check_overlap(MPI_File file, enum file_form form, bool writes, int first)
{
    for (int at = 0; at < COUNT; at++)
        values[at] = writes ? first + at : -1;
    MPI_Request request;
    MPI_Status status;
    moved_bytes = 0;
    is_closed = true;
    CHECK_WORKS(start_access(ACCESS(file, form, writes), &request));
    for (int test = 0, is_over; test < 3 && request != MPI_REQUEST_NULL; test++) {
        MPI_Test(&request, &is_over, MPI_STATUS_IGNORE);
        CHECK(!is_over);
        MPI_Barrier(MPI_COMM_WORLD);
    }
    is_closed = false;
    compute_until_disk_has_moved_data();
    CHECK_WORKS(end_access(ACCESS(file, form, writes), &request, &status));
    int count;
    MPI_Get_count(&status, MPI_INT, &count);
    CHECK_EQUAL(count, COUNT);
    for (int at = 0; at < COUNT; at++)
        CHECK_EQUAL(values[at], first + at);
}

static void check_forms(MPI_File file, int run, const char *representation)
{
    static int first;
    for (enum file_form form = I_AT; form < FILE_FORMS; form++) {
        bool is_shared = uses_shared_pointer(form);
        first += size;
        for (int writes = 1; writes >= 0; writes--) {
            interleave_view(file, is_shared ? 0 : run, representation);
            check_overlap(file, form, writes, first + (form == I_SHARED ? 0 : rank));
        }
    }
}

static void *open_gate_later(void *milliseconds)
{
    usleep(1000 * *(int *)milliseconds);
    is_closed = false;
    return NULL;
}

/* A rank's independent accesses take effect in the order of their calls, whatever their size. */
static void check_order(MPI_File file)
{
    interleave_view(file, COUNT, "native");
    CHECK_WORKS(MPI_File_set_size(file, 0));
    MPI_Request requests[3];
    pthread_t opener;
    int last = -2, seen = 0;
    is_closed = true;
    CHECK_WORKS(MPI_File_iwrite_at(file, 0, DATA, &requests[0]));
    CHECK_WORKS(MPI_File_iwrite_at(file, COUNT - 1, &last, 1, MPI_INT, &requests[1]));
    CHECK_WORKS(MPI_File_iread_at(file, 0, others, COUNT, MPI_INT, &requests[2]));
    CHECK_EQUAL(pthread_create(&opener, NULL, open_gate_later, &(int){20}), 0);
    CHECK_WORKS(MPI_File_read_at(file, COUNT - 1, &seen, 1, MPI_INT, MPI_STATUS_IGNORE));
    CHECK_WORKS(MPI_Waitall(3, requests, MPI_STATUSES_IGNORE));
    pthread_join(opener, NULL);
    CHECK(seen == last && others[COUNT - 1] == last && others[1] == values[1]);

    calls_by_program = 0;
    CHECK_WORKS(MPI_File_iwrite_at(file, 0, &last, 1, MPI_INT, &requests[0]));
    CHECK_EQUAL(calls_by_program, 1); /* a short access pays for no other thread */
    CHECK_WORKS(MPI_Wait(&requests[0], MPI_STATUS_IGNORE));
}

static void check_errors(MPI_File file)
{
    for (enum file_form form = I_AT; form < FILE_FORMS; form++) {
        MPI_Request request;
        MPI_Offset position;
        interleave_view(file, 0, "native");
        is_full = true;
        CHECK_WORKS(start_access(ACCESS(file, form, true), &request));
        CHECK_FAILS(end_access(ACCESS(file, form, true), &request, MPI_STATUS_IGNORE),
                    MPI_ERR_NO_SPACE);
        is_full = false;
        MPI_File_get_position(file, &position);
        CHECK_EQUAL(position, 0);
    }
    CHECK_FAILS(MPI_File_iwrite_at(file, -1, DATA, &(MPI_Request){MPI_REQUEST_NULL}), MPI_ERR_ARG);
}

/* A failure that the program cannot know of yet must not move its next write. */
static void check_pointer_after_failure(MPI_File file)
{
    MPI_Request requests[2];
    MPI_Offset position;
    interleave_view(file, COUNT, "native");
    is_full = true;
    CHECK_WORKS(MPI_File_iwrite(file, DATA, &requests[0]));
    CHECK_WORKS(MPI_File_sync(file));
    is_full = false;
    CHECK_WORKS(MPI_File_iwrite(file, DATA, &requests[1]));
    CHECK_FAILS(MPI_Wait(&requests[0], MPI_STATUS_IGNORE), MPI_ERR_NO_SPACE);
    CHECK_WORKS(MPI_Wait(&requests[1], MPI_STATUS_IGNORE));
    MPI_File_get_position(file, &position);
    CHECK_EQUAL(position, 2L * COUNT);
}

static MPI_File open_file(MPI_Comm comm, int number)
{
    char name[32];
    snprintf(name, sizeof name, "data.%d.%d", comm == MPI_COMM_SELF ? rank : size, number);
    MPI_File file;
    CHECK_WORKS(MPI_File_open(comm, name,
                              MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE,
                              MPI_INFO_NULL, &file));
    return file;
}

static void check_closing_after_failure(enum file_form form)
{
    MPI_Request request;
    MPI_File file = open_file(MPI_COMM_WORLD, 0);
    is_full = rank == size - 1;
    CHECK_WORKS(start_access(ACCESS(file, form, true), &request));
    CHECK_FAILS(MPI_File_close(&file), MPI_ERR_NO_SPACE);
    is_full = false;
    (void)MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void check_seeking_to_end(void)
{
    MPI_Request request;
    MPI_Offset position;
    pthread_t opener;
    MPI_File file = open_file(MPI_COMM_WORLD, 0);
    is_closed = rank == size - 1;
    CHECK_WORKS(MPI_File_iwrite_at(file, (MPI_Offset)sizeof values * rank, DATA, &request));
    CHECK_EQUAL(pthread_create(&opener, NULL, open_gate_later, &(int){50}), 0);
    CHECK_WORKS(MPI_File_seek_shared(file, 0, MPI_SEEK_END));
    MPI_File_get_position_shared(file, &position);
    CHECK_EQUAL(position, (MPI_Offset)sizeof values * size);
    CHECK_WORKS(MPI_Wait(&request, MPI_STATUS_IGNORE));
    pthread_join(opener, NULL);
    CHECK_WORKS(MPI_File_close(&file));
}

static int count_threads(void)
{
    glob_t found;
    CHECK_EQUAL(glob("/proc/self/task/*", 0, NULL, &found), 0);
    int count = (int)found.gl_pathc;
    globfree(&found);
    return count;
}

/* Files share a few threads, and each keeps the order of its accesses. */
static void check_many_files(void)
{
    enum { FILES = 20, MOST_THREADS = 4 };
    MPI_File files[FILES];
    MPI_Request requests[2 * FILES];
    int numbers[FILES], before = count_threads();
    is_closed = true;
    for (int at = 0; at < FILES; at++) {
        files[at] = open_file(MPI_COMM_SELF, at);
        CHECK_WORKS(MPI_File_iwrite_at(files[at], 0, DATA, &requests[at]));
    }
    for (int at = FILES - 1; at >= 0; at--) {
        numbers[at] = -at;
        CHECK_WORKS(
            MPI_File_iwrite_at(files[at], 0, &numbers[at], 1, MPI_INT, &requests[FILES + at]));
    }
    CHECK(count_threads() <= before + MOST_THREADS);
    is_closed = false;
    for (int at = 0, seen; at < FILES; at++) {
        CHECK_WORKS(MPI_File_read_at(files[at], 0, &seen, 1, MPI_INT, MPI_STATUS_IGNORE));
        CHECK_EQUAL(seen, -at);
    }
    CHECK_WORKS(MPI_Waitall(2 * FILES, requests, MPI_STATUSES_IGNORE));
    for (int at = 0; at < FILES; at++)
        CHECK_WORKS(MPI_File_close(&files[at]));
    while (count_threads() > before)
        usleep(100); /* a joined thread is listed for a moment longer */
}

/* All ranks wait, and no message is under way, for longer than the search for a deadlock takes. */
static void check_closing(MPI_File *file, int milliseconds)
{
    MPI_Request request;
    pthread_t opener;
    moved_bytes = 0;
    is_closed = true;
    CHECK_WORKS(MPI_File_iwrite_at(*file, 0, DATA, &request));
    MPI_Request_free(&request);
    CHECK_EQUAL(pthread_create(&opener, NULL, open_gate_later, &milliseconds), 0);
    CHECK_WORKS(MPI_File_close(file));
    CHECK_EQUAL(moved_bytes, sizeof values);
    pthread_join(opener, NULL);
}

int main(void)
{
    setenv("WEFT_IO_BACKGROUND_SIZE", "1K", true);
    setenv("WEFT_IO_WINDOW_SIZE", "4K", true);
    setenv("WEFT_IO_MAPPED_WRITES", "off", true);
    setenv("WEFT_DEADLOCK_DELAY", "40", true);
    main_thread = pthread_self();
    MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &(int){0});
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_File file = open_file(MPI_COMM_WORLD, 0);
    check_forms(file, COUNT, "native");
    check_forms(file, 16, "native");
    check_forms(file, 16, "external32");
    CHECK_WORKS(MPI_File_set_atomicity(file, true));
    check_forms(file, COUNT, "native");
    CHECK_WORKS(MPI_File_set_atomicity(file, false));
    check_order(file);
    check_errors(file);
    check_pointer_after_failure(file);
    check_closing(&file, 600);
    check_closing_after_failure(I_AT);
    check_closing_after_failure(SPLIT_AT_ALL);
    check_seeking_to_end();
    check_many_files();
    return MPI_Finalize();
}
