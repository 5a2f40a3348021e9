/* The syntax of the profile page's templates, and that values stay text. */
#include "check.h"
#include "diagnostics/profile/template.h"

static const char template[] = "<!-- A comment. -->\n"
                               "<!-- row_end -->\n"
                               "</tr>\n"
                               "<!-- row -->\n"
                               "<td title='{{name}}'>{{names}}\\\n"
                               "<td>{{name}}\n"
                               "<!-- last -->\n"
                               "a{b}\\c\\\n";

static void check_part(const char *part, const char *name, const char *expected)
{
    char *text;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    template_write(out, template, part, FIELD("names", "all"), FIELD("name", name), NULL);
    fclose(out);
    CHECK_TEXT(text, expected);
    free(text);
}

int main(void)
{
    check_part("row_end", "", "</tr>\n");
    check_part("row", "x", "<td title='x'>all<td>x\n");
    check_part("row", "'<{{names}}",
               "<td title='&#39;&#60;{{names}}'>all<td>&#39;&#60;{{names}}\n");
    check_part("last", "", "a{b}\\c");
    return 0;
}
