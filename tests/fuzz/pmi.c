/* The replies of a PMI server, to rank 1 of 6. */
#include "fuzz/support/bootstrap.h"

#define OPENING                                                                                    \
    "cmd=response_to_init pmi_version=1 pmi_subversion=1 rc=0\ncmd=appnum appnum=1\n"              \
    "cmd=universe_size size=8\ncmd=my_kvsname kvsname=kvs_1_0\n"
#define HEX_8 "0123456789abcdef"
#define HEX_64 HEX_8 HEX_8 HEX_8 HEX_8 HEX_8 HEX_8 HEX_8 HEX_8
#define EXCHANGE                                                                                   \
    "cmd=barrier_out\ncmd=get_result rc=0 value=x" HEX_8 HEX_8 HEX_8 "\n"                          \
    "cmd=put_result rc=0\ncmd=barrier_out\n"                                                       \
    "cmd=get_result rc=0 msg=success value=x" HEX_64 HEX_64 HEX_64 HEX_64 "\n"                     \
    "cmd=get_result rc=0 value=x00\ncmd=barrier_out\n"

static void set_number(const char *variable, int number)
{
    char text[16];
    snprintf(text, sizeof text, "%d", number);
    setenv(variable, text, true);
}

void fuzz_start(void)
{
    set_number("PMI_RANK", 1);
    set_number("PMI_SIZE", 6);
    set_number("SLURM_JOB_ID", getpid()); /* or a second copy would find the rank taken */
    fuzz_seed_text(OPENING "cmd=get_result rc=0 value=(vector,(0,2,2),(2,1,1))\n" EXCHANGE);
    fuzz_seed_text(OPENING "cmd=get_result rc=0 value=(vector,[(0,2,1)]x2,2)\n" EXCHANGE);
    fuzz_seed_text(OPENING "cmd=get_result rc=-1 msg=key_not_found\ncmd=put_result rc=0\n"
                           "cmd=barrier_out\ncmd=barrier_out\ncmd=get_result rc=0 value=x"
                           "000000000000000001000000010000000200000002000000\n" EXCHANGE);
}

bool fuzz_one(const uint8_t *bytes, size_t size)
{
    set_number("PMI_FD", fuzz_socket(bytes, size));
    return bootstrap_from(&bootstrap_pmi);
}
