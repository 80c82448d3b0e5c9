# Defines shmcoll::shmcoll, and shmcoll::openmpi, shmcoll::mpich and shmcoll::mpiabi where installed.
get_filename_component(_shmcoll_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
foreach(_shmcoll_name shmcoll shmcoll-openmpi shmcoll-mpich shmcoll-mpiabi)
  string(REPLACE "shmcoll-" "" _shmcoll_target "${_shmcoll_name}")
  set(_shmcoll_file "${_shmcoll_prefix}/lib/lib${_shmcoll_name}.so")
  if(EXISTS "${_shmcoll_file}" AND NOT TARGET shmcoll::${_shmcoll_target})
    add_library(shmcoll::${_shmcoll_target} SHARED IMPORTED)
    set_target_properties(shmcoll::${_shmcoll_target} PROPERTIES
      IMPORTED_LOCATION "${_shmcoll_file}"
      INTERFACE_INCLUDE_DIRECTORIES "${_shmcoll_prefix}/include")
  endif()
endforeach()
