# tests/fuzz/NAME.c is the target fuzz_NAME, and `fuzzers` builds them all.

option(WEFT_LIBFUZZER "Link the fuzz targets with Clang's libFuzzer, not with a plain driver" OFF)

foreach(part fuzz driver libfuzzer)
    add_library(weft_${part} OBJECT EXCLUDE_FROM_ALL tests/fuzz/support/${part}.c)
    target_include_directories(weft_${part} PUBLIC tests tests/support)
    target_link_libraries(weft_${part} PUBLIC weft_core)
endforeach()
target_link_options(weft_libfuzzer INTERFACE -fsanitize=fuzzer)
set(fuzz_driver weft_driver)
if(WEFT_LIBFUZZER)
    set(fuzz_driver weft_libfuzzer)
endif()

add_custom_target(fuzzers)
add_dependencies(tests fuzzers)
file(GLOB sources CONFIGURE_DEPENDS tests/fuzz/*.c)
foreach(source ${sources})
    cmake_path(GET source STEM name)
    add_executable(fuzz_${name} EXCLUDE_FROM_ALL ${source})
    target_link_libraries(fuzz_${name} PRIVATE weft_fuzz ${fuzz_driver})
    set_target_properties(fuzz_${name} PROPERTIES
        RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
    add_dependencies(fuzzers fuzz_${name})
endforeach()

foreach(target fuzz_hostfile fuzz_launcher)
    target_link_libraries(${target} PRIVATE
        "$<FILTER:$<TARGET_OBJECTS:mpiexec>,EXCLUDE,/main\\.c\\.o$>"
        $<TARGET_PROPERTY:mpiexec,LINK_LIBRARIES>)
    add_dependencies(${target} mpiexec)
endforeach()
