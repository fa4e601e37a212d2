include(${CMAKE_CURRENT_LIST_DIR}/solvers/toolchain.cmake)
cmake_minimum_required(VERSION 4.4)
project(rhoflow VERSION 0.1.0 LANGUAGES C CXX)
require_compiler(GNU 16 "GCC 16")

option(RHOFLOW_WERROR "Treat warnings as errors" OFF)
option(RHOFLOW_DEBUG_DEAL_II "Use deal.II's debug library, with its assertions" OFF)
option(RHOFLOW_UNITY "Compile the files of a folder together, which halves a clean build" ON)
option(RHOFLOW_TESTS "Build the tests and benchmarks" ON)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Release or Debug" FORCE)
endif()
set(CMAKE_CXX_STANDARD 23)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
# There are no C++ modules here, and scanning for them would turn the unity build off.
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_CXX_FLAGS_RELEASE "-O3 -DNDEBUG")

# Without errno and traps, loops that call sqrt or choose between values can be vectorised.
add_compile_options(-Wall -Wextra -Wno-psabi -fno-math-errno -fno-trapping-math -fopenmp-simd
                    $<$<BOOL:${RHOFLOW_WERROR}>:-Werror>)
# With the new tags, a run path that the compiler adds does not replace the libraries' own libraries.
add_link_options(-fuse-ld=lld LINKER:--as-needed,--enable-new-dtags)

find_package(deal.II 9.4 REQUIRED)
find_package(Boost 1.74 CONFIG REQUIRED COMPONENTS iostreams program_options)
find_package(cereal REQUIRED)
find_package(Eigen3 3.4 REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(TBB REQUIRED)
find_package(VTK 9.1 REQUIRED COMPONENTS CommonCore CommonDataModel CommonMisc IOCore IOXML)

find_library(JEMALLOC_LIBRARY jemalloc REQUIRED)
find_library(OPENBLAS_LIBRARY openblas REQUIRED)

# Most of the compiler's time goes to templates that a folder's files have in common.
function(compile_by_folder target)
  get_target_property(files ${target} SOURCES)
  list(FILTER files INCLUDE REGEX "[.]cc$")
  foreach(file IN LISTS files)
    cmake_path(GET file PARENT_PATH folder)
    cmake_path(GET folder FILENAME folder)
    math(EXPR n_in_${folder} "${n_in_${folder}} + 1")
    math(EXPR part "(${n_in_${folder}} - 1) / 16")
    set_source_files_properties(${file} PROPERTIES UNITY_GROUP ${folder}_${part})
  endforeach()
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${RHOFLOW_UNITY} UNITY_BUILD_MODE GROUP)
endfunction()

# Debian's C++ runtime is older than the compiler's, so a copy of that goes wherever rhoflow goes.
set(runtime_folder ${PROJECT_BINARY_DIR}/modules/runtime)
file(MAKE_DIRECTORY ${runtime_folder})
foreach(name libstdc++.so.6 libgcc_s.so.1)
  execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-file-name=${name}
                  OUTPUT_VARIABLE original OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  if(${original} IS_NEWER_THAN ${runtime_folder}/${name})
    execute_process(COMMAND ${CMAKE_STRIP} --strip-debug -o ${runtime_folder}/${name} ${original}
                    COMMAND_ERROR_IS_FATAL ANY)
  endif()
endforeach()
set(CMAKE_BUILD_RPATH ${PROJECT_BINARY_DIR}/modules ${runtime_folder})

add_subdirectory(solvers/modules)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS solvers/*.cc meshes/*.cc)
list(FILTER sources EXCLUDE REGEX "/solvers/(cli|library|modules)/")
add_library(rhoflow_core STATIC ${sources} $<TARGET_OBJECTS:element_tables>)
set_target_properties(rhoflow_core element_tables PROPERTIES
                      POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden)
target_include_directories(rhoflow_core PUBLIC ${PROJECT_SOURCE_DIR})
compile_by_folder(rhoflow_core)
target_compile_definitions(rhoflow_core PUBLIC EIGEN_USE_BLAS)
set_source_files_properties(solvers/studies/version.cc PROPERTIES
  COMPILE_DEFINITIONS "RHOFLOW_VERSION=\"${PROJECT_VERSION}\";DEAL_II_VERSION=\"${DEAL_II_VERSION}\";TRILINOS_VERSION=\"${DEAL_II_TRILINOS_VERSION}\"")
target_link_libraries(rhoflow_core PUBLIC
  ${OPENBLAS_LIBRARY} ${CMAKE_DL_LIBS}
  Boost::iostreams cereal::cereal TBB::tbb Eigen3::Eigen nlohmann_json::nlohmann_json
  VTK::CommonCore VTK::CommonDataModel VTK::CommonMisc VTK::IOCore VTK::IOXML)

# The library exports rhoflow.h alone, so its Eigen cannot clash with that of the program around it.
set(exports ${PROJECT_SOURCE_DIR}/solvers/library/exports.map)
add_library(rhoflow SHARED solvers/library/rhoflow.cc)
target_link_libraries(rhoflow PRIVATE rhoflow_core)
target_link_options(rhoflow PRIVATE LINKER:--version-script=${exports})
set_target_properties(rhoflow PROPERTIES LINK_DEPENDS ${exports}
                      SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
add_dependencies(rhoflow modules)

file(GLOB program_sources CONFIGURE_DEPENDS solvers/cli/*.cc)
add_executable(rhoflow_program ${program_sources})
compile_by_folder(rhoflow_program)
set_target_properties(rhoflow_program PROPERTIES OUTPUT_NAME rhoflow)
target_link_libraries(rhoflow_program PRIVATE ${JEMALLOC_LIBRARY} rhoflow_core Boost::program_options)
add_dependencies(rhoflow_program modules)

# All that is installed.
add_custom_target(products)
add_dependencies(products rhoflow rhoflow_program)

include(solvers/package.cmake)

if(RHOFLOW_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
