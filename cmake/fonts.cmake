# MASKWRIGHT_FONTS: the font files that captions are drawn with, in the order that they are tried.
# DejaVu has Latin, Greek, Cyrillic, Hebrew and most Arabic, and Droid has Chinese, Japanese and
# Korean. Unifont has nearly all else but cannot join or reorder letters, so scripts that need that
# have a Noto font each.
set(fonts Arabic Bengali Devanagari Gujarati Gurmukhi Kannada Khmer Malayalam Myanmar Oriya Sinhala
  Tamil Telugu Thaana Thai)
list(TRANSFORM fonts REPLACE "(.+)" "NotoSans\\1-Regular.ttf")
set(fonts DejaVuSans.ttf ${fonts} NotoSerifTibetan-Regular.ttf DroidSansFallback.ttf unifont.otf
  unifont_upper.otf)

set(MASKWRIGHT_FONTS)
set(missing_fonts)
foreach(font ${fonts})
  find_file(MASKWRIGHT_FONT_${font} ${font} PATHS /usr/local/share /usr/share
    PATH_SUFFIXES fonts fonts/truetype/dejavu fonts/truetype/noto fonts/truetype/droid
                  fonts-droid-fallback/truetype fonts/opentype/unifont)
  mark_as_advanced(MASKWRIGHT_FONT_${font})
  if(MASKWRIGHT_FONT_${font})
    list(APPEND MASKWRIGHT_FONTS ${MASKWRIGHT_FONT_${font}})
  else()
    list(APPEND missing_fonts ${font})
  endif()
endforeach()
if(missing_fonts)
  message(STATUS "Captions will lack the scripts of these fonts: ${missing_fonts}")
endif()

list(JOIN MASKWRIGHT_FONTS ":" font_paths)
set_source_files_properties(runtime/lettering.cpp PROPERTIES
  COMPILE_DEFINITIONS "MASKWRIGHT_FONTS=\"${font_paths}\""
  INCLUDE_DIRECTORIES "${FREETYPE_INCLUDE_DIRS};${MASKWRIGHT_HARFBUZZ_INCLUDE}")
