# Refuses old tools. It comes before cmake_minimum_required, whose message has no advice.
set(where_to_get_tools "Debian 12's own is too old. conda-forge has GCC 16 and CMake 4.4:
  micromamba create -n rhoflow -c conda-forge gxx=16 cmake=4.4
  micromamba run -n rhoflow ./bootstrap demo")

if(CMAKE_VERSION VERSION_LESS 4.4)
  message(FATAL_ERROR "rhoflow needs CMake 4.4 or later, and this is ${CMAKE_VERSION}.\n${where_to_get_tools}")
endif()

function(require_compiler id version name)
  if(NOT CMAKE_CXX_COMPILER_ID STREQUAL id OR CMAKE_CXX_COMPILER_VERSION VERSION_LESS version)
    message(FATAL_ERROR "rhoflow needs ${name} or later, and ${CMAKE_CXX_COMPILER} is "
      "${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION}. A build folder remembers its compiler, so "
      "remove ${CMAKE_BINARY_DIR} once you have a newer one.\n${where_to_get_tools}")
  endif()
endfunction()
