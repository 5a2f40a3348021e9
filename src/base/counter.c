#include "base/counter.h"

struct counters counters;

const struct counter counter_table[] = {
#define COUNTER(name, meaning) {#name, meaning, &counters.name},
#include "base/all_counters.def"
};

const size_t counter_count = COUNT_OF(counter_table);
