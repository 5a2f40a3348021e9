/* Long messages keep arriving when copying between processes, and membarrier, are forbidden in the
 * middle of a run: first to one rank, and then to both.
 * ranks: 2
 * with: WEFT_SHM_SINGLE_COPY=1 */
#include "messages.h"

#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

enum { LONG = 300001, ROUNDS = 8 };

static void forbid(void)
{
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_process_vm_readv, 3, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_process_vm_writev, 2, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_membarrier, 1, 0),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
    };
    CHECK_EQUAL(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
    CHECK_EQUAL(
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){COUNT_OF(rules), rules}),
        0);
}

int main(void)
{
    join_ring(MPI_THREAD_SINGLE);
    unsigned char *in = check_allocate(LONG);
    /* The first three messages to a rank go by frames, and the next three try a single copy. */
    for (int round = 0; round < ROUNDS; round++) {
        if (round == 4 + rank)
            forbid();
        unsigned char *out = pattern_make(round, LONG);
        MPI_Sendrecv(out, LONG, MPI_BYTE, right, 0, in, LONG, MPI_BYTE, left, 0, WORLD,
                     MPI_STATUS_IGNORE);
        pattern_check(in, round, LONG);
        free(out);
    }
    free(in);
    return MPI_Finalize();
}
