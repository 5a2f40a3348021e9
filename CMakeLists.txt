cmake_minimum_required(VERSION 3.20)
project(Weft VERSION 0.1.0 LANGUAGES C)

option(WEFT_LTO "Optimise across files when linking the libraries" ON)
option(WEFT_WERROR "Treat warnings as errors" OFF)
set(WEFT_ABIS "standard;mpich;openmpi" CACHE STRING "The ABIs to build")
set(WEFT_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE RelWithDebInfo)
endif()

# No fused multiply-add: a sum must have the same bits on every CPU.
add_compile_options(-Wall -Wextra -ffp-contract=off -fno-plt $<$<BOOL:${WEFT_WERROR}>:-Werror>)
add_compile_definitions(_GNU_SOURCE WEFT_VERSION="${PROJECT_VERSION}")
if(WEFT_SANITIZE)
    add_compile_options(-fsanitize=${WEFT_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
    add_link_options(-fsanitize=${WEFT_SANITIZE})
endif()

# Clang's objects then hold no machine code, so whatever links a layer must be optimised as well.
if(WEFT_LTO AND CMAKE_C_COMPILER_ID STREQUAL "Clang")
    add_link_options(-flto=thin)
elseif(WEFT_LTO)
    # The layers keep their machine code, so that each test need not optimise them all again.
    set(WEFT_KEEP_MACHINE_CODE -ffat-lto-objects)
    set(WEFT_USE_MACHINE_CODE -fno-lto)
endif()

set(WEFT_GENERATED ${PROJECT_BINARY_DIR}/generated)
set(WEFT_SYSTEM_LIBRARIES m dl pthread) # the last two are part of libc only since glibc 2.34

include(cmake/generate.cmake)
include(cmake/core.cmake)
include(cmake/libraries.cmake)
include(cmake/launcher.cmake)
include(cmake/commands.cmake)
include(cmake/tests.cmake)
include(cmake/gpu_tests.cmake)
include(cmake/fuzz.cmake)
include(cmake/plugins.cmake OPTIONAL)
