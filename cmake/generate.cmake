option(WEFT_FORTRAN "Build the Fortran bindings" ON)
if(WEFT_FORTRAN)
    set(fortran_abis ${WEFT_ABIS})
endif()

# The generator runs when CMake configures, and a change to its inputs configures again.
file(GLOB_RECURSE generator_inputs CONFIGURE_DEPENDS spec/*.txt src/api/*.in tools/generator/*.py)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${generator_inputs})
execute_process(
    COMMAND ${Python3_EXECUTABLE} -B -m generator ${PROJECT_SOURCE_DIR} ${PROJECT_BINARY_DIR}
        ${fortran_abis}
    WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}/tools
    COMMAND_ERROR_IS_FATAL ANY)

add_custom_target(weft_generated_headers)
