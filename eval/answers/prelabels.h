#pragma once

#include <filesystem>
#include <vector>

#include <maskwright/core/io/output_guard.h>
#include <maskwright/eval/answers/frames.h>

namespace maskwright::answers {

/// The objects as a data set to correct by hand, in `InferenceOptions::annotation_format`.
class Prelabels {
 public:
  /// Refuses inputs that the format cannot name, and to replace a file that is not an earlier
  /// run's. `is_unsealed` knows the COCO file of release 0.1.
  Prelabels(const InferenceOptions& options, const std::vector<Input>& inputs,
            const Classes& classes, OutputGuard& guard, const Recognizer& is_unsealed);

  /// In the order of the frames.
  void add(Frame& frame, ImageRecord image);

  void finish();

 private:
  std::filesystem::path place_;
  LabelOutput format_;
  Dataset dataset_;
  std::vector<std::vector<Annotation>> annotations_;
};

}  // namespace maskwright::answers
