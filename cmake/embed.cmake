# Builds text files into the code, so that nothing has to be found at run time.

# For src/FOLDER/NAME.EXT, writes FOLDER/NAME.EXT.h, which defines the string NAME_EXT. A change to
# the file makes the next build write the header again. It is plain C, which unlike the assembler's
# .incbin works the same with any compiler and with link-time optimisation.
function(weft_embed)
    foreach(path ${ARGN})
        set(source ${PROJECT_SOURCE_DIR}/src/${path})
        set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${source})
        get_filename_component(name ${path} NAME)
        string(MAKE_C_IDENTIFIER ${name} name)
        file(READ ${source} bytes HEX)
        string(REGEX REPLACE "(..)" "'\\\\x\\1'," bytes "${bytes}")
        string(REPLACE "'\\x0a'," "'\\n',\n" bytes "${bytes}")
        file(CONFIGURE OUTPUT ${WEFT_GENERATED}/${path}.h CONTENT
            "/* Generated from src/${path}. */\nstatic const char ${name}[] = {\n${bytes}0};\n")
    endforeach()
endfunction()
