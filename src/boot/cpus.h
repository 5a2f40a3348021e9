/* See hardware/cpus.h. */
#pragma once

#include "hardware/cpus.h"
