/* Mistakes with buffers and variables, and correct code that looks like them. */
#include "checked_cases.h"

#include <complex.h>
#include <dlfcn.h>
#include <stddef.h>
#include <sys/mman.h>
#include <unistd.h>

struct particle {
    int id;
    char kind;
    double mass;
};

static double table[4];

/* Only the arguments matter, so no message is longer than this one. */
static void send_nothing(void)
{
    MPI_Send(NULL, 0, MPI_BYTE, 0, TAG, MPI_COMM_SELF);
}

/* Hides from the compiler what becomes of a pointer. */
static void *volatile hidden;

static void receive_nothing(void *buffer, int count, MPI_Datatype type)
{
    MPI_Request request;
    MPI_Irecv(buffer, count, type, 0, TAG, MPI_COMM_SELF, &request); /* wrapped */
    send_nothing();
    MPI_Wait(&request, IGNORE);
}

static MPI_Datatype committed(MPI_Datatype type)
{
    MPI_Type_commit(&type);
    return type;
}

static MPI_Datatype particle_type(MPI_Aint mass_offset)
{
    MPI_Datatype type;
    MPI_Type_create_struct(3, (int[]){1, 1, 1}, (MPI_Aint[]){0, sizeof(int), mass_offset},
                           (MPI_Datatype[]){MPI_INT, MPI_CHAR, MPI_DOUBLE}, &type);
    return committed(type);
}

static char *page_before_a_hole(void)
{
    size_t page = (size_t)getpagesize();
    char *pages = mmap(NULL, 3 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(pages != MAP_FAILED && munmap(pages + page, page) == 0);
    return pages;
}

static void unmapped(void)
{
    receive_nothing((void *)256, 1, MPI_INT);
}

static void partly_unmapped(void)
{
    receive_nothing(table, 1, MPI_DOUBLE); /* so that no library is loaded into the hole */
    receive_nothing(page_before_a_hole(), getpagesize() + 1, MPI_BYTE);
}

static void past_block(void)
{
    int *numbers = malloc(10 * sizeof *numbers);
    receive_nothing(numbers, 10, MPI_DOUBLE);
    free(numbers);
}

static void past_block_from_within(void)
{
    int *numbers = malloc(1000 * sizeof *numbers);
    receive_nothing(numbers + 501, 600, MPI_INT);
    free(numbers);
}

static void past_mapped_block(void)
{
    int *numbers = malloc(LONG * sizeof *numbers);
    receive_nothing(numbers, 2 * LONG, MPI_INT);
    free(numbers);
}

static void use_freed(size_t bytes)
{
    hidden = malloc(bytes);
    receive_nothing(hidden, 2, MPI_INT);
    free(hidden);
    /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc) */
    receive_nothing(hidden, 1, MPI_INT);
}

static void freed_short(void)
{
    use_freed(600);
}

static void freed_long(void)
{
    use_freed(100000);
}

static void past_local(void)
{
    int numbers[100];
    receive_nothing(numbers, 101, MPI_INT);
}

static void past_static(void)
{
    receive_nothing(table + 1, 4, MPI_DOUBLE);
}

static void past_gathered(void)
{
    int all[2], count = 2, place = 1;
    MPI_Gatherv(MPI_IN_PLACE, 0, MPI_INT, all, &count, &place, MPI_INT, 0, WORLD); /* bad_gatherv */
}

static void past_column(void)
{
    MPI_Datatype column;
    float matrix[4][4];
    char packed[64];
    MPI_Type_vector(4, 1, 4, MPI_FLOAT, &column);
    MPI_Type_commit(&column);
    MPI_Pack(&matrix[1][0], 1, column, packed, sizeof packed, &(int){0}, WORLD); /* pack */
    MPI_Type_free(&column);
}

static void wrong_local_type(void)
{
    long total = 1;
    MPI_Allreduce(MPI_IN_PLACE, &total, 1, MPI_INT, MPI_SUM, WORLD); /* total */
}

static void wrong_static_type(void)
{
    receive_nothing(table, 4, MPI_LONG);
}

static void wrong_displacement(void)
{
    struct particle *particles = calloc(2, sizeof *particles);
    MPI_Datatype type = particle_type(sizeof(int) + 1);
    MPI_Bcast(particles, 2, type, 0, WORLD); /* particles */
    MPI_Type_free(&type);
    free(particles);
}

static void overlaps_itself(void)
{
    MPI_Datatype type;
    MPI_Type_vector(2, 2, 1, MPI_DOUBLE, &type);
    MPI_Type_commit(&type);
    receive_nothing(table, 1, type);
    MPI_Type_free(&type);
}

static void correct_types(void)
{
    struct {
        double x, y;
        double complex z;
        union {
            int number;
            float real;
        } either;
        unsigned flag : 1;
        enum { RED } color;
    } record;
    _Alignas(double) char raw[64];
    uint64_t words[8];
    max_align_t aligned[4];
    long long lanes __attribute__((vector_size(16)));
    size_t length;
    struct particle particles[3];
    MPI_Datatype type = particle_type(offsetof(struct particle, mass));
    receive_nothing(&record.x, 4, MPI_DOUBLE);
    receive_nothing(&record.z, 1, MPI_C_DOUBLE_COMPLEX);
    receive_nothing(&record.either, 3, MPI_INT);
    receive_nothing(&record, sizeof record, MPI_CHAR);
    receive_nothing(raw, 8, MPI_DOUBLE);
    receive_nothing(words, 16, MPI_FLOAT);
    receive_nothing(aligned, 8, MPI_DOUBLE);
    receive_nothing(&lanes, 4, MPI_INT);
    receive_nothing(&length, 1, MPI_AINT);
    receive_nothing(particles, 3, type);
    receive_nothing(table + 4, 0, MPI_INT);
    MPI_Recv(table, 100, MPI_INT, MPI_PROC_NULL, TAG, WORLD, IGNORE);
    MPI_Type_free(&type);
}

static void receive_into_both(void *one, void *other)
{
    MPI_Datatype type;
    MPI_Type_create_hindexed_block(2, 1, (MPI_Aint[]){0, (char *)other - (char *)one}, MPI_INT,
                                   &type);
    MPI_Type_commit(&type);
    receive_nothing(one, 1, type);
    MPI_Type_free(&type);
}

static void correct_gaps(void)
{
    int one, other, *block = malloc(sizeof *block), *later = malloc(sizeof *later);
    char *pages = page_before_a_hole();
    receive_into_both(&one, &other);
    receive_into_both(block, later);
    receive_into_both(pages, pages + 2 * (size_t)getpagesize());
    free(block);
    free(later);

    MPI_Datatype column, narrow;
    int matrix[4][4];
    MPI_Type_vector(4, 1, 4, MPI_INT, &column);
    MPI_Type_create_resized(column, 0, sizeof(int), &narrow);
    receive_nothing(matrix, 4, committed(narrow));
    MPI_Type_free(&narrow);
    MPI_Type_free(&column);
}

/* Compilers give these the same memory. */
static void correct_scopes(void)
{
    double late[5];
    {
        int numbers[100];
        receive_nothing(numbers, 100, MPI_INT);
    }
    {
        receive_nothing((int[40]){0}, 40, MPI_INT);
    }
    {
        float reals[80];
        receive_nothing(reals, 80, MPI_FLOAT);
    }
    receive_nothing(late, 5, MPI_DOUBLE);
}

/* Also from within blocks whose data looks like malloc's headers. */
static void correct_heap(void)
{
    enum { BLOCKS = 40 };
    size_t *blocks[BLOCKS] = {0};
    for (int round = 0; round < 100; round++) {
        size_t words = (size_t)random_between(1, round % 10 ? 200 : 40000);
        size_t **block = &blocks[random_below(BLOCKS)], first = (size_t)random_below((int)words);
        CHECK((*block = realloc(*block, words * sizeof **block)));
        for (size_t i = 0; i < words; i++)
            (*block)[i] = 32 + (size_t)random_below(2);
        receive_nothing(*block + first, (int)(words - first), MPI_UNSIGNED_LONG);
    }
    for (int i = 0; i < BLOCKS; i++)
        free(blocks[i]);
}

/* malloc gives the second block the address that the old pointer still has. */
static void correct_old_pointer(void)
{
    MPI_Datatype pair;
    MPI_Type_contiguous(2, MPI_DOUBLE, &pair);
    MPI_Type_commit(&pair);
    struct particle *old = malloc(2 * sizeof *old);
    free(old);
    hidden = malloc(4 * sizeof(double));
    MPI_Bcast(hidden, 2, pair, 0, WORLD);
    MPI_Type_free(&pair);
    free(hidden);
}

/* Memory from sbrk lies in the heap, but is no block of it. */
static void correct_break(void)
{
    hidden = malloc(sizeof(int));
    receive_nothing(hidden, 1, MPI_INT); /* so that checking need not extend the heap later */
    receive_nothing(sbrk(4096), 100, MPI_INT);
}

/* Another buffer takes the place of a library's variable. */
static void correct_after_unloading(void)
{
    size_t page = (size_t)getpagesize();
    void *library = dlopen(getenv("LIBRARY"), RTLD_NOW);
    CHECK(library);
    char *variable = dlsym(library, "variable");
    CHECK(variable);
    receive_nothing(variable, 1, MPI_BYTE);
    dlclose(library);
    char *start = variable - (uintptr_t)variable % page;
    CHECK(mmap(start, page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) == start);
    receive_nothing(variable, (int)(start + page - variable), MPI_BYTE);
}

static void correct(void)
{
    correct_types();
    correct_gaps();
    correct_scopes();
    correct_heap();
    correct_old_pointer();
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {
        CASE(unmapped),
        CASE(partly_unmapped),
        CASE(past_block),
        CASE(past_block_from_within),
        CASE(past_mapped_block),
        CASE(freed_short),
        CASE(freed_long),
        CASE(past_local),
        CASE(past_static),
        CASE(past_gathered),
        CASE(past_column),
        CASE(wrong_local_type),
        CASE(wrong_static_type),
        CASE(wrong_displacement),
        CASE(overlaps_itself),
        CASE(correct),
        CASE(correct_break),
        CASE(correct_after_unloading),
        {0},
    };
    return run_case(cases, MPI_THREAD_SINGLE, argc, argv);
}
