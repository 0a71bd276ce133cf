#include <nlohmann/json.hpp>
#include <pugixml.hpp>

#include <algorithm>
#include <charconv>
#include <unordered_set>

#include <maskwright/core/limits.h>
#include <maskwright/core/log.h>
#include <maskwright/data/image/formats.h>
#include <maskwright/data/image/tiff_stack.h>

namespace maskwright {
namespace {

/// A letter and a length for each axis along which pages follow each other, slowest first.
using Axes = std::vector<std::pair<char, int64_t>>;

/// Axes that do not account for the pages are those of another file, or of several.
TiffStack stack_of(const Axes& axes, int64_t pages) {
  TiffStack stack{.pages = pages};
  int64_t count = 1;
  for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) {
    const auto [letter, length] = *axis;
    if (length < 1 || length > pages / count) return {.pages = pages};
    if (letter == 'C') stack = {pages, length, count};
    count *= length;
  }
  return pages % count == 0 ? stack : TiffStack{.pages = pages};
}

TiffStack imagej_stack(const std::string& description, int64_t directories) {
  const auto number = [&](const std::string& key) {
    int64_t value = 1;
    if (const size_t at = description.find('\n' + key + '='); at != std::string::npos) {
      std::from_chars(description.data() + at + key.size() + 2,
                      description.data() + description.size(), value);
    }
    return std::max<int64_t>(value, 1);
  };
  // Past 4 GB, ImageJ writes only the first directory.
  return stack_of({{'C', number("channels")}}, directories == 1 ? number("images") : directories);
}

TiffStack ome_stack(const std::string& description, int64_t pages, int samples) {
  pugi::xml_document document;
  document.load_string(description.c_str());
  const pugi::xml_node pixels = document.find_node([](const pugi::xml_node& node) {
    const std::string_view name = node.name();
    return name == "Pixels" || name.ends_with(":Pixels");
  });
  Axes axes;
  for (const char letter : std::string_view(pixels.attribute("DimensionOrder").as_string())) {
    if (letter == 'X' || letter == 'Y') continue;
    const int64_t length = pixels.attribute((std::string("Size") + letter).c_str()).as_llong(1);
    axes.emplace_back(letter, letter == 'C' ? length / samples : length);
  }
  std::ranges::reverse(axes);
  return stack_of(axes, pages);
}

TiffStack tifffile_stack(const std::string& description, int64_t pages, cv::Size size,
                         int samples) {
  std::vector<int64_t> shape;
  std::string letters;
  bool truncated = false;
  try {
    const nlohmann::json json = nlohmann::json::parse(description);
    json.at("shape").get_to(shape);
    letters = json.value("axes", "");
    truncated = json.value("truncated", false);
  } catch (const nlohmann::json::exception&) {
    return {.pages = pages};
  }
  const int64_t in_page = int64_t{size.width} * size.height * samples;
  double in_all = 1;
  for (const int64_t length : shape) in_all *= static_cast<double>(length);
  if (truncated && pages == 1) {
    pages = static_cast<int64_t>(std::clamp(in_all / static_cast<double>(in_page), 1.0, 1e18));
  }

  // Unless it is told what they are, tifffile takes H x W x 5 for H pages of W x 5.
  const size_t rank = shape.size();
  if (rank >= 3 && samples == 1 && shape.back() == size.width && size.width <= kMaxChannels &&
      shape[rank - 3] > 1 && pages % shape[rank - 3] == 0 &&
      (letters.empty() ? shape[rank - 3] > kMaxChannels && size.height > kMaxChannels
                       : letters.ends_with("YXC") || letters.ends_with("YXS"))) {
    return {.pages = pages, .parts = shape[rank - 3], .of_rows = true};
  }
  Axes axes;
  for (size_t i = 0; i < std::min(rank, letters.size()) && letters[i] != 'Y'; ++i) {
    axes.emplace_back(letters[i], shape[i]);
  }
  if (samples > 1 && !axes.empty() && axes.back().second == samples && letters.ends_with("YX")) {
    axes.pop_back();  // The planes of a page.
  }
  return stack_of(axes, pages);
}

}  // namespace

// libtiff parses every tag of each page that it passes, which is too slow for a long stack.
std::vector<uint64_t> tiff_directories(std::string_view bytes, const std::string& name) {
  constexpr uint64_t kSubfileTag = 254;
  constexpr uint64_t kReducedOrMask = 5;
  const auto number = [&](uint64_t at, size_t length) {
    return number_at(bytes, at, length, bytes.starts_with("MM"));
  };
  const bool big = number(2, 2) == 43;
  const size_t pointer = big ? 8 : 4;
  const size_t counter = big ? 8 : 2;
  const size_t entry = 4 + 2 * pointer;

  const uint64_t first = number(pointer, pointer);
  std::vector<uint64_t> directories;
  std::unordered_set<uint64_t> seen;
  for (uint64_t at = first; at != 0 && seen.insert(at).second;) {
    const uint64_t entries = number(at, counter);
    if (at > bytes.size() - counter || entries > (bytes.size() - counter - at) / entry) {
      refuse_cut_off(name);
    }
    if (std::ssize(seen) > kMaxPages) {
      refuse("{}: has more pages than the limit of {}; split the stack", name, kMaxPages);
    }
    const uint64_t start = at + counter;  // Tags are sorted, and this one is the lowest.
    const bool lesser =
        number(start, 2) == kSubfileTag && (number(start + 4 + pointer, 4) & kReducedOrMask) != 0;
    if (!lesser && entries > 0) directories.push_back(at);
    at = number(start + entries * entry, pointer);
  }
  if (directories.empty()) directories.push_back(first);
  return directories;
}

TiffStack describe_stack(const std::string& description, int64_t directories, cv::Size size,
                         int samples) {
  if (description.starts_with("ImageJ=")) return imagej_stack(description, directories);
  if (description.starts_with("Aperio")) return {};  // The rest are unmarked overviews.
  if (description.starts_with('{')) return tifffile_stack(description, directories, size, samples);
  if (directories > 1 && description.find("OME") != std::string::npos) {
    return ome_stack(description, directories, samples);
  }
  return {.pages = directories};
}

}  // namespace maskwright
