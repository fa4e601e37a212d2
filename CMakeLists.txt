cmake_minimum_required(VERSION 3.25)
project(rhoflow VERSION 0.1.0 LANGUAGES C CXX)

option(RHOFLOW_WERROR "Treat warnings as errors" OFF)
option(RHOFLOW_TESTS "Build the tests and benchmarks" ON)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Release, or Debug for deal.II's debug library" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_CXX_FLAGS_RELEASE "-O3 -DNDEBUG")

# Without errno and traps, loops that call sqrt or choose between values can be vectorised.
add_compile_options(-Wall -Wextra -Wno-psabi -fno-math-errno -fno-trapping-math -fopenmp-simd
                    $<$<BOOL:${RHOFLOW_WERROR}>:-Werror>)
add_link_options(-fuse-ld=lld LINKER:--as-needed)

find_package(deal.II 9.4 REQUIRED)
find_package(Boost 1.74 REQUIRED COMPONENTS iostreams program_options)
find_package(Eigen3 3.4 REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(TBB REQUIRED)
find_package(VTK 9.1 REQUIRED COMPONENTS CommonCore CommonDataModel CommonMisc IOXML)
find_library(CSV_LIBRARY csv REQUIRED)
find_library(GMSH_LIBRARY gmsh REQUIRED)
find_library(OPENBLAS_LIBRARY openblas REQUIRED)

# deal_ii_setup_target would force its own optimisation flags on us.
include(${DEAL_II_TARGET_CONFIG})
add_library(rhoflow_deal_ii INTERFACE)
target_include_directories(rhoflow_deal_ii SYSTEM INTERFACE ${DEAL_II_INCLUDE_DIRS})
target_compile_definitions(rhoflow_deal_ii INTERFACE OMPI_SKIP_MPICXX $<$<CONFIG:Debug>:DEBUG>)
target_link_libraries(rhoflow_deal_ii INTERFACE
  $<IF:$<CONFIG:Debug>,${DEAL_II_TARGET_DEBUG},${DEAL_II_TARGET_RELEASE}>)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS solvers/*.cc meshes/*.cc)
list(FILTER sources EXCLUDE REGEX "/solvers/cli/")
add_library(rhoflow STATIC ${sources})
target_include_directories(rhoflow PUBLIC ${PROJECT_SOURCE_DIR})
target_compile_definitions(rhoflow PUBLIC EIGEN_USE_BLAS)
set_source_files_properties(solvers/studies/version.cc PROPERTIES
  COMPILE_DEFINITIONS RHOFLOW_VERSION="${PROJECT_VERSION}")
target_link_libraries(rhoflow PUBLIC
  ${OPENBLAS_LIBRARY} ${CSV_LIBRARY} ${GMSH_LIBRARY}
  Boost::iostreams fmt::fmt TBB::tbb Eigen3::Eigen nlohmann_json::nlohmann_json
  VTK::CommonCore VTK::CommonDataModel VTK::CommonMisc VTK::IOXML rhoflow_deal_ii)

file(GLOB program_sources CONFIGURE_DEPENDS solvers/cli/*.cc)
add_executable(rhoflow_program ${program_sources})
set_target_properties(rhoflow_program PROPERTIES OUTPUT_NAME rhoflow)
target_link_libraries(rhoflow_program PRIVATE rhoflow Boost::program_options)

# Start-up is mostly the search for 300,000 symbols through deal.II's 200 libraries, in the order
# in which they are listed. Listing those that define most of them first shortens it.
get_target_property(searched_first ${DEAL_II_TARGET_RELEASE} INTERFACE_LINK_LIBRARIES)
list(FILTER searched_first INCLUDE REGEX "/lib(TK[A-Za-z0-9]+|trilinos_teuchosparameterlist)[.]so$")
list(PREPEND searched_first $<TARGET_FILE:${DEAL_II_TARGET_RELEASE}> ${GMSH_LIBRARY} ${OPENBLAS_LIBRARY} -lstdc++)
list(JOIN searched_first "," searched_first)
target_link_options(rhoflow_program PRIVATE
  "$<$<CONFIG:Release>:-Wl$<COMMA>--no-as-needed,${searched_first},--as-needed>")

if(RHOFLOW_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
