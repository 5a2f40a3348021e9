/* Usage: send_then_exit [WHO MILLISECONDS]
 *
 * Rank 0 sends rank 1 a short text, ends its session and exits, with no barrier. WHO says which
 * first stays outside MPI: `receiver` before any contact, `sender` just before it sends, or the
 * receiver `between_sessions`. With `stopped_early` and `stopped_late`, all the receiver's
 * threads are stopped, before or after the first contact. */
#include "check.h"

#include <mpi.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

static void stay_away_if(bool chosen, const char *who, int count, char **arguments)
{
    if (chosen && count == 3 && strcmp(arguments[1], who) == 0)
        usleep(1000 * (useconds_t)strtol(arguments[2], NULL, 10));
}

static void stop_if(bool chosen, const char *who, int count, char **arguments)
{
    if (!chosen || count != 3 || strcmp(arguments[1], who) != 0)
        return;
    pid_t self = getpid(), child = fork();
    if (child == 0) {
        kill(self, SIGSTOP);
        stay_away_if(true, who, count, arguments);
        _exit(kill(self, SIGCONT));
    }
    CHECK_EQUAL(waitpid(child, NULL, 0), child);
}

int main(int count, char **arguments)
{
    MPI_Session session;
    MPI_Group group;
    MPI_Comm comm;
    int rank;
    char text[5] = "";
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
    MPI_Group_rank(group, &rank);
    if (rank == 1 && count == 3 && strcmp(arguments[1], "between_sessions") == 0) {
        MPI_Group_free(&group);
        MPI_Session_finalize(&session);
        stay_away_if(true, "between_sessions", count, arguments);
        MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
        MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
    }
    stay_away_if(rank == 1, "receiver", count, arguments);
    stop_if(rank == 1, "stopped_early", count, arguments);
    MPI_Comm_create_from_group(group, "last", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    MPI_Group_free(&group);
    stay_away_if(rank == 0, "sender", count, arguments);
    stop_if(rank == 1, "stopped_late", count, arguments);
    if (rank == 0 && count == 3 && strcmp(arguments[1], "stopped_late") == 0)
        usleep(500000); /* so that the text finds it stopped */
    if (rank == 0) {
        MPI_Send("adieu", sizeof text, MPI_CHAR, 1, 0, comm);
    } else {
        MPI_Recv(text, sizeof text, MPI_CHAR, 0, 0, comm, MPI_STATUS_IGNORE);
        printf("%.5s\n", text);
    }
    MPI_Comm_free(&comm);
    return MPI_Session_finalize(&session);
}
