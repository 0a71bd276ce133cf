#include <opencv2/imgproc.hpp>

#include <algorithm>
#include <numeric>

#include <maskwright/data/image.h>
#include <maskwright/data/loader.h>
#include <maskwright/data/outline.h>
#include <maskwright/eval/draw.h>
#include <maskwright/eval/report/contact_sheet.h>

namespace maskwright {
namespace {

constexpr int kColumns = 4;
constexpr int kRows = 4;
constexpr int kCellSide = 440;
constexpr int kGap = 6;
constexpr DrawOptions kCell{.max_side = kCellSide, .min_side = kCellSide};

// An object's mask over a batch's image of `size`, read as core/batch_layout.h says.
Rle mask_of(const MaskHeader& header, const OutlinePool& words, cv::Size size) {
  const Outline outline{static_cast<uint64_t>(header.offset), static_cast<uint32_t>(header.words),
                        header.kind};
  if (header.kind == MaskKind::kRuns) {
    const std::span<const uint32_t> totals = words_of(outline, words);
    Rle runs{header.height, header.width, std::vector<uint32_t>(totals.size())};
    std::adjacent_difference(totals.begin(), totals.end(), runs.counts.begin());
    // OpenCV counts from the pixels' centres.
    const cv::Matx23d to_outline(header.scale_x, 0, header.shift_x + (header.scale_x - 1) / 2, 0,
                                 header.scale_y, header.shift_y + (header.scale_y - 1) / 2);
    cv::Mat placed;
    cv::warpAffine(rle_to_bitmap(runs), placed, to_outline, size,
                   cv::INTER_NEAREST | cv::WARP_INVERSE_MAP);
    return bitmap_to_rle(placed);
  }
  std::vector<std::vector<float>> parts = polygons_of(outline, words);
  for (std::vector<float>& part : parts) {
    for (size_t i = 0; i + 1 < part.size(); i += 2) {
      part[i] = (part[i] - header.shift_x) / header.scale_x;
      part[i + 1] = (part[i + 1] - header.shift_y) / header.scale_y;
    }
  }
  OutlinePool pool;
  const Outline placed = append_outline(parts, pool);
  return outline_to_rle(placed, pool, size.height, size.width);
}

cv::Mat draw_objects(const Arrays& batch, int64_t n, const Classes& classes) {
  const cv::Mat image = image_view(batch.at("images"), n);
  const int64_t slots = batch.at("labels").shape[1];
  const auto batch_words = batch.at("mask_words").as<const uint32_t>();
  const OutlinePool words(batch_words.begin(), batch_words.end());
  Dataset sample{.classes = classes};
  sample.classes.push_back({.name = "crowd"});
  for (int64_t slot = n * slots; slot < (n + 1) * slots; ++slot) {
    const int32_t label = batch.at("labels").as<const int32_t>()[slot];
    if (label == 0) break;
    const auto box = batch.at("boxes").as<const float>().subspan(4 * slot, 4);
    const MaskHeader& header = batch.at("mask_headers").as<const MaskHeader>()[slot];
    Object object{
        .box = {box[0], box[1], box[2] - box[0], box[3] - box[1]},
        .category = label == kCrowdLabel ? static_cast<int32_t>(classes.size()) : label - 1};
    if (header.kind != MaskKind::kNone) {
      object.outline = append_outline(mask_of(header, words, image.size()), sample.outlines);
    }
    sample.objects.push_back(object);
  }
  sample.images.push_back({.height = image.rows,
                           .width = image.cols,
                           .object_count = static_cast<uint32_t>(sample.objects.size())});
  return draw_truth(image, sample, sample.images.front(), kCell);
}

cv::Mat lay_out(const std::vector<cv::Mat>& pictures) {
  cv::Size cell;
  for (const cv::Mat& picture : pictures) {
    cell = {std::max(cell.width, picture.cols + kGap), std::max(cell.height, picture.rows + kGap)};
  }
  const int count = static_cast<int>(pictures.size());
  const int rows = (count + kColumns - 1) / kColumns;
  cv::Mat sheet(rows * cell.height + kGap, kColumns * cell.width + kGap, CV_8UC3,
                cv::Scalar::all(235));
  for (int i = 0; i < count; ++i) {
    const cv::Point corner(i % kColumns * cell.width + kGap, i / kColumns * cell.height + kGap);
    pictures[i].copyTo(sheet(cv::Rect(corner, pictures[i].size())));
  }
  return sheet;
}

}  // namespace

cv::Mat contact_sheet(const Spec& spec, const Dataset& dataset) {
  Loader loader(spec, dataset, {.batch_size = kColumns, .cache_bytes = 0});
  std::vector<cv::Mat> pictures;
  for (int row = 0; row < kRows; ++row) {
    const Arrays batch = loader.next().arrays;
    for (int n = 0; n < kColumns; ++n) {
      pictures.push_back(spec.task == TaskKind::kUnet
                             ? draw_labels(image_view(batch.at("images"), n),
                                           image_view(batch.at("labels"), n), kCell)
                             : draw_objects(batch, n, dataset.classes));
    }
  }
  return lay_out(pictures);
}

cv::Mat prediction_sheet(const Evaluation& evaluation, const Dataset& dataset) {
  std::vector<cv::Mat> pictures;
  for (int32_t i = 0; i < std::min<int64_t>(evaluation.images, kColumns); ++i) {
    const ImageRecord& record = dataset.images[i];
    const cv::Mat image = read_image(record);
    if (evaluation.task == TaskKind::kUnet) {
      pictures.push_back(draw_labels(image, read_labels(dataset, record), kCell));
      pictures.push_back(draw_labels(image, evaluation.labelled.at(i).labels(), kCell));
    } else {
      const auto [first, end] = std::equal_range(
          evaluation.detections.begin(), evaluation.detections.end(), Detection{.image = i},
          [](const Detection& a, const Detection& b) { return a.image < b.image; });
      pictures.push_back(draw_truth(image, dataset, record, kCell));
      pictures.push_back(draw_detections(image, {first, end}, dataset.classes, kCell));
    }
  }
  return lay_out(pictures);
}

}  // namespace maskwright
