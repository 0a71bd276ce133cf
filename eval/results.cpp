#include <algorithm>
#include <atomic>
#include <cstring>
#include <map>
#include <mutex>

#include <maskwright/core/limits.h>
#include <maskwright/core/log.h>
#include <maskwright/data/check/objects.h>
#include <maskwright/data/formats/coco.h>
#include <maskwright/data/ids.h>
#include <maskwright/data/json/values.h>
#include <maskwright/data/masks/runs.h>
#include <maskwright/data/outline.h>
#include <maskwright/eval/measure.h>
#include <maskwright/eval/plain_results.h>
#include <maskwright/eval/results.h>
#include <maskwright/eval/results_names.h>

namespace maskwright {
namespace {

/// The members of a record that are there and not null.
struct Members {
  std::optional<Json> image;
  std::optional<Json> category;
  std::optional<Json> score;
  std::optional<Json> box;
  std::optional<Json> mask;
  std::string_view image_name;
  std::string_view category_name;
};

/// Unlike ==, it compiles to a comparison of words, with no call.
template <size_t N>
bool is(std::string_view key, const char (&name)[N]) {
  return key.size() == N - 1 && std::memcmp(key.data(), name, N - 1) == 0;
}

Members members_of(simdjson::dom::object record) {
  Members members;
  for (const auto [key, value] : record) {
    if (value.is_null()) continue;
    if (is(key, "image_id")) {
      members.image = value;
    } else if (is(key, "category_id")) {
      members.category = value;
    } else if (is(key, "score")) {
      members.score = value;
    } else if (is(key, "bbox")) {
      if (!value.is_array() || value.get_array().value_unsafe().size() > 0) members.box = value;
    } else if (is(key, "segmentation")) {
      members.mask = value;
    } else if (is(key, "file_name") && value.is_string()) {
      members.image_name = value.get_string().value_unsafe();
    } else if ((is(key, "category_name") || is(key, "class_name")) && value.is_string()) {
      members.category_name = value.get_string().value_unsafe();
    }
  }
  return members;
}

void set_box_and_area(Detection& detection, const std::optional<Box>& box, const MaskView& mask) {
  detection.box = box ? *box : runs_box(mask.runs, mask.size.height);
  detection.area = box ? box->width * box->height : static_cast<double>(runs_area(mask.runs));
}

/// Checks the records of a results file on all cores, and hands on the detections.
class ResultsReader {
 public:
  struct Tally {
    int64_t with_mask = 0;
    int64_t without_mask = 0;
    std::map<std::string, int64_t> unknown_categories;
  };

  /// box_masks: a result without a mask gets its box as one, as in pycocotools.
  ResultsReader(const std::filesystem::path& file, const Dataset& truth, bool box_masks = false)
      : file_(file.string()), truth_(truth), box_masks_(box_masks), sizes_(truth.images.size()) {
    for (size_t i = 0; i < truth.images.size(); ++i) {
      images_.add(truth.images[i].id, static_cast<int32_t>(i));
      sizes_[i] = {truth.images[i].height, truth.images[i].width};
    }
    for (size_t k = 0; k < truth.classes.size(); ++k) {
      categories_.add(truth.classes[k].id, static_cast<int32_t>(k));
    }
    for (const Object& object : truth.objects) {
      const Outline& outline = object.outline;
      if (outline.kind == MaskKind::kRuns) sizes_[object.image] = {outline.height, outline.width};
    }
  }

  /// Calls `take(part, detection, mask)`, with one Part for each piece of the file.
  template <typename Part, typename Take>
  std::vector<Part> read(const Take& take) {
    struct Piece {
      Part part;
      Tally tally;

      void shrink_to_fit() { part.shrink_to_fit(); }
    };
    JsonFile json(file_);
    if (json.peek() != '[') {
      refuse(
          "{}: is an object, as an annotation file is, but results are a list of detections; "
          "are two files swapped?",
          file_);
    }
    const auto read_any = [&](Piece& piece, Json record, size_t index) {
      Detection detection;
      MaskView mask;
      if (read_record(record, index, detection, mask, piece.tally))
        take(piece.part, detection, mask);
    };
    const auto read_plain = [&](Piece& piece, std::string_view text) {
      for (PlainResult result; !text.empty();) {
        Detection detection;
        MaskView mask;
        if (!read_plain_result(text, result) || !accept(result, detection, mask)) return false;
        ++(mask.runs.empty() ? piece.tally.without_mask : piece.tally.with_mask);
        take(piece.part, detection, mask);
      }
      return true;
    };
    std::vector<Piece> pieces = json.read_list<Piece>(read_any, read_plain);
    json.expect_end();
    std::vector<Part> parts;
    for (Piece& piece : pieces) {
      parts.push_back(std::move(piece.part));
      tally_.with_mask += piece.tally.with_mask;
      tally_.without_mask += piece.tally.without_mask;
      for (const auto& [id, count] : piece.tally.unknown_categories)
        tally_.unknown_categories[id] += count;
    }
    return parts;
  }

  [[nodiscard]] const Tally& tally() const { return tally_; }

  void log_warnings() const {
    contradictions_.log_warnings();
    constexpr size_t kShown = 20;
    std::vector<Id> ids;
    int64_t total = 0;
    for (const auto& [id, count] : tally_.unknown_categories) {
      ids.push_back({id});
      total += count;
    }
    if (total == 0) return;
    std::ranges::sort(ids, id_less);
    std::string list = ids.front().text;
    for (size_t i = 1; i < std::min(ids.size(), kShown); ++i) list += ", " + ids[i].text;
    log_warning("{}: {} results are ignored, since {} lacks their category_id: {}{}", file_, total,
                truth_.name, list, ids.size() > kShown ? ", ..." : "");
  }

 private:
  struct alignas(8) Size {
    int32_t height = 0;
    int32_t width = 0;
  };

  template <typename... Args>
  [[noreturn]] void fail(size_t index, fmt::format_string<Args...> format, Args&&... args) const {
    refuse("{}: result {} {}", file_, index + 1, fmt::format(format, std::forward<Args>(args)...));
  }

  /// Most results have no names, and need no index of them.
  const TruthNames& names() {
    std::call_once(indexed_, [&] { names_.emplace(truth_); });
    return *names_;
  }

  /// Ids decide, as in pycocotools. Labels that have none go by name, or else count from 1.
  int32_t find_image(const Members& members, size_t index) {
    const int32_t by_id = images_.find(*members.image);
    if (members.image_name.empty() && by_id >= 0) return by_id;
    const int32_t named = members.image_name.empty() ? -1 : names().image(members.image_name);
    if (!by_name_) {
      if (by_id >= 0 && named >= 0 && named != by_id) {
        contradictions_.warn(
            "results whose file_name and image_id disagree",
            "{}: result {} has the file_name {}, but its image_id is that of {} in "
            "{}; the ids are scored, so number the results as the truth is",
            file_, index + 1, members.image_name, truth_.images[by_id].name, truth_.name);
      }
      return by_id;
    }
    if (named >= 0 || by_id >= 0) return named >= 0 ? named : by_id;
    if (!members.image_name.empty()) {
      fail(index, "has the file_name {}, which is not that of just one image of {}",
           members.image_name, truth_.name);
    }
    const Id id = json_id(*members.image).value_or(Id());
    if (id.quoted) return names().image(id.text);
    const int64_t number = id_number(id).value_or(0);
    return number >= 1 && number <= std::ssize(truth_.images) ? static_cast<int32_t>(number - 1)
                                                              : -1;
  }

  int32_t find_category(const Members& members, size_t index) {
    const int32_t by_id = categories_.find(*members.category);
    const std::string_view name = members.category_name;
    if (name.empty() || (by_id >= 0 && truth_.classes[by_id].name == name)) return by_id;
    const int32_t named = names().category(name);
    if (by_name_ && (named >= 0 || truth_.classes.size() > 1)) return named;
    if (named != by_id) {
      contradictions_.warn(
          "results whose category_name and category_id disagree",
          "{}: result {} has the category_name \"{}\", but in {} its category_id {} "
          "is {}; the ids are scored, so number the results as the truth is",
          file_, index + 1, name, truth_.name, json_excerpt(*members.category),
          by_id < 0 ? "no class" : '"' + truth_.classes[by_id].name + '"');
    }
    return by_id;
  }

  /// False if there is anything to say or do about it, which is left to `read_record`. `mask` is
  /// valid until this thread's next call.
  bool accept(const PlainResult& result, Detection& detection, MaskView& mask) const {
    detection.image = images_.find(result.image_id);
    detection.category = categories_.find(result.category_id);
    detection.score = result.score;
    if (detection.image < 0 || detection.category < 0 || (box_masks_ && !result.mask)) return false;
    if (result.mask) {
      const Size size = sizes_[detection.image];
      thread_local std::vector<uint32_t> runs;
      runs.clear();
      if (size.width == 0 || size.width != result.mask->width ||
          size.height != result.mask->height || !decompress_runs(result.mask->counts, runs) ||
          !runs_fill(runs, size.height, size.width)) {
        return false;
      }
      mask = {runs, {size.width, size.height}};
    }
    set_box_and_area(detection, result.box, mask);
    return true;
  }

  /// False if it is to be ignored. `mask` is valid until this thread's next call.
  bool read_record(Json record, size_t index, Detection& detection, MaskView& mask, Tally& tally) {
    simdjson::dom::object object;
    if (record.get(object)) fail(index, "is no object: {}", json_excerpt(record));
    const Members members = members_of(object);
    if (!members.image) fail(index, "has no image_id");
    if (!members.category) fail(index, "has no category_id");
    if (!members.score) fail(index, "has no score; detections are ranked by it");

    detection.image = find_image(members, index);
    if (detection.image < 0) {
      fail(index,
           "has image_id {}, which is not among the images of {}; are these the results of "
           "another split?",
           json_excerpt(*members.image), truth_.name);
    }
    const std::optional<double> score = json_number(*members.score);
    if (!score)
      fail(index, "has the score {}, which is no finite number", json_excerpt(*members.score));
    detection.score = *score;

    if (members.mask) mask = read_mask(*members.mask, detection.image, index);
    const std::optional<Box> box = members.box ? json_box(*members.box) : std::nullopt;
    if (members.box && !box)
      fail(index, "has the bbox {}, which is not four numbers", json_excerpt(*members.box));
    if (!box && mask.runs.empty()) fail(index, "has neither a bbox nor a segmentation");
    set_box_and_area(detection, box, mask);
    ++(mask.runs.empty() ? tally.without_mask : tally.with_mask);
    if (box_masks_ && mask.runs.empty()) mask = box_mask(detection, index);

    detection.category = find_category(members, index);
    if (detection.category >= 0) return true;
    const std::optional<Id> id = json_id(*members.category);
    if (!id) fail(index, "has the category_id {}, which is no id", json_excerpt(*members.category));
    ++tally.unknown_categories[by_name_ && !members.category_name.empty()
                                   ? std::string(members.category_name)
                                   : id->text];
    return false;
  }

  MaskView read_mask(Json value, int32_t image, size_t index) {
    thread_local OutlinePool pool;
    pool.clear();
    const Segmentation found = json_segmentation(value, pool);
    if (!found.problem.empty()) fail(index, "{}", found.problem);
    const Outline& outline = found.outline;
    if (outline.kind == MaskKind::kNone && found.dropped_parts == 0) return {};
    if (outline.kind != MaskKind::kRuns) return rasterize(outline, pool, image, index);

    // Where the truth states no size, the first mask on an image does.
    Size size = sizes_[image];
    const Size own{outline.height, outline.width};
    if (size.width == 0 && sizes_[image].compare_exchange_strong(size, own)) size = own;
    if (size.height != own.height || size.width != own.width) {
      fail(index,
           "has a mask of size [{}, {}], but image {} has height {} and width {}; masks must "
           "be at their image's own size",
           own.height, own.width, truth_.images[image].id.text, size.height, size.width);
    }
    return {pool, {size.width, size.height}};
  }

  MaskView box_mask(const Detection& detection, size_t index) const {
    const auto at = [](double value) {
      return polygon_coordinate(std::clamp(value, -kMaxCoordinate, kMaxCoordinate));
    };
    const Box& box = detection.box;
    const float left = at(box.x);
    const float top = at(box.y);
    const float right = at(box.x + box.width);
    const float bottom = at(box.y + box.height);
    OutlinePool pool;
    const Outline outline =
        append_outline({{left, top, left, bottom, right, bottom, right, top}}, pool);
    return rasterize(outline, pool, detection.image, index);
  }

  MaskView rasterize(const Outline& outline, const OutlinePool& pool, int32_t image,
                     size_t index) const {
    const ImageRecord& record = truth_.images[image];
    if (record.width == 0) {
      fail(index, "has no RLE, so its mask needs the width and height of image {}, which {} lacks",
           record.id.text, truth_.name);
    }
    thread_local Rle rle;
    rle = outline_to_rle(outline, pool, record.height, record.width);
    return {rle.counts, record.size()};
  }

  std::string file_;
  const Dataset& truth_;
  bool box_masks_;
  bool by_name_ = is_known_by_name(truth_);
  std::once_flag indexed_;
  std::optional<TruthNames> names_;
  Faults contradictions_;
  IdIndex images_;
  IdIndex categories_;
  std::vector<std::atomic<Size>> sizes_;
  Tally tally_;
};

}  // namespace

Detections read_results(const std::filesystem::path& file, const Dataset& truth) {
  ResultsReader reader(file, truth);
  Detections all;
  for (Detections& part :
       reader.read<Detections>([](Detections&into, Detection&found, const MaskView&mask) {
         found.mask = compress_runs(mask.runs);
         into.push_back(std::move(found));
       })) {
    std::ranges::move(part, std::back_inserter(all));
  }
  reader.log_warnings();
  return all;
}

Evaluation score_files(const std::filesystem::path& truth_file,
                       const std::filesystem::path& results, ScoreOptions options) {
  Faults faults;
  const Dataset truth = read_coco(truth_file, {}, faults);
  faults.log_warnings();
  return score_results(truth, results, options);
}

Evaluation score_results(const Dataset& truth, const std::filesystem::path& results,
                         ScoreOptions options) {
  Faults faults;
  check_areas(truth, faults);
  faults.log_warnings();
  const bool truth_has_masks = !truth.outlines.empty();
  options.masks = options.masks && truth_has_masks;

  const Measurer measurer(truth, options);
  const auto measure = [&](Measurements& into, const Detection& found, const MaskView& mask) {
    measurer.add(found, mask, into);
  };
  ResultsReader reader(results, truth);
  std::vector<Measurements> parts = reader.read<Measurements>(measure);
  reader.log_warnings();
  const ResultsReader::Tally& tally = reader.tally();
  if (tally.with_mask > 0 && !truth_has_masks) {
    log_warning("{}: has no masks, so only the boxes of the results are scored", truth.name);
  }
  if (tally.with_mask == 0 && tally.without_mask > 0) options.masks = false;
  if (options.masks && tally.without_mask > 0) {
    log_warning("{}: {} results have no segmentation; their boxes serve as masks", results.string(),
                tally.without_mask);
    parts = ResultsReader(results, truth, true).read<Measurements>(measure);
  }
  Evaluation evaluation =
      summarize(score(truth, truth.images.size(), parts, options), truth.classes);
  evaluation.images = static_cast<int64_t>(truth.images.size());
  return evaluation;
}

}  // namespace maskwright
