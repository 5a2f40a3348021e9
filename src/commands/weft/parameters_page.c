/* Prints docs/reference/parameters.md for `make parameters-page`: the text of parameters_page.md,
 * and then a row for each parameter. */
#include "base/parameter_value.h"
#include "commands/weft/commands.h"
#include "commands/weft/parameters_page.md.h"

#include <stdio.h>

static void print_cell(const char *text)
{
    putchar(' ');
    for (; *text; text++)
        printf(*text == '|' ? "\\%c" : "%c", *text);
    fputs(" |", stdout);
}

void print_parameters_page(void)
{
    fputs(parameters_page_md, stdout);
    for (size_t i = 0; i < parameter_count; i++) {
        const struct parameter *parameter = &parameter_table[i];
        char allowed[PARAMETER_ALLOWED_SIZE];
        parameter_allowed(parameter, allowed);
        printf("| `%s` |", parameter->name);
        print_cell(parameter->default_text);
        print_cell(allowed);
        print_cell(parameter->meaning);
        putchar('\n');
    }
}
