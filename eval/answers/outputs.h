#pragma once

#include <deque>
#include <future>
#include <optional>
#include <vector>

#include <maskwright/core/threads.h>
#include <maskwright/eval/answers/lists.h>
#include <maskwright/eval/answers/pictures.h>
#include <maskwright/eval/answers/prelabels.h>
#include <maskwright/eval/answers/tables.h>
#include <maskwright/runtime/tracker.h>

namespace maskwright::answers {

/// All that one `run_inference` writes.
class Outputs {
 public:
  /// Refuses, before anything is written, if a file that is not an earlier run's would be replaced.
  /// All must outlive it.
  Outputs(const Predictor& predictor, const InferenceOptions& options,
          const std::vector<Input>& inputs, const std::optional<Ffmpeg>& ffmpeg);

  /// Finds and measures the objects in the frame's prediction. Any thread may call it.
  void examine(Frame& frame) const;

  /// In the order of the frames. It waits while too many pictures are left to write.
  void add(Frame frame);

  /// Refuses if no frame could be read.
  InferenceSummary finish(bool stopped);

 private:
  void check(const Spec& spec, const std::vector<Input>& inputs);
  [[nodiscard]] std::filesystem::path place(const std::filesystem::path& part) const;
  [[nodiscard]] std::filesystem::path side_file(const Input& input, int64_t frame) const;
  void identify(Frame& frame);
  [[nodiscard]] Pictures::ForReels draw(const Frame& frame) const;
  void settle(size_t allowed);

  const InferenceOptions& options_;
  bool semantic_;
  Classes classes_;
  std::vector<double> thresholds_;
  std::filesystem::path results_, index_;
  size_t threads_;

  InferenceSummary summary_;
  Tracker tracker_;
  int64_t sequence_ = -1;
  int64_t place_ = 0;            // Of the last frame in its sequence.
  int64_t distinct_before_ = 0;  // In earlier sequences.

  Pictures pictures_;
  std::optional<Prelabels> prelabels_;
  std::optional<Tables> tables_;
  std::optional<Lists> lists_;
  std::deque<std::future<void>> writing_;
  ThreadPool drawing_;  // Last, so that their threads end before what they use.
  ThreadPool reeling_{1};
};

}  // namespace maskwright::answers
