/* A derived type's lower bound and extent, by the standard's rule or by another library's. */
#pragma once

#include "datatype/typemap_builder.h"

/* Gives `type`, whose contents and alignment are set, its bounds and true bounds. */
void datatype_set_bounds(struct typemap_builder *builder, const struct typemap *typemap,
                         struct datatype *type);
