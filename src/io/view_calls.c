/* The MPI calls that set and query a file's view. */
#include "io/calls.h"
#include "io/file.h"
#include "io/nonblocking.h"
#include "io/representation.h"
#include "io/shared_pointer.h"
#include "io/two_phase.h"

#include <inttypes.h>
#include <stdio.h>

static bool goes_back(const struct datatype *type)
{
    return type->true_lower_bound < 0 || type->order == BLOCKS_GO_BACK;
}

static bool is_in_order(const struct file *file, const struct datatype *type)
{
    return !goes_back(type) && (type->order == BLOCKS_ASCEND || file->amode & WEFT_MODE_RDONLY);
}

static int refuse_order(const struct datatype *type, const char *what)
{
    if (goes_back(type))
        return fail(WEFT_ERR_IO,
                    "the %s's displacements are negative or decrease; sort them, and reorder the "
                    "data with the buffer's datatype",
                    what);
    return fail(
        WEFT_ERR_IO,
        "the %s's blocks overlap, which only a file that is open with MPI_MODE_RDONLY allows",
        what);
}

/* A type that is made for the sizes in the file, such as longs 4 bytes apart, need not be in order
 * in memory. */
static int check_order(const struct file *file, const struct file_view *view, struct datatype *type,
                       const char *what)
{
    if (is_in_order(file, type))
        return 0;
    struct datatype *in_file;
    TRY(representation_type(view->representation, type, &in_file));
    int error = is_in_order(file, in_file) ? 0 : refuse_order(in_file, what);
    datatype_release(in_file);
    return error;
}

/* Fills in the rest of a view that has its two types and its representation. */
static int lay_out(const struct file *file, struct file_view *view)
{
    const struct datatype *etype = view->etype, *filetype = view->filetype;
    TRY(check_order(file, view, view->etype, "etype"));
    TRY(check_order(file, view, view->filetype, "filetype"));
    if (filetype->size > 0 && (etype->size == 0 || filetype->size % etype->size))
        return fail(WEFT_ERR_TYPE,
                    "the filetype has %" PRId64 " bytes and the etype %" PRId64
                    "; build the filetype from whole etypes",
                    filetype->size, etype->size);
    TRY(representation_size(view->representation, view->etype, 1, &view->etype_size));
    view->etype_size = MAX(view->etype_size, 1);
    struct datatype *layout;
    TRY(representation_type(view->representation, view->filetype, &layout));
    datatype_release(view->layout);
    view->layout = layout;
    return 0;
}

static int current_displacement(struct file *file, int64_t *displacement)
{
    int64_t position;
    TRY(shared_pointer_advance(file, 0, &position));
    TRY(view_check_range(&file->view, position, 1));
    *displacement = view_offset(&file->view, position);
    return 0;
}

static int make_view(struct file *file, struct file_view *view, const char *datarep)
{
    TRY(file_require_no_split(file));
    if (view->displacement == WEFT_DISPLACEMENT_CURRENT) {
        if (!(file->amode & WEFT_MODE_SEQUENTIAL))
            return fail(WEFT_ERR_ARG, "MPI_DISPLACEMENT_CURRENT is for a file that is open with "
                                      "MPI_MODE_SEQUENTIAL; give the displacement in bytes");
        TRY(current_displacement(file, &view->displacement));
    }
    TRY(representation_find(datarep, &view->representation));
    return lay_out(file, view);
}

int weft_file_set_view(struct file *fh, int64_t disp, struct datatype *etype,
                       struct datatype *filetype, const char *datarep, struct info *info)
{
    file_wait_all(fh);
    /* MPI_DISPLACEMENT_CURRENT must count every rank's earlier use of the shared pointer. */
    if (fh->amode & WEFT_MODE_SEQUENTIAL)
        TRY(file_agree(fh->comm, 0));
    struct file_view view = {
        .displacement = disp, .layout = filetype, .etype = etype, .filetype = filetype};
    datatype_retain(view.layout);
    datatype_retain(view.etype);
    datatype_retain(view.filetype);
    int error = access_order_settle(&fh->order);
    KEEP_FIRST(error, make_view(fh, &view, datarep));
    bool analyses_patterns = !error && two_phase_wants_analysis(fh, &view);
    error = file_agree_with_flag(fh->comm, error, &analyses_patterns);
    view_release(error ? &view : &fh->view);
    if (error)
        return error;
    fh->view = view;
    fh->analyses_patterns = analyses_patterns;
    fh->position = 0;
    shared_pointer_set(fh, 0);
    /* No rank gets past the hints before rank 0 has set the pointer. */
    return file_take_hints(fh, info);
}

int weft_file_get_view(struct file *fh, int64_t *disp, struct datatype **etype,
                       struct datatype **filetype, char *datarep)
{
    *disp = fh->view.displacement;
    *etype = datatype_new_handle(fh->view.etype);
    *filetype = datatype_new_handle(fh->view.filetype);
    (*etype)->committed = (*filetype)->committed = true;
    snprintf(datarep, WEFT_MAX_DATAREP_STRING, "%s", fh->view.representation->name);
    return 0;
}

int weft_file_get_type_extent(struct file *fh, struct datatype *datatype, int64_t *extent)
{
    struct datatype *in_file;
    TRY(representation_type(fh->view.representation, datatype, &in_file));
    *extent = in_file->extent;
    datatype_release(in_file);
    return 0;
}

int weft_file_get_byte_offset(struct file *fh, int64_t offset, int64_t *disp)
{
    int64_t position;
    TRY(view_position(&fh->view, offset, &position));
    *disp = fh->view.displacement;
    if (fh->view.layout->size == 0)
        return 0;
    TRY(view_check_range(&fh->view, position, 1));
    *disp = view_offset(&fh->view, position);
    return 0;
}
