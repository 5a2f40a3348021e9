/* weft doctor: checks the hosts of a cluster, and the rails between them. */
#include "commands/weft/doctor/doctor.h"

#include "base/log.h"
#include "commands/weft/commands.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { SECONDS_TO_SURVEY = 60 }; /* twice what a silent host is given by default */

void doctor_note_problem(struct doctor *doctor, const char *format, ...)
{
    char *text;
    va_list arguments;
    va_start(arguments, format);
    check_allocation(vasprintf(&text, format, arguments) < 0 ? NULL : text);
    va_end(arguments);
    string_list_add(&doctor->problems, text);
    free(text);
}

static void examine(struct doctor *doctor)
{
    struct reports survey = probe_job_run(doctor, SECONDS_TO_SURVEY, "bin/weft",
                                          (char *[]){"doctor", "--survey", NULL});
    doctor->launch_seconds = survey.seconds;
    if (survey.status == 0 && survey_read(doctor, &survey)) {
        printf("Launch    %d host%s in %.1f s\n", doctor->host_count,
               doctor->host_count == 1 ? "" : "s", survey.seconds);
        survey_judge(doctor);
        rails_measure(doctor);
    } else if (survey.status == 0) {
        doctor_note_problem(doctor,
                            "Some hosts gave no report. Leave out the options that redirect "
                            "the ranks' output.");
    } else if (survey.status == EXIT_TIMEOUT) {
        doctor_note_problem(doctor,
                            "A job hangs as it starts, in a login or in a NIC's driver. Run `weft "
                            "info` on each host to find which, or allow more time with --timeout.");
    } else {
        doctor_note_problem(doctor,
                            "A job does not start on these hosts: mpiexec ended with status %d. "
                            "Its message on standard error says why.",
                            survey.status);
    }
    for (int i = 0; i < doctor->host_count; i++)
        free(doctor->hosts[i].rails);
    free(doctor->hosts);
    reports_free(&survey);
}

int command_doctor(char **words)
{
    if (words[0] && strcmp(words[0], "--survey") == 0)
        return survey_report();
    if (words[0] && words[0][0] != '-') {
        log_line("`weft doctor` does not take '%s'; name the hosts as for mpiexec, as in `weft "
                 "doctor --host a,b`",
                 words[0]);
        return STATUS_USAGE;
    }
    struct doctor doctor = {.options = words};
    examine(&doctor);
    int count = doctor.problems.count;
    puts(count ? "\nProblems" : "\nNo problems were found.");
    for (int i = 0; i < count; i++)
        printf("  %s\n", doctor.problems.items[i]);
    string_list_clear(&doctor.problems);
    return count > 0 || fflush(stdout) != 0;
}
