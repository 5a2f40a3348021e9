# The .deb has a folder to itself, so that it sits beside the other MPIs.
if(CPACK_GENERATOR STREQUAL "DEB")
    set(CPACK_PACKAGING_INSTALL_PREFIX /usr/lib/weft)
endif()
