/* The flags that mpiexec knows; flags.c lists them and says how to add one. */
#pragma once

#include "launcher/frontend/options.h"

/* One flag as it was given. */
struct flag_use {
    struct launch_options *options;
    struct program_options *section;
    const char *name; /* as typed */
    const char *values[2];
};

/* Takes a name and a value, or one word with "=" between them. */
enum { NAME_AND_VALUE = 3 };

struct flag {
    const char *names[4];                       /* each may be typed with one dash or two */
    int value_count;                            /* 0, 1, 2 or NAME_AND_VALUE */
    void (*handle)(const struct flag_use *use); /* NULL for a flag that asks for the default */
};

/* Exits with a message, and a suggestion, if there is no such flag. */
const struct flag *flag_find(const char *typed);

/* The value of the flag or variable `name` as a number. Exits with a message if it is none. */
int flag_number(const char *text, const char *name, int lowest, int highest);

/* Sets a parameter here and for the ranks. `source` leads the message of a refusal. */
void flag_set_parameter(struct launch_options *options, const char *name, const char *value,
                        const char *source);
