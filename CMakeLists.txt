cmake_minimum_required(VERSION 3.25)
project(rhoflow VERSION 0.1.0 LANGUAGES C CXX)

option(RHOFLOW_WERROR "Treat warnings as errors" OFF)
option(RHOFLOW_DEBUG_DEAL_II "Use deal.II's debug library, with its assertions" OFF)
option(RHOFLOW_UNITY "Compile the files of a folder together, which halves a clean build" ON)
option(RHOFLOW_TESTS "Build the tests and benchmarks" ON)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Release or Debug" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_CXX_FLAGS_RELEASE "-O3 -DNDEBUG")

# Without errno and traps, loops that call sqrt or choose between values can be vectorised.
# GCC 12 finds overlaps in sums of strings that have none.
add_compile_options(-Wall -Wextra -Wno-psabi -Wno-restrict -fno-math-errno -fno-trapping-math -fopenmp-simd
                    $<$<BOOL:${RHOFLOW_WERROR}>:-Werror>)
add_link_options(-fuse-ld=lld LINKER:--as-needed)

find_package(deal.II 9.4 REQUIRED)
find_package(Boost 1.74 REQUIRED COMPONENTS iostreams program_options)
find_package(cereal REQUIRED)
find_package(Eigen3 3.4 REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(TBB REQUIRED)
find_package(VTK 9.1 REQUIRED COMPONENTS CommonCore CommonDataModel CommonMisc IOCore IOXML)
find_library(CSV_LIBRARY csv REQUIRED)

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

add_subdirectory(solvers/modules)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS solvers/*.cc meshes/*.cc)
list(FILTER sources EXCLUDE REGEX "/solvers/(cli|modules)/")
add_library(rhoflow STATIC ${sources} $<TARGET_OBJECTS:element_tables>)
target_include_directories(rhoflow PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>)
compile_by_folder(rhoflow)
target_compile_definitions(rhoflow PUBLIC EIGEN_USE_BLAS)
set_source_files_properties(solvers/studies/version.cc PROPERTIES
  COMPILE_DEFINITIONS "RHOFLOW_VERSION=\"${PROJECT_VERSION}\";DEAL_II_VERSION=\"${DEAL_II_VERSION}\";TRILINOS_VERSION=\"${DEAL_II_TRILINOS_VERSION}\"")

target_link_libraries(rhoflow PUBLIC
  ${OPENBLAS_LIBRARY} ${CSV_LIBRARY} ${CMAKE_DL_LIBS}
  Boost::iostreams cereal::cereal fmt::fmt TBB::tbb Eigen3::Eigen nlohmann_json::nlohmann_json
  VTK::CommonCore VTK::CommonDataModel VTK::CommonMisc VTK::IOCore VTK::IOXML)
# A program finds the modules through its run path. Ours has one that holds wherever it is installed.
set(is_other_program $<NOT:$<STREQUAL:$<TARGET_PROPERTY:NAME>,rhoflow_program>>)
target_link_options(rhoflow INTERFACE
  "$<BUILD_INTERFACE:$<${is_other_program}:LINKER:-rpath,${PROJECT_BINARY_DIR}/modules>>")

file(GLOB program_sources CONFIGURE_DEPENDS solvers/cli/*.cc)
add_executable(rhoflow_program ${program_sources})
compile_by_folder(rhoflow_program)
set_target_properties(rhoflow_program PROPERTIES OUTPUT_NAME rhoflow)
target_link_libraries(rhoflow_program PRIVATE ${JEMALLOC_LIBRARY} rhoflow Boost::program_options)
add_dependencies(rhoflow_program modules)

include(solvers/package.cmake)

if(RHOFLOW_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
