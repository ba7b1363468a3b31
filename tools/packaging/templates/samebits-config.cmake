# Defines samebits::samebits, the shared library, and in the SDK also samebits::static.

get_filename_component(_samebits_root "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)

if(NOT TARGET samebits::samebits)
  add_library(samebits::samebits SHARED IMPORTED)
  set_target_properties(samebits::samebits PROPERTIES
    IMPORTED_LOCATION "${_samebits_root}@LIB@/libsamebits.so"
    IMPORTED_SONAME libsamebits.so
    INTERFACE_COMPILE_FEATURES cxx_std_20
    INTERFACE_INCLUDE_DIRECTORIES "${_samebits_root}/include")
endif()

if(NOT TARGET samebits::static AND EXISTS "${_samebits_root}/lib/libsamebits.a")
  add_library(samebits::static STATIC IMPORTED)
  set_target_properties(samebits::static PROPERTIES
    IMPORTED_LOCATION "${_samebits_root}/lib/libsamebits.a"
    INTERFACE_COMPILE_FEATURES cxx_std_20
    INTERFACE_INCLUDE_DIRECTORIES "${_samebits_root}/include"
    INTERFACE_LINK_LIBRARIES "stdc++;m;pthread;dl;rt")
endif()

unset(_samebits_root)
