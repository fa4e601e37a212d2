find_package(GTest REQUIRED)

file(GLOB support_sources CONFIGURE_DEPENDS support/*.cc)
list(FILTER support_sources EXCLUDE REGEX plain_advection)
add_library(test_support STATIC ${support_sources})
target_link_libraries(test_support PUBLIC rhoflow_core with_deal_ii)
add_dependencies(test_support modules rhoflow_program)
set_source_files_properties(support/files.cc PROPERTIES COMPILE_DEFINITIONS
  "RHOFLOW_SOURCE_DIR=\"${PROJECT_SOURCE_DIR}\";RHOFLOW_PROGRAM=\"${PROJECT_BINARY_DIR}/rhoflow\"")

# One program for each folder.
file(GLOB test_sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */*_test.cc)
list(TRANSFORM test_sources REPLACE "/.*" "" OUTPUT_VARIABLE folders)
list(REMOVE_DUPLICATES folders)
foreach(folder IN LISTS folders)
  file(GLOB folder_sources CONFIGURE_DEPENDS ${folder}/*_test.cc)
  add_executable(test_${folder} ${folder_sources})
  target_compile_options(test_${folder} PRIVATE $<$<CONFIG:Release>:-O1>)
  target_link_libraries(test_${folder} PRIVATE test_support GTest::gtest_main)
  add_test(NAME ${folder} COMMAND test_${folder})
endforeach()
target_link_libraries(test_cli PRIVATE rhoflow)

file(GLOB benchmark_sources CONFIGURE_DEPENDS benchmarks/*.cc)
foreach(source IN LISTS benchmark_sources)
  cmake_path(GET source STEM name)
  add_executable(benchmark_${name} ${source})
  target_link_libraries(benchmark_${name} PRIVATE test_support)
endforeach()

# Never built: it gives the linter the fuzzers' compile commands. fuzz/run builds them with clang.
file(GLOB fuzz_sources CONFIGURE_DEPENDS fuzz/*.cc)
add_library(fuzz_lint OBJECT EXCLUDE_FROM_ALL ${fuzz_sources})
target_link_libraries(fuzz_lint PRIVATE test_support)

# deal.II's MatrixFree is slow to compile, and only these need it.
add_library(plain_advection OBJECT support/plain_advection.cc)
target_link_libraries(plain_advection PRIVATE test_support)
target_link_libraries(test_liouville PRIVATE plain_advection)
target_link_libraries(benchmark_dg_stage PRIVATE plain_advection)

# Installs into the build folder, then builds and runs the example program against that.
set(prefix ${CMAKE_CURRENT_BINARY_DIR}/installed)
add_test(NAME install COMMAND ${CMAKE_COMMAND} --install ${PROJECT_BINARY_DIR} --prefix ${prefix})
add_test(NAME installed_library COMMAND ${CMAKE_CTEST_COMMAND} --build-and-test
  ${prefix}/share/rhoflow/examples/library ${CMAKE_CURRENT_BINARY_DIR}/example
  --build-generator ${CMAKE_GENERATOR} --build-options -DCMAKE_PREFIX_PATH=${prefix}
  -DCMAKE_CXX_COMPILER=${CMAKE_CXX_COMPILER} "-DCMAKE_CXX_FLAGS=${CMAKE_CXX_FLAGS}"
  --test-command escape_time)
# A Gmsh mesh needs a module, and is found by a relative path.
add_test(NAME installed_program COMMAND ${prefix}/bin/rhoflow check
  ${prefix}/share/rhoflow/parameters/two_rooms.prm)
set_tests_properties(install PROPERTIES FIXTURES_SETUP installed)
set_tests_properties(installed_library installed_program PROPERTIES FIXTURES_REQUIRED installed)

# Built here too, so that the linters know its flags.
add_executable(escape_time EXCLUDE_FROM_ALL ../examples/library/escape_time.cc)
target_link_libraries(escape_time PRIVATE rhoflow::rhoflow)
