#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <stdexcept>

#include <maskwright/core/batch_layout.h>
#include <maskwright/eval/confusion.h>

namespace maskwright {
namespace {

double ratio(int64_t part, int64_t whole) {
  return whole == 0 ? -1 : static_cast<double>(part) / static_cast<double>(whole);
}

}  // namespace

Confusion::Confusion(int class_count)
    : classes(class_count), counts(static_cast<size_t>(class_count) * class_count) {}

void Confusion::add(const cv::Mat& truth, const cv::Mat& predicted) {
  CV_Assert(truth.type() == CV_8UC1 && predicted.type() == CV_8UC1 &&
            truth.size() == predicted.size());
  for (int y = 0; y < truth.rows; ++y) {
    const uint8_t* wanted = truth.ptr(y);
    const uint8_t* got = predicted.ptr(y);
    for (int x = 0, end = 0; x < truth.cols; x = end) {
      while (end < truth.cols && wanted[end] == wanted[x] && got[end] == got[x]) ++end;
      if (wanted[x] == kIgnoreLabel) continue;
      if (wanted[x] >= classes || got[x] >= classes) {
        throw std::invalid_argument(fmt::format("Confusion::add: got label {} for {} classes",
                                                std::max(wanted[x], got[x]), classes));
      }
      counts[static_cast<size_t>(wanted[x]) * classes + got[x]] += end - x;
    }
  }
}

void Confusion::add(const Confusion& other) {
  CV_Assert(other.counts.size() == counts.size());
  std::ranges::transform(counts, other.counts, counts.begin(), std::plus());
}

PixelFigures Confusion::figures(int label) const {
  int64_t wanted = 0;
  int64_t got = 0;
  for (int other = 0; other < classes; ++other) {
    wanted += at(label, other);
    got += at(other, label);
  }
  const int64_t right = at(label, label);
  // A class that is there but never predicted must not lift the mean precision by dropping out.
  const double precision = got == 0 && wanted > 0 ? 0 : ratio(right, got);
  return {wanted, ratio(right, wanted + got - right), ratio(2 * right, wanted + got), precision,
          ratio(right, wanted)};
}

double Confusion::mean(double PixelFigures::*figure, int first) const {
  double sum = 0;
  int count = 0;
  for (int label = first; label < classes; ++label) {
    const double value = figures(label).*figure;
    if (value < 0) continue;
    sum += value;
    ++count;
  }
  return count == 0 ? -1 : sum / count;
}

}  // namespace maskwright
