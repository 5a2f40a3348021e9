#include "launcher/frontend/check_reports.h"

#include "launcher/common/report.h"
#include "launcher/tree/route.h"

#include <stdlib.h>
#include <string.h>

static struct byte_queue keys;
static size_t repeats;

bool check_reports_receive(const struct launcher_message *message)
{
    uint64_t key;
    if (message->size < sizeof key)
        return false;
    memcpy(&key, message->body, sizeof key);
    for (size_t offset = 0; offset < keys.size; offset += sizeof key) {
        if (memcmp(keys.memory + offset, &key, sizeof key) == 0) {
            repeats++;
            return true;
        }
    }
    byte_queue_append(&keys, &key, sizeof key);
    char *line =
        xasprintf("weft: %.*s\n", (int)(message->size - sizeof key), message->body + sizeof key);
    route_send(LAUNCHER_MSG_STDERR, PARTY_FRONTEND, PARTY_FRONTEND, line, strlen(line));
    free(line);
    return true;
}

bool check_reports_summarize(void)
{
    size_t count = keys.size / sizeof(uint64_t);
    if (count > 0)
        launcher_report("checking found %zu mistake%s%s; to leave a kind out, put its [name] in "
                        "WEFT_CHECK_SKIP",
                        count, count == 1 ? "" : "s",
                        repeats ? ", each shown for the first rank that made it" : "");
    return count > 0;
}
