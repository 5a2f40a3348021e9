/* Random file views against a model of the file that every rank keeps: each form of reading and
 * writing, scattered buffers, external32, holes that must stay, and reads past the end.
 * ranks: 1 2 4 */
#include "errors.h"

#include <fcntl.h>
#include <unistd.h>

enum { ROUNDS = 60, TILE_LIMIT = 1500, TILES = 4, CELL_LIMIT = (TILES + 2) * TILE_LIMIT };
enum form {
    PLAIN,
    AT,
    ALL,
    AT_ALL,
    LATER,
    LATER_AT,
    LATER_ALL,
    LATER_AT_ALL,
    SPLIT,
    SPLIT_AT,
    FORMS
};

static int rank, size;

/* The file is `skipped` bytes and then cells of one int. Each cell of a tile has one owner or none.
 */
struct layout {
    int tile, skipped;
    int owners[TILE_LIMIT];
    bool external;
    MPI_Datatype filetype;
};

static MPI_Datatype cyclic_layout(struct layout *layout)
{
    int sizes[] = {(int)random_between(1, 30), (int)random_between(1, 50)}, grid[2] = {0};
    int blocks[] = {(int)random_between(1, 4), (int)random_between(1, 6)};
    MPI_Dims_create(size, 2, grid);
    layout->tile = sizes[0] * sizes[1];
    for (int cell = 0; cell < layout->tile; cell++)
        layout->owners[cell] =
            cell / sizes[1] / blocks[0] % grid[0] * grid[1] + cell % sizes[1] / blocks[1] % grid[1];
    MPI_Datatype type;
    MPI_Type_create_darray(size, rank, 2, sizes,
                           (int[]){MPI_DISTRIBUTE_CYCLIC, MPI_DISTRIBUTE_CYCLIC}, blocks, grid,
                           MPI_ORDER_C, MPI_INT, &type);
    return type;
}

static MPI_Datatype irregular_layout(struct layout *layout)
{
    int cells[TILE_LIMIT], count = 0, owner = 0, change = (int)random_between(1, 40);
    layout->tile = (int)random_between(1, random_below(2) ? 20 : TILE_LIMIT);
    for (int cell = 0; cell < layout->tile; cell++) {
        if (cell == 0 || random_below(change) == 0)
            owner = (int)random_between(-1, size - 1);
        layout->owners[cell] = owner;
        if (owner == rank)
            cells[count++] = cell;
    }
    MPI_Datatype listed, type;
    MPI_Type_create_indexed_block(count, 1, cells, MPI_INT, &listed);
    MPI_Type_create_resized(listed, 0, layout->tile * (MPI_Aint)sizeof(int), &type);
    MPI_Type_free(&listed);
    return type;
}

/* The cell that a rank's view has at an offset, or -1 if the view is empty. */
static int cell_at(const struct layout *layout, int owner, int offset)
{
    int owned = 0;
    for (int cell = 0; cell < layout->tile; cell++)
        owned += layout->owners[cell] == owner;
    if (owned == 0)
        return -1;
    int cell = 0;
    for (int left = offset % owned; layout->owners[cell] != owner || left-- > 0;)
        cell++;
    return offset / owned * layout->tile + cell;
}

struct part {
    int offset, count;
    int cells[CELL_LIMIT];
};

static void choose_part(const struct layout *layout, int owner, int cell_limit, struct part *part)
{
    part->offset = random_below(2) ? 0 : (int)random_below(layout->tile / size + 1);
    part->count = 0;
    int first = cell_at(layout, owner, part->offset),
        end = (int)random_between(cell_limit / 2, cell_limit);
    for (int cell = first; first >= 0 && cell < end; cell++)
        if (layout->owners[cell % layout->tile] == owner)
            part->cells[part->count++] = cell;
}

struct call {
    MPI_File file;
    enum form form;
    int offset, *data, count;
    MPI_Datatype type;
    MPI_Status status;
    MPI_Request request;
};

#define DATA call->data, call->count, call->type

static int start_write(struct call *call)
{
    MPI_File file = call->file;
    switch (call->form) {
    case PLAIN:
        return MPI_File_write(file, DATA, &call->status);
    case AT:
        return MPI_File_write_at(file, call->offset, DATA, &call->status);
    case ALL:
        return MPI_File_write_all(file, DATA, &call->status);
    case AT_ALL:
        return MPI_File_write_at_all(file, call->offset, DATA, &call->status);
    case LATER:
        return MPI_File_iwrite(file, DATA, &call->request);
    case LATER_AT:
        return MPI_File_iwrite_at(file, call->offset, DATA, &call->request);
    case LATER_ALL:
        return MPI_File_iwrite_all(file, DATA, &call->request);
    case LATER_AT_ALL:
        return MPI_File_iwrite_at_all(file, call->offset, DATA, &call->request);
    case SPLIT:
        CHECK_WORKS(MPI_File_write_all_begin(file, DATA));
        return MPI_File_write_all_end(file, call->data, &call->status);
    default:
        CHECK_WORKS(MPI_File_write_at_all_begin(file, call->offset, DATA));
        return MPI_File_write_at_all_end(file, call->data, &call->status);
    }
}

static int start_read(struct call *call)
{
    MPI_File file = call->file;
    switch (call->form) {
    case PLAIN:
        return MPI_File_read(file, DATA, &call->status);
    case AT:
        return MPI_File_read_at(file, call->offset, DATA, &call->status);
    case ALL:
        return MPI_File_read_all(file, DATA, &call->status);
    case AT_ALL:
        return MPI_File_read_at_all(file, call->offset, DATA, &call->status);
    case LATER:
        return MPI_File_iread(file, DATA, &call->request);
    case LATER_AT:
        return MPI_File_iread_at(file, call->offset, DATA, &call->request);
    case LATER_ALL:
        return MPI_File_iread_all(file, DATA, &call->request);
    case LATER_AT_ALL:
        return MPI_File_iread_at_all(file, call->offset, DATA, &call->request);
    case SPLIT:
        CHECK_WORKS(MPI_File_read_all_begin(file, DATA));
        return MPI_File_read_all_end(file, call->data, &call->status);
    default:
        CHECK_WORKS(MPI_File_read_at_all_begin(file, call->offset, DATA));
        return MPI_File_read_at_all_end(file, call->data, &call->status);
    }
}

/* Returns how many ints were moved. The forms with even numbers use the file pointer. */
static int transfer(int (*start)(struct call *), struct call call)
{
    bool uses_pointer = call.form % 2 == 0;
    call.request = MPI_REQUEST_NULL;
    CHECK_WORKS(MPI_File_seek(call.file, uses_pointer ? call.offset : 0, MPI_SEEK_SET));
    CHECK_WORKS(start(&call));
    if (call.request != MPI_REQUEST_NULL)
        CHECK_WORKS(MPI_Wait(&call.request, &call.status));
    MPI_Offset position;
    MPI_File_get_position(call.file, &position);
    CHECK_EQUAL(position, uses_pointer ? call.offset + call.count : 0);
    int count;
    MPI_Get_count(&call.status, call.type, &count);
    return count;
}

/* Half of the calls are of the forms that aggregate. */
static enum form random_form(void)
{
    return (enum form)(random_below(2) ? random_between(ALL, AT_ALL) : random_below(FORMS));
}

/* What every rank knows the file to hold. */
static struct {
    int cells[CELL_LIMIT];
    int length;
} model;

static int in_file(const struct layout *layout, int value)
{
    return layout->external ? (int)__builtin_bswap32(value) : value;
}

static void fill_file(const struct layout *layout)
{
    memset(&model, 0, sizeof model);
    model.length = (int)random_below(TILES * layout->tile);
    for (int cell = 0; cell < model.length; cell++)
        model.cells[cell] = (int)random_next();
    if (rank == 0) {
        int descriptor = open("data", O_WRONLY | O_CREAT | O_TRUNC, 0600);
        ssize_t bytes = model.length * (ssize_t)sizeof(int);
        CHECK_EQUAL(pwrite(descriptor, model.cells, bytes, layout->skipped), bytes);
        close(descriptor);
    }
}

static void check_file(const struct layout *layout)
{
    static int cells[CELL_LIMIT + 1];
    int descriptor = open("data", O_RDONLY);
    CHECK_EQUAL(pread(descriptor, cells, sizeof cells, layout->skipped),
                model.length * sizeof(int));
    CHECK(memcmp(cells, model.cells, model.length * sizeof(int)) == 0);
    close(descriptor);
}

static int data[2 * CELL_LIMIT];

static void write_parts(MPI_File file, const struct layout *layout, MPI_Datatype spaced)
{
    struct call call = {.file = file, .form = random_form(), .data = data};
    for (int owner = 0; owner < size; owner++) {
        static struct part part;
        choose_part(layout, owner, TILES * layout->tile, &part);
        int step = (int)random_between(1, 2);
        for (int at = 0; at < part.count; at++) {
            int value = (int)random_next(), cell = part.cells[at];
            model.cells[cell] = in_file(layout, value);
            model.length = cell < model.length ? model.length : cell + 1;
            if (owner == rank)
                data[at * step] = value;
        }
        if (owner == rank) {
            call.offset = part.offset;
            call.count = part.count;
            call.type = step == 1 ? MPI_INT : spaced;
        }
    }
    CHECK_EQUAL(transfer(start_write, call), call.count);
}

static void read_parts(MPI_File file, const struct layout *layout, MPI_Datatype spaced)
{
    enum form form = random_form();
    for (int owner = 0; owner < size; owner++) {
        static struct part part;
        choose_part(layout, owner, (TILES + 2) * layout->tile, &part);
        int step = (int)random_between(1, 2), present = 0;
        if (owner != rank)
            continue;
        while (present < part.count && part.cells[present] < model.length)
            present++;
        memset(data, -1, sizeof data);
        struct call call = {.file = file,
                            .form = form,
                            .offset = part.offset,
                            .data = data,
                            .count = part.count,
                            .type = step == 1 ? MPI_INT : spaced};
        CHECK_EQUAL(transfer(start_read, call), present);
        for (int at = 0; at < 2 * part.count; at++) {
            bool filled = at % step == 0 && at / step < present;
            CHECK_EQUAL(data[at],
                        filled ? in_file(layout, model.cells[part.cells[at / step]]) : -1);
        }
    }
}

static void check_end(MPI_File file, const struct layout *layout)
{
    int visible = 0;
    for (int cell = 0; cell < model.length; cell++)
        visible += layout->owners[cell % layout->tile] == rank;
    MPI_Offset end, byte;
    CHECK_WORKS(MPI_File_seek(file, 0, MPI_SEEK_END));
    MPI_File_get_position(file, &end);
    CHECK_EQUAL(end, visible);
    int cell = cell_at(layout, rank, visible);
    CHECK_WORKS(MPI_File_get_byte_offset(file, end, &byte));
    CHECK(cell < 0 || byte == layout->skipped + cell * (MPI_Offset)sizeof(int));
}

static MPI_Info random_hints(void)
{
    char text[16];
    MPI_Info info;
    MPI_Info_create(&info);
    snprintf(text, sizeof text, "%d", (int)random_between(701, 9000));
    MPI_Info_set(info, "cb_buffer_size", text);
    snprintf(text, sizeof text, "%d", (int)random_between(1, size));
    MPI_Info_set(info, "cb_nodes", text);
    return info;
}

int main(void)
{
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
    MPI_Datatype spaced;
    MPI_Type_create_resized(MPI_INT, 0, 2 * sizeof(int), &spaced);
    MPI_Type_commit(&spaced);
    for (int round = 0; round < ROUNDS; round++) {
        random_seed(round);
        struct layout layout = {.skipped = (int)random_below(10), .external = random_below(4) == 0};
        layout.filetype = random_below(2) ? cyclic_layout(&layout) : irregular_layout(&layout);
        MPI_Type_commit(&layout.filetype);
        fill_file(&layout);
        MPI_File file;
        MPI_Info hints = random_hints();
        MPI_File_open(MPI_COMM_WORLD, "data", MPI_MODE_RDWR, MPI_INFO_NULL, &file);
        MPI_File_set_view(file, layout.skipped, MPI_INT, layout.filetype,
                          layout.external ? "external32" : "native", hints);
        MPI_File_set_atomicity(file, random_below(8) == 0);
        MPI_Type_free(&layout.filetype);
        MPI_Info_free(&hints);

        write_parts(file, &layout, spaced);
        MPI_Barrier(MPI_COMM_WORLD);
        check_file(&layout);
        read_parts(file, &layout, spaced);
        check_end(file, &layout);
        MPI_File_close(&file);
    }
    MPI_Type_free(&spaced);
    return MPI_Finalize();
}
