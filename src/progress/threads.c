#include "progress/threads.h"

#include "diagnostics/current_call.h"
#include "diagnostics/python_stack.h"
#include "progress/progress_thread.h"
#include "progress/vci.h"

#include <sched.h>

_Atomic bool lock_has_had_several_threads, threads_outnumber_cpus;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER; /* guards the rest */
static struct lock_thread *first;
static int count, separate_count;
static cpu_set_t cpus; /* on which any of them could run */
static pthread_key_t exit_key;
static bool has_exit_key;

/* One of the threads often only waits for the others to end. */
static void publish(void)
{
    int busy = MAX(MAX(count - 1, separate_count + 1), 2), available = CPU_COUNT(&cpus);
    threads_outnumber_cpus = count > 1 && available > 0 && busy > available;
    status_page.first_thread = (uintptr_t)first;
}

static void remove_at_exit(void *unused)
{
    (void)unused;
    vcis_forget_thread();
    lock_self.is_known = false;
    if (on_progress_thread)
        return;
    pthread_mutex_lock(&mutex);
    struct lock_thread **place = &first;
    while (*place != &lock_self)
        place = &(*place)->next;
    *place = lock_self.next;
    count--;
    publish();
    pthread_mutex_unlock(&mutex);
}

static void add_to_list(void)
{
    static bool has_had_one;
    cpu_set_t own;
    if (sched_getaffinity(0, sizeof own, &own) == 0)
        CPU_OR(&cpus, &cpus, &own);
    if (has_had_one)
        lock_has_had_several_threads = true;
    has_had_one = true;
    python_note_thread();
    lock_self.next = first;
    first = &lock_self;
    count++;
    publish();
}

/* Other threads read its record while it is known, so it must be able to withdraw that. */
void thread_add(void)
{
    pthread_mutex_lock(&mutex);
    has_exit_key = has_exit_key || pthread_key_create(&exit_key, remove_at_exit) == 0;
    lock_self.is_known = has_exit_key && pthread_setspecific(exit_key, &lock_self) == 0;
    if (lock_self.is_known && !on_progress_thread)
        add_to_list();
    pthread_mutex_unlock(&mutex);
}

void threads_note_separate(int separate)
{
    pthread_mutex_lock(&mutex);
    separate_count = separate;
    publish();
    pthread_mutex_unlock(&mutex);
}

static int64_t offset_of(const void *member)
{
    return (int64_t)((uintptr_t)member - (uintptr_t)&lock_self);
}

/* Static thread-local variables lie equally far apart in every thread. */
void threads_start(void)
{
    _Static_assert(offsetof(struct lock_thread, inside) == 0, "readers of the page expect that");
    status_page.next_offset = offset_of(&lock_self.next);
    status_page.pauses_offset = offset_of(&lock_self.pauses);
    status_page.name_offset = offset_of(&current_call.name);
    status_page.caller_offset = offset_of(&current_call.caller);
    status_page.fortran_caller_offset = offset_of(&current_call.fortran_caller);
}
