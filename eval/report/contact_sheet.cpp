
#include <algorithm>

#include <maskwright/data/image/image.h>
#include <maskwright/data/loader.h>
#include <maskwright/eval/report/contact_sheet.h>
#include <maskwright/eval/task_scoring.h>

namespace maskwright {
namespace {

constexpr int kColumns = 4;
constexpr int kRows = 4;
constexpr int kCellSide = 440;
constexpr int kGap = 6;
const DrawOptions kCell{.max_side = kCellSide, .min_side = kCellSide};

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
      pictures.push_back(task<TaskScoring>(spec).draw_sample(batch, n, dataset.classes, kCell));
    }
  }
  return lay_out(pictures);
}

cv::Mat prediction_sheet(const Evaluation& evaluation, const Dataset& dataset) {
  std::vector<cv::Mat> pictures;
  for (int32_t i = 0; i < std::min<int64_t>(evaluation.images, kColumns); ++i) {
    const auto pair = task<TaskScoring>(evaluation).draw_result(evaluation, dataset, i, kCell);
    pictures.insert(pictures.end(), pair.begin(), pair.end());
  }
  return lay_out(pictures);
}

}  // namespace maskwright
