/* The flags of other MPIs' launchers that Weft cannot honour, and those that mean nothing to it. */
#include "launcher/frontend/flags.h"

#define NO_DEBUGGER "run the program under the debugger, as in mpiexec -n 2 xterm -e gdb ./program"
#define NO_SERVER "Weft keeps no daemons, so start each job with an mpiexec of its own"
#define NO_COPIES "put the files at the same path on each host"
#define NO_RESTARTS "Weft restarts no rank; to outlive one, use --with-ft ulfm"
#define NO_XML "Weft writes no XML; use --output tag, or --output dir=FOLDER"

static const struct flag refused[] = {
    {"arch", "NAME", .instead = "name the hosts of that kind with --host"},
    {"file", "FILE", .instead = "name programs with -configfile, and hosts with --hostfile"},
    {"add-host add-hostfile", "HOSTS", .instead = "name all hosts with --host or --hostfile"},
    {"order-nodes", "ORDER", .instead = "list the hosts in the order in which they are to fill"},
    {"cartofile cf", "FILE", .instead = "place each rank with --rankfile"},
    {"gpus-per-proc g gpu-subdevs-per-proc", "N",
     .instead = "set CUDA_VISIBLE_DEVICES from MPI_LOCALRANKID in a wrapper script"},
    {"preload-binary", "", .instead = NO_COPIES},
    {"preload-files", "FILES", .instead = NO_COPIES},
    {"set-cwd-to-session-dir", "", .instead = "a job has no folder, so name one with -wdir"},
    {"umask", "MASK", .instead = "set it in a wrapper script"},
    {"index-argv-by-rank", "", .instead = "a rank finds its number in PMI_RANK"},
    {"exec-agent", "COMMAND", .instead = "put the command before the program"},
    {"pset", "NAME", .instead = "tell programs apart by MPI_APPNUM"},
    {"ilp64", "", .instead = "compile with Weft's mpifort and -fdefault-integer-8"},
    {"enable-x", "", .instead = "use --set ssh='ssh -X'"},
    {"xml", "", .instead = NO_XML},
    {"xml-file", "FILE", .instead = NO_XML},
    {"debug tv gdb gdb-ia idb stop-on-exec stop-in-init stop-in-app", "", .instead = NO_DEBUGGER},
    {"xterm debugger gdb-args gdba tva", "WHAT", .instead = NO_DEBUGGER},
    {"gtool gtoolfile", "TOOL",
     .instead = "put the tool before the program, for some ranks after a colon"},
    {"aps mps trace-pt2pt trace-collectives trace-imbalance", "",
     .instead = "use --profile FILE.html or --trace FILE.json"},
    {"continuous", "", .instead = NO_RESTARTS},
    {"max-restarts", "N", .instead = NO_RESTARTS},
    {"dvm terminate system-server daemonize", "", .instead = NO_SERVER},
    {"hnp report-uri report-events keepalive singleton", "WHERE", .instead = NO_SERVER},
    {"ompi-server nameserver", "WHERE",
     .instead = "give the jobs that share names the same WEFT_NAME_SCOPE"},
};

static const struct flag ignored[] = {
    {"allow-run-as-root noprefix no-app-prefix novm hetero-nodes hybrid-hosts hybrid_hosts noconf "
     "disable-x disable-recovery enable-auto-cleanup set-sid silent-abort ordered-output "
     "report-child-jobs-separately fwd-environment uniform-nodes",
     "", .effect = "Weft behaves so anyway"},
    {"get-stack-traces report-state-on-timeout print-all-exitcodes", "",
     .effect = "Weft always names a rank that fails, and shows each rank's stack at a time limit"},
    {"d debug-devel debug-daemons debug-daemons-file leave-session-attached show-progress "
     "no-ready-msg do-not-resolve use-regexp fwd-mpirun-port enable-instant-on-support "
     "disable-hostname-propagation enable-hostname-propagation pmi-port pmi_port pmi-aggregate "
     "pmi-noaggregate v6 no-aggregate-help parseable parsable",
     "", .effect = "they tune the other MPI"},
    {"personality launch-agent max-vm-size pmix-prefix app-pmix-prefix tmpdir spawn-timeout "
     "stream-buffering gpu-support rmk topolib demux localhost tree-width "
     "branch-count pmi-connect",
     "VALUE", .effect = "they tune the other MPI"},
};

const struct flag_group refused_flags = {"Refused", refused, COUNT_OF(refused)};
const struct flag_group ignored_flags = {"Accepted and ignored", ignored, COUNT_OF(ignored)};
