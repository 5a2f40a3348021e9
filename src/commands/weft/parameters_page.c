/* docs/parameters.md, which `make parameters-page` writes from the table. */
#include "base/parameter_value.h"
#include "commands/weft/commands.h"

#include <stdio.h>

static const char introduction[] =
    "# Parameters\n"
    "\n"
    "Weft needs no settings. `weft info` shows each parameter's value and where it came from.\n"
    "The first of these that sets a parameter wins:\n"
    "\n"
    "| Source | Example |\n"
    "|---|---|\n"
    "| an option of `mpiexec` | `mpiexec --set transports=self,tcp` |\n"
    "| a variable | `WEFT_TRANSPORTS=self,tcp` |\n"
    "| the file `~/.config/weft/parameters`, or `$WEFT_PARAMETER_FILE` | `transports = self,tcp` "
    "|\n"
    "\n"
    "The file is UTF-8 text of at most 64 KiB, with one `name = value` a line and comments after\n"
    "`#`. A size is in bytes, or ends in `K`, `M` or `G` (powers of 1024). A bad value is "
    "refused,\n"
    "and so is an unknown name, except that an unknown variable only draws a warning. An empty\n"
    "variable counts as unset.\n"
    "\n"
    "<!-- `make parameters-page` writes this page from the parameters.def files in src/. -->\n"
    "\n"
    "| Name | Default | Values | Meaning |\n"
    "|---|---|---|---|\n";

static void print_cell(const char *text)
{
    putchar(' ');
    for (; *text; text++)
        printf(*text == '|' ? "\\%c" : "%c", *text);
    fputs(" |", stdout);
}

void print_parameters_page(void)
{
    fputs(introduction, stdout);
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
