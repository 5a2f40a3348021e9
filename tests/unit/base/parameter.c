/* Values of each parameter type, the table's defaults, and suggestions for misspelt names. */
#include "base/error.h"
#include "base/parameter_value.h"
#include "base/spelling.h"
#include "check.h"

enum { REFUSED = -99 };

static int64_t parse(struct parameter parameter, const char *text)
{
    int64_t value;
    return parameter_parse(&parameter, text, &value) ? value : REFUSED;
}

static void check_allowed(struct parameter parameter, const char *expected)
{
    char allowed[PARAMETER_ALLOWED_SIZE];
    parameter_allowed(&parameter, allowed);
    CHECK_TEXT(allowed, expected);
}

static void test_words(void)
{
    struct parameter flag = {.type = PARAMETER_FLAG};
    CHECK(parse(flag, "ON") == 1 && parse(flag, "1") == 1 && parse(flag, "True") == 1);
    CHECK(parse(flag, "off") == 0 && parse(flag, "0") == 0 && parse(flag, "no") == 0);
    CHECK(parse(flag, "o") == REFUSED && parse(flag, "") == REFUSED && parse(flag, "2") == REFUSED);

    struct parameter choice = {.type = PARAMETER_CHOICE, .choices = "auto|ring|ring2"};
    CHECK(parse(choice, "auto") == 0 && parse(choice, "Ring") == 1 && parse(choice, "ring2") == 2);
    CHECK(parse(choice, "rin") == REFUSED && parse(choice, "auto|ring") == REFUSED);
    check_allowed(choice, "one of auto|ring|ring2");
}

static void test_numbers(void)
{
    struct parameter number = {.type = PARAMETER_NUMBER, .lowest = -1, .highest = 4096};
    CHECK(parse(number, "-1") == -1 && parse(number, "4096") == 4096 && parse(number, "010") == 10);
    const char *bad[] = {"-2", "4097", "1K", "1.5", "1,000", "", "x", "99999999999999999999"};
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        CHECK_EQUAL(parse(number, bad[i]), REFUSED);
    check_allowed(number, "a whole number from -1 to 4096");

    struct parameter size = {.type = PARAMETER_SIZE, .lowest = KIB, .highest = INT64_MAX};
    CHECK(parse(size, "1025") == 1025 && parse(size, "2k") == 2048 && parse(size, "1 MiB") == MIB);
    CHECK_EQUAL(parse(size, "8GB"), INT64_C(8) << 30);
    CHECK(parse(size, "1Kx") == REFUSED && parse(size, "17179869185G") == REFUSED);
    check_allowed(size, "a size from 1K up");
}

static const char *suggest(const char *typed)
{
    const char *words[] = {"eager_limit", "eager_limits", "transports"};
    struct spelling spelling = {.typed = typed};
    for (size_t i = 0; i < COUNT_OF(words); i++)
        spelling_consider(&spelling, words[i]);
    return spelling.best ? spelling.best : "";
}

static void test_spelling(void)
{
    CHECK_TEXT(suggest("EAGRE_LIMIT"), "eager_limit");
    CHECK_TEXT(suggest("transport"), "transports");
    CHECK_TEXT(suggest("eager"), "eager_limit");
    CHECK_TEXT(suggest("colour"), "");
}

static void test_table(void)
{
    CHECK_EQUAL(parameter_set("WEFT_Parameter_File", "/dev/null", "--set"), 0);
    CHECK_EQUAL(parameters_load(false), 0);
    CHECK_TEXT(parameters.parameter_file, "/dev/null");
    CHECK_TEXT(parameter_find("parameter_file")->source, "--set");

    char detail[ERROR_DETAIL_SIZE];
    error_detail(parameter_set("paramter_file", "", "--set"), detail);
    CHECK_CONTAINS(detail, "did you mean parameter_file?");
}

int main(void)
{
    test_words();
    test_numbers();
    test_spelling();
    test_table();
    return 0;
}
