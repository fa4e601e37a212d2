# deal_ii_setup_target would force its own optimisation flags on us.
include(${DEAL_II_TARGET_CONFIG})
add_library(with_deal_ii INTERFACE)
target_include_directories(with_deal_ii SYSTEM INTERFACE ${DEAL_II_INCLUDE_DIRS})
target_include_directories(with_deal_ii INTERFACE ${PROJECT_SOURCE_DIR})
target_compile_definitions(with_deal_ii INTERFACE OMPI_SKIP_MPICXX)
if(RHOFLOW_DEBUG_DEAL_II OR CMAKE_BUILD_TYPE STREQUAL Debug)
  target_compile_definitions(with_deal_ii INTERFACE DEBUG)
  target_link_libraries(with_deal_ii INTERFACE ${DEAL_II_TARGET_DEBUG})
else()
  target_link_libraries(with_deal_ii INTERFACE ${DEAL_II_TARGET_RELEASE})
endif()

add_executable(tabulate tabulate.cc)
target_compile_options(tabulate PRIVATE -O0)
target_link_libraries(tabulate PRIVATE with_deal_ii)
add_custom_command(OUTPUT element_tables.cc COMMAND tabulate element_tables.cc DEPENDS tabulate)
add_library(element_tables OBJECT element_tables.cc)
target_include_directories(element_tables PRIVATE ${PROJECT_SOURCE_DIR})

set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/modules)

file(GLOB deal_ii_sources CONFIGURE_DEPENDS deal_ii/*.cc)
add_library(rhoflow_deal_ii MODULE ${deal_ii_sources})
target_compile_options(rhoflow_deal_ii PRIVATE $<$<CONFIG:Release>:-O1>)
target_link_libraries(rhoflow_deal_ii PRIVATE with_deal_ii)

find_library(GMSH_LIBRARY gmsh REQUIRED)
add_library(rhoflow_gmsh MODULE gmsh/reader.cc)
target_include_directories(rhoflow_gmsh PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(rhoflow_gmsh PRIVATE ${GMSH_LIBRARY} fmt::fmt)

add_custom_target(modules)
add_dependencies(modules rhoflow_deal_ii rhoflow_gmsh)
