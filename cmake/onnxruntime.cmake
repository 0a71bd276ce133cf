# What ONNX files need: ONNX's protobuf classes and checker, and, if it is there, ONNX Runtime.
# Only ONNX Runtime's headers are compiled in. Its library is loaded when a model is first run.
find_package(ONNX REQUIRED)
target_link_libraries(maskwright_onnx PRIVATE onnx)

set(onnxruntime_folders $ENV{MASKWRIGHT_ONNXRUNTIME_DIR}
  $ENV{XDG_CACHE_HOME}/maskwright/onnxruntime $ENV{HOME}/.cache/maskwright/onnxruntime)
find_path(MASKWRIGHT_ONNXRUNTIME_INCLUDE onnxruntime_cxx_api.h HINTS ${onnxruntime_folders}
  PATH_SUFFIXES include onnxruntime onnxruntime/core/session)
find_library(MASKWRIGHT_ONNXRUNTIME_LIBRARY onnxruntime HINTS ${onnxruntime_folders}
  PATH_SUFFIXES lib)

if(MASKWRIGHT_ONNXRUNTIME_INCLUDE AND MASKWRIGHT_ONNXRUNTIME_LIBRARY)
  target_include_directories(maskwright_prediction SYSTEM PRIVATE ${MASKWRIGHT_ONNXRUNTIME_INCLUDE})
  set_property(SOURCE ${PROJECT_SOURCE_DIR}/runtime/onnx/session.cpp APPEND PROPERTY
    COMPILE_DEFINITIONS MASKWRIGHT_ONNXRUNTIME_LIBRARY="${MASKWRIGHT_ONNXRUNTIME_LIBRARY}")
else()
  message(STATUS "No ONNX Runtime, so exported models cannot be run: see scripts/setup-onnxruntime")
endif()
