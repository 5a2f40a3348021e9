# The Fortran modules for other default kinds. Each set is in a folder that is named by the bytes of
# INTEGER, REAL and DOUBLE PRECISION, and mpifort picks one by the flags that it is given.

# Only this module has code.
set(wide ${WEFT_GENERATED}/fortran_wide)
add_library(weft_fortran_wide OBJECT ${wide}/mpi_base.f90)
target_compile_options(weft_fortran_wide PRIVATE -fdefault-integer-8 -fno-sanitize=all)
set_target_properties(weft_fortran_wide PROPERTIES Fortran_MODULE_DIRECTORY ${wide})
install(DIRECTORY ${modules}/weft/integer4 ${modules}/weft/integer8 DESTINATION include/weft)

# Beside each mpi_f08, in in_place/, is one for mpifort alone. See src/commands/mpicc/gfortran_passes.h.
function(weft_add_in_place name parent sources)
    set(folder ${PROJECT_BINARY_DIR}/${parent}/in_place)
    file(MAKE_DIRECTORY ${folder})
    add_custom_command(OUTPUT ${folder}/mpi_f08.mod
        COMMAND ${CMAKE_Fortran_COMPILER} -fsyntax-only ${ARGN} -J${folder} -I${wide} -I${modules}
            ${sources}/in_place/mpi_f08.f90
        COMMAND ${CMAKE_COMMAND} -E touch ${folder}/mpi_f08.mod
        DEPENDS weft_fortran ${sources}/in_place/mpi_f08.f90 VERBATIM)
    add_custom_target(weft_in_place_${name} ALL DEPENDS ${folder}/mpi_f08.mod)
    install(FILES ${folder}/mpi_f08.mod DESTINATION ${parent}/in_place)
endfunction()

weft_add_in_place(default include/weft ${WEFT_GENERATED}/fortran)

function(weft_add_modules name sources)
    set(folder ${modules}/weft/${name})
    file(MAKE_DIRECTORY ${folder})
    set(outputs ${folder}/mpi.mod ${folder}/mpi_f08.mod)
    add_custom_command(OUTPUT ${outputs}
        COMMAND ${CMAKE_Fortran_COMPILER} -fsyntax-only ${ARGN} -J${folder} -I${wide} -I${modules}
            ${sources}/mpi.f90 ${sources}/mpi_f08.f90
        COMMAND ${CMAKE_COMMAND} -E touch ${outputs} # gfortran leaves an unchanged one alone
        DEPENDS weft_fortran ${sources}/mpi.f90 ${sources}/mpi_f08.f90 VERBATIM)
    add_custom_target(weft_modules_${name} ALL DEPENDS ${outputs})
    install(FILES ${outputs} DESTINATION include/weft/${name})
    weft_add_in_place(${name} include/weft/${name} ${sources} ${ARGN})
endfunction()

weft_add_modules(i4r8d8 ${WEFT_GENERATED}/fortran -fdefault-real-8 -fdefault-double-8)
weft_add_modules(i4r8d16 ${WEFT_GENERATED}/fortran -fdefault-real-8)
weft_add_modules(i8r4d8 ${wide} -fdefault-integer-8)
weft_add_modules(i8r8d8 ${wide} -fdefault-integer-8 -fdefault-real-8 -fdefault-double-8)
weft_add_modules(i8r8d16 ${wide} -fdefault-integer-8 -fdefault-real-8)
