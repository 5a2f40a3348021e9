# The shared libraries: for each ABI, the entry layer linked with the whole core.

file(GLOB entry_sources CONFIGURE_DEPENDS src/api/*.c)
file(GLOB generated_entries ${WEFT_GENERATED}/api/entries/*.c)

function(weft_add_abi abi name version folder)
    file(GLOB own_sources CONFIGURE_DEPENDS src/api/${abi}/*.c)
    add_library(weft_abi_${abi} SHARED
        ${entry_sources} ${own_sources} ${generated_entries} ${WEFT_GENERATED}/${abi}/tables.c)
    string(TOUPPER ${abi} macro)
    target_compile_definitions(weft_abi_${abi} PRIVATE ABI_${macro})
    target_include_directories(weft_abi_${abi} PRIVATE ${WEFT_GENERATED}/${abi})
    target_compile_options(weft_abi_${abi} PRIVATE -ffunction-sections)
    target_link_libraries(weft_abi_${abi} PRIVATE weft_core)
    # Never unloaded: threads and thread-exit handlers may still run its code after dlclose.
    target_link_options(weft_abi_${abi} PRIVATE LINKER:--gc-sections LINKER:-z,nodelete)
    if(NOT WEFT_SANITIZE) # Clang leaves a sanitizer's functions for the executable to bring
        target_link_options(weft_abi_${abi} PRIVATE LINKER:--no-undefined)
    endif()
    set_target_properties(weft_abi_${abi} PROPERTIES
        OUTPUT_NAME ${name} SOVERSION ${version}
        LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${folder}
        INTERPROCEDURAL_OPTIMIZATION ${WEFT_LTO})
    install(TARGETS weft_abi_${abi} LIBRARY DESTINATION ${folder})
endfunction()

# A second name for a library. The loader knows a file by its inode, so it loads only one copy.
function(weft_add_link folder link library)
    file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/${folder})
    file(CREATE_LINK ${library} ${PROJECT_BINARY_DIR}/${folder}/${link} SYMBOLIC)
    install(FILES ${PROJECT_BINARY_DIR}/${folder}/${link} DESTINATION ${folder})
endfunction()

weft_add_abi(standard mpi_abi 1 lib)
install(FILES ${PROJECT_BINARY_DIR}/include/mpi.h DESTINATION include)

if("mpich" IN_LIST WEFT_ABIS)
    weft_add_abi(mpich mpi 12 lib/weft/mpich)
    weft_add_link(lib/weft/mpich libmpich.so.12 libmpi.so.12)
endif()
if("openmpi" IN_LIST WEFT_ABIS)
    weft_add_abi(openmpi mpi 40 lib/weft/openmpi)
endif()
