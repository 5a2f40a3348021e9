/* Files that several hosts share, run under nfs_client.c. The argument names the case. */
#include "errors.h"

#include <sys/stat.h>
#include <unistd.h>

enum { RDWR = MPI_MODE_RDWR, CREATE = MPI_MODE_CREATE, LIMIT = 12000, STEPS = 150 };

static int rank, ranks;
static MPI_File file;

static int try_open(MPI_Comm comm, const char *name, int amode)
{
    return MPI_File_open(comm, name, amode, MPI_INFO_NULL, &file);
}

static void open_data(int amode)
{
    CHECK_WORKS(try_open(MPI_COMM_WORLD, "nfs/data", amode));
}

static void barrier(void)
{
    MPI_Barrier(MPI_COMM_WORLD);
}

static void synchronise(void)
{
    CHECK_WORKS(MPI_File_sync(file));
    barrier();
    CHECK_WORKS(MPI_File_sync(file));
}

static void write_on(int writer, MPI_Offset offset, const void *bytes, int size)
{
    if (rank == writer)
        CHECK_WORKS(MPI_File_write_at(file, offset, bytes, size, MPI_BYTE, MPI_STATUS_IGNORE));
    synchronise();
}

static off_t size_on_server(const char *name)
{
    struct stat facts;
    return stat(name, &facts) == 0 ? facts.st_size : -1;
}

/* Each rank reads every `ranks`-th byte, which takes two phases. */
static int read_interleaved(char bytes[LIMIT], int *count)
{
    MPI_Datatype spaced;
    MPI_Status status;
    MPI_Type_create_resized(MPI_BYTE, 0, ranks, &spaced);
    MPI_Type_commit(&spaced);
    CHECK_WORKS(MPI_File_set_view(file, rank, MPI_BYTE, spaced, "native", MPI_INFO_NULL));
    int error = MPI_File_read_all(file, bytes, LIMIT, MPI_BYTE, &status);
    if (!error)
        MPI_Get_count(&status, MPI_BYTE, count);
    CHECK_WORKS(MPI_File_set_view(file, 0, MPI_BYTE, MPI_BYTE, "native", MPI_INFO_NULL));
    MPI_Type_free(&spaced);
    return error;
}

static struct {
    char bytes[LIMIT];
    int size;
} model;

static void change_at_random(void)
{
    int offset = (int)random_below(LIMIT - 100), length = (int)random_between(1, 100);
    int kind = (int)random_below(5), end = offset;
    if (kind == 0) {
        end = random_below(2) ? 0 : offset;
        CHECK_WORKS(MPI_File_set_size(file, end));
        memset(model.bytes + end, 0, LIMIT - end);
        model.size = end;
    } else if (kind == 1) {
        CHECK_WORKS(MPI_File_preallocate(file, end));
    } else {
        for (end = offset; end < offset + length; end++)
            model.bytes[end] = (char)random_between(1, 127);
        write_on((int)random_below(ranks), offset, model.bytes + offset, length);
    }
    model.size = end > model.size ? end : model.size;
    synchronise();
    CHECK_EQUAL(size_on_server("nfs/data"), model.size);
    barrier();
}

static void look_at_random(int amode)
{
    MPI_Offset found = model.size;
    char bytes[LIMIT];
    int count;
    switch (random_below(8)) {
    case 0:
        CHECK_WORKS(MPI_File_get_size(file, &found));
        break;
    case 1:
        CHECK_WORKS(MPI_File_seek(file, 0, MPI_SEEK_END));
        CHECK_WORKS(MPI_File_get_position(file, &found));
        break;
    case 2:
        CHECK_WORKS(MPI_File_seek_shared(file, 0, MPI_SEEK_END));
        CHECK_WORKS(MPI_File_get_position_shared(file, &found));
        break;
    case 3:
        CHECK_WORKS(MPI_File_close(&file));
        open_data(amode | MPI_MODE_APPEND);
        CHECK_WORKS(MPI_File_get_position(file, &found));
        CHECK_EQUAL(found, model.size);
        CHECK_WORKS(MPI_File_get_position_shared(file, &found));
        break;
    case 4:
        if (amode != RDWR)
            break;
        CHECK_WORKS(read_interleaved(bytes, &count));
        CHECK_EQUAL(count, (model.size - rank + ranks - 1) / ranks);
        for (int at = 0; at < count; at++)
            CHECK_EQUAL(bytes[at], model.bytes[rank + at * ranks]);
        break;
    default: /* leaves the caches as old as they are */
        break;
    }
    CHECK_EQUAL(found, model.size);
    barrier();
}

static void follow_model(int amode)
{
    open_data(amode | CREATE);
    for (int step = 0; step < STEPS; step++) {
        change_at_random();
        look_at_random(amode);
    }
    CHECK_WORKS(MPI_File_close(&file));
    char bytes[LIMIT];
    FILE *server = fopen("./nfs/data", "r");
    CHECK(server && fread(bytes, 1, LIMIT, server) == (size_t)model.size && fclose(server) == 0);
    CHECK(memcmp(bytes, model.bytes, model.size) == 0);
}

static void read_write(void)
{
    follow_model(RDWR);
}

static void write_only(void)
{
    follow_model(MPI_MODE_WRONLY);
}

static void remember_missing(const char *name)
{
    CHECK(access(name, F_OK) != 0);
    barrier();
}

static void delete_then_create(void)
{
    for (int round = 0; round < 4; round++) {
        remember_missing("nfs/data");
        open_data(RDWR | CREATE | (round % 2 ? MPI_MODE_EXCL : 0));
        write_on(1, round, "x", 1);
        CHECK_WORKS(MPI_File_close(&file));
        CHECK_EQUAL(size_on_server("nfs/data"), round + 1);
        CHECK_FAILS(try_open(MPI_COMM_WORLD, "nfs/data", RDWR | CREATE | MPI_MODE_EXCL),
                    MPI_ERR_FILE_EXISTS);
        if (rank == round % ranks)
            CHECK_WORKS(MPI_File_delete("nfs/data", MPI_INFO_NULL));
        barrier();
    }
}

static void create_on_last_rank(const char *name)
{
    remember_missing(name);
    if (rank == ranks - 1) {
        mkdir("nfs/new", 0777);
        CHECK_WORKS(try_open(MPI_COMM_SELF, name, RDWR | CREATE));
        CHECK_WORKS(MPI_File_close(&file));
    }
    barrier();
}

static void made_elsewhere(void)
{
    create_on_last_rank("nfs/new/data");
    CHECK_WORKS(try_open(MPI_COMM_WORLD, "nfs/new/other", RDWR | CREATE | MPI_MODE_EXCL));
    CHECK_WORKS(MPI_File_close(&file));
    create_on_last_rank("nfs/data");
    open_data(MPI_MODE_RDONLY);
    CHECK_WORKS(MPI_File_close(&file));
    create_on_last_rank("nfs/unwanted");
    if (rank == 0)
        CHECK_WORKS(MPI_File_delete("nfs/unwanted", MPI_INFO_NULL));
}

/* The last checkpoint is kept under another name. */
static void renamed(void)
{
    open_data(RDWR | CREATE);
    CHECK_WORKS(MPI_File_close(&file));
    if (rank == 0)
        CHECK(rename("nfs/data", "nfs/old") == 0);
    int error = try_open(MPI_COMM_WORLD, "nfs/data", RDWR | CREATE);
    const char *options = getenv("NFS_OPTIONS");
    if (options && strstr(options, "coarse")) {
        CHECK_FAILS(error, MPI_ERR_NOT_SAME);
        return;
    }
    CHECK_WORKS(error);
    write_on(1, 0, "new", 3);
    CHECK_WORKS(MPI_File_close(&file));
    CHECK(size_on_server("nfs/data") == 3 && size_on_server("nfs/old") == 0);
}

static void cut_meanwhile(void)
{
    char bytes[LIMIT] = {0};
    open_data(RDWR | CREATE);
    write_on(0, 0, bytes, LIMIT);
    /* Direct reads show the cut at once. */
    CHECK_FAILS(read_interleaved(bytes, &(int){0}), MPI_ERR_IO);
}

static void close_after(int amode, bool writes, int flushes)
{
    off_t before = size_on_server("flushes");
    open_data(amode);
    if (writes && rank == 1)
        CHECK_WORKS(MPI_File_write(file, "x", 1, MPI_BYTE, MPI_STATUS_IGNORE));
    CHECK_WORKS(MPI_File_close(&file));
    CHECK_EQUAL(size_on_server("flushes") - before, flushes);
    barrier();
}

static void flush_on_close(void)
{
    open_data(RDWR | CREATE);
    CHECK_WORKS(MPI_File_set_size(file, 5));
    CHECK_WORKS(MPI_File_close(&file));
    CHECK_EQUAL(size_on_server("flushes"), 1);
    close_after(RDWR, true, 1);
    close_after(RDWR, false, 0);
    close_after(MPI_MODE_RDONLY, false, 0);
    close_after(RDWR | MPI_MODE_DELETE_ON_CLOSE, true, 0);
}

static void flush_fails(void)
{
    open_data(RDWR | CREATE);
    if (rank == 1)
        CHECK_WORKS(MPI_File_write(file, "x", 1, MPI_BYTE, MPI_STATUS_IGNORE));
    CHECK_FAILS(MPI_File_close(&file), MPI_ERR_NO_SPACE);
}

static void atomic_mode(void)
{
    open_data(RDWR | CREATE);
    int error = MPI_File_set_atomicity(file, 1), flag;
    MPI_File_get_atomicity(file, &flag);
    CHECK_FAILS(error, flag ? MPI_SUCCESS : MPI_ERR_UNSUPPORTED_OPERATION);
    puts(flag ? "atomic" : "refused");
}

int main(int argc, char **argv)
{
#define CASE(name)                                                                                 \
    {                                                                                              \
#name, name                                                                                \
    }
    static const struct {
        const char *name;
        void (*run)(void);
    } cases[] = {CASE(read_write),     CASE(write_only),  CASE(delete_then_create),
                 CASE(made_elsewhere), CASE(renamed),     CASE(cut_meanwhile),
                 CASE(flush_on_close), CASE(flush_fails), CASE(atomic_mode)};
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    size_t index = 0;
    while (strcmp(cases[index].name, argv[1]) != 0)
        CHECK(++index < sizeof cases / sizeof *cases);
    cases[index].run();
    return MPI_Finalize();
}
