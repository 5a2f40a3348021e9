/* Files as a whole: modes, sizes, hints, shared pointers, atomic mode, data representations,
 * errors and their handlers, and that nothing is left behind.
 * ranks: 1 3
 * errs: handles */
#include "errors.h"

#include <dirent.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
#define IGNORE MPI_STATUS_IGNORE

enum { SCRATCH = MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE };

static int rank, size;

static MPI_File open_file(const char *name, int amode)
{
    MPI_File file;
    CHECK_WORKS(MPI_File_open(WORLD, name, amode, MPI_INFO_NULL, &file));
    return file;
}

static int try_open(const char *name, int amode)
{
    MPI_File file;
    return MPI_File_open(WORLD, name, amode, MPI_INFO_NULL, &file);
}

static MPI_Offset size_of(MPI_File file)
{
    MPI_Offset bytes;
    CHECK_WORKS(MPI_File_get_size(file, &bytes));
    return bytes;
}

static MPI_Offset shared_position(MPI_File file)
{
    MPI_Offset position;
    MPI_Barrier(WORLD);
    CHECK_WORKS(MPI_File_get_position_shared(file, &position));
    MPI_Barrier(WORLD);
    return position;
}

static void check_message(int code, int error_class, const char *part)
{
    char text[MPI_MAX_ERROR_STRING];
    CHECK_FAILS(code, error_class);
    MPI_Error_string(code, text, &(int){0});
    CHECK_CONTAINS(text, part);
}

static void test_modes(void)
{
    check_message(try_open("absent", MPI_MODE_RDONLY), MPI_ERR_NO_SUCH_FILE, "absent");
    CHECK_FAILS(try_open(".", MPI_MODE_RDONLY), MPI_ERR_BAD_FILE);
    CHECK_FAILS(try_open("data", MPI_MODE_RDONLY | MPI_MODE_CREATE), MPI_ERR_AMODE);
    CHECK_FAILS(try_open("data", MPI_MODE_CREATE), MPI_ERR_AMODE);
    if (size > 1)
        CHECK_FAILS(try_open("data", rank ? MPI_MODE_RDONLY : MPI_MODE_RDWR), MPI_ERR_NOT_SAME);

    int exclusive = MPI_MODE_CREATE | MPI_MODE_EXCL | MPI_MODE_WRONLY, amode;
    MPI_File file = open_file("ufs:data", exclusive);
    MPI_File_get_amode(file, &amode);
    CHECK_EQUAL(amode, exclusive);
    CHECK_FAILS(MPI_File_read(file, &amode, 1, MPI_INT, IGNORE), MPI_ERR_ACCESS);
    CHECK_WORKS(MPI_File_preallocate(file, 100));
    CHECK_WORKS(MPI_File_preallocate(file, 50));
    CHECK_EQUAL(size_of(file), 100);
    CHECK_WORKS(MPI_File_set_size(file, 20));
    CHECK_WORKS(MPI_File_sync(file));
    MPI_File_close(&file);
    CHECK(file == MPI_FILE_NULL);
    CHECK_FAILS(try_open("data", exclusive), MPI_ERR_FILE_EXISTS);

    file = open_file("data", MPI_MODE_RDONLY | MPI_MODE_APPEND);
    MPI_Offset position;
    MPI_File_get_position(file, &position);
    CHECK(position == 20 && shared_position(file) == 20);
    CHECK_FAILS(MPI_File_seek(file, -21, MPI_SEEK_CUR), MPI_ERR_ARG);
    CHECK_FAILS(MPI_File_write_all(file, &amode, 1, MPI_INT, IGNORE), MPI_ERR_READ_ONLY);
    MPI_File_close(&file);
    if (rank == 0) {
        CHECK_WORKS(MPI_File_delete("data", MPI_INFO_NULL));
        CHECK_FAILS(MPI_File_delete("data", MPI_INFO_NULL), MPI_ERR_NO_SUCH_FILE);
    }
}

static void test_properties(void)
{
    MPI_File file = open_file("data", SCRATCH);
    MPI_Group group;
    int found;
    MPI_File_get_group(file, &group);
    MPI_Group_rank(group, &found);
    CHECK_EQUAL(found, rank);
    MPI_Group_free(&group);

    MPI_Info info;
    char value[MPI_MAX_DATAREP_STRING];
    MPI_Info_create(&info);
    MPI_Info_set(info, "cb_buffer_size", "4096");
    MPI_File_set_info(file, info);
    MPI_Info_free(&info);
    MPI_File_get_info(file, &info);
    MPI_Info_get_string(info, "cb_buffer_size", &(int){sizeof value}, value, &found);
    CHECK_TEXT(value, "4096");
    MPI_Info_free(&info);

    MPI_Datatype longs, etype, filetype;
    MPI_Offset displacement;
    MPI_Aint extent;
    MPI_Type_vector(2, 1, 3, MPI_LONG, &longs);
    MPI_Type_commit(&longs);
    CHECK_FAILS(
        MPI_File_set_view(file, 0, MPI_LONG, longs, rank ? "native" : "unknown", MPI_INFO_NULL),
        MPI_ERR_UNSUPPORTED_DATAREP);
    CHECK_WORKS(MPI_File_set_view(file, 5, MPI_LONG, longs, "external32", MPI_INFO_NULL));
    MPI_Type_free(&longs);
    MPI_File_get_view(file, &displacement, &etype, &filetype, value);
    CHECK(displacement == 5 && etype == MPI_LONG && strcmp(value, "external32") == 0);
    MPI_File_get_type_extent(file, filetype, &extent);
    CHECK_EQUAL(extent, 4 * 4);
    MPI_Type_free(&filetype);
    MPI_File_get_byte_offset(file, 3, &displacement);
    CHECK_EQUAL(displacement, 5 + 7 * 4);
    CHECK_FAILS(MPI_File_write(file, "x", 1, MPI_CHAR, IGNORE), MPI_ERR_TYPE);

    MPI_Type_vector(2, 1, -1, MPI_INT, &filetype);
    CHECK_FAILS(MPI_File_set_view(file, 8, MPI_INT, filetype, "native", MPI_INFO_NULL), MPI_ERR_IO);
    MPI_Type_free(&filetype);
    MPI_File_close(&file);
}

static void test_large_offsets(void)
{
    MPI_File file = open_file("data", SCRATCH);
    MPI_Offset far = 5LL << 30;
    MPI_Status status;
    int values[2], count;
    CHECK_WORKS(MPI_File_write_at_all(file, far + rank * 4, &rank, 1, MPI_INT, IGNORE));
    MPI_Barrier(WORLD);
    CHECK_EQUAL(size_of(file), far + size * 4);
    CHECK_WORKS(MPI_File_read_at(file, far + (size - 1) * 4, values, 2, MPI_INT, &status));
    MPI_Get_count(&status, MPI_INT, &count);
    CHECK(count == 1 && values[0] == size - 1);
    CHECK_FAILS(MPI_File_write_at(file, INT64_MAX - 1, values, 1, MPI_INT, IGNORE), MPI_ERR_ARG);
    CHECK_FAILS(MPI_File_write_at_all(file, rank ? 0 : -1, values, 1, MPI_INT, IGNORE),
                rank ? MPI_SUCCESS : MPI_ERR_ARG);
    MPI_File_close(&file);
}

/* More than one system call can take. The device never looks at the memory. */
static void test_large_count(void)
{
    MPI_Count bytes = 3LL << 30, count;
    void *memory = mmap(NULL, bytes, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(memory != MAP_FAILED);
    MPI_File file = open_file("/dev/null", MPI_MODE_WRONLY);
    MPI_Status status;
    CHECK_WORKS(MPI_File_write_all_c(file, memory, bytes, MPI_BYTE, &status));
    MPI_Get_count_c(&status, MPI_BYTE, &count);
    CHECK_EQUAL(count, bytes);
    MPI_File_close(&file);
    munmap(memory, bytes);
}

static void test_shared_pointer(void)
{
    enum { EACH = 20 };
    MPI_File file = open_file("data", SCRATCH);
    MPI_Request request;
    MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "native", MPI_INFO_NULL);
    for (int value = rank * EACH; value < (rank + 1) * EACH; value += 2) {
        CHECK_WORKS(MPI_File_write_shared(file, &value, 1, MPI_INT, IGNORE));
        CHECK_WORKS(MPI_File_iwrite_shared(file, &(int){value + 1}, 1, MPI_INT, &request));
        MPI_Wait(&request, IGNORE);
    }
    CHECK_EQUAL(shared_position(file), size * EACH);
    CHECK_WORKS(MPI_File_seek_shared(file, -size * EACH, MPI_SEEK_END));
    int *seen = check_allocate(size * EACH * sizeof *seen), values[2];
    for (int turn = 0; turn < EACH / 2; turn++) {
        MPI_File_read_shared(file, &values[0], 1, MPI_INT, IGNORE);
        MPI_File_iread_shared(file, &values[1], 1, MPI_INT, &request);
        MPI_Wait(&request, IGNORE);
        seen[values[0]]++;
        seen[values[1]]++;
    }
    MPI_Allreduce(MPI_IN_PLACE, seen, size * EACH, MPI_INT, MPI_SUM, WORLD);
    for (int value = 0; value < size * EACH; value++)
        CHECK_EQUAL(seen[value], 1);
    free(seen);

    /* Rank 0 answers while it is outside MPI. */
    MPI_Offset before = size_of(file);
    MPI_Barrier(WORLD);
    if (rank > 0)
        CHECK_WORKS(MPI_File_write_shared(file, &rank, 1, MPI_INT, IGNORE));
    for (struct stat facts; stat("data", &facts) == 0 && facts.st_size < before + 4 * (size - 1);)
        usleep(1000);
    MPI_File_close(&file);
}

static void test_rank_order(void)
{
    MPI_File file = open_file("data", MPI_MODE_CREATE | MPI_MODE_WRONLY | MPI_MODE_SEQUENTIAL);
    char mine[2] = {(char)('a' + rank), (char)('A' + rank)}, found[2];
    CHECK_FAILS(MPI_File_write(file, mine, 1, MPI_CHAR, IGNORE), MPI_ERR_UNSUPPORTED_OPERATION);
    CHECK_WORKS(MPI_File_write_ordered(file, mine, 2, MPI_CHAR, IGNORE));
    CHECK_WORKS(MPI_File_set_view(file, MPI_DISPLACEMENT_CURRENT, MPI_CHAR, MPI_CHAR, "native",
                                  MPI_INFO_NULL));
    CHECK_WORKS(MPI_File_write_ordered_begin(file, mine, 1, MPI_CHAR));
    CHECK_FAILS(MPI_File_write_ordered_begin(file, mine, 1, MPI_CHAR), MPI_ERR_IO);
    CHECK_FAILS(MPI_File_write_all_end(file, mine, IGNORE), MPI_ERR_IO);
    CHECK_WORKS(MPI_File_write_ordered_end(file, mine, IGNORE));
    CHECK_EQUAL(shared_position(file), size);
    MPI_File_close(&file);

    file = open_file("data", MPI_MODE_RDONLY | MPI_MODE_DELETE_ON_CLOSE);
    CHECK_WORKS(MPI_File_read_ordered(file, found, 2, MPI_CHAR, IGNORE));
    CHECK(memcmp(found, mine, 2) == 0);
    MPI_File_read_at(file, 2 * size + rank, &found[0], 1, MPI_CHAR, IGNORE);
    CHECK_WORKS(MPI_File_read_ordered_begin(file, &found[1], 1, MPI_CHAR));
    CHECK_WORKS(MPI_File_read_ordered_end(file, &found[1], IGNORE));
    CHECK(found[0] == mine[0] && found[1] == mine[0]);
    MPI_File_close(&file);
}

/* Every rank writes the same scattered cells, and must never read a mixture. */
static void test_atomic_mode(void)
{
    enum { CELLS = 200 };
    MPI_File file = open_file("data", SCRATCH);
    MPI_Datatype spaced;
    int cells[CELLS], atomic;
    MPI_Type_create_resized(MPI_INT, 0, 12, &spaced);
    MPI_File_set_view(file, 0, MPI_INT, spaced, "native", MPI_INFO_NULL);
    MPI_Type_free(&spaced);
    MPI_File_set_atomicity(file, 1);
    MPI_File_get_atomicity(file, &atomic);
    CHECK(atomic);
    for (int round = 0; round < 30; round++) {
        for (int cell = 0; cell < CELLS; cell++)
            cells[cell] = round * size + rank;
        CHECK_WORKS(MPI_File_write_at(file, 0, cells, CELLS, MPI_INT, IGNORE));
        CHECK_WORKS(MPI_File_read_at(file, 0, cells, CELLS, MPI_INT, IGNORE));
        for (int cell = 1; cell < CELLS; cell++)
            CHECK_EQUAL(cells[cell], cells[0]);
    }
    MPI_File_close(&file);
}

/* A representation that stores ints as doubles, and refuses negative ones. */
static int widen(void *user, MPI_Datatype type, int count, void *file, MPI_Offset position,
                 void *state)
{
    CHECK(type == MPI_INT && state == &size);
    for (int at = 0; at < count; at++)
        ((double *)file)[at] = ((int *)user)[position + at];
    return *(int *)user < 0 ? MPI_ERR_OTHER : MPI_SUCCESS;
}

static int narrow(void *user, MPI_Datatype type, int count, void *file, MPI_Offset position,
                  void *state)
{
    CHECK(type == MPI_INT && state == &size);
    for (int at = 0; at < count; at++)
        ((int *)user)[position + at] = (int)((double *)file)[at];
    return MPI_SUCCESS;
}

static int wide_extent(MPI_Datatype type, MPI_Aint *extent, void *state)
{
    CHECK(type == MPI_INT && state == &size);
    *extent = sizeof(double);
    return MPI_SUCCESS;
}

static void test_registered_representation(void)
{
    CHECK_WORKS(MPI_Register_datarep("wide", narrow, widen, wide_extent, &size));
    CHECK_FAILS(MPI_Register_datarep("wide", narrow, widen, wide_extent, NULL),
                MPI_ERR_DUP_DATAREP);
    MPI_File file = open_file("data", SCRATCH);
    MPI_Status status;
    int values[] = {rank, 7, -1}, count;
    CHECK_WORKS(MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "wide", MPI_INFO_NULL));
    CHECK_WORKS(MPI_File_write_at_all(file, 2 * rank, values, 2, MPI_INT, IGNORE));
    CHECK_FAILS(MPI_File_write(file, &values[2], 1, MPI_INT, IGNORE), MPI_ERR_CONVERSION);
    MPI_Barrier(WORLD);
    CHECK_WORKS(MPI_File_read_at(file, 2 * size - 2, values, 3, MPI_INT, &status));
    MPI_Get_count(&status, MPI_INT, &count);
    CHECK(count == 2 && values[0] == size - 1 && values[1] == 7 && values[2] == -1);
    double stored;
    MPI_File_set_view(file, 0, MPI_DOUBLE, MPI_DOUBLE, "native", MPI_INFO_NULL);
    MPI_File_read_at(file, 2 * rank, &stored, 1, MPI_DOUBLE, IGNORE);
    CHECK(stored == rank);
    MPI_File_close(&file);
}

static int handled, handler_calls;

static void note_error(MPI_File *file, int *code, ...)
{
    CHECK(*file != MPI_FILE_NULL);
    handled = class_of(*code);
    handler_calls++;
}

static void test_full_disk(void)
{
    MPI_File file = open_file("/dev/full", MPI_MODE_WRONLY);
    MPI_Errhandler handler, found;
    MPI_File_create_errhandler(note_error, &handler);
    MPI_File_set_errhandler(file, handler);
    MPI_File_get_errhandler(file, &found);
    CHECK(found == handler);
    MPI_Errhandler_free(&found);
    MPI_Errhandler_free(&handler);
    MPI_File_call_errhandler(file, MPI_ERR_QUOTA);
    CHECK_EQUAL(handled, MPI_ERR_QUOTA);

    /* Only the aggregator meets the error, and all hear of it. */
    MPI_Datatype interleaved;
    int values[8] = {0};
    MPI_Type_vector(8, 1, size, MPI_INT, &interleaved);
    MPI_File_set_view(file, 4 * rank, MPI_INT, interleaved, "native", MPI_INFO_NULL);
    MPI_Type_free(&interleaved);
    check_message(MPI_File_write_all(file, values, 8, MPI_INT, IGNORE), MPI_ERR_NO_SPACE,
                  "/dev/full");
    CHECK_EQUAL(handled, MPI_ERR_NO_SPACE);
    MPI_Request request;
    handled = 0;
    int code = MPI_File_iwrite_all(file, values, 8, MPI_INT, &request);
    check_message(code ? code : MPI_Wait(&request, IGNORE), MPI_ERR_NO_SPACE, "/dev/full");
    CHECK_EQUAL(handled, MPI_ERR_NO_SPACE);
    CHECK_FAILS(MPI_File_write(file, values, 2, MPI_INT, IGNORE), MPI_ERR_NO_SPACE);
    MPI_Offset position;
    MPI_File_get_position(file, &position);
    CHECK_EQUAL(position, 0);
    MPI_File_close(&file);
}

static void test_failed_close(void)
{
    MPI_File file = open_file("data", SCRATCH);
    MPI_Errhandler handler;
    MPI_File_create_errhandler(note_error, &handler);
    MPI_File_set_errhandler(file, handler);
    MPI_Errhandler_free(&handler);
    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
    if (rank == 0)
        unlink("data");
    handler_calls = 0;
    CHECK_FAILS(MPI_File_close(&file), MPI_ERR_NO_SUCH_FILE);
    CHECK(file == MPI_FILE_NULL && handler_calls == 1);
    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_RETURN);
}

/* The first system call writes half, and only the second says why. */
static void test_short_write(void)
{
    MPI_File file = open_file("data", SCRATCH);
    struct rlimit before;
    getrlimit(RLIMIT_FSIZE, &before);
    signal(SIGXFSZ, SIG_IGN);
    MPI_Offset limit = 1LL << 32;
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){limit, before.rlim_max});
    int code = MPI_File_write_at(file, limit - 2, &rank, 1, MPI_INT, IGNORE);
    setrlimit(RLIMIT_FSIZE, &before);
    check_message(code, MPI_ERR_IO, "File too large");
    CHECK_EQUAL(size_of(file), limit);
    MPI_File_close(&file);
}

static void test_permission(void)
{
    if (rank != 0)
        return;
    MPI_File file;
    CHECK_EQUAL(mkdir("closed", 0), 0);
    bool privileged = geteuid() == 0;
    CHECK(!privileged || seteuid(65534) == 0);
    int code = MPI_File_open(MPI_COMM_SELF, "closed/data", SCRATCH, MPI_INFO_NULL, &file);
    CHECK(!privileged || seteuid(0) == 0);
    check_message(code, MPI_ERR_ACCESS, "closed/data");
    rmdir("closed");
}

/* Only rank 0 sees the directory. A file that was there before must stay. */
static void test_open_that_fails_elsewhere(void)
{
    if (size == 1)
        return;
    const char *name = rank == 0 ? "local" : "absent/local";
    CHECK_FAILS(try_open(name, SCRATCH), MPI_ERR_NO_SUCH_FILE);
    CHECK(access(name, F_OK) != 0);
    CHECK(rank != 0 || mknod(name, S_IFREG | 0600, 0) == 0);
    CHECK_FAILS(try_open(name, SCRATCH), MPI_ERR_NO_SUCH_FILE);
    CHECK(rank != 0 || unlink(name) == 0);
}

static int entries_here(void)
{
    DIR *directory = opendir(".");
    int count = 0;
    CHECK(directory);
    while (readdir(directory))
        count++;
    closedir(directory);
    return count;
}

int main(void)
{
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    int entries = entries_here();
    test_modes();
    test_properties();
    test_large_offsets();
    test_large_count();
    test_shared_pointer();
    test_rank_order();
    test_atomic_mode();
    test_registered_representation();
    test_full_disk();
    test_failed_close();
    test_short_write();
    test_permission();
    test_open_that_fails_elsewhere();
    /* Finalizing closes this one. */
    open_file("forgotten", SCRATCH);
    CHECK_WORKS(MPI_Finalize());
    CHECK_EQUAL(entries_here(), entries);
    return 0;
}
