/* Where an external32 view puts its bytes, against a model of the type map. Files outlast programs,
 * so that is the same in every ABI and every release.
 * ranks: 1 2 */
#include "errors.h"

enum { ROUNDS = 1500, MOST = 3, BYTE_LIMIT = 8 * 9 * 9 * 9, FILE_SIZE = 1 << 20, COPIES = 2 };

static unsigned char contents[FILE_SIZE];

/* A type with the offset of each of its bytes in a file, where nothing is padded. */
struct model {
    MPI_Datatype type;
    bool derived, marked;
    int lower, upper, size;
    int offsets[BYTE_LIMIT];
};

static int draw(int lowest, int highest)
{
    return (int)random_between(lowest, highest);
}

static int extent_of(const struct model *model)
{
    return model->upper - model->lower;
}

static void release(struct model *model)
{
    if (model->derived)
        MPI_Type_free(&model->type);
    free(model);
}

static void mark(struct model *model, int lower, int upper)
{
    model->lower = lower;
    model->upper = upper;
    model->marked = true;
}

static void add_copies(struct model *model, const struct model *old, int copies, int place)
{
    for (int copy = 0; copy < copies; copy++, place += extent_of(old)) {
        int lower = place + old->lower, upper = place + old->upper;
        if (old->marked)
            mark(model, model->marked && model->lower < lower ? model->lower : lower,
                 model->marked && model->upper > upper ? model->upper : upper);
        for (int at = 0; at < old->size; at++)
            model->offsets[model->size++] = place + old->offsets[at];
    }
}

static void bound_by_data(struct model *model)
{
    for (int at = 0; at < model->size; at++) {
        if (at == 0 || model->offsets[at] < model->lower)
            model->lower = model->offsets[at];
        if (at == 0 || model->offsets[at] >= model->upper)
            model->upper = model->offsets[at] + 1;
    }
}

static void make_basic(struct model *model)
{
    int index = draw(0, 4);
    model->type = (MPI_Datatype[]){MPI_CHAR, MPI_WCHAR, MPI_INT, MPI_LONG, MPI_DOUBLE}[index];
    for (; model->size < (int[]){1, 2, 4, 4, 8}[index]; model->size++)
        model->offsets[model->size] = model->size;
}

static struct model *random_model(int depth);

static void make_struct(struct model *model, int depth)
{
    struct model *members[MOST];
    MPI_Datatype types[MOST];
    MPI_Aint places[MOST];
    int count = draw(1, MOST), lengths[MOST], next = 0;
    for (int at = 0; at < count; at++) {
        members[at] = random_model(draw(0, depth - 1));
        types[at] = members[at]->type;
        lengths[at] = draw(0, MOST);
        places[at] = next + draw(0, 9);
        add_copies(model, members[at], lengths[at], (int)places[at]);
        next = model->size ? model->offsets[model->size - 1] + 1 : 0;
    }
    MPI_Type_create_struct(count, lengths, places, types, &model->type);
    for (int at = 0; at < count; at++)
        release(members[at]);
}

static void make_from(struct model *model, struct model *old)
{
    int count = draw(1, MOST), length = draw(0, MOST), gap = draw(0, 5), extent = extent_of(old);
    switch (draw(0, 3)) {
    case 0:
        MPI_Type_vector(count, length, length + gap, old->type, &model->type);
        for (int at = 0; at < count; at++)
            add_copies(model, old, length, at * (length + gap) * extent);
        break;
    case 1:
        MPI_Type_create_hvector(count, length, length * extent + gap, old->type, &model->type);
        for (int at = 0; at < count; at++)
            add_copies(model, old, length, at * (length * extent + gap));
        break;
    case 2:
        MPI_Type_create_resized(old->type, old->lower, extent + 4 * gap, &model->type);
        add_copies(model, old, 1, 0);
        mark(model, old->lower, old->upper + 4 * gap);
        break;
    default:
        MPI_Type_create_subarray(1, (int[]){count + gap + 1}, &count, &gap, MPI_ORDER_C, old->type,
                                 &model->type);
        add_copies(model, old, count, gap * extent);
        mark(model, 0, (count + gap + 1) * extent);
    }
    release(old);
}

static struct model *random_model(int depth)
{
    struct model *model = calloc(1, sizeof *model);
    CHECK(model);
    model->derived = depth > 0;
    if (depth == 0)
        make_basic(model);
    else if (draw(0, 1))
        make_struct(model, depth);
    else
        make_from(model, random_model(depth - 1));
    if (!model->marked)
        bound_by_data(model);
    return model;
}

static int offset_in_view(const struct model *model, int position)
{
    return position / model->size * extent_of(model) + model->offsets[position % model->size];
}

static bool makes_a_view(const struct model *model)
{
    for (int at = 1; at < COPIES * model->size; at++)
        if (offset_in_view(model, at) <= offset_in_view(model, at - 1))
            return false;
    return model->size > 0;
}

static void check_view(MPI_File file, struct model *model)
{
    unsigned char found[COPIES * BYTE_LIMIT];
    MPI_Aint extent;
    MPI_Type_commit(&model->type);
    CHECK_WORKS(MPI_File_set_view(file, 0, MPI_BYTE, model->type, "external32", MPI_INFO_NULL));
    CHECK_WORKS(MPI_File_get_type_extent(file, model->type, &extent));
    CHECK_EQUAL(extent, extent_of(model));
    CHECK(offset_in_view(model, COPIES * model->size - 1) < FILE_SIZE);
    CHECK_WORKS(MPI_File_read_all(file, found, COPIES * model->size, MPI_BYTE, MPI_STATUS_IGNORE));
    for (int at = 0; at < COPIES * model->size; at++)
        CHECK_EQUAL(found[at], contents[offset_in_view(model, at)]);
}

/* Longs may be 4 bytes apart, though they then overlap in memory, but no closer. */
static void test_order_in_file(MPI_File file)
{
    for (int stride = 3; stride <= 4; stride++) {
        MPI_Datatype type;
        MPI_Type_create_hvector(2, 1, stride, MPI_LONG, &type);
        MPI_Type_commit(&type);
        CHECK_FAILS(MPI_File_set_view(file, 0, type, type, "external32", MPI_INFO_NULL),
                    stride == 4 ? MPI_SUCCESS : MPI_ERR_IO);
        CHECK_FAILS(MPI_File_set_view(file, 0, type, type, "native", MPI_INFO_NULL), MPI_ERR_IO);
        MPI_Type_free(&type);
    }
}

int main(void)
{
    MPI_Init(NULL, NULL);
    random_seed(1);
    for (int at = 0; at < FILE_SIZE; at++)
        contents[at] = (unsigned char)draw(0, 255);
    MPI_File file;
    CHECK_WORKS(MPI_File_open(MPI_COMM_WORLD, "views",
                              MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE,
                              MPI_INFO_NULL, &file));
    CHECK_WORKS(MPI_File_write_all(file, contents, FILE_SIZE, MPI_BYTE, MPI_STATUS_IGNORE));
    int views = 0;
    for (int round = 0; round < ROUNDS; round++) {
        random_seed(round);
        struct model *model = random_model(draw(1, 3));
        if (makes_a_view(model)) {
            check_view(file, model);
            views++;
        }
        release(model);
    }
    CHECK(views > ROUNDS / 3);
    test_order_in_file(file);
    CHECK_WORKS(MPI_File_close(&file));
    return MPI_Finalize();
}
