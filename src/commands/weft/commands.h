/* The subcommands of `weft`. Each gets the words after its name, and returns the exit status. */
#pragma once

enum { STATUS_USAGE = 2 };

int command_doctor(char **words);
int command_info(char **words);
int command_run(char **words);
int command_stacks(char **words);
int command_top(char **words);

/* Tells which ABI a program needs, and whether Weft has all that it imports. */
int describe_program(const char *program);

/* Prints the parameter table as the manual's page. */
void print_parameters_page(void);
