file(GLOB verbs CONFIGURE_DEPENDS *.cpp tao/*.cpp)
add_library(maskwright_verbs STATIC ${verbs})
maskwright_configure(maskwright_verbs)
target_compile_definitions(maskwright_verbs PRIVATE MASKWRIGHT_VERSION="${PROJECT_VERSION}")
target_compile_options(maskwright_verbs PRIVATE -O0)
target_precompile_headers(maskwright_verbs PRIVATE <CLI/CLI.hpp> <fmt/format.h>)

# main/maskwright.cpp is the program with all verbs; main/VERB.cpp becomes maskwright-VERB.
file(GLOB mains CONFIGURE_DEPENDS main/*.cpp)
foreach(main ${mains})
  cmake_path(GET main STEM verb)
  set(program maskwright-${verb})
  add_executable(${program} ${main})
  maskwright_configure(${program})
  target_compile_options(${program} PRIVATE -O0)
  target_link_libraries(${program} PRIVATE
    maskwright_verbs $<IF:$<STREQUAL:${verb},score>,maskwright_base,maskwright>)
endforeach()
set_target_properties(maskwright-maskwright PROPERTIES OUTPUT_NAME maskwright)
