/* A derived type's lower bound and extent, by the standard's rule or by another library's. */
#pragma once

#include "datatype/outline.h"

/* Gives `type`, whose recipe and alignment are set, its bounds and true bounds. */
void bounds_apply(struct workshop *shop, const struct outline *outline, struct datatype *type);
