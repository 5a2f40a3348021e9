/* Return addresses become places in the source, or the best that is known of them. */
#include "diagnostics/call_site.h"

#include "check.h"

static NOINLINE const void *return_address(void)
{
    __asm__ volatile("");
    return __builtin_return_address(0);
}

int main(void)
{
    char text[SOURCE_TEXT_SIZE], expected[SOURCE_TEXT_SIZE];
    snprintf(expected, sizeof expected, "source_lines.c:%d", __LINE__ + 1);
    const void *here = return_address();
    CHECK_TEXT(source_locate(here, text), expected);
    CHECK_TEXT(source_locate(here, text), expected);

    CHECK_TEXT(source_locate(NULL, text), "an unknown place");
    CHECK_TEXT(source_locate(text, expected), "an unknown place");
    CHECK_TEXT(source_describe((struct code_address){"/no/such/solver", 0x1a2b}, text),
               "solver+0x1a2b");
    CHECK_TEXT(source_describe((struct code_address){"/dev/null", 1}, text), "null+0x1");
    return 0;
}
