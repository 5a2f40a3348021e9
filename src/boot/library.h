/* See base/dynamic_library.h. */
#pragma once

#include "base/dynamic_library.h"
