#include "base/error.h"

#include <limits.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum { KEPT_DETAILS = 128, INSTANCE_SHIFT = 8, INSTANCES = 1 << 23 };

static pthread_mutex_t details_lock = PTHREAD_MUTEX_INITIALIZER;
static int next_instance;
static struct error_instance {
    int error;
    char text[ERROR_DETAIL_SIZE];
} details[KEPT_DETAILS];

static struct error_instance *slot_of(int error)
{
    return &details[((unsigned)error >> INSTANCE_SHIFT) % KEPT_DETAILS];
}

int error_create(int error_class, const char *format, ...)
{
    char text[ERROR_DETAIL_SIZE];
    va_list values;
    va_start(values, format);
    vsnprintf(text, sizeof text, format, values);
    va_end(values);

    pthread_mutex_lock(&details_lock);
    int error = INT_MIN | next_instance << INSTANCE_SHIFT | error_class;
    next_instance = (next_instance + 1) % INSTANCES;
    slot_of(error)->error = error;
    memcpy(slot_of(error)->text, text, sizeof text);
    pthread_mutex_unlock(&details_lock);
    return error;
}

void error_detail(int error, char detail[ERROR_DETAIL_SIZE])
{
    pthread_mutex_lock(&details_lock);
    const struct error_instance *slot = slot_of(error);
    snprintf(detail, ERROR_DETAIL_SIZE, "%s", slot->error == error ? slot->text : "");
    pthread_mutex_unlock(&details_lock);
}
