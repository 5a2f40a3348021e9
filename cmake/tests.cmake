# tests/unit/NAME.c is the target unit_NAME, and tests/mpi/NAME.c is mpi_NAME. `tests` builds all.

add_custom_target(tests)

function(weft_add_tests kind)
    file(GLOB sources CONFIGURE_DEPENDS tests/${kind}/*.c)
    foreach(source ${sources})
        cmake_path(GET source STEM name)
        add_executable(${kind}_${name} EXCLUDE_FROM_ALL ${source})
        target_include_directories(${kind}_${name} PRIVATE tests)
        target_link_libraries(${kind}_${name} PRIVATE ${ARGN})
        set_target_properties(${kind}_${name} PROPERTIES
            RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
        add_dependencies(tests ${kind}_${name})
        if(kind STREQUAL "mpi")
            target_include_directories(${kind}_${name} PRIVATE ${PROJECT_BINARY_DIR}/include)
        endif()
    endforeach()
endfunction()

weft_add_tests(unit weft_core)
weft_add_tests(mpi weft_abi_standard m)
