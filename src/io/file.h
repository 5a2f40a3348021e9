/* The file object. */
#pragma once

#include "base/list.h"
#include "io/access_order.h"
#include "io/mapping.h"
#include "io/view.h"
#include "objects/comm.h"
#include "objects/info.h"

#include <pthread.h>
#include <sys/types.h>

/* Equal on all ranks. */
struct file_hints {
    bool aggregate;
    int64_t buffer_size; /* the collective buffer: bytes for each aggregator and round */
    int aggregators;     /* 0 leaves their number to Weft */
    int64_t striping_unit, striping_factor; /* 0 unless given */
};

/* The ranks that access the file in two-phase I/O. The file's domain n is that of aggregator n
 * modulo `count`. */
struct io_aggregators {
    int count;
    int *ranks;
};

/* On the internal channel of the file's own communicator. */
enum { FILE_TAG_POINTER_REQUEST = 0x10f11e, FILE_TAG_POINTER_REPLY, FILE_TAG_TWO_PHASE };

/* Where in the view a call reads or writes. */
enum io_positioning {
    AT_OFFSET,
    AT_OWN_POINTER,
    AT_SHARED_POINTER,
    IN_RANK_ORDER /* at the shared pointer; collective */
};

/* The split collective call that has begun, if any. */
struct split_collective {
    bool begun, writes;
    enum io_positioning positioning;
    int64_t bytes;
    struct request *request; /* if the access goes on in the background */
};

/* A file's jobs for the threads of io/worker.h. */
struct file_jobs {
    struct io_worker *worker; /* has all that are pending */
    uint64_t submitted, reported;
};

#define NO_POINTER_PAGE UINT64_MAX

/* See io/shared_pointer.h. */
struct shared_pointer {
    struct pointer_server *server; /* on rank 0 */
    _Atomic int64_t *page;         /* in shared memory, once this rank has mapped it */
    uint64_t token;                /* of the page, or NO_POINTER_PAGE */
};

struct file {
    struct object object;
    struct errhandler *errhandler;
    struct comm *comm; /* the file's own */
    char *name;        /* as the program gave it */
    int descriptor;
    int amode;
    bool created; /* by this rank, on opening it */
    bool local;   /* see file_system_is_local */
    bool on_nfs;
    bool direct;            /* on NFS with no working locks, so that nothing may be cached */
    _Atomic bool unflushed; /* this rank has changed it since the last flush */
    dev_t device;
    ino_t inode;
    bool atomic;
    pthread_mutex_t atomic_lock; /* keeps threads apart, which locks on the file cannot do */
    struct file_mapping mapping;
    struct file_hints hints;
    struct io_aggregators aggregators; /* see file_find_aggregators */
    struct file_view view;
    bool analyses_patterns; /* some rank wants to; see two_phase_wants_analysis */
    int64_t position;       /* the individual pointer, in bytes of the view's stream */
    struct shared_pointer shared;
    struct access_order order;
    struct split_collective split;
    struct list pending_calls; /* pending collective accesses; see io/nonblocking.h */
    int64_t pending_count;     /* of those and the independent ones */
    int64_t unreported_count;  /* of writes that have failed, while the program does not know */
    int unreported_error;      /* of the latest of those */
    struct file_jobs jobs;
    char *path_to_delete; /* on closing; absolute, as the program may change its directory */
    struct list link;     /* among the open files */
};
HOLDS_ERRHANDLER(struct file);

/* Drops a reference. Requests keep a closed file for its error handler alone. */
void file_release(struct file *file);

/* Makes the error for a failed system call. `action` completes "cannot ... the file". */
COLD int file_fail(const char *name, const char *action, int system_error);

/* An error in the form that is broadcast to other ranks. */
struct file_error_info {
    int error_class;
    char detail[ERROR_DETAIL_SIZE];
};

struct file_error_info file_error_pack(int error);
int file_error_unpack(const struct file_error_info *error_info, int rank);

/* Collective. Gives a rank its own error or, if it has none, that of the first rank that has one.
 */
int file_agree(struct comm *comm, int error);

/* Likewise, and sets `*flag` on all ranks if any has it set. */
int file_agree_with_flag(struct comm *comm, int error, bool *flag);

/* Collective. Refuses a value that differs between the ranks. */
int file_require_same(struct comm *comm, int64_t value, const char *what);

int file_require_writable(const struct file *file);

/* Refuses a file that was opened with MPI_MODE_SEQUENTIAL. */
int file_require_random_access(const struct file *file);

int file_require_no_split(const struct file *file);

/* Collective. Takes rank 0's values for the hints that `info`, which may be NULL, has. */
int file_take_hints(struct file *file, const struct info *info);
