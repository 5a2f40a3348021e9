/* A listing gives one line to the ranks whose text is the same, even if their addresses differ. */
#include "diagnostics/rank_status.h"

#include "check.h"
#include "diagnostics/call_site.h"

#include <stdlib.h>

static NOINLINE void record(struct rank_status *status, int rank)
{
    *status = (struct rank_status){.rank = rank, .state = RANK_WAITING, .call = "MPI_Barrier"};
    rank_status_set_place(status, source_address(__builtin_return_address(0)));
}

static void check_listing(const struct rank_status *ranks, int count, const char *expected)
{
    char *text;
    size_t size;
    FILE *stream = open_memstream(&text, &size);
    CHECK(stream);
    rank_status_print(stream, ranks, sizeof *ranks, count);
    fclose(stream);
    CHECK_TEXT(text, expected);
    free(text);
}

int main(void)
{
    struct rank_status ranks[3];
    char expected[512], first[SOURCE_TEXT_SIZE], last[SOURCE_TEXT_SIZE];

    /* Two calls on one line, as when a compiler duplicates one. */
    record(&ranks[0], 0), record(&ranks[1], 1);
    CHECK(ranks[0].offset != ranks[1].offset);
    /* Without libdw the places are shown as addresses, which do differ. */
    if (strcmp(rank_status_place(&ranks[0], first), rank_status_place(&ranks[1], last)) == 0) {
        snprintf(expected, sizeof expected, "  ranks 0-1 wait in MPI_Barrier at %s\n", first);
        check_listing(ranks, 2, expected);
    }

    /* The same program in different folders of two hosts. */
    record(&ranks[2], 2);
    rank_status_set_place(&ranks[0], (struct code_address){"/no/such/solver", 0x10});
    rank_status_set_place(&ranks[1], (struct code_address){"/no/such/solver", 0x20});
    rank_status_set_place(&ranks[2], (struct code_address){"/no/other/solver", 0x10});
    check_listing(ranks, 3,
                  "  ranks 0, 2 wait in MPI_Barrier at solver+0x10\n"
                  "  rank 1 waits in MPI_Barrier at solver+0x20\n");
    return 0;
}
