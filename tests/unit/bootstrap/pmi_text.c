/* Reading PMI's lines and its map of ranks to hosts. */
#include "bootstrap/pmi_text.h"
#include "check.h"

static void check_mapping(const char *text, const char *expected)
{
    int32_t host_of[8];
    char found[COUNT_OF(host_of) + 1] = "";
    bool valid = pmi_mapping(text, host_of, COUNT_OF(host_of));
    for (size_t rank = 0; valid && rank < COUNT_OF(host_of); rank++)
        found[rank] = (char)('0' + host_of[rank]);
    CHECK_TEXT(found, expected);
}

int main(void)
{
    char value[4];
    const char *line = "cmd=get_result  myrc=7 rc=-1 empty= value=a=b long=abcd";
    CHECK(pmi_field(line, "value", value, sizeof value));
    CHECK_TEXT(value, "a=b");
    CHECK(!pmi_field(line, "long", value, sizeof value));
    CHECK(!pmi_field(line, "val", value, sizeof value));
    CHECK_EQUAL(pmi_number(line, "rc", 0), -1);
    CHECK_EQUAL(pmi_number(line, "empty", 5), 5);

    check_mapping("(vector,(0,2,4))", "00001111");
    check_mapping("(vector,(0,3,1))", "01201201");
    check_mapping("(vector,(0,1,3),(1,2,2))", "00011220");
    check_mapping("(vector,(0,1000000,1000000))", "00000000");
    check_mapping("(vector,(0,1,7),1)", "00000001");
    check_mapping("(vector,[(0,2,1)]x3,2,0)", "01010120");
    check_mapping("(vector,3,[0,(1,1,2)]x2,[4]x9)", "30110114");
    check_mapping("(vector,[(0,1000000,1000000)]x1000000,[1]x5)", "00000000");
    static const char *const malformed[] = {"",
                                            "(vector,[0,1)",
                                            "(vector,[0]x0)",
                                            "(vector,[[0]x2]x2)",
                                            "(vector,0,)",
                                            "(vector)",
                                            "(vector,(0,2",
                                            "(vector,(0,2,4)",
                                            "(vector,(0,0,4))",
                                            "(vector,(-1,2,4))",
                                            "(vector,(0,99999999999,1))"};
    for (size_t i = 0; i < COUNT_OF(malformed); i++)
        check_mapping(malformed[i], "");
    return 0;
}
