/* The weft command. */
#include "base/error.h"
#include "base/log.h"
#include "base/parameter.h"
#include "base/spelling.h"
#include "commands/common/command.h"
#include "commands/weft/commands.h"

#include <stdio.h>
#include <string.h>

static const struct subcommand {
    const char *name, *usage, *meaning;
    int (*run)(char **words);
} subcommands[] = {
    {"doctor", "doctor --host A,B", "check these hosts, and time the rails between them",
     command_doctor},
    {"info", "info", "list the parameters, the transports and the NICs", command_info},
    {"info", "info PROGRAM", "tell which ABI a program needs, and if Weft serves it", command_info},
    {"info", "info --collectives -n N", "show the collective algorithms of such a job",
     command_info},
    {"run", "run PROGRAM [ARGUMENT...]", "run a program on Weft under another launcher",
     command_run},
    {"stacks", "stacks [--threads] [PID]", "show the stacks of a job's ranks as one tree",
     command_stacks},
    {"top", "top [--once|--json] [PID]", "show what the ranks of your running jobs are doing",
     command_top},
};

static void print_help(FILE *stream)
{
    fputs("Usage:\n", stream);
    for (size_t i = 0; i < COUNT_OF(subcommands); i++)
        fprintf(stream, "  weft %-26s %s\n", subcommands[i].usage, subcommands[i].meaning);
    fputs("  weft --version\n", stream);
}

static bool asks_for_help(const char *word)
{
    return word && (strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0);
}

static int dispatch(const char *name, char **words)
{
    struct spelling spelling = {.typed = name};
    for (size_t i = 0; i < COUNT_OF(subcommands); i++) {
        if (strcmp(name, subcommands[i].name) == 0) {
            /* Under `weft run`, the program's rank 0 does the warning. */
            int error = parameters_load(subcommands[i].run != command_run);
            return error ? command_status(error) : subcommands[i].run(words);
        }
        spelling_consider(&spelling, subcommands[i].name);
    }
    if (spelling.best)
        log_line("there is no command '%s'; did you mean `weft %s`?", name, spelling.best);
    else
        log_line("there is no command '%s'; `weft --help` lists them", name);
    return STATUS_USAGE;
}

int main(int count, char **words)
{
    if (count < 2) {
        print_help(stderr);
        return STATUS_USAGE;
    }
    if (asks_for_help(words[1]) || asks_for_help(words[2]) || strcmp(words[1], "help") == 0) {
        print_help(stdout);
        return 0;
    }
    if (strcmp(words[1], "--version") == 0) {
        puts("Weft " WEFT_VERSION);
        return 0;
    }
    return dispatch(words[1], words + 2);
}
