#include "commands/stack_reader/mpi_calls.h"

#include <ctype.h>
#include <string.h>

static const struct mpi_function functions[] = {
#include "commands/stack_reader/mpi_calls.def"
};

static const char *without_prefix(const char *symbol)
{
    static const char *const prefixes[] = {"slow_path_", "P", "p", "o"};
    for (size_t i = 0; i < COUNT_OF(prefixes); i++)
        if (strncmp(symbol, prefixes[i], strlen(prefixes[i])) == 0)
            return symbol + strlen(prefixes[i]);
    return symbol;
}

const struct mpi_function *mpi_function_of(const char *symbol)
{
    const struct mpi_function *longest = NULL;
    symbol = without_prefix(symbol);
    for (const struct mpi_function *each = functions; each < functions + COUNT_OF(functions);
         each++) {
        size_t length = strlen(each->name);
        if (strncasecmp(symbol, each->name, length) == 0 &&
            !isalnum((unsigned char)symbol[length]) && (!longest || length > strlen(longest->name)))
            longest = each;
    }
    return longest;
}
