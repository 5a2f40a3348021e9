# One static library per layer, and weft_core for all of them. Nothing here knows an ABI.

# Joins every folder's NAME.def into the one table that src/base builds.
function(weft_gather_table name)
    file(GLOB_RECURSE parts CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/${name}.def)
    list(TRANSFORM parts REPLACE "(.+)" "#include \"\\1\"\n")
    list(JOIN parts "" text)
    file(CONFIGURE OUTPUT ${WEFT_GENERATED}/base/all_${name}.def CONTENT "${text}")
endfunction()
weft_gather_table(parameters)
weft_gather_table(counters)

include(cmake/embed.cmake)
weft_embed(accelerator/kernels/move.ptx accelerator/kernels/reduce.ptx)
weft_embed(diagnostics/profile/page.html diagnostics/profile/page.css
    diagnostics/profile/bottlenecks.html diagnostics/profile/heat_map.html
    diagnostics/profile/data_tables.html)

add_library(weft_headers INTERFACE)
target_include_directories(weft_headers INTERFACE src ${WEFT_GENERATED})
add_dependencies(weft_headers weft_generated_headers)

target_link_libraries(weft_headers INTERFACE ${WEFT_SYSTEM_LIBRARIES})

set(below weft_headers)
foreach(layer base hardware bootstrap diagnostics transport tuning objects memory datatype op
        progress accelerator p2p coll comm ft topo dpm io rma tools init)
    file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/${layer}/*.c)
    list(FILTER sources EXCLUDE REGEX "/src/transport/(ofi|ucx)/") # plug-ins
    set(target weft_${layer})
    if(sources)
        add_library(${target} STATIC ${sources})
        target_link_libraries(${target} PUBLIC ${below})
        set_target_properties(${target} PROPERTIES INTERPROCEDURAL_OPTIMIZATION ${WEFT_LTO})
        target_compile_options(${target} PRIVATE ${WEFT_KEEP_MACHINE_CODE})
        set(below ${target})
    endif()
endforeach()

add_library(weft_marker MODULE src/loader/marker/marker.c)
target_compile_options(weft_marker PRIVATE -fno-sanitize=all)
target_link_options(weft_marker PRIVATE -nostdlib -fno-sanitize=all)
set_target_properties(weft_marker PROPERTIES
    PREFIX "" OUTPUT_NAME marker LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/weft)
install(TARGETS weft_marker DESTINATION lib/weft)
add_dependencies(weft_accelerator weft_marker)

add_library(weft_core INTERFACE)
target_link_libraries(weft_core INTERFACE ${below})
