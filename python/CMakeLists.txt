# What the wheel holds beside an installation: `cmake --install --component wheel`.
add_library(maskwright_python SHARED binding.cpp)
target_link_libraries(maskwright_python PRIVATE maskwright_runtime)
set_target_properties(maskwright_python PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

add_executable(maskwright-lite lite.cpp)
target_link_libraries(maskwright-lite PRIVATE maskwright_verbs ${data_parts} maskwright_runtime)

foreach(target maskwright_python maskwright-lite)
  maskwright_configure(${target})
  maskwright_forbid_warnings(${target})
  add_dependencies(maskwright_programs ${target})
  install(TARGETS ${target} RUNTIME COMPONENT wheel EXCLUDE_FROM_ALL
    LIBRARY COMPONENT wheel EXCLUDE_FROM_ALL)
endforeach()
target_compile_options(maskwright-lite PRIVATE -O0)
# mold would take the other verbs from their archive too.
target_link_options(maskwright-lite PRIVATE -fuse-ld=bfd)

install(FILES ${MASKWRIGHT_FONTS} DESTINATION ${CMAKE_INSTALL_DATADIR}/maskwright/fonts
  COMPONENT wheel EXCLUDE_FROM_ALL)
# The public headers include these.
install(DIRECTORY ${fmt_include}/fmt DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}
  COMPONENT wheel EXCLUDE_FROM_ALL)
foreach(module core imgproc)
  install(DIRECTORY ${MASKWRIGHT_OPENCV_INCLUDE}/opencv2/${module}
    DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/opencv2 COMPONENT wheel EXCLUDE_FROM_ALL)
endforeach()
foreach(header core.hpp imgproc.hpp opencv_modules.hpp cvconfig.h)
  find_file(MASKWRIGHT_OPENCV_${header} opencv2/${header} HINTS ${MASKWRIGHT_OPENCV_INCLUDE}
    PATH_SUFFIXES opencv4 REQUIRED)
  install(FILES ${MASKWRIGHT_OPENCV_${header}} DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/opencv2
    COMPONENT wheel EXCLUDE_FROM_ALL)
endforeach()
install(FILES bundled.cmake DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/maskwright
  COMPONENT wheel EXCLUDE_FROM_ALL)
