# mpiexec, which is also mpirun and the agent on other hosts.

file(GLOB launcher_sources CONFIGURE_DEPENDS src/cli/mpiexec/*.c)
add_executable(mpiexec ${launcher_sources})
target_link_libraries(mpiexec PRIVATE weft_core)
set_target_properties(mpiexec PROPERTIES INTERPROCEDURAL_OPTIMIZATION ${WEFT_LTO})
add_custom_command(TARGET mpiexec POST_BUILD
    COMMAND ${CMAKE_COMMAND} -E create_symlink mpiexec ${PROJECT_BINARY_DIR}/bin/mpirun)

install(TARGETS mpiexec DESTINATION bin)
install(FILES ${PROJECT_BINARY_DIR}/bin/mpirun DESTINATION bin)
