# cmake --install, find_package(maskwright) and CPack.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

# What is installed finds LibTorch where it was at build time, unless lib/libtorch links to another.
file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_target_properties(${MASKWRIGHT_PROGRAMS} PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON
  INSTALL_RPATH "$ORIGIN/${bin_to_lib};$ORIGIN/${bin_to_lib}/libtorch/lib")
set_target_properties(maskwright PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON
  INSTALL_RPATH "$ORIGIN;$ORIGIN/libtorch/lib")

set_target_properties(maskwright_runtime PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON
  INSTALL_RPATH "$ORIGIN")

# `cmake --install --component runtime` installs only what maskwright::runtime needs.
install(TARGETS ${MASKWRIGHT_PROGRAMS})
install(TARGETS maskwright_runtime maskwright_headers EXPORT maskwright-runtime COMPONENT runtime
  INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(TARGETS maskwright EXPORT maskwright)

set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS cmake/public-headers.txt)
file(STRINGS cmake/public-headers.txt headers)
foreach(header ${headers})
  cmake_path(GET header PARENT_PATH folder)
  install(FILES ${header} DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/maskwright/${folder}
    COMPONENT runtime)
endforeach()
install(DIRECTORY configs DESTINATION ${CMAKE_INSTALL_DATADIR}/maskwright)
install(FILES LICENSE DESTINATION ${CMAKE_INSTALL_DOCDIR} COMPONENT runtime)

set(package ${PROJECT_BINARY_DIR}/package)
set(destination ${CMAKE_INSTALL_LIBDIR}/cmake/maskwright)
configure_file(cmake/maskwright-config.cmake.in ${package}/maskwright-config.cmake @ONLY)
write_basic_package_version_file(${package}/maskwright-config-version.cmake
  COMPATIBILITY AnyNewerVersion)
install(EXPORT maskwright NAMESPACE maskwright:: FILE maskwright-targets.cmake
  DESTINATION ${destination})
install(FILES cmake/libtorch.cmake DESTINATION ${destination})
install(EXPORT maskwright-runtime NAMESPACE maskwright:: FILE maskwright-runtime-targets.cmake
  DESTINATION ${destination} COMPONENT runtime)
install(FILES ${package}/maskwright-config.cmake ${package}/maskwright-config-version.cmake
  cmake/opencv.cmake DESTINATION ${destination} COMPONENT runtime)

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR TGZ)
  set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "Trains, evaluates, prunes and exports Mask R-CNN and UNet")
  set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR})
  set(CPACK_PACKAGE_VENDOR Maskwright)
  set(CPACK_RESOURCE_FILE_LICENSE ${PROJECT_SOURCE_DIR}/LICENSE)
  include(CPack)
endif()
