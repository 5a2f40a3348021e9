# The tests of GPU buffers, and the stand-in for the driver. `gpu_tests` builds all.

add_custom_target(gpu_tests)
add_dependencies(tests gpu_tests)

file(GLOB sources CONFIGURE_DEPENDS tests/gpu/standin/*.c)
add_library(standin MODULE EXCLUDE_FROM_ALL ${sources})
target_include_directories(standin PRIVATE tests/support)
target_compile_options(standin PRIVATE -O2) # it runs the kernels
target_link_libraries(standin PRIVATE weft_headers)
target_link_options(standin PRIVATE LINKER:-soname,libcuda.so.1 LINKER:-z,nodelete)
set_target_properties(standin PROPERTIES OUTPUT_NAME cuda SUFFIX .so.1
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/standin)

function(weft_add_gpu_test target)
    add_executable(${target} EXCLUDE_FROM_ALL ${ARGN})
    target_include_directories(${target} PRIVATE tests/support ${PROJECT_BINARY_DIR}/include)
    target_link_libraries(${target} PRIVATE weft_abi_standard ${WEFT_SYSTEM_LIBRARIES})
    set_target_properties(${target} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
    add_dependencies(${target} standin)
    add_dependencies(gpu_tests ${target})
endfunction()

# tests/gpu/programs/NAME.c is gpu_NAME.
file(GLOB sources CONFIGURE_DEPENDS tests/gpu/programs/*.c)
foreach(source ${sources})
    cmake_path(GET source STEM name)
    weft_add_gpu_test(gpu_${name} ${source})
endforeach()

# gpu_mpi_NAME is mpi_NAME, linked again so that its own memory is a device's.
add_library(device_heap OBJECT EXCLUDE_FROM_ALL tests/gpu/device_heap.c)
target_include_directories(device_heap PRIVATE tests/support)
set_target_properties(device_heap PROPERTIES C_VISIBILITY_PRESET default) # as the linker asks
target_link_options(device_heap INTERFACE
    LINKER:--wrap=main,--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=free)
file(STRINGS tests/gpu/mpi_programs.txt lines REGEX "^[a-z]")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS tests/gpu/mpi_programs.txt)
list(TRANSFORM lines REPLACE " .*" "")
list(REMOVE_DUPLICATES lines)
foreach(name ${lines})
    weft_add_gpu_test(gpu_mpi_${name} $<TARGET_OBJECTS:mpi_${name}>)
    target_link_libraries(gpu_mpi_${name} PRIVATE device_heap)
endforeach()
