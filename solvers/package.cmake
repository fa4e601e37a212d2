# Rules for cmake --install, find_package(rhoflow) and the Debian packages.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

set(module_folder ${CMAKE_INSTALL_LIBDIR}/rhoflow)
set(config_folder ${CMAKE_INSTALL_LIBDIR}/cmake/rhoflow)
set(data_folder ${CMAKE_INSTALL_DATADIR}/rhoflow)

# A project that builds rhoflow as a subdirectory sees the same name and header.
add_library(rhoflow::rhoflow ALIAS rhoflow)
target_include_directories(rhoflow INTERFACE $<BUILD_INTERFACE:${CMAKE_CURRENT_LIST_DIR}/library>)
target_compile_features(rhoflow INTERFACE cxx_std_17)

# The run path leads to the modules and to the C++ runtime, both in the build folder and installed.
file(RELATIVE_PATH from_program ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR}/rhoflow)
set_target_properties(rhoflow_program rhoflow PROPERTIES BUILD_WITH_INSTALL_RPATH ON
                      INSTALL_RPATH "$ORIGIN/modules;$ORIGIN/modules/runtime")
set_property(TARGET rhoflow_program APPEND PROPERTY INSTALL_RPATH
             $ORIGIN/${from_program} $ORIGIN/${from_program}/runtime)
set_property(TARGET rhoflow APPEND PROPERTY INSTALL_RPATH $ORIGIN/rhoflow $ORIGIN/rhoflow/runtime)
set_target_properties(rhoflow_deal_ii rhoflow_gmsh PROPERTIES BUILD_WITH_INSTALL_RPATH ON
                      INSTALL_RPATH $ORIGIN/runtime)

install(TARGETS rhoflow_program COMPONENT program)
install(TARGETS rhoflow_deal_ii rhoflow_gmsh DESTINATION ${module_folder} COMPONENT program)
install(DIRECTORY ${runtime_folder} DESTINATION ${module_folder} COMPONENT program)
# These keep their places, since parameter files and pages lead to each other by relative paths.
install(DIRECTORY parameters examples docs DESTINATION ${data_folder} COMPONENT program
        PATTERN output EXCLUDE PATTERN build EXCLUDE)
install(DIRECTORY meshes/samples DESTINATION ${data_folder}/meshes COMPONENT program)
install(FILES README.md CHANGELOG.md DESTINATION ${data_folder} COMPONENT program)

install(TARGETS rhoflow EXPORT rhoflow LIBRARY COMPONENT program NAMELINK_COMPONENT dev
        INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(FILES solvers/library/rhoflow.h TYPE INCLUDE COMPONENT dev)
install(EXPORT rhoflow NAMESPACE rhoflow:: FILE rhoflow-targets.cmake DESTINATION ${config_folder}
        COMPONENT dev)
configure_package_config_file(solvers/library/rhoflow-config.cmake.in rhoflow-config.cmake
                              INSTALL_DESTINATION ${config_folder} PATH_VARS module_folder)
write_basic_package_version_file(rhoflow-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${PROJECT_BINARY_DIR}/rhoflow-config.cmake ${PROJECT_BINARY_DIR}/rhoflow-config-version.cmake
        DESTINATION ${config_folder} COMPONENT dev)

set(CPACK_GENERATOR DEB)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT "The rhoflow project")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "Solver for Fokker-Planck and mean-field Liouville equations")
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS_PRIVATE_DIRS ${runtime_folder})
set(CPACK_DEBIAN_PROGRAM_PACKAGE_NAME rhoflow)
set(CPACK_DEBIAN_PROGRAM_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PROGRAM_DESCRIPTION "The program and the library, with the manual and examples.")
set(CPACK_DEBIAN_PROGRAM_PACKAGE_DEPENDS "gnuplot-nox | gnuplot")
set(CPACK_DEBIAN_PROGRAM_PACKAGE_SUGGESTS "paraview, openmpi-bin")
set(CPACK_DEBIAN_DEV_PACKAGE_SECTION libdevel)
set(CPACK_DEBIAN_DEV_DESCRIPTION "The header and CMake files of the C++ library.")
set(CPACK_DEBIAN_DEV_PACKAGE_DEPENDS "rhoflow (= ${PROJECT_VERSION})")
include(CPack)
