# Everything but LibTorch, as the one target maskwright_dependencies.
find_package(Threads REQUIRED)
find_package(fmt REQUIRED)
find_package(spdlog REQUIRED)
find_package(yaml-cpp REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(simdjson REQUIRED)
find_package(Protobuf REQUIRED)
find_package(CURL REQUIRED)
find_package(JPEG REQUIRED)
find_package(PNG REQUIRED)
find_package(TIFF REQUIRED)
find_package(OpenSSL REQUIRED)
find_package(Freetype REQUIRED)
find_path(MASKWRIGHT_HARFBUZZ_INCLUDE hb.h PATH_SUFFIXES harfbuzz REQUIRED)
find_library(MASKWRIGHT_HARFBUZZ harfbuzz REQUIRED)
find_library(MASKWRIGHT_RAQM raqm REQUIRED)
find_library(MASKWRIGHT_WEBP webp REQUIRED)
find_library(MASKWRIGHT_ISAL isal REQUIRED)
find_library(MASKWRIGHT_PUGIXML pugixml REQUIRED)
find_library(MASKWRIGHT_UTF8PROC utf8proc REQUIRED)
include(${CMAKE_CURRENT_LIST_DIR}/opencv.cmake)

add_library(maskwright_dependencies INTERFACE)
target_link_libraries(maskwright_dependencies INTERFACE
  maskwright::opencv Threads::Threads fmt::fmt spdlog::spdlog yaml-cpp
  nlohmann_json::nlohmann_json simdjson::simdjson protobuf::libprotobuf CURL::libcurl JPEG::JPEG TIFF::TIFF
  OpenSSL::Crypto ${MASKWRIGHT_ISAL} ${MASKWRIGHT_PUGIXML} ${MASKWRIGHT_UTF8PROC} ${CMAKE_DL_LIBS})
target_link_libraries(maskwright_dependencies INTERFACE
  PNG::PNG ${MASKWRIGHT_WEBP} ${MASKWRIGHT_RAQM} ${MASKWRIGHT_HARFBUZZ} ${FREETYPE_LIBRARIES})
target_link_options(maskwright_dependencies INTERFACE LINKER:--as-needed)
