/* Every file call takes every kind of memory, with random types, views and representations. What
 * one kind has written, the host and another kind read, also beyond the end of the file.
 * ranks: 1 3 */
#include "file_forms.h"
#include "gpu.h"

#include <pthread.h>

enum { ROUNDS = 3, UNTOUCHED = -7, LONG_COUNT = 600 * 1000 };

static int rank, size;
static pthread_t main_thread;

/* Blocks of `length` ints, `stride` apart. */
struct layout {
    int blocks, length, stride;
};

static struct layout current;

static size_t index_of(struct layout layout, MPI_Offset element)
{
    return (size_t)(element / layout.length * layout.stride + element % layout.length);
}

/* A representation that negates ints. The CPU would fault on a device's buffer. */
static int convert(int *buffer, int count, int *in_file, MPI_Offset position, bool writes)
{
    CHECK(pthread_equal(pthread_self(), main_thread));
    for (int at = 0; at < count; at++) {
        int *own = &buffer[index_of(current, position + at)];
        *(writes ? &in_file[at] : own) = -(writes ? *own : in_file[at]);
    }
    return MPI_SUCCESS;
}

#define CONVERSION(name, writes)                                                                   \
    static int name(void *buffer, MPI_Datatype type, int count, void *in_file,                     \
                    MPI_Offset position, void *state)                                              \
    {                                                                                              \
        (void)type, (void)state;                                                                   \
        return convert(buffer, count, in_file, position, writes);                                  \
    }
CONVERSION(read_negated, false)
CONVERSION(write_negated, true)

static int extent_of_int(MPI_Datatype type, MPI_Aint *extent, void *state)
{
    (void)type, (void)state;
    *extent = sizeof(int);
    return MPI_SUCCESS;
}

struct trial {
    MPI_File file;
    const char *representation;
    int run, first;
    struct layout layout;
};

/* A buffer of `blocks` blocks, whose first `filled` elements count up. */
static int *make_values(const struct trial *trial, size_t bytes, int filled)
{
    int *values = check_allocate(bytes);
    for (size_t at = 0; at < bytes / sizeof(int); at++)
        values[at] = UNTOUCHED;
    for (int at = 0; at < filled; at++)
        values[index_of(trial->layout, at)] = trial->first + at;
    return values;
}

/* Asks for `more` blocks than the file has. */
static void check_access(const struct trial *trial, enum file_form form, bool writes,
                         enum memory_kind kind, int more)
{
    struct layout layout = current = trial->layout;
    int filled = layout.blocks * layout.length, elements;
    size_t bytes = sizeof(int) * (layout.blocks + more) * layout.stride;
    int *before = make_values(trial, bytes, writes ? filled : 0);
    int *after = make_values(trial, bytes, filled);
    struct gpu_buffer buffer = gpu_upload(kind, before, bytes);
    struct file_access access = {trial->file, form, writes, buffer.start, 1, MPI_DATATYPE_NULL};
    MPI_Type_vector(layout.blocks + more, layout.length, layout.stride, MPI_INT, &access.type);
    MPI_Type_commit(&access.type);

    MPI_Request request;
    MPI_Status status;
    interleave_view(trial->file, trial->run, trial->representation);
    CHECK_WORKS(start_access(&access, &request));
    CHECK_WORKS(end_access(&access, &request, &status));
    MPI_Get_elements(&status, access.type, &elements);
    CHECK_EQUAL(elements, filled);
    CHECK_BUFFER(buffer, after);

    MPI_Type_free(&access.type);
    gpu_free(buffer);
    free(before);
    free(after);
}

/* The same on all ranks. */
static int agreed_below(int limit)
{
    int value = (int)random_below(limit);
    MPI_Bcast(&value, 1, MPI_INT, 0, MPI_COMM_WORLD);
    return value;
}

/* The ranks' kinds of memory differ. */
static enum memory_kind own_kind(void)
{
    enum memory_kind kind = HOST_MEMORY;
    for (int each = 0; each < size; each++) {
        enum memory_kind drawn = random_memory_kind();
        kind = each == rank ? drawn : kind;
    }
    return kind;
}

static void check_form(MPI_File file, enum file_form form, const char *representation, bool is_long)
{
    int length = is_long ? LONG_COUNT / 2 : 1 + agreed_below(40);
    int blocks = is_long ? 2 : 1 + agreed_below(100);
    struct trial trial = {file, representation, .first = agreed_below(1000),
                          .layout = {blocks, length, length + agreed_below(2) * 3}};
    if (!uses_shared_pointer(form)) {
        trial.run = agreed_below(2) ? length * blocks : is_long ? 100 : length;
        trial.first += rank * LONG_COUNT;
    }
    CHECK_WORKS(MPI_File_set_size(file, 0));
    check_access(&trial, form, true, is_long ? DEVICE_MEMORY : own_kind(), 0);
    check_access(&trial, PLAIN_AT, false, HOST_MEMORY, 0);
    check_access(&trial, form, false, is_long ? DEVICE_MEMORY : own_kind(), 0);
    if (trial.run > 0 && !is_long)
        check_access(&trial, agreed_below(2) ? I_AT : PLAIN, false, own_kind(), 2);
}

/* A write holds its lock while it waits for the device, and a query through another handle waits
 * for that lock without polling. The type and the request are freed early. */
static void check_two_handles(void)
{
    char name[32];
    snprintf(name, sizeof name, "own.%d", rank);
    MPI_File files[2];
    for (int at = 0; at < 2; at++) {
        CHECK_WORKS(MPI_File_open(MPI_COMM_SELF, name, MPI_MODE_CREATE | MPI_MODE_RDWR,
                                  MPI_INFO_NULL, &files[at]));
        CHECK_WORKS(MPI_File_set_atomicity(files[at], true));
    }
    struct trial trial = {files[1], "native", .layout = {2, LONG_COUNT / 2, LONG_COUNT / 2 + 3}};
    size_t bytes = 2 * sizeof(int) * trial.layout.stride;
    int *values = make_values(&trial, bytes, LONG_COUNT);
    struct gpu_buffer buffer = gpu_upload(DEVICE_MEMORY, values, bytes);
    MPI_Datatype type;
    MPI_Request request;
    MPI_Type_vector(2, trial.layout.length, trial.layout.stride, MPI_INT, &type);
    MPI_Type_commit(&type);
    CHECK_WORKS(MPI_File_iwrite(files[0], buffer.start, 1, type, &request));
    MPI_Type_free(&type);
    MPI_Request_free(&request);
    MPI_Offset written = 0;
    while (written == 0)
        CHECK_WORKS(MPI_File_get_size(files[1], &written));
    CHECK_EQUAL(written, LONG_COUNT * sizeof(int));
    CHECK_WORKS(MPI_File_close(&files[0]));
    gpu_free(buffer);
    free(values);
    check_access(&trial, PLAIN_AT, false, HOST_MEMORY, 0);
    CHECK_WORKS(MPI_File_close(&files[1]));
    CHECK_WORKS(MPI_File_delete(name, MPI_INFO_NULL));
}

int main(void)
{
    static const char *const representations[ROUNDS] = {"native", "external32", "negated"};
    main_thread = pthread_self();
    setenv("WEFT_IO_BACKGROUND_SIZE", "2K", true);
    gpu_start();
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Register_datarep("negated", read_negated, write_negated, extent_of_int, NULL);
    MPI_File file;
    CHECK_WORKS(MPI_File_open(MPI_COMM_WORLD, "data",
                              MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE,
                              MPI_INFO_NULL, &file));
    for (int round = 0; round < 2 * ROUNDS; round++) {
        CHECK_WORKS(MPI_File_set_atomicity(file, round == ROUNDS));
        for (enum file_form form = 0; form < FILE_FORMS; form++)
            check_form(file, form, representations[round > ROUNDS ? 0 : round % ROUNDS], false);
    }
    static const enum file_form long_forms[] = {PLAIN, PLAIN_ALL, I_AT, I_ALL, SPLIT_ALL};
    for (size_t index = 0; index < sizeof long_forms / sizeof *long_forms; index++)
        check_form(file, long_forms[index], "native", true);
    CHECK_WORKS(MPI_File_close(&file));
    check_two_handles();
    return MPI_Finalize();
}
