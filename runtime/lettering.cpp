#include <hb.h>
#include <opencv2/imgproc.hpp>
#include <raqm.h>

#include <algorithm>
#include <map>
#include <mutex>
#include <shared_mutex>
#include <span>
#include <sstream>

#include <maskwright/core/text.h>
#include <maskwright/runtime/lettering.h>
#include <maskwright/runtime/library_folder.h>

namespace maskwright {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMostKeptBytes = size_t{16} << 20U;
constexpr int kLoadFlags = FT_LOAD_NO_BITMAP | FT_LOAD_TARGET_LIGHT;

using Characters = std::span<const uint32_t>;

std::vector<fs::path> standard_fonts() {
  const fs::path folder = library_folder();
  std::vector<fs::path> fonts;
  std::istringstream paths(MASKWRIGHT_FONTS);
  for (std::string path; std::getline(paths, path, ':');) {
    const fs::path own = folder / "../share/maskwright/fonts" / fs::path(path).filename();
    std::error_code ignored;
    fonts.push_back(!folder.empty() && fs::exists(own, ignored) ? own : fs::path(path));
  }
  return fonts;
}

hb_unicode_general_category_t category_of(uint32_t character) {
  return hb_unicode_general_category(hb_unicode_funcs_get_default(), character);
}

/// Joiners and marks of direction, which steer the layout and need no glyph.
bool is_unseen(uint32_t character) {
  return category_of(character) == HB_UNICODE_GENERAL_CATEGORY_FORMAT ||
         (character >= 0xFE00 && character <= 0xFE0F);
}

std::vector<uint32_t> characters_of(const std::string& text) {
  const std::string utf8 = to_utf8(text);
  const std::unique_ptr<hb_buffer_t, decltype(&hb_buffer_destroy)> buffer(hb_buffer_create(),
                                                                          hb_buffer_destroy);
  hb_buffer_add_utf8(buffer.get(), utf8.data(), static_cast<int>(utf8.size()), 0, -1);
  unsigned count = 0;
  const hb_glyph_info_t* first = hb_buffer_get_glyph_infos(buffer.get(), &count);
  std::vector<uint32_t> characters;
  for (const hb_glyph_info_t& one : std::span(first, count)) {
    const bool control = category_of(one.codepoint) == HB_UNICODE_GENERAL_CATEGORY_CONTROL;
    characters.push_back(control ? ' ' : one.codepoint);
  }
  return characters;
}

/// The length of the first word. A word is of one script; a digit or a sign is a word by itself.
size_t word_length(Characters text) {
  const auto script_of = [](uint32_t character) {
    return hb_unicode_script(hb_unicode_funcs_get_default(), character);
  };
  const hb_script_t script = script_of(text.front());
  const auto belongs = [&](uint32_t character) {
    const hb_script_t own = script_of(character);
    return own == HB_SCRIPT_INHERITED || (own == script && script != HB_SCRIPT_COMMON);
  };
  return std::find_if_not(text.begin() + 1, text.end(), belongs) - text.begin();
}

/// The first of those that lack the fewest of the word's characters.
FT_Face face_for(Characters word, const std::vector<FT_Face>& faces) {
  const auto lacking = [&](FT_Face face) {
    return std::ranges::count_if(word, [&](uint32_t character) {
      return !is_unseen(character) && FT_Get_Char_Index(face, character) == 0;
    });
  };
  return *std::ranges::min_element(faces, {}, lacking);
}

int whole_pixels(int sixty_fourths) { return cvRound(sixty_fourths / 64.0); }

/// Empty if the text cannot be laid out.
cv::Mat render_with(const std::vector<FT_Face>& faces, Characters text, int size) {
  const std::unique_ptr<raqm_t, decltype(&raqm_destroy)> layout(raqm_create(), raqm_destroy);
  if (!raqm_set_text(layout.get(), text.data(), text.size())) return {};
  raqm_set_par_direction(layout.get(), RAQM_DIRECTION_LTR);
  for (size_t start = 0, length = 0; start < text.size(); start += length) {
    length = word_length(text.subspan(start));
    FT_Face face = face_for(text.subspan(start, length), faces);
    if (face->size->metrics.y_ppem != size) FT_Set_Pixel_Sizes(face, 0, size);
    raqm_set_freetype_face_range(layout.get(), face, start, length);
  }
  raqm_set_freetype_load_flags(layout.get(), kLoadFlags);
  if (!raqm_layout(layout.get())) return {};

  size_t count = 0;
  const raqm_glyph_t* first = raqm_get_glyphs(layout.get(), &count);
  std::vector<std::pair<cv::Rect, cv::Mat>> inks;
  // From the start of the baseline. Lines are equally high unless their marks need more room.
  cv::Rect line(0, -cvRound(0.9 * size), 1, cvRound(1.15 * size));
  int pen = 0;
  for (const raqm_glyph_t& glyph : std::span(first, count)) {
    const cv::Point origin(whole_pixels(pen + glyph.x_offset), -whole_pixels(glyph.y_offset));
    pen += glyph.x_advance;
    if (FT_Load_Glyph(glyph.ftface, glyph.index, kLoadFlags | FT_LOAD_RENDER) != 0) continue;
    const FT_GlyphSlotRec& slot = *glyph.ftface->glyph;
    const cv::Rect place(origin.x + slot.bitmap_left, origin.y - slot.bitmap_top,
                         static_cast<int>(slot.bitmap.width), static_cast<int>(slot.bitmap.rows));
    if (place.empty()) continue;
    inks.emplace_back(
        place, cv::Mat(place.size(), CV_8UC1, slot.bitmap.buffer, slot.bitmap.pitch).clone());
    line |= place;
  }
  cv::Mat coverage = cv::Mat::zeros(line.size(), CV_8UC1);
  for (const auto& [place, ink] : inks) coverage(place - line.tl()) += ink;
  return coverage;
}

cv::Mat render_ascii(Characters text, int size) {
  constexpr int kFont = cv::FONT_HERSHEY_SIMPLEX;
  std::string ascii;
  for (const uint32_t character : text) {
    if (!is_unseen(character)) ascii += character <= '~' ? static_cast<char>(character) : '?';
  }
  const double scale = size / 30.0;
  const int thickness = std::max(1, size / 13);
  int descent = 0;
  const cv::Size extent = cv::getTextSize(ascii, kFont, scale, thickness, &descent);
  cv::Mat coverage = cv::Mat::zeros(extent.height + descent + 1, extent.width + 1, CV_8UC1);
  cv::putText(coverage, ascii, {0, extent.height}, kFont, scale, 255, thickness, cv::LINE_AA);
  return coverage;
}

}  // namespace

struct Lettering::State {
  std::mutex faces_mutex;  // A face serves one thread at a time.
  FT_Library library = nullptr;
  std::vector<FT_Face> faces;

  std::shared_mutex kept_mutex;
  std::map<std::pair<int, std::string>, cv::Mat> kept;
  size_t kept_bytes = 0;
};

const Lettering& Lettering::standard() {
  static const Lettering lettering(standard_fonts());
  return lettering;
}

Lettering::Lettering(const std::vector<fs::path>& fonts) : state_(std::make_unique<State>()) {
  if (FT_Init_FreeType(&state_->library) != 0) return;
  for (const fs::path& font : fonts) {
    FT_Face face = nullptr;
    if (FT_New_Face(state_->library, font.c_str(), 0, &face) == 0) state_->faces.push_back(face);
  }
}

Lettering::~Lettering() { FT_Done_FreeType(state_->library); }

bool Lettering::has_fonts() const { return !state_->faces.empty(); }

cv::Mat Lettering::render(const std::string& text, int size) const {
  State& state = *state_;
  const std::pair key(size, text);
  {
    const std::shared_lock lock(state.kept_mutex);
    if (const auto found = state.kept.find(key); found != state.kept.end()) return found->second;
  }
  const std::vector<uint32_t> characters = characters_of(text);
  cv::Mat coverage;
  if (has_fonts() && !characters.empty()) {
    const std::lock_guard lock(state.faces_mutex);
    coverage = render_with(state.faces, characters, size);
  }
  if (coverage.empty()) coverage = render_ascii(characters, size);

  const std::lock_guard lock(state.kept_mutex);
  if (state.kept_bytes > kMostKeptBytes) {
    state.kept.clear();
    state.kept_bytes = 0;
  }
  state.kept_bytes += coverage.total();
  state.kept.emplace(key, coverage);
  return coverage;
}

}  // namespace maskwright
