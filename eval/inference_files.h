#pragma once

#include <filesystem>
#include <vector>

#include <maskwright/core/io/output_guard.h>
#include <maskwright/eval/run_inference.h>

namespace maskwright {

/// The files of one `run_inference`. Making it names them all, and refuses if any would replace a
/// file that is not an earlier run's.
class InferenceFiles {
 public:
  InferenceFiles(const Spec& spec, const InferenceOptions& options);

  struct Image {
    std::filesystem::path file;
    std::filesystem::path name;  // From the deepest folder that holds them all.
    std::filesystem::path unique_name;
    std::filesystem::path overlay, mask, side_file;  // Empty ones are not wanted.
    bool doubtful =
        false;     // Its pictures are there and may be those of release 0.1, or the user's.
    int page = 0;  // Of a stack, from 1.
  };

  /// Any thread may call them.
  static void write_overlay(const Image& image, const cv::Mat& picture);
  static void write_mask(const Image& image, const cv::Mat& labels);

  void write_index(const Dataset& dataset) const;
  void write_annotations(const Dataset& dataset) const;

  std::vector<Image> images;
  std::filesystem::path results, index, annotations;

 private:
  void check_lists(OutputGuard& guard) const;
};

}  // namespace maskwright
