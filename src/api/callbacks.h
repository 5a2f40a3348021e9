/* Pairs the program's functions with the `invoke` functions of base/callback.h. */
#pragma once

#include "api/abi.h"
#include "base/callback.h"

struct reduce_callback reduce_callback_of(user_function function, bool large);
struct error_callback error_callback_of(user_function function, enum object_kind kind);
struct copy_callback copy_callback_of(user_function function, enum object_kind kind);
struct delete_callback delete_callback_of(user_function function, enum object_kind kind);
struct query_callback query_callback_of(user_function function);
struct free_callback free_callback_of(user_function function);
struct cancel_callback cancel_callback_of(user_function function);
struct conversion_callback conversion_callback_of(user_function function, bool large);
struct extent_callback extent_callback_of(user_function function);
struct event_callback event_callback_of(user_function function);
struct event_free_callback event_free_callback_of(user_function function);
struct event_dropped_callback event_dropped_callback_of(user_function function);

struct attribute_value attribute_in(void *value);

/* What the program reads as the value of an attribute. `keyval` is the core's. */
void *attribute_out(struct attribute_value *value, int keyval);
