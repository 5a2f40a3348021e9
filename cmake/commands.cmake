# The compiler wrappers, the weft command, and what makes other MPIs' programs load Weft.

file(GLOB cli_sources CONFIGURE_DEPENDS src/commands/common/*.c)
foreach(name byte_queue fatal string_list subprocess)
    list(APPEND cli_sources src/launcher/common/${name}.c)
endforeach()
add_library(weft_cli STATIC ${cli_sources})
target_link_libraries(weft_cli PUBLIC weft_diagnostics)

file(GLOB stack_reader_sources CONFIGURE_DEPENDS src/commands/stack_reader/*.c)
add_executable(stack_reader ${stack_reader_sources})
target_link_libraries(stack_reader PRIVATE weft_cli)
set_target_properties(stack_reader PROPERTIES
    RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/weft)
install(TARGETS stack_reader DESTINATION lib/weft)
add_dependencies(mpiexec stack_reader)

add_library(weft_audit MODULE src/loader/audit/audit.c src/loader/audit/static_tls.c)
target_include_directories(weft_audit PRIVATE src)
target_compile_options(weft_audit PRIVATE -ffreestanding -fno-stack-protector -fno-sanitize=all)
target_link_options(weft_audit PRIVATE -nostdlib -fno-sanitize=all -Wl,--no-undefined)
set_target_properties(weft_audit PROPERTIES
    PREFIX "" OUTPUT_NAME audit LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/weft)
install(TARGETS weft_audit DESTINATION lib/weft)

file(GLOB loader_sources CONFIGURE_DEPENDS src/loader/*.c)
add_library(weft_loader STATIC ${loader_sources})
target_link_libraries(weft_loader PUBLIC weft_cli ${CMAKE_DL_LIBS})
add_dependencies(weft_loader weft_audit)

file(GLOB mpicc_sources CONFIGURE_DEPENDS src/commands/mpicc/*.c)
add_executable(mpicc ${mpicc_sources})
target_compile_definitions(mpicc PRIVATE WEFT_SANITIZE="${WEFT_SANITIZE}" WEFT_FLANG="${flang}"
    WEFT_MULTIARCH="${CMAKE_LIBRARY_ARCHITECTURE}")
target_link_libraries(mpicc PRIVATE weft_loader)
install(TARGETS mpicc DESTINATION bin)

# Makes each name a link to mpicc, which tells the language by the name that it is called by.
function(weft_add_wrappers)
    file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
    foreach(name ${ARGN})
        file(CREATE_LINK mpicc ${PROJECT_BINARY_DIR}/bin/${name} SYMBOLIC)
        install(FILES ${PROJECT_BINARY_DIR}/bin/${name} DESTINATION bin)
    endforeach()
endfunction()
weft_add_wrappers(mpicxx mpic++ mpiCC)
if(TARGET weft_fortran)
    weft_add_wrappers(mpifort mpif90 mpif77)
endif()

include(cmake/pkg_config.cmake)

weft_embed(commands/weft/parameters_page.md)
file(GLOB_RECURSE weft_sources CONFIGURE_DEPENDS src/commands/weft/*.c)
list(FILTER weft_sources EXCLUDE REGEX "/pingpong\\.c$")
add_executable(weft ${weft_sources})
target_link_libraries(weft PRIVATE weft_loader weft_tuning)
install(TARGETS weft DESTINATION bin)

add_executable(doctor_pingpong src/commands/weft/doctor/pingpong.c)
target_include_directories(doctor_pingpong PRIVATE src ${PROJECT_BINARY_DIR}/include)
target_link_libraries(doctor_pingpong PRIVATE weft_abi_standard)
set_target_properties(doctor_pingpong PROPERTIES
    RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/weft INSTALL_RPATH "$ORIGIN/..")
install(TARGETS doctor_pingpong DESTINATION lib/weft)

include(cmake/packaging.cmake)
