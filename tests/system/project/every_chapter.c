/* Uses each chapter of MPI on two ranks, and checks the results. Given no argument it runs them
 * all; otherwise it runs the one that is named. */
#include "every_chapter.h"

static void ignore_error(MPI_Comm *comm, int *code, ...)
{
    (void)comm, (void)code;
}

static void use_environment(void)
{
    MPI_Info info, copy;
    MPI_Errhandler handler;
    char value[MPI_MAX_ERROR_STRING];
    int class, code, found, length = sizeof value;
    void *memory;
    LOCAL(MPI_Info_create(&info));
    LOCAL(MPI_Info_set(info, "key", "first"));
    LOCAL(MPI_Info_set(info, "key", "second"));
    LOCAL(MPI_Info_dup(info, &copy));
    LOCAL(MPI_Info_get_string(copy, "key", &length, value, &found));
    CHECK_TEXT(value, "second");
    LOCAL(MPI_Info_free(&info));
    LOCAL(MPI_Info_free(&copy));
    LOCAL(MPI_Info_create_env(0, NULL, &info));
    LOCAL(MPI_Info_free(&info));
    LOCAL(MPI_Comm_create_errhandler(ignore_error, &handler));
    LOCAL(MPI_Errhandler_free(&handler));
    LOCAL(MPI_Add_error_class(&class));
    LOCAL(MPI_Add_error_code(class, &code));
    LOCAL(MPI_Add_error_string(code, "mine"));
    LOCAL(MPI_Error_string(code, value, &length));
    CHECK_TEXT(value, "mine");
    LOCAL(MPI_Alloc_mem(100, MPI_INFO_NULL, &memory));
    LOCAL(MPI_Free_mem(memory));
}

static void add(void *from, void *to, int *count, MPI_Datatype *type)
{
    (void)type;
    for (int i = 0; i < *count; i++)
        ((int *)to)[i] += ((int *)from)[i];
}

static void use_datatypes(void)
{
    MPI_Datatype types[200], strided = every_other_int(50), parts[] = {MPI_INT, strided};
    int count = 0, position = 0, ones[] = {1, 1}, places[] = {0, 3}, sizes[] = {5, 7};
    MPI_Aint addresses[] = {0, 8}, end = 0;
    LOCAL(MPI_Type_create_struct(2, ones, addresses, parts, &types[count]));
    LOCAL(MPI_Type_indexed(2, ones, places, types[0], &types[count + 1]));
    LOCAL(
        MPI_Type_create_subarray(2, sizes, ones, places, MPI_ORDER_C, strided, &types[count + 2]));
    LOCAL(MPI_Type_create_darray(2, 0, 1, sizes, (int[]){MPI_DISTRIBUTE_CYCLIC}, (int[]){2},
                                 (int[]){2}, MPI_ORDER_C, MPI_INT, &types[count + 3]));
    for (count += 4; count < 200; count++) /* more than the table of handles has room for */
        LOCAL(MPI_Type_dup(MPI_INT, &types[count]));
    LOCAL(MPI_Type_set_name(strided, "strided"));
    while (count-- > 0)
        LOCAL(MPI_Type_free(&types[count]));
    LOCAL(MPI_Type_create_f90_real(6, 30, types));
    LOCAL(MPI_Pack(out, 1, strided, in, sizeof in, &position, WORLD));
    CHECK_EQUAL(in[49], out[98]);
    LOCAL(MPI_Pack_external("external32", out, 1, strided, in, sizeof in, &end));
    CHECK_EQUAL(end, 200);
    LOCAL(MPI_Type_free(&strided));
}

static int report_nothing(void *state, MPI_Status *status)
{
    (void)state, (void)status;
    return MPI_SUCCESS;
}

static int free_nothing(void *state)
{
    (void)state;
    return MPI_SUCCESS;
}

static int cancel_nothing(void *state, int complete)
{
    (void)state, (void)complete;
    return MPI_SUCCESS;
}

static void wait_for(MPI_Request *request)
{
    SHARED(MPI_Wait(request, MPI_STATUS_IGNORE));
}

/* They all arrive before their receives, which then search a long queue. */
static void exchange_many(int count)
{
    static MPI_Request requests[700];
    for (int tag = 0; tag < count; tag++)
        LOCAL(MPI_Isend(&out[tag], 1, MPI_INT, other, tag, WORLD, &requests[tag]));
    SHARED(MPI_Probe(other, count - 1, WORLD, MPI_STATUS_IGNORE));
    for (int tag = count; tag-- > 0;)
        SHARED(MPI_Recv(&in[tag], 1, MPI_INT, other, tag, WORLD, MPI_STATUS_IGNORE));
    SHARED(MPI_Waitall(count, requests, MPI_STATUSES_IGNORE));
    check_and_clear(count, 1);
}

static void use_messages(void)
{
    MPI_Request send, receive;
    MPI_Message message;
    exchange_many(700);
    for (int count = 1; count <= LONG; count *= 10) {
        MPI_Datatype type = every_other_int(count);
        LOCAL(MPI_Isend(out, 1, type, other, 0, WORLD, &send));
        SHARED(MPI_Mprobe(other, 0, WORLD, &message, MPI_STATUS_IGNORE));
        SHARED(MPI_Mrecv(in, count, MPI_INT, &message, MPI_STATUS_IGNORE));
        wait_for(&send);
        check_and_clear(count, 2);
        LOCAL(MPI_Type_free(&type));
        memcpy(in, out, count * sizeof *in);
        SHARED(
            MPI_Sendrecv_replace(in, count, MPI_INT, other, 0, other, 0, WORLD, MPI_STATUS_IGNORE));
        check_and_clear(count, 1);
    }
    SHARED(MPI_Isendrecv(out, 99, MPI_INT, rank, 0, in, 99, MPI_INT, rank, 0, WORLD, &send));
    wait_for(&send);

    LOCAL(MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0));
    LOCAL(MPI_Recv_init(in, LONG, MPI_INT, other, 1, WORLD, &receive));
    LOCAL(MPI_Bsend(out, LONG, MPI_INT, other, 1, WORLD));
    LOCAL(MPI_Start(&receive));
    wait_for(&receive);
    check_and_clear(LONG, 1);
    LOCAL(MPI_Request_free(&receive));
    SHARED(MPI_Buffer_detach(&(void *){0}, &(int){0}));

    LOCAL(MPI_Grequest_start(report_nothing, free_nothing, cancel_nothing, NULL, &send));
    LOCAL(MPI_Grequest_complete(send));
    wait_for(&send);
}

static void use_partitions(void)
{
    MPI_Request requests[2];
    SHARED(MPI_Psend_init(out, 4, 100, MPI_INT, other, 0, WORLD, MPI_INFO_NULL, &requests[0]));
    SHARED(MPI_Precv_init(in, 2, 200, MPI_INT, other, 0, WORLD, MPI_INFO_NULL, &requests[1]));
    SHARED(MPI_Startall(2, requests));
    SHARED(MPI_Pready_range(0, 3, requests[0]));
    SHARED(MPI_Waitall(2, requests, MPI_STATUSES_IGNORE));
    check_and_clear(400, 1);
    LOCAL(MPI_Request_free(&requests[0]));
    LOCAL(MPI_Request_free(&requests[1]));
}

static void check_sums(int count)
{
    for (int i = 0; i < count; i++)
        CHECK_EQUAL(in[i], 2 * i + 1);
    memset(in, 0, count * sizeof *in);
}

/* Twice, since a communicator gets shared memory once it has been used for a while. */
static void use_collectives(void)
{
    MPI_Op op;
    MPI_Request request;
    int counts[] = {5, 5}, places[] = {0, 5};
    LOCAL(MPI_Op_create(add, false, &op));
    for (int count = 10; count <= LONG; count *= 100) {
        SHARED(MPI_Allreduce(out, in, count, MPI_INT, MPI_SUM, WORLD));
        check_sums(count);
        SHARED(MPI_Iallreduce(out, in, count, MPI_INT, op, WORLD, &request));
        wait_for(&request);
        check_sums(count);
        SHARED(MPI_Reduce(out, in, count, MPI_INT, op, 1, WORLD));
        SHARED(MPI_Bcast(in, count, MPI_INT, 1, WORLD));
        check_sums(count);
        SHARED(MPI_Reduce_scatter_block(out, in, count, MPI_INT, MPI_SUM, WORLD));
        CHECK_EQUAL(in[0], 2 * rank * count + 1);
        SHARED(MPI_Scan(out, in, count, MPI_INT, MPI_SUM, WORLD));
        CHECK_EQUAL(in[1], rank ? 3 : 1);
        SHARED(MPI_Allgather(out, count, MPI_INT, in, count, MPI_INT, WORLD));
        SHARED(MPI_Alltoall(MPI_IN_PLACE, 0, MPI_INT, in, count, MPI_INT, WORLD));
        CHECK_EQUAL(in[other * count], rank);
        SHARED(MPI_Alltoallv(out, counts, places, MPI_INT, in, counts, places, MPI_INT, WORLD));
        CHECK_EQUAL(in[5], 5 * rank + 1);
        SHARED(MPI_Barrier(WORLD));
    }
    SHARED(MPI_Allreduce_init(out, in, 10, MPI_INT, op, WORLD, MPI_INFO_NULL, &request));
    SHARED(MPI_Start(&request));
    wait_for(&request);
    check_sums(10);
    LOCAL(MPI_Request_free(&request));
    LOCAL(MPI_Op_free(&op));
}

static void use_groups(MPI_Group *reversed)
{
    MPI_Group all, first, second;
    int found;
    LOCAL(MPI_Comm_group(WORLD, &all));
    LOCAL(MPI_Group_excl(all, 1, (int[]){0}, &second));
    LOCAL(MPI_Group_range_incl(all, 1, (int[][3]){{0, 0, 1}}, &first));
    LOCAL(MPI_Group_union(second, first, reversed));
    LOCAL(MPI_Group_translate_ranks(all, 1, &rank, *reversed, &found));
    CHECK_EQUAL(found, other);
    LOCAL(MPI_Group_compare(all, *reversed, &found));
    CHECK_EQUAL(found, MPI_SIMILAR);
    LOCAL(MPI_Group_free(&all));
    LOCAL(MPI_Group_free(&first));
    LOCAL(MPI_Group_free(&second));
}

static void use_communicators(void)
{
    MPI_Comm comm, inter;
    MPI_Group group;
    MPI_Request request;
    MPI_Info info;
    int key, found, *value;
    use_groups(&group);
    LOCAL(MPI_Comm_create_keyval(MPI_COMM_DUP_FN, MPI_COMM_NULL_DELETE_FN, &key, NULL));
    LOCAL(MPI_Comm_set_attr(WORLD, key, &rank));
    SHARED(MPI_Comm_dup(WORLD, &comm));
    LOCAL(MPI_Comm_get_attr(comm, key, &value, &found));
    CHECK(found && value == &rank);
    LOCAL(MPI_Comm_free_keyval(&key));
    LOCAL(MPI_Comm_set_name(comm, "copy"));
    LOCAL(MPI_Comm_get_info(comm, &info));
    LOCAL(MPI_Info_free(&info));
    try_and_free(comm);
    SHARED(MPI_Comm_idup(WORLD, &comm, &request));
    wait_for(&request);
    try_and_free(comm);
    SHARED(MPI_Comm_split(WORLD, 0, other, &comm));
    try_and_free(comm);
    SHARED(MPI_Comm_create(WORLD, group, &comm));
    try_and_free(comm);
    SHARED(MPI_Comm_create_group(WORLD, group, 0, &comm));
    try_and_free(comm);
    LOCAL(MPI_Group_free(&group));
    SHARED(MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &comm));
    SHARED(MPI_Comm_free(&comm));
    SHARED(MPI_Intercomm_create(MPI_COMM_SELF, 0, WORLD, other, 0, &inter));
    SHARED(MPI_Intercomm_merge(inter, rank, &comm));
    SHARED(MPI_Comm_free(&inter));
    try_and_free(comm);
}

static void use_topologies(void)
{
    MPI_Comm comm, line;
    SHARED(MPI_Cart_create(WORLD, 2, (int[]){2, 1}, (int[]){true, false}, false, &comm));
    SHARED(MPI_Cart_sub(comm, (int[]){true, false}, &line));
    SHARED(MPI_Neighbor_allgather(out, 1, MPI_INT, in, 1, MPI_INT, line));
    check_and_clear(1, 1);
    try_and_free(line);
    try_and_free(comm);
    SHARED(MPI_Graph_create(WORLD, 2, (int[]){1, 2}, (int[]){1, 0}, false, &comm));
    try_and_free(comm);
    SHARED(MPI_Dist_graph_create(WORLD, 1, &rank, (int[]){1}, &other, MPI_UNWEIGHTED, MPI_INFO_NULL,
                                 false, &comm));
    SHARED(MPI_Neighbor_alltoall(out, 9, MPI_INT, in, 9, MPI_INT, comm));
    check_and_clear(9, 1);
    try_and_free(comm);
}

/* The window holds a copy of `out`, from `start` on at the other rank. */
static void access_and_free(MPI_Win window, MPI_Aint start)
{
    MPI_Group all;
    MPI_Request request;
    MPI_Datatype type = every_other_int(100);
    LOCAL(MPI_Win_set_errhandler(window, MPI_ERRORS_RETURN));
    SHARED(MPI_Win_fence(0, window));
    SHARED(MPI_Get(in, LONG, MPI_INT, other, start, LONG, MPI_INT, window));
    SHARED(MPI_Win_fence(MPI_MODE_NOSUCCEED, window));
    check_and_clear(LONG, 1);
    SHARED(MPI_Win_lock(MPI_LOCK_EXCLUSIVE, other, 0, window));
    SHARED(MPI_Rget_accumulate(out, 100, MPI_INT, in, 100, MPI_INT, other, start, 1, type, MPI_SUM,
                               window, &request));
    wait_for(&request);
    SHARED(MPI_Win_unlock(other, window));
    check_and_clear(100, 2);
    SHARED(MPI_Barrier(WORLD));
    LOCAL(MPI_Win_get_group(window, &all));
    SHARED(MPI_Win_post(all, 0, window));
    SHARED(MPI_Win_start(all, 0, window));
    SHARED(MPI_Put(out, LONG, MPI_INT, other, start, LONG, MPI_INT, window));
    SHARED(MPI_Win_complete(window));
    SHARED(MPI_Win_wait(window));
    LOCAL(MPI_Group_free(&all));
    LOCAL(MPI_Type_free(&type));
    SHARED(MPI_Win_free(&window));
}

static void use_windows(void)
{
    static int exposed[LONG];
    int *memory;
    MPI_Win window;
    MPI_Aint start;
    SHARED(MPI_Win_allocate(sizeof exposed, 1, MPI_INFO_NULL, WORLD, &memory, &window));
    memcpy(memory, out, sizeof exposed);
    access_and_free(window, 0);
    SHARED(MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &window));
    LOCAL(MPI_Win_set_errhandler(window, MPI_ERRORS_RETURN));
    LOCAL(MPI_Win_attach(window, memcpy(exposed, out, sizeof exposed), sizeof exposed));
    MPI_Get_address(exposed, &start);
    SHARED(MPI_Sendrecv_replace(&start, 1, MPI_AINT, other, 0, other, 0, WORLD, MPI_STATUS_IGNORE));
    access_and_free(window, start);
    CHECK_EQUAL(exposed[LONG - 1], LONG - 1 + other);
}

static void use_files(void)
{
    MPI_File file;
    MPI_Request request;
    MPI_Datatype type = every_other_int(1000);
    SHARED(MPI_File_open(WORLD, "data", MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE,
                         MPI_INFO_NULL, &file));
    SHARED(MPI_File_write_ordered(file, out, 10, MPI_INT, MPI_STATUS_IGNORE));
    SHARED(MPI_File_write_shared(file, out, 1, type, MPI_STATUS_IGNORE));
    for (int portable = 0; portable < 2; portable++) {
        const char *form = portable ? "external32" : "native";
        SHARED(MPI_File_set_view(file, 4L * rank, MPI_INT, type, form, MPI_INFO_NULL));
        SHARED(MPI_File_write_all(file, out, 1000, MPI_INT, MPI_STATUS_IGNORE));
        SHARED(MPI_File_sync(file));
        SHARED(MPI_File_set_view(file, 4L * other, MPI_INT, type, form, MPI_INFO_NULL));
        SHARED(MPI_File_read_at_all(file, 0, in, 1000, MPI_INT, MPI_STATUS_IGNORE));
        check_and_clear(1000, 1);
        SHARED(MPI_File_iread_at(file, 0, in, 1000, MPI_INT, &request));
        wait_for(&request);
        check_and_clear(1000, 1);
    }
    SHARED(MPI_File_close(&file));
    LOCAL(MPI_Type_free(&type));
}

static void use_sessions(void)
{
    MPI_Session session;
    MPI_Group group;
    MPI_Comm comm;
    MPI_Info info;
    LOCAL(MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_RETURN, &session));
    LOCAL(MPI_Session_get_pset_info(session, "mpi://WORLD", &info));
    LOCAL(MPI_Info_free(&info));
    LOCAL(MPI_Group_from_session_pset(session, "mpi://WORLD", &group));
    SHARED(MPI_Comm_create_from_group(group, "all", MPI_INFO_NULL, MPI_ERRORS_RETURN, &comm));
    LOCAL(MPI_Group_free(&group));
    try_and_free(comm);
    SHARED(MPI_Session_finalize(&session));
}

static const char *program;

static void use_processes(void)
{
    char port[MPI_MAX_PORT_NAME];
    MPI_Comm comm;
    if (rank == 0) {
        LOCAL(MPI_Open_port(MPI_INFO_NULL, port));
        LOCAL(MPI_Publish_name("service", MPI_INFO_NULL, port));
    }
    SHARED(MPI_Barrier(WORLD));
    LOCAL(MPI_Lookup_name("service", MPI_INFO_NULL, port));
    SHARED(
        (rank ? MPI_Comm_connect : MPI_Comm_accept)(port, MPI_INFO_NULL, 0, MPI_COMM_SELF, &comm));
    SHARED(MPI_Comm_disconnect(&comm));
    if (rank == 0) {
        LOCAL(MPI_Unpublish_name("service", MPI_INFO_NULL, port));
        LOCAL(MPI_Close_port(port));
    }
    char *arguments[] = {"-u", "SITE_DEPTH", (char *)program, NULL};
    SHARED(
        MPI_Comm_spawn("env", arguments, 1, MPI_INFO_NULL, 0, WORLD, &comm, MPI_ERRCODES_IGNORE));
    SHARED(MPI_Comm_disconnect(&comm));
}

/* These give a bare code, and call no handler. */
#define TOOL(call) CHECK((call) == MPI_SUCCESS || (call) == MPI_SUCCESS)

static void use_tools(void)
{
    MPI_T_cvar_handle setting;
    MPI_T_pvar_session session;
    MPI_T_pvar_handle counter;
    MPI_T_event_registration registration;
    int count;
    TOOL(MPI_T_init_thread(MPI_THREAD_SINGLE, &count));
    TOOL(MPI_T_cvar_handle_alloc(0, NULL, &setting, &count));
    TOOL(MPI_T_cvar_handle_free(&setting));
    TOOL(MPI_T_pvar_session_create(&session));
    TOOL(MPI_T_pvar_handle_alloc(session, 0, NULL, &counter, &count));
    TOOL(MPI_T_pvar_session_free(&session));
    TOOL(MPI_T_event_handle_alloc(0, NULL, MPI_INFO_NULL, &registration));
    TOOL(MPI_T_event_handle_free(registration, NULL, NULL));
    TOOL(MPI_T_finalize());
}

static const struct {
    const char *name;
    void (*use)(void);
} chapters[] = {
    {"environment", use_environment},
    {"datatypes", use_datatypes},
    {"messages", use_messages},
    {"partitions", use_partitions},
    {"collectives", use_collectives},
    {"communicators", use_communicators},
    {"topologies", use_topologies},
    {"windows", use_windows},
    {"files", use_files},
    {"sessions", use_sessions},
    {"processes", use_processes},
    {"tools", use_tools},
};

int main(int argc, char **argv)
{
    MPI_Comm parent;
    program = argv[0];
    MPI_Init(NULL, NULL);
    MPI_Comm_get_parent(&parent);
    if (parent != MPI_COMM_NULL) {
        MPI_Comm_disconnect(&parent);
        return MPI_Finalize();
    }
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    MPI_Comm_rank(WORLD, &rank);
    other = 1 - rank;
    prepare_buffers();
    for (size_t i = 0; i < sizeof chapters / sizeof *chapters; i++) {
        if (argc == 1 || strcmp(argv[1], chapters[i].name) == 0)
            chapters[i].use();
    }
    SHARED(MPI_Finalize());
    return 0;
}
