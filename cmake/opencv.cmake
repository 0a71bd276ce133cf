# Imports OpenCV as maskwright::opencv, for this build and for find_package(maskwright).
# Debian ships OpenCV's CMake files only with all of its modules, so find the three that we use.
find_path(MASKWRIGHT_OPENCV_INCLUDE opencv2/core.hpp PATH_SUFFIXES opencv4 REQUIRED)
add_library(maskwright::opencv INTERFACE IMPORTED GLOBAL)
target_include_directories(maskwright::opencv INTERFACE ${MASKWRIGHT_OPENCV_INCLUDE})
foreach(module core imgproc imgcodecs)
  find_library(MASKWRIGHT_OPENCV_${module} opencv_${module} REQUIRED)
  target_link_libraries(maskwright::opencv INTERFACE ${MASKWRIGHT_OPENCV_${module}})
endforeach()
