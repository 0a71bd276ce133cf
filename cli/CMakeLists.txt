file(GLOB verbs CONFIGURE_DEPENDS *.cpp tao/*.cpp)
add_library(maskwright_verbs STATIC ${verbs})
maskwright_configure(maskwright_verbs)
maskwright_forbid_warnings(maskwright_verbs)
target_compile_definitions(maskwright_verbs PRIVATE MASKWRIGHT_VERSION="${PROJECT_VERSION}")
target_compile_options(maskwright_verbs PRIVATE -O0)
target_precompile_headers(maskwright_verbs PRIVATE <CLI/CLI.hpp> <fmt/format.h>)

# main/maskwright.cpp is the program with all verbs; main/VERB.cpp becomes maskwright-VERB.
file(GLOB mains CONFIGURE_DEPENDS main/*.cpp)
set(programs)
foreach(main ${mains})
  cmake_path(GET main STEM verb)
  set(program maskwright-${verb})
  add_executable(${program} ${main})
  maskwright_configure(${program})
  target_compile_options(${program} PRIVATE -O0)
  target_link_libraries(${program} PRIVATE
    maskwright_verbs $<IF:$<STREQUAL:${verb},score>,maskwright_base,maskwright>)
  add_dependencies(maskwright_programs ${program})
  list(APPEND programs ${program})
endforeach()
set_target_properties(maskwright-maskwright PROPERTIES OUTPUT_NAME maskwright)
# mold takes archive members that nothing calls, and with them over a hundred shared libraries that
# take longer to load than a COCO-sized job takes to score.
target_link_options(maskwright-score PRIVATE -fuse-ld=bfd)
set(MASKWRIGHT_PROGRAMS ${programs} PARENT_SCOPE)
