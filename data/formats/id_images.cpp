// A PNG or TIFF for each image, in which each object has a value of its own and the background 0.
#include <opencv2/imgproc.hpp>

#include <algorithm>
#include <set>

#include <maskwright/core/error.h>
#include <maskwright/data/formats/readers.h>
#include <maskwright/data/labels/folder.h>
#include <maskwright/data/labels/id_image.h>
#include <maskwright/data/masks/runs.h>
#include <maskwright/data/reading.h>
#include <maskwright/data/semantic/semantic.h>

namespace maskwright {
namespace {

struct Pair {
  std::string image;
  std::vector<std::string> masks;
  int page = 0;
};

/// A pair for each page, where image and mask are stacks.
std::vector<Pair> split_pages(const std::vector<Pair>& pairs, Faults& faults) {
  std::vector<Pair> split;
  for (const Pair& pair : pairs) {
    const bool tiff = pair.masks.size() == 1 && extension_of(pair.masks[0]).starts_with(".tif");
    const int pages =
        tiff ? pages_of_pair({.bytes = {pair.image}, .mask_file = pair.masks[0]}, faults) : 0;
    if (pages == 0) split.push_back(pair);
    for (int page = 1; page <= pages; ++page)
      split.push_back({page_name(pair.image, page), pair.masks, page});
  }
  return split;
}

std::vector<Pair> pairs_of(const LabelPart& part, Faults& faults) {
  // As in the 2018 Data Science Bowl: one image, and a mask for each of its objects.
  const std::vector<std::string> images = files_below(part.images, is_image_name);
  if (images.size() == 1 && part.labels != part.images) {
    return {{images.front(), files_below(part.labels, is_image_name)}};
  }
  std::vector<Pair> pairs;
  const Dataset paired =
      pair_mask_files({.images = part.images, .masks = part.labels}, true, faults);
  for (const ImageRecord& image : paired.images)
    pairs.push_back({image.bytes.file, {image.mask_file}});
  return pairs;
}

bool is_mostly_one_piece(const Rle& mask) {
  const Box box = runs_box(mask.counts, mask.height);
  cv::Mat pieces;
  cv::Mat statistics;
  cv::Mat centres;
  const int count = cv::connectedComponentsWithStats(
      rle_to_bitmap(mask, cv::Rect2d(box.x, box.y, box.width, box.height)), pieces, statistics,
      centres);
  int largest = 0;
  for (int i = 1; i < count; ++i)
    largest = std::max(largest, statistics.at<int>(i, cv::CC_STAT_AREA));
  return largest >= 0.8 * static_cast<double>(runs_area(mask.counts));
}

/// Objects are mostly in one piece, and are numbered without gaps, to a count that varies, or else
/// with more values than a set has classes.
bool values_are_objects(const std::vector<Pair>& pairs) {
  constexpr size_t kSample = 24;
  constexpr size_t kManyClasses = 40;
  std::set<int32_t> values;
  std::set<size_t> counts;
  size_t objects = 0;
  size_t whole = 0;
  bool gapless = true;
  bool deep = false;
  const size_t sample = std::min(kSample, pairs.size());
  for (size_t i = 0; i < sample; ++i) {
    const std::string& file = pairs[i * pairs.size() / sample].masks.front();
    const IdImage image = read_id_image(file);
    const std::map<int32_t, Rle> masks = masks_by_id(image.ids, file);
    if (masks.empty()) continue;
    for (const auto& [value, mask] : masks) {
      values.insert(value);
      whole += is_mostly_one_piece(mask) ? 1 : 0;
    }
    objects += masks.size();
    counts.insert(masks.size());
    gapless &= masks.rbegin()->first == std::ssize(masks);
    deep |= image.deep;
  }
  if (values.size() < 2 || whole * 4 < objects * 3) return false;
  return values.size() > kManyClasses || deep || (gapless && counts.size() > 1);
}

}  // namespace

bool holds_class_masks(const LabelPart& part) {
  Faults unheard(Faults::Mode::kGather);
  const std::vector<Pair> pairs = pairs_of(part, unheard);
  if (pairs.empty() || pairs.front().masks.size() != 1) return pairs.empty();
  const std::string& mask = pairs.front().masks.front();
  const std::string_view image = without_extension(file_name_of(pairs.front().image));
  std::string words =
      own_name(part.labels) + '/' +
      std::string(file_name_of(mask).substr(std::min(image.size(), file_name_of(mask).size())));
  if (split_named(own_name(part.labels)) != Split::kAll)
    words += own_name(folder_above(part.labels));
  for (const char* word : {"class", "semantic"}) {
    if (words.find(word) != words.npos) return true;
  }
  for (const char* word : {"inst", "object", "_cp_masks"}) {
    if (words.find(word) != words.npos) return false;
  }
  try {
    return !values_are_objects(pairs);
  } catch (const InputError&) {
    return true;  // JPEGs can only be that, and the reader of class masks names any other fault.
  }
}

Sheets read_id_images(const LabelPart& part, Faults& faults) {
  const std::vector<Pair> pairs = split_pages(pairs_of(part, faults), faults);
  const auto read = [&](size_t i) {
    std::optional<Drawing> drawing;
    for (const std::string& file : pairs[i].masks) {
      const cv::Mat ids = read_id_image(file, pairs[i].page).ids;
      if (!drawing) drawing.emplace(file, pairs[i].image, ids.size(), faults);
      if (ids.size() != drawing->size()) drawing->fail("has another size than the mask " + file);
      for (auto& [id, mask] : masks_by_id(ids, file))
        drawing->mask({kNamelessClass}, std::move(mask));
    }
    return drawing ? std::optional(drawing->finish()) : std::nullopt;
  };
  return {{}, read_sheets(pairs.size(), read, faults)};
}

}  // namespace maskwright
