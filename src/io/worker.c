#include "io/worker.h"

#include "accelerator/copy.h"
#include "base/helper_thread.h"
#include "base/parameter.h"
#include "progress/global_lock.h"
#include "progress/sleep.h"

#include <errno.h>
#include <semaphore.h>
#include <string.h>

/* The limit on a user's threads is shared by all ranks of a host, and by the program's own. */
enum { MOST_WORKERS = 4 };

/* Starting one needs the global lock, so the thread leaves that to the task. */
struct wanted_copy {
    struct typed_data from, to;
    int64_t size;
    struct device_completion completion;
    int error;
    sem_t ended;
};

struct io_worker {
    pthread_t thread;
    sem_t wakeup;          /* once for each job, and once to stop */
    pthread_mutex_t mutex; /* guards `queue` */
    struct list queue;
    _Atomic uint64_t ended;
    struct wanted_copy *_Atomic copy;

    /* The global lock guards the rest. */
    struct task task;
    struct list pending;
    uint64_t submitted, reported;
};

static struct io_worker workers[MOST_WORKERS];
static int worker_count;
static THREAD_LOCAL struct io_worker *this_worker;

/* The thread. */

static struct io_job *next_job(struct io_worker *worker)
{
    TEMP_FAILURE_RETRY(sem_wait(&worker->wakeup));
    struct io_job *job = NULL;
    pthread_mutex_lock(&worker->mutex);
    if (!list_is_empty(&worker->queue)) {
        job = CONTAINER_OF(worker->queue.next, struct io_job, queue_link);
        list_remove(&job->queue_link);
    }
    pthread_mutex_unlock(&worker->mutex);
    return job;
}

static void *run_jobs(void *worker)
{
    this_worker = worker;
    pthread_setname_np(pthread_self(), "weft-file");
    for (struct io_job *job; (job = next_job(this_worker));) {
        job->error = job->run(job);
        this_worker->ended++;
        sleep_wake_poller();
    }
    return NULL;
}

static void copy_has_ended(struct device_completion *completion, int error)
{
    struct wanted_copy *copy = CONTAINER_OF(completion, struct wanted_copy, completion);
    copy->error = error;
    sem_post(&copy->ended);
}

int io_copy_with_device(struct typed_data from, struct typed_data to, int64_t size)
{
    if (!this_worker) {
        global_lock();
        int error = device_copy_and_wait(from, to, size);
        global_unlock();
        return error;
    }
    struct wanted_copy copy = {from, to, size, .completion.done = copy_has_ended};
    sem_init(&copy.ended, 0, 0);
    this_worker->copy = &copy;
    sleep_wake_poller();
    TEMP_FAILURE_RETRY(sem_wait(&copy.ended));
    sem_destroy(&copy.ended);
    return copy.error;
}

/* The side that has the global lock. */

static void report_job(struct io_worker *worker)
{
    struct io_job *job = CONTAINER_OF(worker->pending.next, struct io_job, link);
    list_remove(&job->link);
    worker->reported++;
    job->file->jobs.reported++;
    job->is_pending = false;
    progress_defer(job->waiter);
}

static enum task_outcome watch(struct task *task)
{
    struct io_worker *worker = CONTAINER_OF(task, struct io_worker, task);
    struct wanted_copy *copy = worker->copy;
    if (copy) {
        worker->copy = NULL;
        device_copy(copy->from, copy->to, copy->size, &copy->completion);
        return TASK_ADVANCED;
    }
    if (worker->reported < worker->ended) {
        report_job(worker);
        return worker->reported == worker->submitted ? TASK_FINISHED : TASK_ADVANCED;
    }
    progress.steps++; /* so a wait may sleep, and yet is no deadlock */
    return TASK_STUCK;
}

static bool has_jobs(const struct file *file)
{
    return file->jobs.reported < file->jobs.submitted;
}

/* On NFS even a short access waits for the server. */
bool io_worker_suits(const struct file *file, int64_t size)
{
    return size > 0 && (size >= parameters.io_background_size || file->on_nfs || has_jobs(file));
}

/* Returns 0 or the system's error number. */
static int start_thread(struct io_worker *worker)
{
    *worker = (struct io_worker){.mutex = PTHREAD_MUTEX_INITIALIZER,
                                 .queue = LIST_EMPTY(worker->queue),
                                 .task.run = watch,
                                 .pending = LIST_EMPTY(worker->pending)};
    sem_init(&worker->wakeup, 0, 0);
    return helper_thread_create(&worker->thread, run_jobs, worker);
}

static uint64_t backlog(const struct io_worker *worker)
{
    return worker->submitted - worker->reported;
}

int io_worker_start(struct file *file)
{
    if (has_jobs(file))
        return 0;
    struct io_worker *chosen = workers;
    for (int index = 1; index < worker_count; index++)
        if (backlog(&workers[index]) < backlog(chosen))
            chosen = &workers[index];
    if (worker_count == 0 || (backlog(chosen) > 0 && worker_count < MOST_WORKERS)) {
        int failure = start_thread(&workers[worker_count]);
        if (!failure)
            chosen = &workers[worker_count++];
        else if (worker_count == 0)
            return fail(WEFT_ERR_OTHER,
                        "cannot start a thread for \"%.200s\" (%s); raise `ulimit -u`", file->name,
                        strerror(failure));
    }
    file->jobs.worker = chosen;
    return 0;
}

void io_worker_submit(struct file *file, struct io_job *job)
{
    struct io_worker *worker = file->jobs.worker;
    file->jobs.submitted++;
    job->file = file;
    job->is_pending = true;
    worker->submitted++;
    list_append(&worker->pending, &job->link);
    progress_defer(&worker->task);
    pthread_mutex_lock(&worker->mutex);
    list_append(&worker->queue, &job->queue_link);
    pthread_mutex_unlock(&worker->mutex);
    sem_post(&worker->wakeup);
}

struct awaited_jobs {
    const struct file_jobs *jobs;
    uint64_t count;
};

static bool jobs_have_ended(void *argument)
{
    const struct awaited_jobs *awaited = argument;
    return awaited->jobs->reported >= awaited->count;
}

void io_worker_wait(struct file *file)
{
    if (has_jobs(file))
        progress_wait(jobs_have_ended, NULL,
                      &(struct awaited_jobs){&file->jobs, file->jobs.submitted});
}

void io_workers_stop(void)
{
    while (worker_count > 0) {
        struct io_worker *worker = &workers[--worker_count];
        assert(backlog(worker) == 0);
        sem_post(&worker->wakeup);
        pthread_join(worker->thread, NULL);
        sem_destroy(&worker->wakeup);
    }
}
