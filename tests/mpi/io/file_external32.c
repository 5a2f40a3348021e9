/* external32 in files and in packed buffers: its bytes never change, and no value is cut to fit.
 * ranks: 1 2 */
#include "errors.h"

#include <limits.h>
#include <stddef.h>
#include <wchar.h>

static int rank, ranks;

struct record {
    long double wide;
    long number;
    unsigned long natural;
    MPI_Aint address;
    double real;
    wchar_t letter;
    short small;
    bool truth;
};

static const struct record sample = {-2.5L, INT_MIN, UINT_MAX, 1L << 40, 1.0, 0xffff, -2, true};

/* As the first release wrote it. */
static const char bytes[] = "\xc0\0\x40\0\0\0\0\0\0\0\0\0\0\0\0\0"
                            "\x80\0\0\0"
                            "\xff\xff\xff\xff"
                            "\0\0\x01\0\0\0\0\0"
                            "\x3f\xf0\0\0\0\0\0\0"
                            "\xff\xff"
                            "\xff\xfe"
                            "\x01";
enum { SIZE = sizeof bytes - 1 };

static MPI_Datatype record_type(void)
{
#define AT(member) offsetof(struct record, member)
    MPI_Aint places[] = {AT(wide), AT(number), AT(natural), AT(address),
                         AT(real), AT(letter), AT(small),   AT(truth)};
    MPI_Datatype type, types[] = {MPI_LONG_DOUBLE, MPI_LONG,  MPI_UNSIGNED_LONG, MPI_AINT,
                                  MPI_DOUBLE,      MPI_WCHAR, MPI_SHORT,         MPI_C_BOOL};
    MPI_Type_create_struct(8, (int[]){1, 1, 1, 1, 1, 1, 1, 1}, places, types, &type);
    MPI_Type_commit(&type);
    return type;
}

static MPI_File open_file(MPI_Comm comm, const char *name, const char *representation)
{
    MPI_File file;
    CHECK_WORKS(MPI_File_open(comm, name, MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file));
    CHECK_WORKS(MPI_File_set_view(file, 0, MPI_BYTE, MPI_BYTE, representation, MPI_INFO_NULL));
    return file;
}

static void test_literal_bytes(MPI_Datatype type)
{
    FILE *stream = fopen("literal", "w");
    CHECK(stream && fwrite(bytes, 1, SIZE, stream) == SIZE && fclose(stream) == 0);
    struct record found;
    MPI_File file = open_file(MPI_COMM_SELF, "literal", "external32");
    CHECK_WORKS(MPI_File_read(file, &found, 1, type, MPI_STATUS_IGNORE));
    CHECK(found.wide == sample.wide && found.number == sample.number &&
          found.natural == sample.natural && found.address == sample.address &&
          found.real == sample.real && found.letter == sample.letter &&
          found.small == sample.small && found.truth);
    CHECK_WORKS(MPI_File_write(file, &sample, 1, type, MPI_STATUS_IGNORE));
    CHECK_WORKS(MPI_File_close(&file));

    char written[2 * SIZE + 1];
    stream = fopen("literal", "r");
    CHECK(stream && fread(written, 1, sizeof written, stream) == 2L * SIZE && fclose(stream) == 0);
    CHECK(memcmp(written + SIZE, bytes, SIZE) == 0);
}

/* Nothing is written, and no pointer moves. */
static void check_refused(const void *value, MPI_Datatype type)
{
    char packed[SIZE];
    MPI_Aint position = 0;
    CHECK_FAILS(MPI_Pack_external("external32", value, 1, type, packed, SIZE, &position),
                MPI_ERR_VALUE_TOO_LARGE);
    CHECK_EQUAL(position, 0);

    MPI_File file = open_file(MPI_COMM_WORLD, "refused", "external32");
    MPI_Status status;
    CHECK_FAILS(MPI_File_write(file, value, 1, type, &status), MPI_ERR_VALUE_TOO_LARGE);
    CHECK_FAILS(MPI_File_write_shared(file, value, 1, type, &status), MPI_ERR_VALUE_TOO_LARGE);
    CHECK_FAILS(MPI_File_write_ordered(file, value, 1, type, &status), MPI_ERR_VALUE_TOO_LARGE);
    /* The other ranks do not wait for one that is refused. */
    CHECK_FAILS(MPI_File_write_all(file, value, rank == ranks - 1, type, &status),
                rank == ranks - 1 ? MPI_ERR_VALUE_TOO_LARGE : MPI_SUCCESS);
    MPI_Offset own, shared, size;
    MPI_File_get_position(file, &own);
    MPI_File_get_position_shared(file, &shared);
    MPI_File_get_size(file, &size);
    CHECK(own == 0 && shared == 0 && size == 0);
    CHECK_WORKS(MPI_File_close(&file));
}

int main(void)
{
    MPI_Init(NULL, NULL);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    MPI_Datatype type = record_type();
    if (rank == 0)
        test_literal_bytes(type);
    check_refused(&(long){INT_MAX + 1L}, MPI_LONG);
    check_refused(&(long){INT_MIN - 1L}, MPI_LONG);
    check_refused(&(unsigned long){UINT_MAX + 1UL}, MPI_UNSIGNED_LONG);
    check_refused(&(wchar_t){0x10000}, MPI_WCHAR);
    check_refused((long[]){LONG_MIN, 0}, MPI_LONG_INT);
    check_refused(&(struct record){.letter = (wchar_t)-1}, type);
    MPI_Type_free(&type);
    return MPI_Finalize();
}
